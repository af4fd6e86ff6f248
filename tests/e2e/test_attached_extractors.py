"""ServeExtractor, with a stock client as the extractor."""

import pytest

from harness.stubs import pb, refusal
from harness.wire import Feed, Wire, ids_in


class Extractor:
    def __init__(self, wire, source="orders", job="default"):
        self.feed = Feed(pb.ServeExtractorRequest(
            attach={"system": wire.system, "source": source, "job": job}))
        self.stream = wire.stream("ServeExtractor", self.feed)
        assert next(self.stream).run == 0

    def await_run(self):
        return next(self.stream).run

    def finish(self, run, error=""):
        self.feed.send(pb.ServeExtractorRequest(finished={"run": run, "error": error}))

    def detach(self):
        """Returns the runs that it was asked for and has not awaited."""
        self.feed.close()
        return list(self.stream)


@pytest.fixture
def wire(server):
    return Wire(server.stubs).set_up()


@pytest.mark.parametrize("subscription, mode", [
    ("dwh", "UNSPECIFIED"), ("dwh", "DELTA"), ("dwh", "FULL"), ("new", "UNSPECIFIED"),
    ("new", "INIT")])
def test_a_request_holds_what_its_extractor_has_just_pushed(wire, subscription, mode):
    wire.subscribe("new")
    extractor = Extractor(wire)
    opening = wire.start("Open", subscription=subscription, mode=f"REQUEST_MODE_{mode}")
    run = extractor.await_run()
    wire.push([1])
    extractor.finish(run)
    assert ids_in(wire.read(opening.result().request)) == [1]


def test_no_extractor_runs_for_a_repeat_an_empty_init_or_another_source(server, wire):
    wire.push([1])
    wire.open()
    wire.subscribe("new")
    wire.set_up("items", "of_items")
    elsewhere = Wire(server.stubs, system="other").set_up()
    extractor = Extractor(wire)
    assert wire.open(mode=pb.REQUEST_MODE_REPEAT).attempt == 2
    assert wire.open().attempt == 3
    assert wire.open("new", mode=pb.REQUEST_MODE_INIT_NO_DATA)
    assert wire.open("of_items") is None
    assert elsewhere.open() is None
    assert extractor.detach() == []


def test_every_job_must_succeed(wire):
    wire.push([1])
    good, bad = Extractor(wire, job="good"), Extractor(wire, job="bad")
    opening = wire.start("Open", subscription="dwh")
    good.finish(good.await_run())
    bad.finish(bad.await_run(), "no such table: vbak")
    message = refusal("EXTRACTOR_FAILED", opening.result).message
    assert "job bad of orders failed: no such table: vbak" in message
    status = wire.call("DescribeSubscription", subscription="dwh").status
    assert not status.HasField("open_request")


def test_an_extractor_that_detaches_fails_the_call(wire):
    extractor = Extractor(wire)
    opening = wire.start("Open", subscription="dwh")
    extractor.await_run()
    extractor.stream.cancel()
    assert "detached" in refusal("EXTRACTOR_FAILED", opening.result).message
    assert wire.open() is None


def test_a_hung_extractor_fails_every_call_until_it_answers(new_server):
    wire = Wire(new_server(config='[limits]\nextractor_time_limit = "1s"').start().stubs).set_up()
    extractor = Extractor(wire)
    for _ in range(2):
        assert "within 1s" in refusal("EXTRACTOR_FAILED", wire.open).message
    assert [run.time_limit.seconds for run in extractor.detach()] == [1]


def test_a_run_under_way_does_not_count_for_a_later_request(wire):
    wire.set_up(subscription="later")
    extractor = Extractor(wire)
    first = wire.start("Open", subscription="dwh")
    run = extractor.await_run()
    later = wire.start("Open", subscription="later")
    wire.push([1])
    extractor.finish(run)
    assert first.result().request.totals.records == 1
    run = extractor.await_run()
    wire.push([2])
    extractor.finish(run)
    assert later.result().request.totals.records == 2


def test_of_two_extractors_of_one_job_the_earlier_stands_by(wire):
    earlier, later = Extractor(wire), Extractor(wire)
    for extractor in later, earlier:
        opening = wire.start("Open", subscription="dwh")
        extractor.finish(extractor.await_run())
        opening.result()
        assert extractor.detach() == []


def test_a_stopping_server_does_not_blame_the_extractor(server, wire):
    extractor = Extractor(wire)
    opening = wire.start("Open", subscription="dwh")
    extractor.await_run()
    server.stop()
    refusal("UNAVAILABLE", opening.result)


def test_an_unknown_source_or_run_is_refused(wire):
    refusal("UNKNOWN_SOURCE", Extractor, wire, source="unknown")
    extractor = Extractor(wire)
    extractor.finish(7)
    refusal("INVALID_ARGUMENT", extractor.await_run)
