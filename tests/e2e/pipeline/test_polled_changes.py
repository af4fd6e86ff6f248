"""Rows that a pipeline finds by polling its source."""

import contextlib
import random
import sqlite3
import threading
import time

import pytest

from harness.waiting import PATIENCE, wait_until
from pipelines import Watcher, between, columns_of, objects_in

SOURCES = ["sqlite", "journal_sqlite", "odbc_sqlite", "polled_postgresql", "odbc_postgresql",
           "mariadb"]
from_every_source = between(*(f"{source}-sqlite" for source in SOURCES))
with_triggers = between("sqlite-sqlite", "journal_sqlite-sqlite", "polled_postgresql-sqlite",
                        "odbc_postgresql-sqlite")


def run_all(database, *statements):
    for statement in statements:
        database.sql(statement)


def methods(pipeline):
    return {table["target"]: table["method"] for table in pipeline.json("plan")["tables"]}


@from_every_source
def test_random_changes_arrive_with_and_without_a_key(pipeline, source):
    run_all(source, 'CREATE TABLE "Keyed" (a int, b varchar(9), n int, PRIMARY KEY (a, b))',
            "CREATE TABLE bag (n int, word varchar(9))")
    chance = random.Random(1)
    for _ in range(4):
        for _ in range(6):
            a, other, n = (chance.randrange(4) for _ in range(3))
            key = f"a = {a} AND b = 'ä{other}'"
            run_all(source, f'DELETE FROM "Keyed" WHERE {key}', *chance.choice([
                [f"INSERT INTO \"Keyed\" VALUES ({a}, 'ä{other}', {n})"],
                [f"INSERT INTO \"Keyed\" VALUES (9, '', {n})",
                 f"UPDATE \"Keyed\" SET a = {a}, b = 'ä{other}' WHERE a = 9"],
                [f'UPDATE "Keyed" SET n = NULLIF({n}, 0) WHERE a = {other}'],
                [f"INSERT INTO bag VALUES ({n}, 'x'), ({n}, 'x'), (NULL, '')"],
                [f"DELETE FROM bag WHERE n = {n}"]]))
        pipeline.run_once()
        pipeline.assert_equal('"Keyed"')
        pipeline.assert_equal("bag")
    assert source.sql("SELECT * FROM bag") and source.sql('SELECT * FROM "Keyed"')
    assert "2 equal" in pipeline("verify").stdout


@from_every_source
def test_a_running_pipeline_follows_new_altered_and_emptied_tables(pipeline, source, target):
    run_all(source, "CREATE TABLE t (id int PRIMARY KEY, a varchar(9), b varchar(9))",
            "INSERT INTO t VALUES (1, 'a', 'b')")
    pipeline.write(source={"every": "50ms"}).start()
    for change in ["SELECT 1", "ALTER TABLE t ADD c int DEFAULT 7", "UPDATE t SET c = 8",
                   "ALTER TABLE t RENAME COLUMN a TO d", "ALTER TABLE t DROP COLUMN b",
                   "ALTER TABLE t RENAME COLUMN id TO code", "INSERT INTO t VALUES (2, 'x', 9)",
                   "DELETE FROM t"]:
        source.sql(change)
        pipeline.await_equal("t")
        wait_until(lambda: sorted(columns_of(target, "t")) == sorted(columns_of(source, "t")))
    run_all(source, "CREATE TABLE late (id int PRIMARY KEY)", "INSERT INTO late VALUES (1)")
    pipeline.await_equal("late")


@with_triggers
def test_change_pointers_read_only_what_has_changed_and_leave_nothing_behind(pipeline, source):
    run_all(source, "CREATE TABLE t (id int PRIMARY KEY, n int)", "CREATE TABLE bag (n int)",
            "INSERT INTO t VALUES (1, 1), (2, 2)")
    before = objects_in(source)
    assert methods(pipeline) == {"t": "change_pointers", "bag": "snapshot"}
    assert objects_in(source) == before
    assert ": read 2 rows" in pipeline.run_once().stderr
    source.sql("UPDATE t SET n = 5 WHERE id = 2")
    assert "read" not in pipeline.run_once().stderr
    pipeline.assert_equal("t")
    pipeline("remove", "--yes")
    assert objects_in(source) == before


@between("sqlite-sqlite", "polled_postgresql-sqlite")
def test_a_dropped_table_stays_in_the_target_and_loses_its_notes(pipeline, source, target):
    source.sql("CREATE TABLE kept (id int PRIMARY KEY)")
    pipeline.run_once()
    before = objects_in(source)
    run_all(source, "CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    pipeline.run_once()
    source.sql("DROP TABLE t")
    assert "t was dropped or renamed" in pipeline.run_once().stderr
    assert target.sql("SELECT id FROM t") == [(1,)]
    assert objects_in(source) == before


@between("sqlite-sqlite", "polled_postgresql-sqlite", "mariadb-sqlite")
def test_a_generated_column_arrives(pipeline, source):
    run_all(source, "CREATE TABLE t (id int PRIMARY KEY, n int, "
            "twice int GENERATED ALWAYS AS (2 * n) STORED)", "INSERT INTO t (id, n) VALUES (1, 1)")
    pipeline.run_once()
    source.sql("UPDATE t SET n = 4")
    pipeline.run_once()
    assert pipeline.target.sql("SELECT twice FROM t") == [(8,)]


@between("sqlite-sqlite", "polled_postgresql-sqlite", "mariadb-sqlite")
def test_a_generic_delta_finds_new_values_at_once_and_deletions_by_its_snapshots(
        pipeline, source, target):
    run_all(source, "CREATE TABLE t (id int PRIMARY KEY, n int, version int)",
            "INSERT INTO t VALUES (1, 1, 1), (2, 2, 2), (3, 3, 5000)")
    delta = '[tables.t.generic_delta]\nfield = "version"\ntype = "number"\n'
    before = objects_in(source) if hasattr(source, "path") else None
    assert "does not see deletions" in pipeline.write(delta).run_once().stderr
    assert before is None or objects_in(source) == before
    run_all(source, "UPDATE t SET n = 9, version = 5001 WHERE id = 2", "DELETE FROM t WHERE id = 1")
    pipeline.run_once()
    assert target.sql("SELECT id, n FROM t ORDER BY id") == [(1, 1), (2, 9), (3, 3)]
    assert "id=1" in pipeline("verify", status=1).stdout
    pipeline.write('[tables.t]\nsnapshot_every = "1ms"\n' + delta).run_once()
    pipeline.assert_equal("t")


def test_a_key_that_the_file_names_must_be_unique(pipeline, source, target):
    run_all(source, "CREATE TABLE t (code text, n int)", "INSERT INTO t VALUES ('a', 1), ('b', 2)")
    pipeline.write('[tables.t]\nkey = ["code"]').run_once()
    assert columns_of(target, "t") == ["code", "n"]
    source.sql("INSERT INTO t VALUES ('a', 3)")
    assert "code=a" in pipeline.run_once(status=1).stderr
    assert target.sql("SELECT * FROM t ORDER BY 1") == [("a", 1), ("b", 2)]
    source.sql("DELETE FROM t WHERE n = 1")
    pipeline.run_once()
    pipeline.assert_equal("t")


@contextlib.contextmanager
def transfers(source):
    """Keeps the sums of two tables equal, while it changes both all the time."""
    done = threading.Event()
    failures = []

    def work():
        try:
            while not done.wait(0.002):
                script = ("BEGIN; UPDATE accounts SET n = n + 1 WHERE id = 1; "
                          "INSERT INTO journal VALUES (1); COMMIT")
                if hasattr(source, "path"):
                    database = sqlite3.connect(source.path, timeout=PATIENCE)
                    with contextlib.closing(database):
                        database.executescript(script)
                else:
                    source.sql(script)
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert failures == []


@between(*(f"{source}-postgresql" for source in
           ["sqlite", "journal_sqlite", "polled_postgresql", "mariadb"]))
def test_all_tables_are_from_one_moment_whatever_is_killed(pipeline, source, target, server):
    run_all(source, "CREATE TABLE accounts (id int PRIMARY KEY, n bigint)",
            "INSERT INTO accounts VALUES (1, 0)", "CREATE TABLE journal (n int)")
    pipeline.write(source={"every": "10ms"})
    chance = random.Random(1)
    query = "SELECT n, (SELECT count(*) FROM journal) FROM accounts"
    with Watcher(target, query) as watcher:
        with transfers(source):
            for number in range(4):
                run, known = pipeline.start(), len(watcher.answers)
                wait_until(lambda: len(watcher.answers) > known + 2, "the target to move on")
                time.sleep(chance.uniform(0, 0.1))
                if number == 1:
                    server.restart(kill=True)
                run.kill()
                run.wait()
            assert "2 equal" in pipeline("verify").stdout
        pipeline.run_once()
    pipeline.assert_equal("accounts")
    pipeline.assert_equal("journal")
    assert [pair for pair in watcher.answers if pair[0] != pair[1]] == []


@between("polled_postgresql-postgresql")
def test_a_late_commit_is_not_missed(pipeline, source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY)")
    pipeline.run_once()
    with contextlib.closing(source.connect(autocommit=False)) as slow:
        slow.cursor().execute("INSERT INTO t VALUES (1)")
        source.sql("INSERT INTO t VALUES (2)")
        pipeline.run_once()
        slow.commit()
    assert "read" not in pipeline.run_once().stderr
    pipeline.assert_equal("t")


@between("polled_postgresql-postgresql")
@pytest.mark.parametrize("change", [
    "TRUNCATE t", "TRUNCATE low",
    "ALTER TABLE t DISABLE TRIGGER ALL; UPDATE t SET n = 2; ALTER TABLE t ENABLE TRIGGER ALL",
    "SET session_replication_role = replica; UPDATE t SET n = 2"])
def test_a_change_that_evades_ordinary_triggers_arrives(pipeline, source, change):
    source.sql("CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id); "
               "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); "
               "CREATE TABLE high PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 1), (11, 1)")
    pipeline.run_once()
    source.sql(change)
    pipeline.run_once()
    pipeline.assert_equal("t")


@between("polled_postgresql-sqlite")
def test_a_role_that_may_only_read_gets_snapshots(pipeline, source):
    role = f"reader_{source.name}"
    source.sql(f"CREATE ROLE {role} LOGIN; CREATE TABLE t (id int PRIMARY KEY); "
               "INSERT INTO t VALUES (1)")
    pipeline.write(source={"url": source.url.replace("postgres@", f"{role}@")})
    obstacle, = pipeline.json("plan", status=1)["obstacles"]
    source.sql(obstacle["remedy"])
    assert f"GRANT postgres TO {role};" in pipeline.run_once().stderr
    assert methods(pipeline) == {"t": "snapshot"}
    source.sql("UPDATE t SET id = 2")
    pipeline.run_once()
    pipeline.assert_equal("t")


@between("mariadb-postgresql")
def test_tables_that_swap_their_names_never_show_each_others_old_rows(pipeline, source, target):
    source.sql("CREATE TABLE large (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY);"
               "CREATE TABLE spare LIKE t; INSERT INTO t VALUES (1), (2);"
               "INSERT INTO large SELECT seq FROM seq_1_to_20000")
    pipeline.write(source={"tables": ["large", "t"], "every": "10ms"}).run_once()
    pipeline.start()
    with Watcher(target, "SELECT count(*) FROM t") as watcher:
        for _ in range(60):
            source.sql("INSERT INTO spare SELECT id + 2 FROM t;"
                       "RENAME TABLE t TO old, spare TO t, old TO spare; DELETE FROM spare;"
                       "DO SLEEP(0.03)")
        pipeline.await_equal("t")
    assert watcher.answers == {(2,)}
