"""A database's values arrive exactly or are refused, and no row is left out in silence."""

import contextlib
import tomllib

import pytest

from feeds import ID, QTY, on, on_both, postgres_erp
from harness.mariadb import Mariadb
from harness.postgres import Database, Postgres
from harness.waiting import wait_until

on_both_drivers = on("postgresql", "odbc-postgresql")
on_mariadb = on("odbc-mariadb")


def snapshot_of(feed, erp, *types):
    """Defines the fields ID, C0, C1 and so on, and a job that takes snapshots of items."""
    fields = [f'name = "C{number}", type = "{name}"' for number, name in enumerate(types)]
    return feed.define("FULL", [ID, *fields]).job(erp.url, table="items", snapshot={})


def extracted(feed):
    feed.run()
    return sorted(feed.delta())


@on_both_drivers
def test_rows_that_a_policy_hides_are_not_taken_for_deleted(feed, erp):
    erp.items()
    erp.insert((1, 5, None), (2, 6, None))
    role = "reader_" + erp.sql("SELECT current_database()")[0][0]
    erp.sql(f"CREATE ROLE {role} LOGIN; GRANT SELECT ON items TO {role}")
    url = erp.url.replace("//postgres@", f"//{role}@").replace("UID=postgres", f"UID={role}")
    feed.define("FULL").job(url, table="items", snapshot={})
    assert extracted(feed) == [",1,5", ",2,6"]
    erp.sql("ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON items USING (id = 1)")
    for origin in {"table": "items"}, {"query": "SELECT * FROM items"}:
        assert "allow_row_security" in feed.job(url, snapshot={}, **origin).refusal()
    assert feed.delta() == []
    feed.job(url, table="items", allow_row_security=True, snapshot={})
    assert extracted(feed) == ["D,2,"]


def test_a_generic_delta_on_a_lagging_standby_skips_no_row(feed):
    with contextlib.closing(Postgres()) as primary, contextlib.closing(Postgres()) as standby:
        database = primary.create_database()
        erp = postgres_erp("postgresql", database)
        erp.items("timestamptz")
        standby.follow(primary)
        copy = postgres_erp("postgresql", Database(standby.port, database.name))
        feed.define().table(copy, "timestamp", upper="0s")
        assert "the age of its data is unknown" in feed.refusal()

        def replay_a_later_second():
            erp.sql("SELECT pg_sleep(1.1); INSERT INTO items VALUES (0); DELETE FROM items "
                    "WHERE id = 0")
            ((position,),) = erp.sql("SELECT pg_current_wal_flush_lsn()")
            copy.sql("SELECT pg_wal_replay_resume()")
            wait_until(lambda: copy.sql(f"SELECT pg_last_wal_replay_lsn() >= '{position}'")[0][0])

        replay_a_later_second()
        copy.sql("SELECT pg_wal_replay_pause()")
        wait_until(lambda: copy.sql("SELECT pg_get_wal_replay_pause_state()") == [("paused",)])
        erp.sql("INSERT INTO items VALUES (1, 5, now()); SELECT pg_sleep(1.1)")
        assert extracted(feed) == []
        replay_a_later_second()
        assert extracted(feed) == [",1,5"]


@on("postgresql")
def test_a_generic_delta_on_a_materialized_view_needs_the_jobs_consent(feed, erp):
    erp.sql("CREATE MATERIALIZED VIEW items AS SELECT 1 AS id, 5 AS qty, "
            "timestamp '2026-03-01' AS changed")
    assert "items is a materialized view" in feed.define().table(erp, "timestamp").refusal()
    assert extracted(feed.table(erp, "timestamp", allow_lag=True)) == [",1,5"]


def test_a_generic_delta_on_a_mariadb_replica_needs_the_jobs_consent(feed):
    with contextlib.closing(Mariadb()) as replica:
        schema = replica.create_database()
        replica.sql("CREATE TABLE items (id integer, qty integer, changed datetime);"
                    "INSERT INTO items VALUES (1, 5, '2026-03-01')", schema)
        # Replication is set up and stopped, so the lag grows without a limit.
        replica.sql(f"CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {replica.port}")
        delta = {"field": "CHANGED", "type": "timestamp"}
        feed.define().job(replica.url(schema), table="items", generic_delta=delta)
        assert "the database is a replica" in feed.refusal()
        feed.job(replica.url(schema), table="items", generic_delta=delta | {"allow_lag": True})
        assert extracted(feed) == [",1,5"]


@on_mariadb
def test_a_mariadb_timestamp_is_an_instant_and_a_datetime_is_local(feed, erp):
    erp.sql("CREATE TABLE items (id integer PRIMARY KEY, changed timestamp(3) NULL, due datetime)")
    feed.define(fields=[ID, 'name = "CHANGED", type = "timestamp"',
                        'name = "DUE", type = "timestamp"'])
    feed.table(erp, "timestamp", upper="0s", time_zone="Europe/Berlin").run_at("12:00:00")
    erp.sql("SET time_zone = '+00:00';"
            "INSERT INTO items VALUES (1, '2026-03-01 12:10:00', '2026-03-01 12:10:00')")
    feed.run_at("12:30:00")
    assert feed.delta() == [",1,2026-03-01T12:10:00Z,2026-03-01T11:10:00Z"]


@on_mariadb
def test_mariadb_floats_and_bits_keep_their_values(feed, erp):
    erp.sql("CREATE TABLE items (id integer, c0 float, c1 float unsigned, c2 float(9,2), c3 double,"
            "c4 bit(8), c5 bit(64), c6 bit(1), c7 bit(8));"
            "INSERT INTO items VALUES (1, 12345.67, 16777216, 12345.67, 0.1e0 + 0.2e0, 16, "
            "18446744073709551615, 1, 16)")
    snapshot_of(feed, erp, "decimal(9,2)", "int", "float", "float", "int", "decimal(20,0)", "bool",
                "bytes")
    assert extracted(feed) == [
        ",1,12345.67,16777216,12345.67,0.30000000000000004,16,18446744073709551615,true,10"]


@on_both_drivers
def test_postgres_floats_bits_and_money_keep_their_values(feed, erp):
    erp.sql("CREATE TABLE items AS SELECT 1 AS id, 12345.67::real AS c0, 0.1::float8 + 0.2 AS c1, "
            "B'00010000'::bit(8) AS c2, '-1234.5'::money AS c3")
    snapshot_of(feed, erp, "decimal(9,2)", "float", "int", "decimal(19,2)")
    assert extracted(feed) == [",1,12345.67,0.30000000000000004,16,-1234.50"]


@on_both_drivers
def test_dates_and_times_that_no_field_holds_are_refused(feed, erp):
    erp.sql("CREATE TABLE items (id integer, c0 date, c1 timestamptz, c2 time, c3 date)")
    snapshot_of(feed, erp, "date", "timestamp", "time", "text")
    for column, value in [("c0", "infinity"), ("c0", "-infinity"), ("c0", "0044-03-15 BC"),
                          ("c0", "12345-01-01"), ("c1", "infinity"), ("c1", "0044-03-15 12:00 BC"),
                          ("c2", "06:00:00.5")]:
        erp.sql(f"DELETE FROM items; INSERT INTO items (id, {column}) VALUES (1, '{value}')")
        assert f"row id=1, column {column}" in feed.refusal(), value
    erp.sql("DELETE FROM items; INSERT INTO items (id, c3) VALUES (1, 'infinity'), "
            "(2, '0044-03-15 BC')")
    assert extracted(feed) == [",1,,,,infinity", ",2,,,,0044-03-15 BC"]


def test_a_sqlite_cell_is_read_by_its_own_class(feed, erp):
    erp.sql("CREATE TABLE items (id integer, c0 text, c1 blob, c2 integer)")
    erp.sql("INSERT INTO items VALUES (1, CAST('abc' AS blob), 'cafe', CAST('12' AS blob)), "
            "(2, 'abc', x'cafe', 12)")
    snapshot_of(feed, erp, "text", "bytes", "int")
    assert [row.lower() for row in extracted(feed)] == [",1,abc,63616665,12", ",2,abc,cafe,12"]
    erp.sql("UPDATE items SET c0 = x'ff' WHERE id = 2")
    assert "row id=2, column c0: the cell is a blob" in feed.refusal()


@on_both
@pytest.mark.parametrize("method", [{"change_pointers": {}},
                                    {"generic_delta": {"field": "QTY", "type": "number"}}],
                         ids=["change_pointers", "generic_delta"])
def test_a_snapshot_succeeds_beside_the_running_extractor(feed, erp, method):
    erp.items()
    erp.sql("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) "
            "INSERT INTO items (id, qty) SELECT i, i FROM n")
    feed.define("A").job(erp.url, table="items", every="1ms", **method)
    if "change_pointers" in method:
        feed.run("--install")
    feed.run()
    feed.delta()
    with open(feed.folder / "runs", "w") as runs:
        feed.spawn("--follow", "--json", stdout=runs)
    wait_until((feed.folder / "runs").read_text, "the follower's first run")
    for key in 1, 2:
        erp.sql(f"DELETE FROM items WHERE id = {key}")
        assert feed.run("--snapshot")["snapshot"] and feed.delta() == [f"D,{key},"]
    erp.insert((9000, 9000, None))
    assert wait_until(feed.delta, "the follower") == [",9000,9000"]
    assert not feed.status()["failing"]


def test_a_snapshot_warns_of_a_key_that_repeats(feed, erp):
    erp.sql("CREATE TABLE items AS VALUES (1, 5), (1, 6), (1, 7), (2, 8)")
    feed.define("FULL", [ID, QTY])
    feed.job(erp.url, query="SELECT column1 AS id, column2 AS qty FROM items", snapshot={})
    assert "2 rows were overridden" in feed.deltaq("extract", "job.toml", "--json").stderr
    erp.sql("DELETE FROM items WHERE column2 < 7")
    assert feed.deltaq("extract", "job.toml", "--json").stderr == ""


def infer(feed, erp, *flags):
    """Applies the proposal for items. Returns it, its fields' types, and the warnings."""
    done = feed.deltaq("source", "infer", erp.url, "--table", "items", "--name", "items", *flags)
    feed.deltaq("source", "apply", "-", stdin=done.stdout)
    feed.deltaq("subscribe", "dwh", "items")
    feed.job(erp.url, table="items", snapshot={})
    fields = tomllib.loads(done.stdout)["fields"]
    return fields, [field["type"] for field in fields], done.stderr


@on("sqlite", "postgresql", "odbc-postgresql", "odbc-mariadb")
def test_infer_reads_the_primary_key_and_the_declared_types(feed, erp):
    erp.sql("CREATE TABLE items (doc varchar(10), qty decimal(9,3), line integer, note text, "
            "weight double precision, PRIMARY KEY (doc, line))")
    erp.insert(("007", 1.5, 1, "12", 2.5))
    fields, types, warnings = infer(feed, erp)
    assert [field["name"] for field in fields if field.get("key")] == ["doc", "line"]
    assert types == ["text(10)", "decimal(9,3)", "int", "text", "float"] and warnings == ""
    assert extracted(feed) == [",007,1.500,1,12,2.5"]


@on("sqlite", "postgresql", "odbc-mariadb")
def test_infer_warns_of_a_key_that_is_not_unique(feed, erp):
    erp.items("text")
    erp.insert((1, 5, None), (2, 5, None))
    fields, _, warnings = infer(feed, erp, "--key", "QTY")
    assert [field["name"] for field in fields if field.get("key")] == ["qty"]
    assert "not unique" in warnings and "qty=5" in warnings


@on("sqlite", "postgresql", "odbc-postgresql")
def test_infer_takes_no_limit_from_the_values_of_an_unbounded_numeric(feed, erp):
    erp.sql("CREATE TABLE items (id integer PRIMARY KEY, rate numeric)")
    erp.insert((1, 19.99))
    _, types, warnings = infer(feed, erp)
    assert types == ["int", "decimal(38,18)"] and "rate" in warnings
    erp.sql("UPDATE items SET rate = 1.23456789")
    assert extracted(feed) == [",1,1.234567890000000000"]


@on_both_drivers
def test_infer_takes_every_postgres_column_that_it_read(feed, erp):
    erp.sql("""CREATE DOMAIN code AS varchar(4); CREATE TYPE grade AS ENUM ('1');
        CREATE TABLE items (id code PRIMARY KEY, price money, third numeric, odd numeric,
                            until date, grade grade, name varchar, span interval);
        INSERT INTO items VALUES ('a', 1234.5, 1 / 3.0, 'NaN', 'infinity', '1', 'x', '1 hour')""")
    _, types, warnings = infer(feed, erp)
    assert types == ["text(4)", "decimal(19,2)", "decimal(38,24)"] + ["text"] * 5
    assert "until" in warnings and "odd" in warnings
    assert extracted(feed) == [",a,1234.50,0.333333333333333333330000,NaN,infinity,1,x,01:00:00"]


@on_mariadb
def test_infer_takes_every_mariadb_column_that_it_read(feed, erp):
    erp.sql("CREATE TABLE items (id bigint unsigned PRIMARY KEY, parent bigint unsigned, "
            "flags bit(8), open bit(1), span time, made year, level float)")
    erp.insert((2 ** 64 - 1, 1, 16, 1, "100:00:00", 2026, 12345.67))
    fields, types, _ = infer(feed, erp)
    assert types == ["decimal(20,0)", "decimal(20,0)", "int", "bool", "text", "int", "float"]
    assert not any(field.get("key_figure") for field in fields)
    assert extracted(feed) == [",18446744073709551615,1,16,true,100:00:00,2026,12345.67"]


def test_infer_takes_what_sqlite_holds_against_its_declared_types(feed, erp):
    erp.sql("CREATE TABLE items (id integer PRIMARY KEY, code varchar(2), qty integer, "
            "day date, anything, raw)")
    erp.sql("INSERT INTO items VALUES (1, 'long', 1.5, 'soon', 7, x'ff')")
    _, types, _ = infer(feed, erp)
    assert types == ["int", "text", "decimal(38,18)", "text", "int", "bytes"]
    assert len(extracted(feed)) == 1
