"""A server whose files were harmed serves everything or says so, and can be salvaged."""

import contextlib
import random
import shutil
import sqlite3
import subprocess

import grpc
import pytest

from harness.orders import Orders
from harness.paths import BIN
from harness.stubs import pb, reason_of, refusal
from harness.waiting import PATIENCE
from harness.wire import Wire


@pytest.fixture
def server(new_server, tmp_path):
    return new_server(data=tmp_path / "data").start()


def largest(folder, pattern):
    return max(folder.rglob(pattern), key=lambda file: file.stat().st_size)


def middle(content):
    """Of what comes before the zeros that a log is written into."""
    return len(content.rstrip(b"\0")) // 2


def flip(file, at=None):
    content = bytearray(file.read_bytes())
    content[middle(content) if at is None else at] ^= 1
    file.write_bytes(content)


def cut(file):
    content = file.read_bytes()
    file.write_bytes(content[:middle(content)])


def delete(file):
    file.unlink()


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def push_each(server, ids, note_bytes=100):
    for each in ids:
        Wire(server.stubs).push([each], note=random.Random(each).randbytes(note_bytes // 2).hex())


def salvage(server):
    done = subprocess.run([BIN / "deltaqd", "--data", server.data, "--salvage"], text=True,
                          capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done


def test_a_flipped_bit_in_the_log_stops_every_start_and_changes_no_file(server):
    Wire(server.stubs).set_up()
    push_each(server, range(100))
    server.kill()
    log = largest(server.data, "*.log")
    flip(log)
    evidence = contents(server.data)

    for _ in range(2):
        assert not server.try_start()
        assert (server.process.wait(), server.output) == (1, "")
        last_line = server.log.splitlines()[-1]
        assert "the store is damaged" in last_line and "--salvage" in last_line
    assert contents(server.data) == evidence

    flip(log)
    assert Wire(server.start().stubs).pull() == [*range(100)]


@pytest.mark.parametrize("harm", [flip, cut, delete])
def test_harm_to_any_kind_of_file_gives_all_the_records_or_an_error(server, new_server, harm):
    Wire(server.stubs).set_up()
    push_each(server, range(30), note_bytes=4000)
    server.restart()
    push_each(server, range(30, 60))
    server.kill()

    def outcome(pattern):
        copy = new_server(data=server.data.with_name(f"harmed {pattern}"))
        shutil.copytree(server.data, copy.data)
        harm(largest(copy.data, pattern))
        if not copy.try_start():
            assert "the store is damaged" in copy.log, pattern
            return "error"
        try:
            assert Wire(copy.stubs).pull() == [*range(60)], pattern
        except grpc.RpcError as error:
            assert reason_of(error) == "DAMAGED", pattern
            return "error"
        return "whole"

    for pattern in "*.log", "*.sst", "MANIFEST-*", "CURRENT", "HIGH-WATER", "FORMAT":
        assert outcome(pattern) == "error", pattern
    for pattern in "OPTIONS-*", "IDENTITY":
        assert outcome(pattern) == "whole", pattern


@pytest.mark.parametrize("harm", [flip, delete])
def test_whichever_table_is_harmed_a_salvaged_server_works_and_gives_no_delta(
        server, new_server, new_cli, harm):
    orders = Orders(new_cli(server)).define("AIMD", "keep_state = true").subscribe()
    for key in 1, 2:
        orders.push(f",{key},1000,1.00")
        server.restart()
    server.stop()

    tables = sorted(file.name for file in server.data.rglob("*.sst"))
    assert len(tables) >= 3
    for name in tables:
        copy = new_server(data=server.data.with_name(f"harmed {name}"))
        shutil.copytree(server.data, copy.data)
        harm(copy.data / "rocksdb" / name)
        salvage(copy)
        with pytest.raises(grpc.RpcError) as refused:
            Wire(copy.start().stubs).open(mode=pb.REQUEST_MODE_DELTA)
        assert reason_of(refused.value) in ("CUT_OFF", "UNKNOWN_SUBSCRIPTION"), name

        mended = Orders(new_cli(copy)).define("AIMD", "keep_state = true")
        mended.push(",2,1000,1.00", ",3,1000,1.00", flags=["--snapshot"])
        mended.deltaq("subscribe", "new", "orders")
        assert mended.pull(subscription="new") == [",2,1000,1.00", ",3,1000,1.00"], name
        copy.stop()


def test_after_a_salvage_nobody_continues_and_a_snapshot_and_an_init_mend_the_target(
        server, deltaq, tmp_path):
    def load(status=0):
        return deltaq("load", "dwh", "--into", "sqlite:dwh.db", "--as", "dso", status=status)

    def target():
        with contextlib.closing(sqlite3.connect(tmp_path / "dwh.db")) as database:
            return [key for key, in database.execute("SELECT ID FROM orders ORDER BY ID")]

    orders = Orders(deltaq).define("AIMD", "keep_state = true").subscribe("audit")
    deltaq("subscribe", "dwh", "orders")
    orders.push(",1,1000,1.00")
    load()
    orders.push(",2,1000,2.00", flags=["--id", "the harmed one"])
    last = orders.push(",3,1000,3.00")["position"]
    load()
    server.kill()
    log = largest(server.data, "*.log")
    flip(log, at=log.read_bytes().index(b"the harmed one"))
    assert not server.try_start()
    harmed = log.read_bytes()

    done = salvage(server)
    assert str(server.data / "damaged-1") in done.stdout
    assert (server.data / "damaged-1" / log.name).read_bytes() == harmed
    server.start()
    for name in "audit", "dwh":
        assert f"subscription {name} of source system default needs a reset" in done.stderr
        assert name in deltaq("check", status=1).stdout
    assert orders.status()["state_rows"] == 1
    assert "salvaged" in deltaq("pull", "audit", status=1).stderr
    assert orders.push(",4,1000,4.00")["position"] > last
    load(status=1)
    assert target() == [1, 2, 3]

    orders.push(*(f",{key},1000,{key}.00" for key in (1, 2, 3, 4)), flags=["--snapshot"])
    deltaq("reset", "dwh", "--yes")
    load()
    assert target() == [1, 2, 3, 4]


def test_a_salvaged_queue_begins_after_its_hole_and_gives_no_init(server):
    Wire(server.stubs).set_up()
    push_each(server, range(40), note_bytes=20_000)
    server.restart().stop()
    flip(largest(server.data, "*.sst"))
    refusal("DAMAGED", Wire(server.start().stubs).pull)
    server.stop()

    salvage(server)
    wire = Wire(server.start().stubs)
    refusal("CUT_OFF", wire.open)
    wire.call("Reset", subscription="dwh")
    refusal("PURGED", wire.open, mode=pb.REQUEST_MODE_INIT)
    source, = wire.call("ListSources").sources
    assert 0 < source.retained.luws == 40 - source.purged_through <= 20

    request = wire.open(mode=pb.REQUEST_MODE_INIT_NO_DATA)
    assert list(wire.read(request)) == []
    wire.acknowledge(request)
    wire.push([40])
    assert wire.pull() == [40]
