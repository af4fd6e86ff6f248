"""Online backups, and those who have seen more than a restored server has."""

import concurrent.futures
import contextlib
import itertools
import shutil
import sqlite3
import threading

import pytest

from harness.orders import Orders
from harness.stubs import pb, refusal
from harness.waiting import wait_until
from harness.wire import Wire, ids_in, records


@pytest.fixture
def server(new_server, tmp_path):
    return new_server(data=tmp_path / "data").start()


def restore(server, backup):
    server.stop()
    server.data = backup
    return server.start()


def test_a_backup_holds_one_moment_while_pushes_go_on(server, new_server, deltaq, tmp_path):
    wire = Wire(server.stubs).set_up().set_up("items", "audit")
    acknowledged = []
    done = threading.Event()

    def produce():
        for key in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            wire.call("Push", luw=pb.Luw(records=[records([key]), records([key], source="items")]))
            acknowledged.append(key)

    bounds = {}
    with concurrent.futures.ThreadPoolExecutor() as pool:
        producer = pool.submit(produce)
        try:
            for name in "first", "second", "third":
                seen = len(acknowledged)
                wait_until(lambda: len(acknowledged) > seen + 20 or producer.done(), "pushes")
                before = len(acknowledged)
                deltaq("backup", tmp_path / name)
                bounds[name] = before, len(acknowledged) + 1
        finally:
            done.set()
        producer.result()

    assert wire.pull() == acknowledged
    for name, (least, most) in bounds.items():
        restored = Wire(new_server(data=tmp_path / name).start().stubs)
        keys = restored.pull()
        assert least <= len(keys) <= most
        assert keys == restored.pull("audit") == acknowledged[:len(keys)]


def test_work_that_is_half_done_is_not_taken_for_damage(new_server, new_cli, tmp_path):
    """Small steps keep LUWs staged or half applied for long, and inits half copied."""
    server = new_server(data=tmp_path / "busy", config="[limits]\nstep_bytes = 4096").start()
    deltaq = new_cli(server)
    orders = Orders(deltaq).define("AIMD", 'keep_state = true\nretention = "1s"').subscribe()

    def work():
        for turn in range(3):
            rows = [f",{key},1000,{turn}.00" for key in range(turn * 500, turn * 500 + 3000)]
            orders.push(*rows)
            orders.pull("--mode", "full")
            orders.push(*rows[100:], flags=["--snapshot"])
            orders.pull()
            deltaq("purge", "orders")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        while not working.done():
            deltaq("backup", tmp_path / "backup")
            shutil.rmtree(tmp_path / "backup")
        working.result()


def test_a_restored_server_has_the_open_request_and_the_names_of_luws(server, deltaq, tmp_path):
    orders = Orders(deltaq).define("AIMD", "keep_state = true").subscribe()
    orders.push(",1,1000,5.00", flags=["--id", "first"])
    unconfirmed = orders.pull(ack=False)
    orders.push(",2,1000,7.00")
    deltaq("backup", tmp_path / "backup")

    restore(server, tmp_path / "backup")
    assert orders.push(",1,1000,5.00", flags=["--id", "first"])["duplicate"]
    assert orders.pull() == unconfirmed == [",1,1000,5.00"]
    assert orders.pull() == [",2,1000,7.00"]
    assert orders.status()["state_rows"] == 2


def test_a_consumer_that_is_ahead_is_refused_before_and_after_pushes_pass_it(server, tmp_path):
    def consume(key):
        wire.push([key])
        request = wire.open()
        assert ids_in(wire.read(request)) == [key]
        wire.acknowledge(request)
        return request

    wire = Wire(server.stubs).set_up()
    level = consume(1)
    wire.call("Backup", directory=str(tmp_path / "backup"))
    ahead = consume(2)

    wire = Wire(restore(server, tmp_path / "backup").stubs)
    for key in 10, 11, 12:
        refusal("CHECKPOINT_CONFLICT", wire.open, checkpoint=ahead.end)
        refusal("CHECKPOINT_CONFLICT", wire.call, "Rewind", subscription="dwh",
                checkpoint=ahead.end)
        wire.push([key])

    request = wire.open(checkpoint=level.end)
    assert ids_in(wire.read(request)) == [10, 11, 12]
    refusal("UNKNOWN_REQUEST", wire.acknowledge, ahead)
    wire.acknowledge(request)
    refusal("CHECKPOINT_CONFLICT", wire.open, checkpoint=ahead.end)


def test_a_target_that_is_ahead_stops_and_one_that_is_not_goes_on(server, deltaq, tmp_path):
    def load(name, status=0):
        return deltaq("load", name, "--into", f"sqlite:{name}.db", "--as", "dso-sum",
                      status=status)

    def total(name):
        with contextlib.closing(sqlite3.connect(tmp_path / f"{name}.db")) as database:
            return database.execute("SELECT sum(AMOUNT) FROM orders").fetchone()[0]

    orders = Orders(deltaq).define("ADDD")
    orders.push("A,1,1000,1.00")
    for name in "ahead", "level":
        deltaq("subscribe", name, "orders")
        load(name)
    deltaq("backup", tmp_path / "backup")
    orders.push("A,1,1000,10.00")
    load("ahead")

    restore(server, tmp_path / "backup")
    # The head is before the target's position, then at it, then beyond it.
    for _ in range(3):
        assert "history" in load("ahead", status=1).stderr
        orders.push("A,1,1000,100.00")
    load("level")
    assert (total("ahead"), total("level")) == (11, 301)


def test_a_backup_replaces_nothing_and_never_lies_in_the_data_folder(server, deltaq, tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "note").write_text("mine")
    assert "exists already" in deltaq("backup", tmp_path / "taken", status=1).stderr
    assert "lies in the data folder" in deltaq("backup", server.data / "copy", status=1).stderr
    deltaq("backup", tmp_path / "taken" / "note" / "copy", status=1)
    assert [file.read_text() for file in (tmp_path / "taken").iterdir()] == ["mine"]
