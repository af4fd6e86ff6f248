"""Within its limits, nothing that a caller sends makes the server outgrow its budgets."""

import contextlib
import random

import grpc
import pytest
from google.protobuf.duration_pb2 import Duration

from harness.stubs import Stubs, bearer, pb, reason_of, refusal
from harness.waiting import PATIENCE, wait_until
from harness.wire import Feed, Wire, ids_in, luw, records

CONFIG = """
memory_bytes = "32MiB"
[limits]
max_sending_bytes = "32MiB"
max_upload_bytes = "32MiB"
stall_limit = "1s"
"""
# Each case below would take the server to twice this, or more.
CAP_MB = 350
# A megabyte that does not compress.
NOISE = random.Random(1).randbytes(500_000).hex()


@pytest.fixture
def server(new_server):
    started = new_server(config=CONFIG).start()
    yield started
    assert started.memory_mb() < CAP_MB


def test_one_luw_for_thousands_of_data_sources(server):
    wire = Wire(server.stubs)
    sources = [f"a_table_with_a_rather_long_name_{number}" for number in range(3000)]
    for source in sources:
        wire.define(source)
    wire.subscribe(sources=sources)
    wire.call("Push", luw=pb.Luw(records=[records([1], source=source) for source in sources]))
    assert wire.pull() == [1] * 3000


def test_a_short_file_that_deletes_many_large_rows(server, deltaq):
    wire = Wire(server.stubs)
    wire.define(process="AIMD", keep_state=True)
    for key in range(400):
        wire.push([key], note="x" * 1_000_000)
    deletions = "RECORDMODE,ID\n" + "".join(f"D,{key}\n" for key in range(400))
    deltaq("push", "orders", "-", "--allow-missing-columns", stdin=deletions)
    status = wire.call("ListSources").sources[0]
    assert (status.state_rows, status.queued.records) == (0, 800)
    assert status.queued.bytes > 800_000_000


def test_a_net_delta_of_more_rows_than_memory_holds(server):
    wire = Wire(server.stubs).set_up(process="AIMD")
    for key in [*range(700), *range(50)]:
        wire.push([key], note="x" * 1_000_000)
    request = wire.open(netting=pb.NETTING_ALWAYS)
    assert ids_in(wire.read(request)) == list(range(700))


def test_uploads_that_hold_unpaired_before_images(server, deltaq):
    wire = Wire(server.stubs)
    wire.define(process="ABR")
    held = [pb.UploadRequest(records=records([key], NOISE, mode="X")) for key in range(8)]
    uploads = [wire.stream("Upload", Feed(pb.UploadRequest(header={}), *held)) for _ in range(100)]
    wait_until(lambda: sum(upload.done() for upload in uploads) >= 95, "the refusals")
    assert {reason_of(upload) for upload in uploads if upload.done()} == {"OVERLOADED"}

    # Those that are left give way to one that is alive.
    lines = [f"{mode},{key},{NOISE},1\n" for mode in ("X", "") for key in range(20)]
    deltaq("push", "orders", "-", stdin="RECORDMODE,ID,NOTE,AMOUNT\n" + "".join(lines))
    assert wire.call("ListSources").sources[0].queued.records == 40


@pytest.mark.parametrize("readers", [100, 256])
def test_readers_that_have_stalled_give_way(server, deltaq, readers):
    wire = Wire(server.stubs).set_up()
    for first in range(0, 400, 40):
        wire.push(range(first, first + 40), note=NOISE[:100_000])
    wire.subscribe("other")
    request = wire.open()
    # Without this, the client's library would read ahead by megabytes.
    slow = Wire(Stubs(server.address, options=[("grpc.http2.bdp_probe", 0)]))
    stalled = []
    for _ in range(readers):
        stalled.append(slow.read(request))
        with contextlib.suppress(grpc.RpcError):
            next(stalled[-1])
    assert deltaq("pull", "other", "--ack").stdout.count("\n") == 401


def test_stalled_readers_and_uploads_give_up_their_slots(new_server, new_cli):
    server = new_server(config=CONFIG + "max_reads = 2\nmax_streams = 2").start()
    wire = Wire(server.stubs).set_up()
    for key in range(30):
        wire.push([key], note=NOISE)
    wire.subscribe("other")
    request = wire.open()
    stalled = [wire.read(request) for _ in range(2)]
    assert all(map(next, stalled))
    uploads = []

    def has_no_slot():
        # An upload is refused if it arrives while the probe holds the last slot.
        uploads[:] = [upload for upload in uploads if not upload.done()]
        while len(uploads) < 2:
            uploads.append(wire.stream("Upload", Feed(pb.UploadRequest(header={}))))
        return wire.stream("PushBatches", []).code() != grpc.StatusCode.OK
    wait_until(has_no_slot)

    assert new_cli(server)("pull", "other", "--ack").stdout.count("\n") == 31
    assert "OVERLOADED" in [reason_of(upload) for upload in uploads if upload.done()]
    assert "dropping a stalled Read" in server.log


def with_length(number, payload):
    """A field of a message, as it is encoded."""
    length, size = b"", len(payload)
    while size >= 0x80:
        length, size = length + bytes([size & 0x7f | 0x80]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def nested(message, *names, repeats):
    """A message that has the last of these nested fields many times, and empty."""
    numbers, descriptor = [], message.DESCRIPTOR
    for name in names:
        numbers.append(descriptor.fields_by_name[name].number)
        descriptor = descriptor.fields_by_name[name].message_type
    encoded = with_length(numbers.pop(), b"") * repeats
    while numbers:
        encoded = with_length(numbers.pop(), encoded)
    return encoded


def send(server, method, encoded, **options):
    return server.stubs.channel.unary_unary(f"/deltaq.v1.{method}").future(
        encoded, timeout=PATIENCE, **options)


# Field 2000, which no message has, with the value 0.
UNKNOWN_FIELD = b"\x80\x7d\x00"
HEAVY_MESSAGES = {
    "empty rows": ("Producer/Push", pb.PushRequest, "luw", "records", "rows", "rows"),
    "empty fields": ("Admin/ApplySource", pb.ApplySourceRequest, "source", "fields"),
    "empty LUW parts": ("Producer/Push", pb.PushRequest, "luw", "records"),
}


@pytest.mark.parametrize("case", HEAVY_MESSAGES)
def test_messages_of_16_mb_of_empty_values_are_refused(server, case):
    method, *path = HEAVY_MESSAGES[case]
    encoded = nested(*path, repeats=8_000_000)
    for _ in range(3):
        calls = [send(server, method, encoded) for _ in range(3)]
        assert {reason_of(call) for call in calls} == {"LIMIT_EXCEEDED"}


def test_opens_that_wait_do_not_keep_their_unknown_fields(server):
    wire = Wire(server.stubs).set_up()
    encoded = pb.OpenRequest(subscription="dwh", wait=Duration(seconds=PATIENCE)
                             ).SerializeToString() + UNKNOWN_FIELD * 3_000_000
    waiting = []
    while len(waiting) < 12:
        call = send(server, "Consumer/Open", encoded)
        with contextlib.suppress(grpc.FutureTimeoutError):
            assert reason_of(call.exception(timeout=0.3)) == "OVERLOADED"
            continue
        waiting.append(call)
    wait_until(lambda: not wire.start("Push", luw=luw([1], note=NOISE)).exception())
    assert any(call.result() for call in waiting if not call.exception())


def test_the_role_is_checked_before_a_body_has_arrived(new_server):
    token = "a-token-of-a-mere-monitor"
    server = new_server(
        config=f'[[tokens]]\nname = "watcher"\nsecret = "{token}"\nroles = ["monitor"]').start()
    for method in "Producer/Push", "Admin/ApplySource", "Consumer/Open":
        call = server.stubs.channel.stream_unary(f"/deltaq.v1.{method}")
        refusal("FORBIDDEN", call, Feed(), metadata=bearer(token), timeout=PATIENCE)


def test_an_open_that_waits_keeps_its_request_in_the_budget(new_server):
    wire = Wire(new_server(config='[limits]\nmax_received_bytes = "160KiB"').start().stubs).set_up()
    wire.define("other")

    def pushed():
        return not wire.start("Push", luw=luw([1], note="x" * 100_000, source="other")).exception()

    # An Open waits for as long as its extractor runs.
    runs = wire.stream("ServeExtractor", Feed(
        pb.ServeExtractorRequest(attach={"source": "orders", "job": "default"})))
    next(runs)
    opening = wire.start("Open", subscription="dwh", call_id="x" * 30_000)
    next(runs)
    assert not pushed()
    opening.cancel()
    wait_until(pushed)
