"""A server that fails a read, cuts it short or lacks a call never costs the target a row."""

import concurrent.futures

import grpc
import pytest

from harness.stubs import pb
from harness.waiting import PATIENCE


class FaultyServer(grpc.GenericRpcHandler):
    """Passes calls on to a real server, except that it spoils one Read or lacks some calls."""

    def __init__(self, channel):
        self.missing_calls = set()
        # Counts reads from 1. The spoiled one delivers only its first package.
        self.spoiled_read = 0
        self.reports_damage = False
        self._channel = channel
        self._reads = 0

    def service(self, details):
        name = details.method.rsplit("/", 1)[1]
        if name in self.missing_calls:
            return None

        def pass_on(request, context):
            try:
                answers = list(self._channel.unary_stream(details.method)(request))
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())
            self._reads += name == "Read"
            if name != "Read" or self._reads != self.spoiled_read:
                yield from answers
                return
            assert len(answers) > 1
            yield answers[0]
            if self.reports_damage:
                error = pb.Error(code=grpc.StatusCode.DATA_LOSS.value[0], reason="DAMAGED",
                                 message="the store is damaged")
                context.set_trailing_metadata([("deltaq-error-bin", error.SerializeToString())])
                context.abort(grpc.StatusCode.DATA_LOSS, error.message)

        return grpc.unary_stream_rpc_method_handler(pass_on)


@pytest.fixture
def faulty(server):
    handler = FaultyServer(server.stubs.channel)
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        relay = grpc.server(threads, [handler])
        handler.flags = ["--server", f"127.0.0.1:{relay.add_insecure_port('127.0.0.1:0')}"]
        relay.start()
        yield handler
        relay.stop(None).wait(PATIENCE)


@pytest.mark.parametrize("reports_damage", [True, False], ids=["failed", "cut short"])
@pytest.mark.parametrize("spoiled_read", [1, 2], ids=["comparison", "new init"])
def test_repair_keeps_the_target_if_a_read_is_incomplete(pipeline, faulty, spoiled_read,
                                                         reports_damage):
    # Each DataSource takes a package of its own.
    for name in "heads", "items":
        pipeline.define(name=name)
        pipeline.push(",1,a,1", ",2,b,2", source=name)
    pipeline.deltaq("subscribe", "dwh", "heads", "items")
    pipeline.load("dso")
    pipeline.warehouse.sql("UPDATE heads SET AMOUNT = 5 WHERE ID = 1")

    faulty.spoiled_read, faulty.reports_damage = spoiled_read, reports_damage
    done = pipeline.deltaq(*pipeline.arguments("verify", "dso", "--repair", *faulty.flags),
                           status=1)
    cause = "the store is damaged" if reports_damage else "holds 4 rows, but its read ended after 2"
    assert cause in done.stderr
    assert pipeline.warehouse.amounts("heads") == {1: 5, 2: 2}
    assert pipeline.warehouse.amounts("items") == {1: 1, 2: 2}
    if spoiled_read == 1:
        assert pipeline.subscription()["initialized"] and not done.stdout

    assert pipeline.verify("dso", "--repair")["equal"]
    assert pipeline.warehouse.amounts("heads") == {1: 1, 2: 2}


@pytest.mark.parametrize("command", [["load"], ["verify", "--repair"]], ids=" ".join)
def test_a_server_without_the_settle_call_is_named_as_too_old(pipeline, faulty, command):
    pipeline.start()
    pipeline.push(",1,a,1")
    pipeline.load("dso")
    faulty.missing_calls = {"Settle"}
    done = pipeline.deltaq(*pipeline.arguments(command[0], "dso", *command[1:], *faulty.flags),
                           status=1)
    assert "upgrade the server" in done.stderr
    assert pipeline.subscription()["initialized"]
