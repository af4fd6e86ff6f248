"""Triggers miss no change, and the application does not notice them."""

import contextlib
import ctypes
import sqlite3
import time
from subprocess import PIPE

import pytest

from feeds import ID, NOTE, QTY, on, postgres_erp
from harness.paths import ROOT
from harness.postgres import Postgres
from harness.waiting import wait_until

on_postgres = on("postgresql")
on_both_drivers = on("postgresql", "odbc-postgresql")

FIRST_RELEASE = ROOT / "tests" / "compatibility" / "triggers-1"
NOTES = "deltaq_items_a3b282ee15b6"
TEXT_ID = 'name = "ID", type = "text", key = true'
PARTITIONED = """CREATE TABLE items (id integer PRIMARY KEY, qty integer) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF items FOR VALUES FROM (10) TO (20);
    INSERT INTO items VALUES (1, 5), (11, 6)"""


def start(feed, erp, setup, fields=(ID, QTY), **job):
    """Creates the tables, installs the triggers, and pulls the first snapshot."""
    erp.sql(setup)
    feed.define("A", fields).job(erp.url, **{"table": "items", "change_pointers": {}} | job)
    feed.run("--install")
    feed.run()
    feed.delta()


def noted(feed):
    assert not feed.run()["snapshot"]
    return sorted(feed.delta())


def compared(feed):
    """Expects one snapshot, after which the notes suffice again."""
    assert feed.run()["snapshot"]
    changes = sorted(feed.delta())
    assert noted(feed) == []
    return changes


def warnings(feed, *flags):
    return feed.deltaq("extract", "job.toml", "--json", *flags).stderr


@on_both_drivers
def test_a_column_that_is_converted_or_replaced_leads_to_a_snapshot(feed, erp):
    start(feed, erp, "CREATE TABLE items (id integer PRIMARY KEY, qty integer);"
          "INSERT INTO items VALUES (1, 5900)", [ID, 'name = "QTY", type = "decimal(9,2)"'])
    for statement, value in [
        ("ALTER TABLE items ALTER qty TYPE numeric USING qty / 100.0", "59.00"),
        ("ALTER TABLE items ALTER qty TYPE numeric USING qty + 1", "60.00"),
        ("ALTER TABLE items DROP qty, ADD qty integer DEFAULT 7", "7.00"),
        ("ALTER TABLE items RENAME qty TO old; ALTER TABLE items ADD qty int DEFAULT 8", "8.00"),
    ]:
        erp.sql(statement)
        assert compared(feed) == [f",1,{value}"], statement


@on_postgres
def test_upkeep_that_changes_no_value_costs_no_snapshot(feed, erp):
    start(feed, erp, PARTITIONED)
    for statement in ["VACUUM FREEZE ANALYZE", "CREATE INDEX ON items (qty)",
                      "ALTER TABLE items ADD extra text", "CREATE TABLE other (id integer)"]:
        erp.sql(statement)
        assert noted(feed) == [], statement


@on_postgres
def test_a_changed_label_view_or_function_leads_to_a_snapshot(feed, erp):
    view = "CREATE OR REPLACE VIEW shown AS SELECT id, scaled(qty) + {} AS qty, note FROM items"
    function = "CREATE OR REPLACE FUNCTION scaled(n int) RETURNS int LANGUAGE sql RETURN n * {}"
    start(feed, erp, f"""CREATE TYPE state AS ENUM ('open');
        CREATE TABLE items (id integer PRIMARY KEY, qty integer, note state);
        INSERT INTO items VALUES (1, 5, 'open'); {function.format(1)}; {view.format(0)}""",
          [ID, QTY, NOTE], table="shown", change_pointers={"watch_table": "items"})
    for statement, row in [("ALTER TYPE state RENAME VALUE 'open' TO 'new'", ",1,5,new"),
                           (view.format(1), ",1,6,new"), (function.format(10), ",1,51,new")]:
        erp.sql(statement)
        assert compared(feed) == [row], statement


def test_a_changed_query_or_a_rebuilt_table_leads_to_a_snapshot(feed, erp, tmp_path):
    start(feed, erp, "CREATE TABLE items AS SELECT 1 AS id, 5900 AS qty")
    triggers = erp.sql("SELECT sql FROM sqlite_master WHERE type = 'trigger'")
    with contextlib.closing(sqlite3.connect(tmp_path / "erp.db")) as migration:
        migration.executescript(
            "CREATE TABLE next AS SELECT id, qty / 100 AS qty FROM items; DROP TABLE items;"
            "ALTER TABLE next RENAME TO items;" + ";".join(text for text, in triggers))
    assert compared(feed) == [",1,59"]
    feed.job(erp.url, query="SELECT id, qty + 1 AS qty FROM items",
             change_pointers={"watch_table": "items"})
    assert compared(feed) == [",1,60"]


@on_postgres
def test_partitions_that_come_go_or_are_emptied_lead_to_a_snapshot(feed, erp):
    start(feed, erp, PARTITIONED)
    for statement, expected in [
        ("ALTER TABLE items DETACH PARTITION high", ["D,11,"]),
        ("ALTER TABLE items ATTACH PARTITION high FOR VALUES FROM (10) TO (20)", [",11,6"]),
        ("TRUNCATE low", ["D,1,"]),
        ("DROP TABLE high", ["D,11,"]),
    ]:
        erp.sql(statement)
        assert compared(feed) == expected, statement


@on_postgres
def test_a_partition_whose_trigger_is_or_was_disabled_loses_nothing(feed, erp):
    start(feed, erp, PARTITIONED)
    erp.sql("ALTER TABLE low DISABLE TRIGGER USER; UPDATE items SET qty = 7 WHERE id = 1;"
            f"ALTER TABLE low ENABLE ALWAYS TRIGGER {NOTES}_rows")
    assert compared(feed) == [",1,7"]
    erp.sql("ALTER TABLE low DISABLE TRIGGER USER")
    for qty in 8, 9:
        erp.sql(f"UPDATE items SET qty = {qty} WHERE id = 1")
        assert "public.low" in warnings(feed) and feed.delta() == [f",1,{qty}"]
    assert feed.run("--install") == {"changed": True} and compared(feed) == []


@on_postgres
def test_the_changes_of_child_tables_arrive(feed, erp):
    start(feed, erp, "CREATE TABLE items (id integer PRIMARY KEY, qty integer);"
          "CREATE TABLE child () INHERITS (items); CREATE TABLE grandchild () INHERITS (child)")
    erp.sql("INSERT INTO child VALUES (1, 5); INSERT INTO grandchild VALUES (2, 6)")
    assert noted(feed) == [",1,5", ",2,6"]
    erp.sql("CREATE TABLE late () INHERITS (items); INSERT INTO late VALUES (3, 7)")
    assert "--install" in warnings(feed) and feed.delta() == [",3,7"]
    feed.run("--install")
    erp.sql("TRUNCATE grandchild")
    assert compared(feed) == ["D,2,"]
    erp.sql("UPDATE items SET qty = 8 WHERE id = 3")
    assert noted(feed) == [",3,8"]


@pytest.mark.parametrize("erp, setup, key_type", [
    ("postgresql", "CREATE EXTENSION citext", "citext"),
    ("odbc-postgresql", "CREATE EXTENSION citext", "citext"),
    ("postgresql", "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', "
     "deterministic = false)", "text COLLATE loose"),
    ("sqlite", "SELECT 1", "text COLLATE NOCASE"),
], indirect=["erp"], ids=["citext", "citext-odbc", "collation", "sqlite"])
def test_a_key_that_changes_only_its_case_leaves_one_row(feed, erp, setup, key_type):
    erp.sql(setup)
    start(feed, erp, f"CREATE TABLE items (id {key_type} PRIMARY KEY, qty integer)", [TEXT_ID, QTY])
    erp.insert(("abc", 5))
    assert noted(feed) == [",abc,5"]
    erp.sql("UPDATE items SET id = 'ABC'")
    assert noted(feed) == [",ABC,5", "D,abc,"]


@on_postgres
def test_the_settings_of_the_applications_session_hide_no_change(feed, erp):
    start(feed, erp, "CREATE TABLE items (id date PRIMARY KEY, qty real);"
          "INSERT INTO items VALUES ('2026-03-01', 1.0000001)",
          ['name = "ID", type = "date", key = true', 'name = "QTY", type = "float"'])
    erp.sql("SET extra_float_digits = 0; SET DateStyle = 'SQL, DMY'; SET search_path = '';"
            "UPDATE public.items SET qty = 1.0000002")
    assert noted(feed) == [",2026-03-01,1.0000002"]


@on_postgres
def test_the_application_still_gets_its_own_id_from_lastval(feed, erp):
    start(feed, erp, "CREATE TABLE items (id serial PRIMARY KEY, qty integer);"
          "SELECT setval('items_id_seq', 700)")
    erp.sql("CREATE ROLE clerk; GRANT ALL ON items, items_id_seq TO clerk")
    assert erp.sql("SET ROLE clerk; INSERT INTO items (qty) VALUES (5);"
                   "SELECT lastval()") == [(701,)]
    erp.sql("DROP OWNED BY clerk; DROP ROLE clerk")
    assert noted(feed) == [",701,5"]


def test_the_application_still_gets_its_own_rowid_and_count(feed, erp, tmp_path):
    start(feed, erp, "CREATE TABLE items (id integer PRIMARY KEY, qty integer)")
    with contextlib.closing(sqlite3.connect(tmp_path / "erp.db")) as application:
        application.execute("INSERT INTO items VALUES (701, 5)")
        assert application.execute("SELECT last_insert_rowid(), changes()").fetchone() == (701, 1)


@on_postgres
def test_a_key_of_a_domain_fails_no_write_and_no_migration(feed, erp):
    start(feed, erp, "CREATE DOMAIN code AS integer NOT NULL CHECK (VALUE > 0);"
          "CREATE TABLE items (id code PRIMARY KEY, qty integer); INSERT INTO items VALUES (1, 5)")
    erp.sql("UPDATE items SET id = 2")
    assert noted(feed) == [",2,5", "D,1,"]
    erp.sql("TRUNCATE items")
    assert compared(feed) == ["D,2,"]
    erp.sql("ALTER TABLE items ALTER id TYPE bigint; DROP DOMAIN code")
    erp.insert((2 ** 40, 6))
    assert compared(feed) == [f",{2 ** 40},6"]


@on_postgres
def test_the_application_can_write_after_the_notes_were_dropped(feed, erp):
    start(feed, erp, "CREATE TABLE items (id integer PRIMARY KEY, qty integer)")
    erp.sql(f"DROP TABLE {NOTES}")
    erp.insert((1, 5))
    assert "--install" in feed.refusal()


@on_postgres
@pytest.mark.parametrize("published_first", [True, False])
def test_a_publication_of_all_tables_stops_neither_the_notes_nor_a_cube(feed, erp, published_first):
    publish = "CREATE PUBLICATION everything FOR ALL TABLES;"
    start(feed, erp, publish * published_first +
          "CREATE TABLE items (id integer PRIMARY KEY, qty integer)")
    if not published_first:
        erp.sql(publish)
    erp.insert((1, 5))
    assert noted(feed) == [",1,5"] and erp.sql(f"SELECT COUNT(*) FROM {NOTES}") == [(0,)]
    feed.deltaq("subscribe", "cube", "items", "--images", "full")
    feed.deltaq("load", "cube", "--into", erp.url, "--as", "cube", "--table", "totals")
    assert erp.sql('SELECT SUM("QTY") FROM totals') == [(5,)]


def test_a_crash_that_empties_unlogged_notes_leads_to_a_snapshot(feed):
    with contextlib.closing(Postgres()) as instance:
        erp = postgres_erp("postgresql", instance.create_database())
        start(feed, erp, "CREATE PUBLICATION everything FOR ALL TABLES;"
              "CREATE TABLE items (id integer PRIMARY KEY, qty integer)")
        assert erp.sql("SELECT tablename FROM pg_publication_tables") == [("items",)]
        erp.insert((1, 5))
        instance.restart("immediate")
        assert compared(feed) == [",1,5"]


@on_both_drivers
def test_installing_behind_an_open_transaction_does_not_hold_up_writes(feed, erp):
    erp.items()
    feed.define("A").job(erp.url, table="items", change_pointers={})
    for row, flag in enumerate(["--install", "--uninstall"]):
        with erp.committed_late(f"INSERT INTO items VALUES ({row}, 0)"):
            process = feed.spawn(flag, stderr=PIPE)
            wait_until(lambda: erp.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), "the wait")
            for _ in range(5):
                erp.sql("SET lock_timeout = '3s'; DELETE FROM items WHERE id < 0")
                time.sleep(0.1)
            assert "waiting for an open transaction" in process.stderr.readline()
        assert process.wait() == 0
        assert bool(erp.sql("SELECT 1 FROM pg_trigger")) == (flag == "--install")


def test_a_data_source_without_a_key_is_refused(feed, erp):
    erp.items()
    feed.define("NEWD", [QTY]).job(erp.url, table="items", change_pointers={})
    assert "items has no key" in feed.refusal("--install")


def test_the_first_releases_sqlite_triggers_are_still_current(feed, erp, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "erp.db")) as database:
        database.executescript((FIRST_RELEASE / "sqlite.sql").read_text())
    feed.define("A", [ID, QTY, NOTE]).job(erp.url, table="items", change_pointers={})
    assert warnings(feed) == ""
    erp.insert((1, 5, "a"))
    assert noted(feed) == [",1,5,a"] and feed.run("--install") == {"changed": False}


def test_the_first_releases_sqlite_triggers_ask_for_an_install_where_that_helps(
        feed, erp, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "erp.db")) as database:
        database.executescript((FIRST_RELEASE / "sqlite.sql").read_text().replace(
            "note text UNIQUE", "note text NOT NULL DEFAULT 'none' UNIQUE"))
    feed.define("A", [ID, QTY, NOTE]).job(erp.url, table="items", change_pointers={})
    assert "miss a row that REPLACE evicts" in warnings(feed)
    erp.insert((1, 5, "none"))
    assert noted(feed) == [",1,5,none"] and feed.run("--install") == {"changed": True}
    assert warnings(feed) == ""
    erp.sql("REPLACE INTO items VALUES (2, 6, NULL)")
    assert sorted(noted(feed)) == [",2,6,none", "D,1,,"]


@on_postgres
def test_the_first_releases_postgres_triggers_work_and_ask_for_an_install(feed, erp):
    erp.sql("CREATE TABLE items (id integer PRIMARY KEY, qty integer, note text UNIQUE)")
    statements = (FIRST_RELEASE / "postgresql.sql").read_text().strip(";\n").split(";\n\n")
    erp.sql(";".join(statements))
    # The first release stored a hash of its statements, without the one for the state table, and
    # of the transaction that made the triggers.
    ((version,),) = erp.sql("SELECT string_agg(xmin::text, ' ' ORDER BY tgname) FROM pg_trigger")
    erp.sql(f"INSERT INTO {NOTES}_state VALUES ('ce2cf7e0', "
            f"'{short_hash(';'.join(statements[:-1]) + version)}', 0)")
    feed.define("A", [ID, QTY, NOTE]).job(erp.url, table="items", change_pointers={})
    assert "earlier release" in warnings(feed) and "--install" in warnings(feed)
    erp.insert((1, 5, "a"), (2, 6, "b"))
    assert noted(feed) == [",1,5,a", ",2,6,b"]
    erp.sql("DELETE FROM items WHERE id = 1")
    assert noted(feed) == ["D,1,,"] and erp.sql(f"SELECT COUNT(*) FROM {NOTES}") == [(0,)]
    erp.sql("ALTER TABLE items ALTER qty TYPE bigint USING qty * 2")
    assert compared(feed) == [",2,12,b"]
    erp.insert((3, 7, "c"))
    assert feed.run("--install") == {"changed": True}
    assert compared(feed) == [",3,7,c"] and warnings(feed) == ""


def short_hash(text):
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype = ctypes.c_uint64
    data = text.encode()
    return f"{xxh3(data, ctypes.c_size_t(len(data))) >> 16:012x}"
