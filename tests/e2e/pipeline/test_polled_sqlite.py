"""What only SQLite does to a pipeline: values of any type, rebuilt tables and copied files."""

import contextlib
import shutil
import sqlite3
from decimal import Decimal

import pytest

from pipelines import columns_of

TABLE = """CREATE TABLE t (id INTEGER PRIMARY KEY, code text UNIQUE, n int);
           INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)"""

CHANGES = {
    "a replacement through another index": "INSERT OR REPLACE INTO t VALUES (9, 'a', 9)",
    "an update that evicts a row": "UPDATE OR REPLACE t SET code = 'b' WHERE id = 1",
    "an update that evicts a key": "UPDATE OR REPLACE t SET id = 2 WHERE id = 1",
    "a rebuilt table": """CREATE TABLE new (id INTEGER PRIMARY KEY, code text UNIQUE, n int);
        INSERT INTO new SELECT id, code, n + 1 FROM t; DROP TABLE t; ALTER TABLE new RENAME TO t""",
    "a column that is dropped and added": "ALTER TABLE t DROP n; ALTER TABLE t ADD n int",
    "a new unique index":
        "CREATE UNIQUE INDEX t_n ON t (n); INSERT OR REPLACE INTO t VALUES (9, 'z', 1)",
    "more changes than the notes keep": """UPDATE t SET n = 7 WHERE id = 1;
        WITH RECURSIVE s(n) AS (SELECT 10 UNION ALL SELECT n + 1 FROM s WHERE n < 60000)
        INSERT INTO t SELECT n, n, n FROM s; DELETE FROM t WHERE id > 10""",
    "a vacuum": "DELETE FROM t WHERE id = 1; VACUUM",
}


def run_script(database, script):
    with contextlib.closing(sqlite3.connect(database.path)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_is_easily_missed_arrives(pipeline, source, change):
    run_script(source, TABLE)
    pipeline.run_once()
    run_script(source, CHANGES[change])
    pipeline.run_once()
    pipeline.assert_equal("t")
    source.sql("UPDATE t SET n = -id")
    assert "read" not in pipeline.run_once().stderr
    pipeline.assert_equal("t")


def test_a_file_that_is_restored_and_written_again_is_noticed(pipeline, source, tmp_path):
    run_script(source, TABLE)
    pipeline.run_once()
    source.sql(f"VACUUM INTO '{tmp_path}/backup.db'")
    source.sql("UPDATE t SET n = 10 WHERE id = 1")
    pipeline.run_once()
    shutil.copy(tmp_path / "backup.db", source.path)
    source.sql("UPDATE t SET n = 20 WHERE id = 2")
    assert "restored" in pipeline.run_once().stderr
    pipeline.assert_equal("t")


@pytest.mark.parametrize("declared, first, later", [
    ("int", "1", "'n/a'"), ("int", "1", "2.5"), ("int", "1", "x'00ff'"),
    ("real", "0.1", "'high'"), ("varchar(2)", "'ab'", "'longer than declared'"),
    ("decimal(5,2)", "1.25", "1.125"), ("boolean", "1", "2"), ("", "1", "'one'"),
    ("date", "'2026-03-01'", "'01.03.2026'"), ("date", "'2026-03-01'", "20260301"),
    ("datetime", "'2026-03-01 12:00:00'", "1772366400")])
def test_a_value_that_defies_its_column_arrives_as_it_is(
        pipeline, source, target, declared, first, later):
    run_script(source, f"CREATE TABLE t (id INTEGER PRIMARY KEY, v {declared}); "
                       f"INSERT INTO t VALUES (1, {first})")
    pipeline.run_once()
    source.sql(f"INSERT INTO t VALUES (2, {later})")
    pipeline.run_once()
    # A widened decimal has more places in the target.
    as_type = "real" if later in ("2.5", "1.125") else "blob"
    query = f"SELECT CAST(v AS {as_type}) FROM t WHERE id = 2"
    assert target.sql(query) == source.sql(query)
    assert "1 equal" in pipeline("verify").stdout


@pytest.mark.parametrize("declared", ["real", "numeric", "decimal(10,2)", "decimal(30,4)", "int"])
def test_numbers_sort_and_compare_in_the_copy_as_in_the_source(pipeline, source, target, declared):
    run_script(source, f"CREATE TABLE t (id INTEGER PRIMARY KEY, amount {declared}); "
                       "INSERT INTO t VALUES (1, 9), (2, 100), (3, 20)")
    query = "SELECT id, amount, amount > 50 FROM t ORDER BY amount"
    for change in "amount", "amount + 0.1", "amount + 0.1":
        source.sql(f"UPDATE t SET amount = {change}")
        pipeline.run_once()
        assert target.sql(query) == source.sql(query)
    assert "1 equal" in pipeline("verify").stdout


def test_an_integer_that_no_float_holds_is_not_rounded(pipeline, source, target):
    run_script(source, "CREATE TABLE t (id INTEGER PRIMARY KEY, n numeric); "
                       "INSERT INTO t VALUES (1, 0.5)")
    pipeline.run_once()
    source.sql(f"INSERT INTO t VALUES (2, {2**53 + 1})")
    pipeline.run_once()
    [(stored,)] = target.sql("SELECT n FROM t WHERE id = 2")
    assert Decimal(stored) == 2**53 + 1
    assert "n has more digits than SQLite's numbers" in pipeline("plan").stdout


@pytest.mark.parametrize("keys", ["NULL", "7"])
def test_a_key_that_cannot_tell_rows_apart_is_given_up(pipeline, source, target, keys):
    run_script(source, "CREATE TABLE t (id PRIMARY KEY, n int); INSERT INTO t VALUES ('7', 1)")
    pipeline.run_once()
    source.sql(f"INSERT INTO t VALUES ({keys}, 2)")
    assert "treated as a table without a key" in pipeline.run_once().stderr
    assert "deltaq_copy" in columns_of(target, "t")
    pipeline.assert_equal("t")


def test_the_application_sees_its_own_row_ids(pipeline, source):
    run_script(source, TABLE)
    pipeline.run_once()
    with contextlib.closing(sqlite3.connect(source.path)) as application:
        inserted = application.execute("INSERT INTO t VALUES (500, 'x', 1)")
        assert (inserted.lastrowid, inserted.rowcount) == (500, 1)


def test_a_missing_file_is_not_created(pipeline, source):
    pipeline.write(source={"url": "sqlite:mistyped.db"})
    assert "mistyped.db" in pipeline.run_once(status=1).stderr
    assert not (source.path.parent / "mistyped.db").exists()


# For each: more of the schema, and then a change that our usual triggers would not see.
HIDDEN_CHANGES = {
    "a trigger that ignores the others": (
        "CREATE TRIGGER z AFTER UPDATE ON t BEGIN SELECT RAISE (IGNORE); END",
        "UPDATE t SET n = 9"),
    "a trigger that fails": (
        "CREATE TRIGGER z AFTER INSERT ON t BEGIN SELECT raise(fail, 'no'); END",
        "INSERT INTO t VALUES (9, 'z', 9)"),
    "a generated column": (
        "CREATE TABLE g (id INTEGER PRIMARY KEY, a, b, c text AS (a || b) STORED UNIQUE);"
        "INSERT INTO g VALUES (1, 'a', 'x'), (2, 'b', 'x'), (3, 'c', 'y')",
        "UPDATE OR REPLACE g SET a = 'a' WHERE id = 2"),
    "a default": (
        "CREATE TABLE g (id INTEGER PRIMARY KEY, a text NOT NULL DEFAULT 'it''s' UNIQUE);"
        "INSERT INTO g (id) VALUES (1)",
        "REPLACE INTO g VALUES (2, NULL)"),
    "the id -1": ("INSERT INTO t VALUES (-1, 'unknown', 0)",
                  "REPLACE INTO t (code) VALUES ('unknown')"),
    "a partial index": (
        'CREATE UNIQUE INDEX "where" ON t (n) /* where */ WHERE t.code <> \'(\' -- note\n',
        "REPLACE INTO t VALUES (9, 'z', 1)"),
}


@pytest.mark.parametrize("case", HIDDEN_CHANGES)
def test_a_change_that_hides_from_triggers_arrives(pipeline, source, case):
    schema, change = HIDDEN_CHANGES[case]
    run_script(source, TABLE)
    pipeline.run_once()
    run_script(source, schema)
    pipeline.run_once()
    with contextlib.suppress(sqlite3.IntegrityError):
        run_script(source, change)
    pipeline.run_once()
    pipeline.assert_equal("g" if " g " in change else "t")


def test_a_write_does_not_scan_a_table_with_a_partial_unique_index(pipeline, source):
    run_script(source, """CREATE TABLE t (id INTEGER PRIMARY KEY, email text, deleted int);
        CREATE UNIQUE INDEX emails ON t (email) WHERE deleted IS NULL;
        WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 5000)
        INSERT INTO t SELECT n, n, NULL FROM s""")
    pipeline.run_once()
    with contextlib.closing(sqlite3.connect(source.path)) as application:
        application.execute("SELECT 1 FROM t LIMIT 1")
        # This interrupts a statement once it has taken that many steps.
        application.set_progress_handler(lambda: True, 1000)
        application.execute("INSERT INTO t (email) VALUES ('new')")
        application.execute("UPDATE t SET email = 'other' WHERE id = 1")
        application.commit()
    pipeline.run_once()
    pipeline.assert_equal("t")
