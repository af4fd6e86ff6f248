"""Rows that a pipeline reads from PostgreSQL's log."""

import contextlib
import random

import psycopg2
import pytest

from pipelines import between, columns_of

pytestmark = between("postgresql-postgresql")

# Too random to be compressed, so it lies in the TOAST table.
LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)"


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL", "USING INDEX docs_code"])
def test_large_values_survive_updates_and_key_changes_that_do_not_send_them(
        pipeline, source, identity):
    source.sql("CREATE TABLE docs (id int PRIMARY KEY, code int NOT NULL, n int, body text); "
               "CREATE UNIQUE INDEX docs_code ON docs (code); "
               f"ALTER TABLE docs REPLICA IDENTITY {identity}; "
               f"INSERT INTO docs SELECT n, n, 0, n || {LARGE} FROM generate_series(1, 4) n")
    pipeline.run_once()
    source.sql("UPDATE docs SET n = 1 WHERE id = 1")
    source.sql("UPDATE docs SET id = 12, code = 12 WHERE id = 2")
    source.sql("DELETE FROM docs WHERE id = 3; UPDATE docs SET n = 1 WHERE id = 4")
    source.sql(f"INSERT INTO docs VALUES (5, 5, 0, 'new' || {LARGE}); "
               "UPDATE docs SET id = 2, code = 2 WHERE id = 5; UPDATE docs SET n = n + 1")
    assert "read" not in pipeline.run_once().stderr
    pipeline.assert_equal("docs")


def test_a_key_in_the_toast_table_is_taken_from_the_old_row(pipeline, source):
    source.sql("CREATE TABLE t (id text PRIMARY KEY, pad text, n int); "
               "ALTER TABLE t ALTER id SET STORAGE EXTERNAL, ALTER pad SET STORAGE PLAIN; "
               f"INSERT INTO t VALUES (left({LARGE}, 1500), repeat('x', 1900), 0)")
    pipeline.run_once()
    source.sql("UPDATE t SET n = 1")
    assert "read" not in pipeline.run_once().stderr
    pipeline.assert_equal("t")


def test_truncate_takes_effect_at_its_place_in_the_transaction(pipeline, source):
    source.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (n int); "
               "ALTER TABLE b REPLICA IDENTITY FULL; "
               "INSERT INTO a SELECT generate_series(1, 500); INSERT INTO b VALUES (1), (1)")
    pipeline.run_once()
    source.sql("INSERT INTO a VALUES (501); INSERT INTO b VALUES (2); TRUNCATE a, b; "
               "INSERT INTO a VALUES (7), (8); INSERT INTO b VALUES (1), (1), (1); "
               "DELETE FROM a WHERE id = 8; DELETE FROM b WHERE ctid = (SELECT min(ctid) FROM b)")
    assert "read" not in pipeline.run_once().stderr
    assert [sum(pipeline.both_sides(table)[1].values()) for table in "ab"] == [1, 2]
    for table in "ab":
        pipeline.assert_equal(table)


def test_a_table_without_a_key_keeps_its_duplicates(pipeline, source):
    source.sql("CREATE TABLE visits (page text, n int, body text); "
               "ALTER TABLE visits REPLICA IDENTITY FULL; "
               "INSERT INTO visits SELECT 'home', n % 3 FROM generate_series(1, 100) n; "
               f"INSERT INTO visits VALUES ('', 1, {LARGE}), (NULL, 1, {LARGE})")
    pipeline.run_once()
    chance = random.Random(1)
    for _ in range(4):
        for _ in range(12):
            some = (f"ctid IN (SELECT ctid FROM visits WHERE n = {chance.randrange(4)} "
                    f"LIMIT {chance.randint(1, 9)})")
            source.sql(chance.choice([
                f"DELETE FROM visits WHERE {some}",
                f"UPDATE visits SET n = {chance.randrange(4)} WHERE {some}",
                f"INSERT INTO visits SELECT * FROM visits WHERE {some}"]))
        assert "read" not in pipeline.run_once().stderr
        pipeline.assert_equal("visits")


def test_duplicates_are_counted_beyond_what_memory_holds(pipeline, source, target):
    source.sql("CREATE TABLE t (n int); ALTER TABLE t REPLICA IDENTITY FULL")
    pipeline.run_once()
    source.sql("INSERT INTO t SELECT generate_series(1, 130000); "
               "INSERT INTO t SELECT generate_series(1, 10); DELETE FROM t WHERE n IN (5, 20)")
    pipeline.run_once()
    query = "SELECT count(*), sum(n) FROM t"
    assert target.sql(query) == source.sql(query)


@pytest.mark.parametrize("definition", [
    "CREATE TABLE odd (id int)",
    "CREATE TABLE odd (id int PRIMARY KEY DEFERRABLE)",
    "CREATE TABLE odd (id int PRIMARY KEY); ALTER TABLE odd REPLICA IDENTITY NOTHING",
    "CREATE UNLOGGED TABLE odd (id int PRIMARY KEY)",
    "CREATE TABLE odd (id int, twice int GENERATED ALWAYS AS (2 * id) STORED PRIMARY KEY)",
    "CREATE TABLE odd (id int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF odd DEFAULT",
])
def test_a_table_that_the_log_cannot_carry_is_left_out_until_the_statement_admits_it(
        pipeline, source, target, definition):
    source.sql(f"CREATE TABLE plain (id int PRIMARY KEY); {definition}; "
               "INSERT INTO odd VALUES (1), (2)")
    [warning] = [line for line in pipeline.run_once().stderr.splitlines() if "left out" in line]
    assert not columns_of(target, "odd")
    source.sql("UPDATE odd SET id = 3 WHERE id = 1; DELETE FROM odd WHERE id = 2")

    source.sql(warning.split("To admit it: ")[1])
    pipeline.run_once()
    source.sql("UPDATE odd SET id = 4")
    pipeline.run_once()
    assert target.sql("SELECT id FROM odd") == [(4,)]


def test_a_partitioned_table_is_one_table_whatever_its_partitions_look_like(
        pipeline, source, target):
    source.sql("CREATE TABLE sales (id int, year int, note text, PRIMARY KEY (id, year)) "
               "PARTITION BY LIST (year); "
               "CREATE TABLE old (note text, gone int, year int NOT NULL, id int NOT NULL); "
               "ALTER TABLE old DROP gone; "
               "ALTER TABLE sales ATTACH PARTITION old FOR VALUES IN (1);"
               "CREATE TABLE new PARTITION OF sales FOR VALUES IN (2) PARTITION BY HASH (id); "
               "CREATE TABLE leaf PARTITION OF new FOR VALUES WITH (MODULUS 1, REMAINDER 0); "
               f"INSERT INTO sales VALUES (1, 1, {LARGE}), (2, 1, 'b'), (3, 2, 'c')")
    pipeline.run_once()
    for change, reads in [("UPDATE sales SET year = 2 WHERE id = 1", False),
                          ("INSERT INTO old VALUES ('d', 1, 4)", False),
                          ("TRUNCATE old", True),
                          ("TRUNCATE sales; INSERT INTO sales VALUES (5, 1, 'e')", False)]:
        source.sql(change)
        assert ("read" in pipeline.run_once().stderr) == reads, change
        pipeline.assert_equal("sales")
    assert not columns_of(target, "old") and not columns_of(target, "leaf")


def test_an_inheriting_table_keeps_its_rows_to_itself(pipeline, source, target):
    source.sql("CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child () INHERITS (parent); "
               "INSERT INTO parent VALUES (1); INSERT INTO child VALUES (2)")
    pipeline.run_once()
    source.sql("UPDATE parent SET id = id + 10")
    pipeline.run_once()
    assert target.sql("SELECT id FROM parent") == [(11,)]


def test_an_excluded_column_never_reaches_the_queue_even_under_a_new_name(
        pipeline, source, target, deltaq):
    source.sql("CREATE TABLE pay (id int PRIMARY KEY, card text, n int); "
               "INSERT INTO pay VALUES (1, 'secret', 1)")
    pipeline.write('[tables.pay]\nexclude_columns = ["card"]').run_once()
    for change in ["INSERT INTO pay VALUES (2, 'secret', 2)", "ALTER TABLE pay RENAME card TO pan",
                   "UPDATE pay SET n = 3", "ALTER TABLE pay DROP pan"]:
        source.sql(change)
        pipeline.run_once()
        assert columns_of(target, "pay") == ["id", "n"]
        assert "secret" not in deltaq("peek", "erp_pay").stdout
    pipeline.assert_equal("pay")


def test_a_value_that_outgrows_its_field_makes_the_field_wider(pipeline, source):
    source.sql("CREATE TABLE t (id numeric PRIMARY KEY, amount numeric(8,2), at timestamp); "
               "INSERT INTO t VALUES (1, 1.5, '2026-03-01')")
    pipeline.run_once()
    for row in ["2, 'NaN', NULL", "3, 1, '200000-01-01'"]:
        source.sql(f"INSERT INTO t VALUES ({row})")
        assert "does not fit" in pipeline.run_once().stderr
        pipeline.assert_equal("t")


def test_a_cube_adds_up_to_its_table(pipeline, source, target):
    source.sql("CREATE TABLE items (id int PRIMARY KEY, plant text, amount numeric(9,2)); "
               "INSERT INTO items VALUES (1, 'a', 10), (2, 'a', 20), (3, 'b', 5)")
    pipeline.write('[tables.items]\nas = "cube"').run_once()
    source.sql("UPDATE items SET plant = 'b', amount = 11 WHERE id = 1; "
               "DELETE FROM items WHERE id = 3; UPDATE items SET id = 9 WHERE id = 2")
    pipeline.run_once()
    query = "SELECT plant, sum(amount) FROM items GROUP BY 1 ORDER BY 1"
    assert target.sql(query) == source.sql(query)


def test_small_transactions_share_a_luw_and_a_large_one_is_not_split(pipeline, source, deltaq):
    source.sql("CREATE TABLE t (id int PRIMARY KEY, pad text)")
    pipeline.run_once()
    with contextlib.closing(source.connect()) as connection, connection.cursor() as cursor:
        for number in range(200):
            cursor.execute("INSERT INTO t VALUES (%s)", [-number])
        with pytest.raises(psycopg2.errors.DivisionByZero):
            cursor.execute("INSERT INTO t VALUES (999999); SELECT 1 / 0")
        cursor.execute("INSERT INTO t SELECT n, repeat('x', 1000) FROM generate_series(1, 9000) n")
    pipeline.run_once()
    sizes = [luw["records"] for luw in deltaq.json("luws", "erp_t")["luws"]]
    assert sum(sizes) == 9200 and sizes[-1] >= 9000 and len(sizes) < 100
    pipeline.assert_equal("t")
