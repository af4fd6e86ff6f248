"""Waiting deltas, fencing, and reading from cursors."""

import time

import grpc
import pytest
from google.protobuf.duration_pb2 import Duration

from harness.stubs import Stubs, pb, reason_of, refusal
from harness.waiting import wait_until
from harness.wire import Wire, ids_in

MANY = list(range(60))


@pytest.fixture
def wire(server):
    return Wire(server.stubs).set_up()


@pytest.fixture
def large_request(wire):
    wire.push(MANY, note="x" * 100_000)
    return wire.open()


def stall(server, request):
    """Returns a reader that has taken one package, and whose connection buffers no further."""
    narrow = Stubs(server.address, options=[("grpc.http2.bdp_probe", 0)])
    reading = Wire(narrow).read(request)
    reading.keeps_its_channel = narrow
    next(reading)
    return reading


def test_a_waiting_delta_wakes_for_its_own_sources_only(wire):
    wire.define("other")
    waiting = wire.start_waiting()
    wire.push([1], source="other")
    wire.push([2])
    assert ids_in(wire.read(waiting.result().request)) == [2]


def test_no_wake_is_lost_between_an_open_and_a_push(wire):
    for number in range(50):
        waiting = wire.start_waiting()
        wire.push([number])
        request = waiting.result().request
        assert ids_in(wire.read(request)) == [number]
        wire.acknowledge(request)


def test_a_wait_that_runs_out_opens_no_request(wire):
    started = time.monotonic()
    assert wire.open(wait=Duration(nanos=300_000_000)) is None
    assert time.monotonic() - started >= 0.3


def test_more_consumers_can_wait_than_there_are_threads(new_server):
    wire = Wire(new_server(config="threads = 1").start().stubs)
    for number in range(10):
        wire.set_up(subscription=f"dwh{number}")
    waiting = [wire.start_waiting(f"dwh{number}") for number in range(10)]
    wire.push([1])
    assert [each.result().request.totals.records for each in waiting] == [1] * 10


def test_a_wait_ends_when_its_subscription_is_deleted(wire):
    waiting = wire.start_waiting()
    wire.call("DeleteSubscription", subscription="dwh")
    refusal("UNKNOWN_SUBSCRIPTION", waiting.result)


def test_reading_resumes_from_any_cursor_after_a_crash(server, wire, large_request):
    packages = list(wire.read(large_request))
    assert len(packages) > 3 and ids_in(packages) == MANY
    wire = Wire(server.restart(kill=True).stubs)
    for index, package in enumerate(packages):
        assert list(wire.read(large_request, cursor=package.cursor)) == packages[index + 1:]


def test_a_request_that_was_not_read_to_its_end_cannot_be_confirmed(server, wire, large_request):
    reading = stall(server, large_request)
    refusal("NOT_DELIVERED", wire.acknowledge, large_request)
    list(reading)
    assert wire.acknowledge(large_request).pointer == 1


def test_an_explicit_repeat_fences_the_reader(server, wire, large_request):
    fenced = stall(server, large_request)
    repeat = wire.open(mode=pb.REQUEST_MODE_REPEAT)
    assert (repeat.id, repeat.attempt) == (large_request.id, large_request.attempt + 1)
    assert ids_in(wire.read(repeat)) == MANY
    refusal("STALE_ATTEMPT", list, fenced)
    refusal("STALE_ATTEMPT", wire.acknowledge, large_request)
    wire.acknowledge(repeat)


def test_an_automatic_repeat_waits_for_a_reader_and_then_gives_up(server, wire, large_request):
    reading = stall(server, large_request)
    started = time.monotonic()
    refusal("READER_ACTIVE", wire.open)
    assert time.monotonic() - started >= 3
    reading.cancel()
    assert wire.pull() == MANY


def test_consumers_that_stop_reading_hold_up_nobody(new_server):
    server = new_server(config="threads = 1").start()
    wire = Wire(server.stubs).set_up()
    wire.push(MANY, note="x" * 100_000)
    stalled = []
    for name in "a", "b", "c":
        wire.subscribe(name)
        stalled.append(stall(server, wire.open(name)))
    wire.push([60])
    assert wire.pull() == MANY + [60]
    assert not any(reading.done() for reading in stalled)


def test_readers_beyond_the_limit_are_told_to_retry(new_server):
    server = new_server(config="[limits]\nmax_reads = 1").start()
    wire = Wire(server.stubs)
    wire.define()
    wire.push(MANY, note="x" * 100_000)
    wire.subscribe("first")
    wire.subscribe("second")
    reading = stall(server, wire.open("first"))
    request = wire.open("second")
    assert "max_reads" in refusal("OVERLOADED", list, wire.read(request)).message
    reading.cancel()

    def retry():
        try:
            return ids_in(wire.read(request))
        except grpc.RpcError as error:
            assert reason_of(error) == "OVERLOADED"

    assert wait_until(retry) == MANY
