"""`pipeline verify`, which compares the target with the source database itself."""

import concurrent.futures
import contextlib
import itertools
import re
import sqlite3
import subprocess
import threading

import pytest

from harness.waiting import wait_until
from pipelines import SqliteFile, between, objects_in

BOTH = between("sqlite-sqlite", "postgresql-postgresql")


@pytest.fixture(autouse=True)
def tables(source):
    source.sql("CREATE TABLE items (id integer PRIMARY KEY, name text)")
    source.sql("CREATE TABLE orders (id integer PRIMARY KEY, note text, amount integer)")
    source.sql("INSERT INTO items VALUES (1, 'pump')")
    source.sql("INSERT INTO orders VALUES (1, 'a', 50), (2, NULL, 70), (3, '', 90)")


def verdicts(report):
    return {table["name"].removeprefix("public."): table for table in report["tables"]}


def outcomes(report):
    return {name: table["outcome"] for name, table in verdicts(report).items()}


def differences(table):
    return [(each["kind"], *each["key"].values()) for each in table["differences"]]


def holder_of_turn(pipeline):
    return re.search(r"held by (\w+)", pipeline.deltaq("status", "--json").stdout)[1]


@contextlib.contextmanager
def meanwhile(step):
    """Calls step(1), step(2) and so on, on another thread."""
    done = threading.Event()

    def repeat():
        for number in itertools.takewhile(lambda _: not done.wait(0.005), itertools.count(1)):
            step(number)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
            repeating.result()


@BOTH
def test_a_tampered_target_is_found_and_only_repair_mends_it(pipeline, source, target, deltaq):
    pipeline.run_once()
    source.sql("INSERT INTO items VALUES (2, 'valve')")
    assert outcomes(pipeline.json("verify")) == {"items": "equal", "orders": "equal"}
    target.sql("DELETE FROM orders WHERE id = 1")
    target.sql("UPDATE orders SET note = '' WHERE id = 2")
    target.sql("INSERT INTO orders (id, note, amount) VALUES (4, 'd', 1)")

    report = pipeline.json("verify", status=1)
    assert not report["equal"] and outcomes(report) == {"items": "equal", "orders": "differs"}
    orders = verdicts(report)["orders"]
    assert differences(orders) == [("missing", "1"), ("changed", "2"), ("extra", "4")]
    assert orders["differences"][1]["fields"] == [{"field": "note", "source": None, "target": ""}]
    text = pipeline("verify", "--limit", 1, status=1).stdout
    assert "missing id=1" in text and "id=2" not in text and "differs in 3 keys" in text
    assert "2 tables: 1 equal, 1 different, 0 not compared" in text

    report = pipeline.json("verify", "--repair")
    assert report["equal"] and report["repaired"] is True
    assert report["repaired_tables"] == [orders["name"]]
    pipeline.assert_equal("orders")
    # The three rows of orders were loaded again, and no item.
    assert deltaq.json("requests", "erp")["requests"][0]["records"] == 3


@BOTH
def test_a_change_that_the_capture_missed_escapes_plain_verify_but_not_this(
        pipeline, source, target, deltaq):
    pipeline.run_once()
    if isinstance(source, SqliteFile):
        # Writing into a value fires no trigger.
        with contextlib.closing(sqlite3.connect(source.path, isolation_level=None)) as db:
            with db.blobopen("orders", "note", 1) as value:
                value.write(b"z")
    else:
        # For one statement, the table writes no log.
        mark = "UPDATE pg_class SET relpersistence = '{}' WHERE relname = 'orders';"
        source.sql(mark.format("u") + "UPDATE orders SET note = 'z' WHERE id = 1;"
                   + mark.format("p"))
    pipeline.run_once()
    assert target.sql("SELECT note FROM orders WHERE id = 1") == [("a",)]
    plain = deltaq("verify", "erp", "--into", target.url, "--as", "dso",
                   "--table", "erp_orders=orders", "--table", "erp_items=items")
    assert "equal at position" in plain.stdout and "the queue's state" in plain.stderr

    assert "note is 'a', not 'z'" in pipeline("verify", status=1).stdout
    pipeline("verify", "--repair")
    pipeline.assert_equal("orders")


@BOTH
def test_verify_finds_no_difference_while_writes_go_on_beside_a_running_pipeline(pipeline, source):
    running = pipeline.start()
    pipeline.await_equal("orders")

    def write(number):
        source.sql(f"INSERT INTO items VALUES ({number + 1}, 'new')")
        source.sql("UPDATE orders SET amount = amount + 1")

    with meanwhile(write):
        reports = [verdicts(pipeline.json("verify")) for _ in range(3)]
    counts = [report["items"]["rows"]["target"] for report in reports]
    assert counts[0] < counts[1] < counts[2]
    assert all(report["items"]["position"] == report["orders"]["position"] for report in reports)
    pipeline.await_equal("items")
    pipeline.await_equal("orders")
    assert running.poll() is None


@between("postgresql-postgresql")
def test_verify_ends_though_a_run_takes_the_turn_from_it(pipeline, source, target):
    pipeline.run_once()
    source.sql("INSERT INTO items VALUES (2, 'valve')")
    with contextlib.closing(target.connect()) as holder:
        holder.cursor().execute("BEGIN; LOCK TABLE items")
        process = pipeline.deltaq.spawn("pipeline", "verify", pipeline.file)
        wait_until(lambda: target.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        held_by_verify = holder_of_turn(pipeline)
        running = pipeline.start()
        wait_until(lambda: holder_of_turn(pipeline) != held_by_verify)
    assert process.wait(30) == 0
    source.sql("INSERT INTO items VALUES (3, 'hose')")
    pipeline.await_equal("items")
    assert running.poll() is None


@between("postgresql-postgresql")
def test_a_table_that_is_truncated_meanwhile_is_compared_at_a_later_position(
        pipeline, source, target):
    with verify_paused_at_items(pipeline) as process:
        source.sql("TRUNCATE orders; INSERT INTO orders VALUES (7, 'new', 1)")
    out, errors = process.communicate()
    assert process.returncode == 0 and "at a later position" in errors, errors
    assert "2 tables: 2 equal" in out
    pipeline.assert_equal("orders")


@between("postgresql-postgresql")
def test_a_read_that_fails_is_an_error_and_no_difference(pipeline, source):
    with verify_paused_at_items(pipeline) as process:
        source.sql("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
                   "WHERE datname = current_database() AND pid <> pg_backend_pid()")
    out, errors = process.communicate()
    assert process.returncode == 1 and out == "" and "differs" not in errors


@contextlib.contextmanager
def verify_paused_at_items(pipeline):
    """Starts verify, and holds it after both reads have begun, while it scans the target."""
    target = pipeline.target
    role = f"paused_{target.name}"
    target.sql(f"CREATE ROLE {role} LOGIN; GRANT ALL ON SCHEMA public TO {role}")
    pipeline.write(target={"url": target.url.replace("postgres@", f"{role}@")}).run_once()
    target.sql("ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; "
               "CREATE POLICY waits ON items USING (pg_advisory_lock_shared(1)::text = '')")
    with contextlib.closing(target.connect()) as holder:
        holder.cursor().execute("SELECT pg_advisory_lock(1)")
        process = pipeline.deltaq.spawn("pipeline", "verify", pipeline.file,
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        wait_until(lambda: target.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' "
                                      "AND objid = 1 AND NOT granted"))
        yield process


@BOTH
def test_a_table_without_a_key_is_compared_with_its_duplicates(pipeline, source, target):
    source.sql("CREATE TABLE visits (page text, seconds integer)")
    if not isinstance(source, SqliteFile):
        source.sql("ALTER TABLE visits REPLICA IDENTITY FULL")
    source.sql("INSERT INTO visits VALUES ('a', 1), ('a', 1), ('b', 1), (NULL, NULL)")
    pipeline.run_once()
    target.sql("UPDATE visits SET deltaq_copy = deltaq_copy + 10")
    assert verdicts(pipeline.json("verify"))["visits"]["rows"] == {"source": 4, "target": 4}
    target.sql("UPDATE visits SET page = 'b' WHERE deltaq_copy = 12")
    assert differences(verdicts(pipeline.json("verify", status=1))["visits"]) == [
        ("missing", "a", "1"), ("extra", "b", "1")]
    pipeline("verify", "--repair")
    pipeline.assert_equal("visits")


@pytest.mark.parametrize("kind", ["cube", "dso-sum"])
def test_a_target_that_adds_up_is_compared_by_its_sums(pipeline, source, target, kind):
    pipeline.write('[tables.orders]\nkey_figures = ["amount"]', target={"as": kind}).run_once()
    source.sql("UPDATE orders SET amount = 55 WHERE id = 1")
    source.sql("DELETE FROM orders WHERE id = 2")
    report = pipeline.json("verify")
    assert outcomes(report) == {"items": "not_compared", "orders": "equal"}
    assert verdicts(report)["orders"]["totals"] == [
        {"field": "amount", "unit": None, "source": "145", "target": "145"}]
    target.sql("UPDATE orders SET amount = 91 WHERE id = 3")
    assert differences(verdicts(pipeline.json("verify", status=1))["orders"]) == [("changed", "3")]
    pipeline("verify", "--repair")
    assert target.sql("SELECT sum(amount) FROM orders") == [(145,)]


@between("postgresql-sqlite")
def test_what_cannot_be_compared_never_counts_as_equal(pipeline, source):
    source.sql("CREATE TABLE old (id int PRIMARY KEY); CREATE TABLE visits (page text)")
    pipeline.write('[tables.items]\nas = "psa"').run_once()
    source.sql("DROP TABLE old")
    report = pipeline.json("verify")
    assert outcomes(report) == {"items": "not_compared", "old": "not_compared",
                                "orders": "equal", "visits": "not_compared"}
    for name, words in ("items", "psa"), ("old", "dropped"), ("visits", "left out"):
        assert words in verdicts(report)[name]["reason"]
    source.sql("DROP TABLE orders")
    assert "no table could be compared" in pipeline("verify", status=1).stderr


@BOTH
def test_a_table_that_the_target_has_lost_is_a_difference_and_run_reloads_it_alone(
        pipeline, source, target):
    pipeline.run_once()
    target.sql("DROP TABLE orders")
    assert outcomes(pipeline.json("verify", status=1)) == {"items": "equal", "orders": "differs"}
    source.sql("INSERT INTO items VALUES (2, 'valve')")
    target.sql("UPDATE items SET name = 'tampered'")
    assert outcomes(pipeline.json("verify", status=1)) == {
        "items": "not_compared", "orders": "differs"}

    assert "lost the rows of erp_orders" in pipeline.run_once().stderr
    pipeline.assert_equal("orders")
    assert target.sql("SELECT name FROM items ORDER BY id") == [("tampered",), ("valve",)]

    target.sql("DROP TABLE orders")
    source.sql("INSERT INTO items VALUES (3, 'seal')")
    assert len(pipeline.json("verify", "--repair")["repaired_tables"]) == 2
    pipeline.assert_equal("items")
    pipeline.assert_equal("orders")


def test_a_running_pipeline_reloads_a_table_that_the_target_loses(pipeline, source, target):
    pipeline.start()
    pipeline.await_equal("orders")
    target.sql("DROP TABLE orders")
    source.sql("UPDATE orders SET amount = 0 WHERE id = 1")
    pipeline.await_equal("orders")


def test_a_target_in_conflict_is_loaded_anew_only_by_repair(pipeline, target):
    pipeline.run_once()
    target.sql("UPDATE deltaq_checkpoints SET position = position + 1000")
    target.sql("DELETE FROM orders")
    assert "--repair would load it anew" in pipeline("verify", status=1).stderr
    assert target.sql("SELECT * FROM orders") == []
    assert pipeline.json("verify", "--repair")["reloaded"]
    pipeline.assert_equal("orders")


def test_verify_starts_no_first_copy_and_disturbs_none(pipeline, source, target, deltaq):
    untouched = objects_in(source)
    assert "has not run yet" in pipeline("verify", "--repair", status=1).stderr
    assert objects_in(source) == untouched and deltaq.json("source", "list")["sources"] == []

    target.create()
    with contextlib.closing(sqlite3.connect(target.path, isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        running = pipeline.start()
        wait_until(lambda: deltaq.json("status")["subscriptions"])
        assert "is still copying" in pipeline("verify", status=1).stderr
        assert "standing by" not in running.log.read_text()
    pipeline.await_equal("orders")
