"""The limits of the configuration file, as clients meet them."""

import contextlib

import grpc
import pytest

from harness.stubs import Stubs, pb, refusal
from harness.waiting import wait_until
from harness.wire import Feed, Wire, luw, records


@pytest.fixture
def limited(new_server):
    return lambda limits: Wire(new_server(config=f"[limits]\n{limits}").start().stubs)


def test_a_message_beyond_the_limit_is_refused(limited):
    wire = limited('max_message_bytes = "64KiB"').set_up()
    large = luw([1], note="x" * 70_000)
    for call in (wire.start("Push", luw=large),
                 wire.stream("PushBatches", [pb.PushBatchRequest(luws=[large])])):
        assert call.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert "65536" in call.details()
    wire.push([2], note="x" * 60_000)
    assert wire.pull() == [2]


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_message_is_refused_before_it_is_inflated(server, compression):
    before = server.memory_mb()
    call = Wire(Stubs(server.address, compression=compression)).start(
        "Push", luw=luw([1], note="x" * 64_000_000))
    assert call.code() == grpc.StatusCode.UNIMPLEMENTED
    assert "disabled" in call.details()
    assert server.memory_mb() - before < 32


def test_records_and_luws_beyond_their_limits_are_refused(limited):
    wire = limited('max_record_bytes = "1KiB"\nmax_luw_bytes = "10KiB"').set_up()
    refusal("LIMIT_EXCEEDED", wire.push, [1], note="x" * 2000)
    parts = [pb.UploadRequest(records=records([n], note="x" * 900)) for n in range(20)]
    upload = [pb.UploadRequest(header={}), *parts, pb.UploadRequest(commit={})]
    refusal("LIMIT_EXCEEDED", wire.stream("Upload", upload).result)
    assert wire.pull() == []


def test_definitions_beyond_their_limits_are_refused(limited):
    wire = limited("max_sources = 1\nmax_subscriptions = 1\nmax_systems = 1").set_up()
    refusal("LIMIT_EXCEEDED", wire.define, "second")
    refusal("LIMIT_EXCEEDED", wire.subscribe, "second")
    refusal("LIMIT_EXCEEDED", Wire(wire.stubs, system="second").define)
    refusal("LIMIT_EXCEEDED", limited("max_fields = 2").define)


def test_a_stream_beyond_the_limit_is_told_to_retry_while_status_answers(limited):
    wire = limited("max_streams = 1")
    wire.define()
    batch = pb.PushBatchRequest(luws=[luw([1])])
    first = wire.stream("PushBatches", Feed(batch))
    next(first)
    error = refusal("OVERLOADED", next, wire.stream("PushBatches", [batch]))
    assert error.code == grpc.StatusCode.UNAVAILABLE.value[0] and "max_streams" in error.message
    assert wire.call("ListSources").sources[0].queued.luws == 1
    first.cancel()
    wait_until(lambda: wire.stream("PushBatches", []).code() == grpc.StatusCode.OK)


def test_messages_in_flight_are_bounded_while_small_ones_pass(new_server, database):
    server = new_server(store=database.url, config='[limits]\nmax_received_bytes = "64KiB"').start()
    wire = Wire(server.stubs).set_up()
    with contextlib.closing(database.connect(autocommit=False)) as holder:
        holder.cursor().execute("LOCK TABLE deltaq.log IN SHARE MODE")
        first = wire.start("Push", luw=luw([1], note="x" * 40_000))
        wait_until(lambda: database.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), "its commit")
        assert "max_received_bytes" in refusal(
            "OVERLOADED", wire.push, [2], note="x" * 40_000).message
        assert wire.call("ListSources").sources
    first.result()
    wait_until(lambda: not wire.start("Push", luw=luw([2], note="x" * 40_000)).exception())
    assert wire.pull() == [1, 2]
