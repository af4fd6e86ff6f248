"""In trouble the server says so and is not ready, and afterwards it recovers by itself."""

import contextlib
import os
import resource
import socket

import pytest

from harness.stubs import Stubs, pb, refusal
from harness.waiting import PATIENCE, wait_until
from harness.wire import Wire, luw
from stalling_relay import StallingRelay


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), timeout=PATIENCE)


def probe(server, path="/readyz"):
    """Asks as a load balancer does, and returns the status."""
    with connect(server.http_address) as connection, connection.makefile() as answer:
        connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return int(answer.readline().split()[1])


def await_trouble(server, cause):
    wait_until(lambda: any("not ready" in line and cause in line
                           for line in server.log.splitlines()), cause)
    assert probe(server) == 503


def await_recovery(server):
    wait_until(lambda: "ready again" in server.log, "its recovery")
    assert probe(server) == 200


@contextlib.contextmanager
def idle_connections(address, count):
    highest = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest, highest))
    with contextlib.ExitStack() as connections:
        for _ in range(count):
            connections.enter_context(connect(address))
        yield


def test_more_connections_than_descriptors(new_server):
    server = new_server(wrapper=["prlimit", "--nofile=1024:1024"]).start()
    wire = Wire(server.stubs).set_up()
    with idle_connections(server.address, 1100):
        await_trouble(server, "limit of 1024 open files")
        wire.push([1])
    await_recovery(server)
    assert Wire(Stubs(server.address)).pull() == [1]


def test_a_full_disk(new_server, tmp_path):
    server = new_server(data=tmp_path / "data", config='[rocksdb]\nmax_bytes = "2MiB"').start()
    wire = Wire(server.stubs).set_up()
    while not wire.start("Push", luw=luw([1], note=os.urandom(50_000).hex())).exception():
        pass
    await_trouble(server, "the disk is full")
    assert wire.pull()
    await_recovery(server)


def test_a_connection_to_the_store_that_is_stuck_in_a_commit(new_server, new_cli, database):
    with contextlib.closing(StallingRelay(database.port, b"the stuck LUW")) as relay:
        server = new_server(store=database.url.replace(f":{database.port}/", f":{relay.port}/"),
                            config="threads = 2").start()
        wire = Wire(server.stubs).set_up()
        other = Wire(server.stubs, system="other").set_up()
        deltaq = new_cli(server)
        (deltaq.folder / "one.csv").write_text("ID,NOTE,AMOUNT\n1,,1\n")
        push = deltaq.spawn("push", "orders", "one.csv", "--id", "the stuck LUW")
        assert relay.stalled.wait(PATIENCE)
        # These are more than the threads that they could block.
        behind = [wire.start("Collect", source="orders") for _ in range(4)]
        await_trouble(server, "source system default: the store has not answered")
        other.push([2])
        assert other.pull() == [2]
        assert all(call.exception() for call in behind)

        assert push.wait(PATIENCE) == 0
        await_recovery(server)
        assert wire.pull() == [1]
        server.stop()


def test_a_commit_behind_a_lock_is_trouble_and_does_not_keep_the_server_from_stopping(
        new_server, database):
    server = new_server(store=database.url).start()
    wire = Wire(server.stubs).set_up()
    with contextlib.closing(database.connect(autocommit=False)) as holder:
        holder.cursor().execute("LOCK TABLE deltaq.log")
        waiting = wire.start("Push", luw=luw([1]))
        await_trouble(server, "the store has not answered")
        refusal("OVERLOADED", wire.push, [2])
        server.process.terminate()
        assert server.process.wait(timeout=12) in (0, 1)
        assert waiting.exception()


@pytest.mark.rocksdb
def test_reads_that_select_nothing_take_turns_and_end_with_their_callers(new_server):
    wire = Wire(new_server(config="threads = 1\n[limits]\nstep_bytes = 4096").start().stubs)
    wire.set_up()
    # Patterns are tried one by one, so these reads would last for minutes.
    patterns = [pb.Range(field="ID", option=pb.Range.OPTION_CP, low=f"*x{number}*")
                for number in range(5000)]
    wire.call("CreateSubscription", subscription=pb.Subscription(
        name="none", sources=[pb.SubscribedSource(source="orders", selections=patterns)]))
    next(wire.stream("PushBatches", [pb.PushBatchRequest(luws=[luw(range(100))] * 2000)]))
    request = wire.open("none")
    reads = [wire.read(request) for _ in range(8)]
    wire.define("small")
    wire.subscribe("quick", ["small"])
    wire.push([1], source="small")
    assert wire.pull("quick") == [1]
    assert not any(read.done() for read in reads)
    for read in reads:
        read.cancel()
    assert wire.open("none").attempt == 2
