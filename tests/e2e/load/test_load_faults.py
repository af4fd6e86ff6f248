"""Sums count once, whatever dies, races or is restored."""

import contextlib
import itertools
import signal
import sqlite3
import subprocess

import pytest

from harness.waiting import PATIENCE, wait_until
from tripwire import Tripwire
from warehouses import DATABASES, Pipeline, on

REFUSE_13 = {
    "sqlite": """CREATE TRIGGER no_13 BEFORE INSERT ON items WHEN new."ID" = 13
                 BEGIN SELECT RAISE(ABORT, 'no_13'); END""",
    "other": 'ALTER TABLE items ADD CONSTRAINT no_13 CHECK ("ID" <> 13)',
}


@pytest.fixture
def adding(pipeline):
    """An additive queue without state, so that a record loaded twice shows in the total."""
    pipeline.start("ADD", "native", keep_state=False)
    return pipeline


def copy_sqlite(source, destination):
    with contextlib.closing(sqlite3.connect(source)) as read, \
            contextlib.closing(sqlite3.connect(destination)) as written:
        read.backup(written)


def wait_for_total(pipeline, total):
    wait_until(lambda: pipeline.warehouse.total() == total, f"a total of {total}")


@pytest.fixture
def load_until(adding, server, request):
    """Runs a loader until a condition holds at one of its messages. Returns whether it was hit."""
    def run(trips):
        loader = adding.deltaq.spawn(*adding.arguments("load", "dso-sum", url=url),
                                     "--server", address, stderr=subprocess.DEVNULL)
        tripwire.watch(loader, trips)
        assert loader.returncode in (0, -signal.SIGKILL)
        return loader.returncode != 0

    adding.load("dso-sum")
    with contextlib.closing(Tripwire()) as tripwire:
        address = f"127.0.0.1:{tripwire.relay(int(server.address.split(':')[1]))}"
        url = adding.warehouse.url
        if adding.warehouse.name == "postgresql":
            port = request.getfixturevalue("postgres").port
            url = url.replace(f":{port}/", f":{tripwire.relay(port)}/")
        yield run


@on("sqlite", "postgresql")
def test_a_loader_killed_at_any_message_counts_each_record_once(adding, load_until):
    for step in itertools.count(1):
        adding.push("A,1,a,1", "A,2,a,100")
        messages = itertools.count(1)
        killed = load_until(lambda: next(messages) == step)
        assert adding.warehouse.total() in (101 * (step - 1), 101 * step)
        adding.load("dso-sum")
        assert adding.warehouse.amounts() == {1: step, 2: 100 * step}
        if not killed:
            break
    assert step > 5


@on("sqlite", "postgresql")
def test_a_loader_killed_between_commit_and_acknowledgement_only_acknowledges(adding, load_until):
    adding.push("A,1,a,5")
    assert load_until(lambda: adding.warehouse.total() == 5)
    assert adding.subscription()["pointer"] == 0
    assert "already has request" in adding.load("dso-sum").stderr
    assert (adding.warehouse.total(), adding.subscription()["pointer"]) == (5, 1)


def wait_for_blocked(database, count):
    wait_until(lambda: database.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type ="
                                    " 'Lock' AND datname = current_database()") == [(count,)],
               f"{count} blocked loaders")


@on("postgresql")
def test_readers_keep_the_old_rows_until_an_init_commits(adding, database):
    adding.push("A,1,a,5")
    adding.load("cube")
    adding.push("A,2,a,7")
    adding.deltaq("reset", "dwh", "--yes")
    database.sql("""CREATE FUNCTION halt() RETURNS trigger LANGUAGE plpgsql AS
                    'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
                    CREATE TRIGGER halt BEFORE INSERT ON items FOR EACH ROW WHEN (NEW."ID" = 2)
                    EXECUTE FUNCTION halt()""")
    with contextlib.closing(database.connect()) as blocker:
        blocker.cursor().execute("SELECT pg_advisory_lock(1)")
        loader = adding.deltaq.spawn(*adding.arguments("load", "cube"))
        wait_for_blocked(database, 1)
        assert adding.warehouse.amounts() == {1: 5}
        loader.kill()
    adding.load("cube")
    assert adding.warehouse.amounts() == {1: 5, 2: 7}


@on("postgresql")
def test_two_loaders_that_hold_one_request_load_it_once(adding, database):
    adding.load("cube")
    with contextlib.closing(database.connect(autocommit=False)) as blocker:
        loaders = [adding.follow("cube") for _ in range(2)]
        # Each has looked at the target, and waits for a request.
        wait_until(lambda: database.sql(
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'deltaq' AND datname ="
            " current_database() AND query = 'COMMIT' AND now() - state_change > '0.3s'") == [(2,)])
        blocker.cursor().execute("SELECT FROM deltaq_checkpoints FOR UPDATE")
        adding.push("A,1,a,5")
        wait_for_blocked(database, 2)
    adding.push("A,1,a,100")
    wait_until(lambda: adding.subscription()["pointer"] == 2)
    for loader in loaders:
        loader.terminate()
        assert loader.wait(PATIENCE) == 0
    assert adding.warehouse.total() == 105


@on(*DATABASES)
def test_overlapping_runs_split_and_double_nothing(adding):
    for turn in range(1, 4):
        adding.push(*(f"A,{key},a,1" for key in range(100)))
        loaders = [adding.deltaq.spawn(*adding.arguments("load", "dso-sum")) for _ in range(3)]
        assert [loader.wait(PATIENCE) for loader in loaders] == [0, 0, 0]
        assert adding.warehouse.amounts() == dict.fromkeys(range(100), turn)


@on(*DATABASES)
def test_a_database_error_rolls_back_every_table_and_leaves_the_request_repeatable(pipeline):
    def load(status=0):
        return pipeline.load("cube", "--as", "heads=dso-sum", status=status)

    for name in "heads", "items":
        pipeline.define(name=name)
    pipeline.deltaq("subscribe", "dwh", "heads", "items", "--images", "full")
    load()
    in_sqlite = pipeline.warehouse.name == "sqlite"
    pipeline.warehouse.sql(REFUSE_13["sqlite" if in_sqlite else "other"])
    pipeline.push(",1,a,5", source="heads")
    pipeline.push(",1,a,5", ",13,a,7")
    assert "no_13" in load(status=1).stderr
    assert (pipeline.warehouse.total("heads"), pipeline.warehouse.total()) == (0, 0)
    listing = pipeline.deltaq("requests", "dwh").stdout
    assert "failed" in listing and "no_13" in listing
    pipeline.warehouse.sql("DROP TRIGGER no_13" if in_sqlite
                           else "ALTER TABLE items DROP CONSTRAINT no_13")
    load()
    assert (pipeline.warehouse.total("heads"), pipeline.warehouse.total()) == (5, 12)


def test_a_target_restored_from_three_deltas_ago_catches_up(adding, tmp_path):
    for amount in 1, 10, 100, 1000:
        adding.push(f"A,1,a,{amount}")
        adding.load("cube")
        if amount == 1:
            copy_sqlite(tmp_path / "dwh.db", tmp_path / "backup.db")
    copy_sqlite(tmp_path / "backup.db", tmp_path / "dwh.db")
    assert adding.warehouse.total() == 1
    assert "rewound" in adding.load("cube").stderr
    assert adding.warehouse.total() == 1111


def test_a_target_without_a_checkpoint_stops_and_names_reset(adding):
    adding.push("A,1,a,5")
    adding.deltaq("pull", "dwh", "--ack")
    assert "run `deltaq reset dwh`" in adding.load("cube", status=1).stderr
    adding.deltaq("reset", "dwh", "--yes")
    adding.load("cube")
    assert adding.warehouse.total() == 5


def test_a_target_ahead_of_the_pointer_stops(adding):
    adding.load("cube")
    init, = adding.warehouse.column("init", "deltaq_checkpoints")
    adding.push("A,1,a,5")
    adding.load("cube")
    adding.deltaq("rewind", "dwh", "--to", init)
    assert "ahead" in adding.load("cube", status=1).stderr
    assert adding.warehouse.total() == 5


@pytest.mark.rocksdb
def test_a_restored_server_is_refused_even_after_it_has_passed_the_target(adding, new_server,
                                                                          new_cli, tmp_path):
    adding.push("A,1,a,1")
    adding.load("cube")
    adding.deltaq("backup", tmp_path / "backup")
    adding.push("A,1,a,10")
    adding.load("cube")
    restored = Pipeline(new_cli(new_server(data=tmp_path / "backup").start()), adding.warehouse)
    restored.push("A,1,a,100")
    restored.push("A,1,a,1000")
    assert "history" in restored.load("cube", status=1).stderr
    assert adding.warehouse.total() == 11
    restored.deltaq("reset", "dwh", "--yes")
    restored.load("cube")
    assert adding.warehouse.total() == 1101


def test_a_namesake_on_another_server_replaces_nothing_unasked(adding, new_server, new_cli):
    adding.push("A,1,a,5")
    adding.load("cube")
    other = Pipeline(new_cli(new_server().start()), adding.warehouse)
    other.start("ADD", "native", keep_state=False)
    other.push("A,1,a,7")
    assert "--mode init" in other.load("cube", status=1).stderr
    assert adding.warehouse.total() == 5
    other.load("cube", "--mode", "init")
    assert adding.warehouse.total() == 7


@on("postgresql", "odbc-postgresql", "odbc-mariadb")
@pytest.mark.rocksdb
def test_follow_rides_out_restarts_of_the_server_and_the_database(adding, server, request):
    instance = request.getfixturevalue("mariadb" if "mariadb" in adding.warehouse.name
                                       else "postgres")
    adding.load("dso-sum")
    loader = adding.follow("dso-sum")
    adding.push("A,1,a,1")
    wait_for_total(adding, 1)
    server.restart(kill=True)
    adding.push("A,1,a,10")
    wait_for_total(adding, 11)
    instance.stop()
    adding.push("A,1,a,100")
    wait_until(lambda: "failed" in adding.deltaq("requests", "dwh").stdout, "the failed request")
    instance.start()
    wait_for_total(adding, 111)
    loader.terminate()
    assert loader.wait(PATIENCE) == 0
