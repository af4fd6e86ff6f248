"""What gRPC gets wrong by default, and what stock clients rely on."""

import time

import grpc
import pytest

from harness.ports import free_port
from harness.stubs import SERVICES, Stubs, pb, reason_of, refusal
from harness.waiting import PATIENCE, wait_until
from harness.wire import Feed, Wire, luw, records


@pytest.fixture
def wire(server):
    return Wire(server.stubs).set_up()


def test_a_thousand_records_of_6_kb_reach_a_stock_client(wire):
    wire.push(range(1000), note="x" * 6000)
    assert wire.pull() == list(range(1000))


@pytest.mark.parametrize("flag, attribute", [("--listen", "address"), ("--http", "http_address")])
def test_a_second_server_on_the_same_port_exits(server, new_server, flag, attribute):
    taken = getattr(server, attribute)
    second = new_server(flags=[flag, taken])
    assert not second.try_start()
    assert second.process.returncode == 1
    assert f" on {taken}: " in second.log and "in use" in second.log


def test_a_second_server_on_the_same_folder_exits(new_server, tmp_path):
    first = new_server(data=tmp_path / "data").start()
    second = new_server(data=tmp_path / "data")
    assert not second.try_start()
    assert second.process.returncode == 1
    assert str(tmp_path / "data") in second.log
    Wire(first.stubs).define()


def test_a_waiting_consumer_may_ping_often(server, wire):
    pinging = Stubs(server.address, options=[("grpc.keepalive_time_ms", 100),
                                             ("grpc.http2.max_pings_without_data", 0)])
    waiting = Wire(pinging).start_waiting()
    # By default, the third ping ends the connection.
    time.sleep(1.5)
    wire.push([1])
    assert waiting.result().request.totals.records == 1


def test_sigterm_ends_open_streams_with_a_retryable_error(server, wire):
    wire.subscribe("stalled")
    wire.set_up("idle", "waiting")
    wire.push(range(100), note="x" * 100_000)
    reading = wire.read(wire.open("stalled"))
    next(reading)
    waiting = wire.start_waiting("waiting")
    upload = wire.stream("Upload", Feed(pb.UploadRequest(header={}),
                                        pb.UploadRequest(records=records([-1]))))
    batches = wire.stream("PushBatches", Feed(pb.PushBatchRequest(luws=[luw([100])])))
    next(batches)
    attached = wire.stream("ServeExtractor", Feed(
        pb.ServeExtractorRequest(attach={"source": "orders", "job": "default"})))
    next(attached)

    server.stop()

    for call in waiting, upload, batches, attached:
        assert call.code() == grpc.StatusCode.UNAVAILABLE
    assert reason_of(batches) == "UNAVAILABLE"
    assert Wire(server.start().stubs).pull() == list(range(101))


def test_the_cli_reaches_loopback_although_a_proxy_is_set(deltaq):
    nobody = f"http://127.0.0.1:{free_port()}"
    deltaq("status", env={"http_proxy": nobody, "https_proxy": nobody, "no_proxy": ""})


def test_an_error_names_its_record_and_field(wire):
    error = refusal("INVALID_RECORD", wire.push, [1, "two"])
    assert (error.code, error.source, error.record, error.field) == (3, "orders", 2, "ID")


def test_an_error_that_quotes_long_input_still_reaches_a_stock_client(wire):
    error = refusal("INVALID_ARGUMENT", wire.call, "Backup", directory="é" * 50_000)
    assert error.message.startswith("a backup needs an absolute path")
    assert "é...é" in error.message


def test_invalid_utf8_is_refused_and_never_taken_for_the_end_of_a_stream(server, wire):
    message = pb.PushBatchRequest(luws=[luw([1], note="caf?")]).SerializeToString()
    push = server.stubs.channel.stream_stream("/deltaq.v1.Producer/PushBatches")
    error = refusal("INVALID_ARGUMENT", list, push(iter([message.replace(b"caf?", b"caf\xe9")])))
    assert "UTF-8" in error.message
    assert wire.pull() == []


def test_a_call_without_its_request_is_refused(server):
    push = server.stubs.channel.stream_unary("/deltaq.v1.Producer/Push")
    refusal("INVALID_ARGUMENT", push, iter([]))


def test_an_unknown_method_is_unimplemented(server):
    for path in "/deltaq.v1.Producer/Nothing", "/deltaq.v1.Consumer/Push":
        call = server.stubs.channel.unary_unary(path).future(b"", timeout=PATIENCE)
        assert call.code() == grpc.StatusCode.UNIMPLEMENTED


# Debian has no stubs for the two standard services. Their messages here are one field each.
def text_field(number, text):
    return bytes([number << 3 | 2, len(text)]) + text.encode()


def test_the_health_service_knows_the_server_and_each_service(server):
    check = server.stubs.channel.unary_unary("/grpc.health.v1.Health/Check")
    serving = b"\x08\x01"
    for name in "", *(service.full_name for service in SERVICES):
        wait_until(lambda: check(text_field(1, name), timeout=PATIENCE) == serving)


def test_reflection_lists_and_describes_the_services(server):
    reflect = server.stubs.channel.stream_stream(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")
    for service in SERVICES:
        listed, described = reflect(iter([text_field(7, "*"), text_field(4, service.full_name)]))
        assert service.full_name.encode() in listed
        assert all(method.name.encode() in described for method in service.methods)
