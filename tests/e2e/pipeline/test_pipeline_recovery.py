"""A pipeline that meets a value or a target that it cannot use says so, and can go on later."""

import pytest

from harness.postgres import Database
from harness.waiting import wait_until
from pipelines import Pipeline, SqliteFile, between

BOTH = between("sqlite-sqlite", "postgresql-postgresql")


@pytest.fixture
def loaded(pipeline, source):
    source.sql("CREATE TABLE t (id varchar(5000) PRIMARY KEY, n int)")
    source.sql("INSERT INTO t VALUES ('a', 1), ('b', 2)")
    pipeline.run_once()


def database_in(encoding, postgres):
    made = postgres.create_database()
    other = Database(made.port, "postgres")
    other.sql(f"DROP DATABASE {made.name}")
    other.sql(f"CREATE DATABASE {made.name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    return made


@between("postgresql-postgresql")
def test_a_key_that_is_too_long_is_in_the_way_only_while_it_exists(pipeline, source, loaded):
    source.sql("INSERT INTO t VALUES (repeat('x', 2100), 3)")
    assert "correct the row in the source" in pipeline.run_once(status=1).stderr
    source.sql("DELETE FROM t WHERE n > 1")
    pipeline.run_once()
    pipeline.assert_equal("t")


@between("postgresql-postgresql")
def test_text_that_is_not_utf8_is_in_the_way_only_while_it_exists(pipeline, logical_postgres):
    source = pipeline.source = database_in("SQL_ASCII", logical_postgres)
    source.sql("CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, 'a')")
    pipeline.write().run_once()
    source.sql(r"INSERT INTO t VALUES (2, E'\xe4'), (3, 'c')")
    assert "cannot read public.t" in pipeline.run_once(status=1).stderr
    source.sql("DELETE FROM t WHERE id = 2")
    pipeline.run_once()
    pipeline.assert_equal("t")


@between("sqlite-postgresql")
def test_a_reload_gets_past_a_record_that_the_target_refuses(
        pipeline, source, target, deltaq, loaded):
    target.sql("ALTER TABLE t ADD CHECK (n > 0)")
    source.sql("INSERT INTO t VALUES ('c', -1)")
    pipeline.run_once(status=1)
    source.sql("DELETE FROM t WHERE n < 2")
    pipeline.run_once(status=1)
    deltaq("reset", "erp", "--source", "erp_t")
    pipeline.run_once()
    pipeline.assert_equal("t")


@BOTH
def test_a_new_table_whose_name_the_target_has_is_refused_before_it_is_queued(
        pipeline, source, target, loaded):
    target.sql("CREATE TABLE theirs (id int)")
    running = pipeline.start()
    source.sql("DELETE FROM t WHERE n = 1")
    pipeline.await_equal("t")
    source.sql("CREATE TABLE theirs (id int PRIMARY KEY)")
    wait_until(lambda: "that this pipeline did not create" in running.log.read_text())
    running.terminate()
    running.wait()
    source.sql("UPDATE t SET n = 7")
    pipeline.write(source={"exclude": ["theirs"]}).run_once()
    pipeline.assert_equal("t")


def test_a_target_file_that_is_deleted_is_loaded_anew(pipeline, source, target, loaded):
    pipeline.start()
    source.sql("DELETE FROM t WHERE n = 1")
    pipeline.await_equal("t")
    for file in target.path.parent.glob(target.path.name + "*"):
        file.unlink(missing_ok=True)
    source.sql("INSERT INTO t VALUES ('c', 3)")
    pipeline.await_equal("t")


@between("sqlite-postgresql")
def test_a_target_table_gets_its_lost_key_back(pipeline, source, target, loaded):
    target.sql("ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES ('a', 5)")
    pipeline("verify", status=1)
    pipeline("verify", "--repair")
    source.sql("UPDATE t SET n = 7")
    pipeline.run_once()
    pipeline.assert_equal("t")


@between("postgresql-postgresql")
def test_a_table_that_is_no_longer_followed_does_not_count_as_equal(pipeline, source, loaded):
    source.sql("CREATE TABLE other (id int PRIMARY KEY); ALTER TABLE t DROP CONSTRAINT t_pkey")
    assert "up to date, except for public.t" in pipeline.run_once().stderr
    assert "public.t differs: it is left out" in pipeline("verify", status=1).stdout
    source.sql("ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = 7")
    assert "2 equal" in pipeline("verify").stdout
    pipeline.assert_equal("t")


def test_a_copied_file_does_not_take_over_the_pipeline_of_its_name(pipeline, source, deltaq,
                                                                   tmp_path):
    other = SqliteFile(tmp_path / "other.db")
    for number, database in enumerate([source, other]):
        database.sql("CREATE TABLE t (id INTEGER PRIMARY KEY)")
        database.sql(f"INSERT INTO t VALUES ({number})")
    running = pipeline.start()
    pipeline.await_equal("t")
    copy = Pipeline(deltaq, source, SqliteFile(tmp_path / "second.db"))
    copy.file = tmp_path / "copy.toml"
    refusal = "pipeline erp already copies sqlite:erp.db into sqlite:dwh.db"
    assert refusal in copy.write().run_once(status=1).stderr
    source.sql("INSERT INTO t VALUES (5)")
    pipeline.await_equal("t")

    running.terminate()
    running.wait()
    copy.write(source={"url": other.url})
    assert refusal in copy("plan", status=1).stdout and refusal in copy.run_once(status=1).stderr
    assert not copy.target.path.exists()
    # One address may change while it does not run.
    copy.write().run_once()
    copy.assert_equal("t")
