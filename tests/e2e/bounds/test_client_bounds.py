"""The deltaq program needs no more memory for more data, cleans up, and never waits in silence."""

import contextlib
import json
import resource
import signal
import sqlite3
import subprocess

import pytest

from harness.stubs import pb
from harness.waiting import PATIENCE, wait_until
from harness.wire import Wire

# On its data segment, which includes the stacks of its threads. Each case has more data.
CAP_BYTES = 256 << 20
TARGET = ("dwh", "--into", "sqlite:dwh.db", "--as", "dso")


def run_capped(deltaq, *args, status=0):
    """Returns the standard output."""
    with open(deltaq.folder / "output", "w+") as output:
        process = deltaq.spawn(*args, stdout=output)
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        assert process.wait(PATIENCE) == status
        output.seek(0)
        return output.read()


@pytest.fixture
def wire(server):
    wire = Wire(server.stubs)
    wire.define(process="AIMD", keep_state=True)
    wire.subscribe()
    return wire


@pytest.mark.rocksdb
def test_load_and_verify_of_large_rows(wire, deltaq):
    for key in range(300):
        wire.push([key], note=f"{key:>1000000}")
    run_capped(deltaq, "load", *TARGET)
    with contextlib.closing(sqlite3.connect(deltaq.folder / "dwh.db")) as target, target:
        target.execute("UPDATE orders SET NOTE = NOTE || '!' WHERE ID = 7")
    verdict = json.loads(run_capped(deltaq, "verify", *TARGET, "--json", status=1))["sources"][0]
    assert verdict["differing_keys"] == 1
    assert f"{7:>1000000}!" in json.dumps(verdict["differences"])


def test_a_history_of_any_length(server, deltaq):
    wire = Wire(server.stubs).set_up()
    for _ in range(100):
        wire.push([1] * 1000, note="x" * 3000)
    history = ("history", "orders", 1, "--limit")
    listed = json.loads(run_capped(deltaq, *history, 0, "--json"))
    assert (len(listed["records"]), listed["more"]) == (100_000, False)
    # This table has several blocks, and only the first has the titles.
    assert run_capped(deltaq, *history, 8000).count("\n") == 8001


def test_an_interrupted_verify_ends_its_full_request(wire, deltaq):
    for first in range(0, 200_000, 50_000):
        wire.push(range(first, first + 50_000))
    deltaq("load", *TARGET)

    def states_of_fulls():
        requests = wire.call("ListRequests", subscription="dwh").requests
        return [each.state for each in requests if each.mode == pb.REQUEST_MODE_FULL]

    for count in range(1, 10):
        verify = deltaq.spawn("verify", *TARGET)
        wait_until(lambda: len(states_of_fulls()) == count, "its full request")
        verify.send_signal(signal.SIGINT)
        assert verify.wait(PATIENCE) == -signal.SIGINT
    assert set(states_of_fulls()) == {pb.REQUEST_STATE_FAILED}
    deltaq("verify", *TARGET)


@pytest.mark.parametrize("table, notice", [
    ("orders", "table orders is locked by another session"),
    ("deltaq_checkpoints", "lock")])
def test_a_load_behind_a_locked_table_says_so_and_goes_on(wire, deltaq, database, table, notice):
    load = ("load", "dwh", "--into", database.url, "--as", "dso")
    deltaq(*load)
    wire.push([1])
    with contextlib.closing(database.connect(autocommit=False)) as holder:
        holder.cursor().execute(f"LOCK TABLE {table}")
        loader = deltaq.spawn(*load, stderr=subprocess.PIPE)
        assert notice in loader.stderr.readline()
    assert loader.wait(PATIENCE) == 0
    assert database.sql("SELECT count(*) FROM orders") == [(1,)]
