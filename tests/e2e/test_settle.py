"""Settle, with a stock client as the loader."""

import pytest
from google.protobuf.duration_pb2 import Duration

from harness.stubs import pb, refusal
from harness.waiting import PATIENCE
from harness.wire import Feed, Wire, ids_in


@pytest.fixture
def wire(server):
    made = Wire(server.stubs)
    made.define()
    made.subscribe()
    return made


@pytest.fixture
def checkpoint(wire):
    """What a target holds after a confirmed init."""
    return load(wire, settle(wire, None, open={}).request)


def settle(wire, checkpoint, **fields):
    return wire.call("Settle", subscription="dwh", checkpoint=checkpoint, **fields)


def load(wire, request):
    list(wire.read(request))
    wire.acknowledge(request)
    return request.end


def test_an_empty_target_gets_the_init_and_the_fields(wire):
    wire.push([1])
    answer = settle(wire, None, open={})
    assert answer.request.mode == pb.REQUEST_MODE_INIT
    assert ids_in(wire.read(answer.request)) == [1]
    assert answer.sources == wire.call("DescribeSubscription", subscription="dwh").sources
    assert not answer.status.initialized


def test_a_request_that_the_target_has_is_acknowledged_once_and_not_sent_again(wire, checkpoint):
    wire.push([1])
    held = settle(wire, checkpoint, open={}).request
    list(wire.read(held))
    wire.push([2])

    answer = settle(wire, held.end, open={"call_id": "a"})
    assert answer.acknowledged_request == held.id
    assert answer.request.start == held.end
    assert ids_in(wire.read(answer.request)) == [2]

    retried = settle(wire, held.end, open={"call_id": "a"})
    assert retried.acknowledged_request == 0
    assert (retried.request.id, retried.request.attempt) == (answer.request.id, 1)


def test_only_a_rewind_is_audited_and_the_target_then_catches_up(server, wire, checkpoint):
    wire.push([1])
    later = load(wire, settle(wire, checkpoint, open={}).request)
    assert "audit: Settle" not in server.log

    answer = settle(wire, checkpoint, open={})
    assert answer.rewound_from == later.position
    assert ids_in(wire.read(answer.request)) == [1]
    [line] = [line for line in server.log.splitlines() if "audit: Settle by anonymous" in line]
    assert f"rewound_from: {later.position}" in line and '"dwh"' in line


def test_without_open_nothing_is_opened(wire, checkpoint):
    wire.push([1])
    assert not settle(wire, checkpoint).HasField("request")
    assert not wire.call("DescribeSubscription", subscription="dwh").status.HasField("open_request")


def test_a_checkpoint_that_cannot_be_settled_opens_nothing(wire, checkpoint):
    wire.push([1])
    checkpoint.position += 10
    refusal("CHECKPOINT_CONFLICT", settle, wire, checkpoint, open={})
    assert not wire.call("DescribeSubscription", subscription="dwh").status.HasField("open_request")


def test_open_cannot_name_another_system_subscription_or_checkpoint(wire, checkpoint):
    wire.subscribe("other")
    wire.push([1])
    request = settle(wire, checkpoint, open={
        "system": "elsewhere", "subscription": "other", "checkpoint": {"position": 99}}).request
    assert (request.subscription, request.start) == ("dwh", checkpoint)


def test_it_waits_for_records_as_open_does(wire, checkpoint):
    quiet = settle(wire, checkpoint, open={"wait": Duration(nanos=50_000_000)})
    assert quiet.status.initialized and not quiet.HasField("request")
    waiting = wire.start("Settle", subscription="dwh", checkpoint=checkpoint,
                         open={"wait": Duration(seconds=10 * PATIENCE)})
    wire.push([1])
    assert ids_in(wire.read(waiting.result().request)) == [1]


def test_attached_extractors_run_after_the_held_request_is_acknowledged(wire, checkpoint):
    wire.push([1])
    held = wire.open()
    list(wire.read(held))
    extractor = Feed(pb.ServeExtractorRequest(attach={"source": "orders", "job": "default"}))
    runs = wire.stream("ServeExtractor", extractor)
    next(runs)

    settling = wire.start("Settle", subscription="dwh", checkpoint=held.end, open={})
    run = next(runs).run
    wire.push([2])
    extractor.send(pb.ServeExtractorRequest(finished={"run": run}))
    assert ids_in(wire.read(settling.result().request)) == [2]
