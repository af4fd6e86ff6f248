"""A pipeline notices when PostgreSQL's log no longer continues what it has read."""

import contextlib
import re
import shutil
import subprocess
import urllib.request

import pytest

from harness.postgres import Database, Postgres
from harness.waiting import wait_until
from pipelines import Pipeline, between

ROWS = ("CREATE TABLE t (id int PRIMARY KEY, n int); "
        "INSERT INTO t SELECT n, 0 FROM generate_series(1, 1000) n")
THREE_CHANGES = ("UPDATE t SET n = n + 1 WHERE id = 1; DELETE FROM t WHERE id = 2; "
                 "INSERT INTO t VALUES (0, 0)")
# A before and an after image, a reverse image and a new one.
THEIR_RECORDS = 4


def queued_records(deltaq):
    return sum(luw["records"] for luw in deltaq.json("luws", "erp_t")["luws"])


def await_free_slot(source):
    wait_until(lambda: not source.sql("SELECT 1 FROM pg_replication_slots WHERE active"))


@pytest.fixture
def own_postgres():
    """Makes servers that a test may restore or promote."""
    with contextlib.ExitStack() as servers:
        yield lambda *settings: servers.enter_context(
            contextlib.closing(Postgres(["wal_level = logical", *settings])))


@between("postgresql-sqlite")
@pytest.mark.parametrize("before, after, words", [
    ("SELECT pg_drop_replication_slot('deltaq_erp')", "SELECT", "slot was lost"),
    ("SELECT", "SELECT pg_replication_slot_advance('deltaq_erp', pg_current_wal_lsn())",
     "has passed changes"),
    ("SELECT pg_drop_replication_slot('deltaq_erp')",
     "SELECT pg_create_logical_replication_slot('deltaq_erp', 'pgoutput')", "has passed changes"),
    ("DROP PUBLICATION deltaq_erp", "SELECT", "publication was dropped"),
    ("ALTER PUBLICATION deltaq_erp SET (publish = 'insert')",
     "ALTER PUBLICATION deltaq_erp SET (publish = 'insert, update, delete, truncate')",
     "publication was dropped or altered"),
    ("ALTER PUBLICATION deltaq_erp DROP TABLE t", "ALTER PUBLICATION deltaq_erp ADD TABLE t",
     "it was altered"),
])
def test_changes_that_the_slot_misses_are_found_by_a_snapshot(
        pipeline, source, deltaq, before, after, words):
    source.sql(ROWS)
    pipeline.run_once()
    await_free_slot(source)
    for statement in before, THREE_CHANGES, after:
        source.sql(statement)
    assert words in pipeline.run_once().stderr
    pipeline.assert_equal("t")
    assert queued_records(deltaq) == THEIR_RECORDS


@between("postgresql-sqlite")
def test_a_restored_server_catches_up_with_the_source(pipeline, source, server, deltaq, tmp_path):
    if server.store:
        pytest.skip("it copies a folder of RocksDB")
    source.sql(ROWS)
    pipeline.run_once()
    server.stop()
    shutil.copytree(server.data, tmp_path / "backup")
    server.start()
    source.sql(THREE_CHANGES)
    pipeline.run_once()
    server.stop()
    shutil.rmtree(server.data)
    shutil.copytree(tmp_path / "backup", server.data)
    server.start()
    source.sql("UPDATE t SET n = 7 WHERE id = 9")
    pipeline.run_once()
    pipeline.assert_equal("t")


def test_an_invalidated_slot_is_replaced(own_postgres, target, deltaq):
    source = own_postgres("max_slot_wal_keep_size = 1MB").create_database()
    source.sql(ROWS)
    pipeline = Pipeline(deltaq, source, target).write()
    pipeline.run_once()
    source.sql(THREE_CHANGES)
    while source.sql("SELECT wal_status FROM pg_replication_slots") != [("lost",)]:
        source.sql("SELECT txid_current(), pg_switch_wal()")
        source.sql("CHECKPOINT")
    source.sql("ALTER SYSTEM SET max_slot_wal_keep_size = -1")
    source.sql("SELECT pg_reload_conf()")
    assert "invalidated" in pipeline.run_once().stderr
    pipeline.assert_equal("t")
    assert queued_records(deltaq) == THEIR_RECORDS


@pytest.mark.parametrize("growth", [0, 20000], ids=["shorter log", "longer log"])
def test_a_source_that_is_restored_with_its_slot_is_noticed(own_postgres, target, deltaq, growth):
    postgres = own_postgres()
    source = postgres.create_database()
    source.sql(ROWS)
    pipeline = Pipeline(deltaq, source, target).write()
    pipeline.run_once()
    backup = own_postgres()
    postgres.stop()
    shutil.rmtree(backup.folder)
    subprocess.run(["cp", "-a", postgres.folder, backup.folder], check=True)
    postgres.start()
    source.sql("UPDATE t SET n = 1")
    pipeline.run_once()

    postgres.stop()
    backup.start()
    source.sql(f"CREATE TABLE filler AS SELECT generate_series(1, {growth})")
    assert "restored" in pipeline.run_once().stderr
    pipeline.assert_equal("t")


def test_a_running_pipeline_follows_a_failover_that_loses_commits(own_postgres, target, deltaq):
    primary, standby = own_postgres(), own_postgres()
    source = primary.create_database()
    source.sql(ROWS)
    standby.follow(primary)
    standby.stop()
    pipeline = Pipeline(deltaq, source, target).write(source={
        "url": f"postgresql://postgres@127.0.0.1:{primary.port},127.0.0.1:{standby.port}"
               f"/{source.name}?target_session_attrs=read-write"})
    run = pipeline.start()
    pipeline.await_equal("t")
    source.sql("UPDATE t SET n = 5 WHERE id = 500")
    pipeline.await_equal("t")

    # A clean shutdown waits for the pipeline's confirmation.
    primary.stop()
    pipeline.source = Database(standby.start().port, source.name)
    pipeline.source.sql("SELECT pg_promote()")
    pipeline.source.sql(THREE_CHANGES)
    pipeline.await_equal("t")
    assert "another timeline" in run.log.read_text()


@between("postgresql-sqlite")
def test_an_idle_source_keeps_no_log_for_us(pipeline, source, logical_postgres, server, deltaq):
    source.sql(ROWS)
    pipeline.start()
    pipeline.await_equal("t")
    elsewhere = logical_postgres.create_database()
    elsewhere.sql("CREATE TABLE filler AS SELECT generate_series(1, 100000)")
    [(end,)] = source.sql("SELECT pg_current_wal_lsn()")

    def has_let_go():
        elsewhere.sql("SELECT txid_current()")
        elsewhere.sql("CHECKPOINT")
        return source.sql("SELECT 1 FROM pg_replication_slots WHERE restart_lsn >= %s", [end])

    wait_until(has_let_go)
    with urllib.request.urlopen(f"{server.url}/metrics") as page:
        assert re.search(r'^deltaq_\w*retained_log_bytes\{.*"erp-pipeline".*\} [1-9]',
                         page.read().decode(), re.MULTILINE)


@between("postgresql-postgresql")
def test_a_killed_first_copy_goes_on_with_the_tables_that_are_left(pipeline, source, target):
    for table in "abc":
        source.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, n int); "
                   f"INSERT INTO {table} VALUES (1, 0)")
    # The copy of c waits for a lock that we can take only after the snapshot.
    source.sql("INSERT INTO a SELECT generate_series(2, 100000)")
    with contextlib.closing(source.connect(autocommit=False)) as blocker:
        run = pipeline.start()
        wait_until(lambda: source.sql(
            "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'SELECT %FROM ONLY public.a'")
            or "public.a" in run.log.read_text())
        blocker.cursor().execute("LOCK c")
        wait_until(lambda: source.sql("SELECT 1 FROM pg_locks WHERE NOT granted")
                   or "public.c" in run.log.read_text())
        run.kill()
    was_cut_short = "public.c" not in run.log.read_text()

    source.sql("UPDATE a SET n = 1 WHERE id = 1; UPDATE b SET n = 1; UPDATE c SET n = 1; "
               "INSERT INTO c VALUES (2, 2)")
    messages = pipeline.run_once().stderr
    assert "public.a" not in messages and ("public.c: read 2 rows" in messages) >= was_cut_short
    for table in "abc":
        assert target.sql(f"SELECT count(*), sum(n) FROM {table}") == \
            source.sql(f"SELECT count(*), sum(n) FROM {table}")


@between("postgresql-sqlite")
def test_a_second_run_takes_over_and_the_first_stands_by(pipeline, source):
    source.sql(ROWS)
    first = pipeline.start()
    pipeline.await_equal("t")
    source.sql(THREE_CHANGES)
    pipeline.run_once()
    pipeline.assert_equal("t")
    source.sql("UPDATE t SET n = 8 WHERE id = 8")
    pipeline.await_equal("t")
    assert "standing by" in first.log.read_text()
    assert first.log.read_text().count(": read ") == 1
