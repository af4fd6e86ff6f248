"""PushBatches and Upload."""

import grpc
import pytest

from harness.stubs import pb, refusal
from harness.wire import Feed, Wire, luw, records

HEADER = pb.UploadRequest(header={})
COMMIT = pb.UploadRequest(commit={})


@pytest.fixture
def wire(server):
    return Wire(server.stubs).set_up()


def part(ids, **options):
    return pb.UploadRequest(records=records(ids, **options))


def test_batches_sent_ahead_are_stored_and_answered_in_order(wire):
    batches = [pb.PushBatchRequest(luws=[luw([2 * n]), luw([2 * n + 1])]) for n in range(50)]
    answers = list(wire.stream("PushBatches", batches))
    assert [[each.stored.position for each in answer.results] for answer in answers] == \
        [[2 * n + 1, 2 * n + 2] for n in range(50)]
    assert wire.pull() == list(range(100))


def test_a_refused_luw_spares_its_neighbours_and_the_stream(wire):
    first, second = wire.stream("PushBatches", [
        pb.PushBatchRequest(luws=[luw([1]), luw([2, "bad"]), luw([3])]),
        pb.PushBatchRequest(luws=[luw([4])])])
    assert [result.refused.reason for result in first.results] == ["", "INVALID_RECORD", ""]
    assert second.results[0].stored.position == 3
    assert wire.pull() == [1, 3, 4]


def test_no_batch_is_stored_after_one_that_ended_the_stream(wire):
    answers = wire.stream("PushBatches", [pb.PushBatchRequest(system=system, luws=[luw([n])])
                                          for n, system in enumerate(["", "unknown", ""])])
    next(answers)
    refusal("UNKNOWN_SYSTEM", next, answers)
    assert wire.pull() == [0]


def test_many_streams_at_once_lose_and_double_nothing(wire):
    streams = [wire.stream("PushBatches", [pb.PushBatchRequest(luws=[luw([20 * stream + n])])
                                           for n in range(20)]) for stream in range(32)]
    positions = [answer.results[0].stored.position for stream in streams for answer in stream]
    assert sorted(positions) == list(range(1, 641))
    assert sorted(wire.pull()) == list(range(640))


def test_an_upload_appears_all_at_once_and_holds_up_no_push(wire):
    feed = Feed(HEADER, *(part([n], note="x" * 500_000) for n in range(10)))
    upload = wire.stream("Upload", feed)
    wire.push([99])
    assert wire.pull() == [99]
    feed.send(COMMIT)
    assert upload.result().queued_records == 10
    assert wire.pull() == list(range(10))


def test_an_upload_may_be_larger_than_a_message(new_server):
    server = new_server(config='[limits]\nmax_message_bytes = "1MiB"').start()
    wire = Wire(server.stubs).set_up()
    parts = [part([n], note="x" * 500_000) for n in range(10)]
    assert wire.stream("Upload", [HEADER, *parts, COMMIT]).result().position == 1
    assert wire.pull() == list(range(10))


@pytest.mark.parametrize("steps", [
    [], [HEADER], [HEADER, part([1])], [part([1]), COMMIT], [COMMIT],
    [HEADER, part([1]), HEADER, COMMIT], [HEADER, pb.UploadRequest(), COMMIT]])
def test_an_upload_that_is_unfinished_or_out_of_order_stores_nothing(wire, steps):
    refusal("INVALID_ARGUMENT", wire.stream("Upload", steps).result)
    assert wire.push([7]).position == 1
    assert wire.pull() == [7]


def test_a_bad_record_refuses_the_whole_upload(wire):
    upload = wire.stream("Upload", [HEADER, part([1, 2]), part([3, "bad"]), COMMIT])
    assert refusal("INVALID_RECORD", upload.result).record == 4
    assert wire.pull() == []


def test_a_cancelled_upload_leaves_nothing_behind(server, wire):
    calls = []

    def steps():
        yield HEADER
        yield from (part([n], note="x" * 500_000) for n in range(40))
        calls[0].cancel()
        yield COMMIT

    calls.append(wire.stream("Upload", steps()))
    assert calls[0].code() == grpc.StatusCode.CANCELLED
    wire = Wire(server.restart().stubs)
    assert wire.push([7]).position == 1
    assert wire.pull() == [7]
