"""Records of 32 MiB, from a file or a table through the queue to each reader and target."""

import contextlib
import hashlib
import json
import random
import re
from pathlib import Path

import grpc
import pytest

from harness.stubs import Stubs, pb, refusal
from harness.waiting import wait_until
from harness.wire import Wire, ids_in, luw
from warehouses import DATABASES, on

MIB = 1 << 20
FIELDS = [{"name": "ID", "type": "int", "key": True}, {"name": "BODY", "type": "text"},
          {"name": "SCAN", "type": "bytes"}]
HEADER = "RECORDMODE,ID,BODY,SCAN"


def noise(size, seed=0):
    """Hex digits that no part of the way can compress much."""
    return random.Random(seed).randbytes(size // 2).hex()


def digest(text):
    """Keeps a failed assertion from printing its megabytes."""
    return hashlib.sha256(text.lower().encode()).hexdigest()


def peak_memory(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


def large_wire(server):
    return Wire(Stubs(server.address, options=[("grpc.max_receive_message_length", -1)]))


@pytest.fixture
def packet_limit(warehouse):
    """Sets MariaDB's max_allowed_packet for later connections, until the test ends."""
    def set_to(size):
        if warehouse.name == "odbc-mariadb":
            warehouse.sql(f"SET GLOBAL max_allowed_packet = {size}")

    yield set_to
    set_to("DEFAULT")


@on(*DATABASES)
def test_large_records_reach_a_target_by_init_and_delta(pipeline, warehouse, server, packet_limit):
    packet_limit(64 * MIB)
    pipeline.start(fields=FIELDS)
    pipeline.push(",1,small,00", f",2,{noise(32 * MIB)},", header=HEADER)
    pipeline.load("dso")
    pipeline.push(f",2,,{noise(64 * MIB, 1)}", ",3,small,00", header=HEADER)
    pipeline.load("dso")
    assert pipeline.verify("dso")["equal"]
    assert warehouse.sql('SELECT length("SCAN") FROM items WHERE "ID" = 2') == [(str(32 * MIB),)]
    assert peak_memory(server) < 1024 * MIB


@pytest.mark.parametrize("store", ["rocksdb", "postgresql"])
def test_a_large_record_survives_snapshots_and_a_crash_in_each_store(
        request, new_server, new_cli, tmp_path, store):
    server = new_server(**({"data": tmp_path / "data"} if store == "rocksdb" else
                           {"store": request.getfixturevalue("database").url})).start()
    deltaq = new_cli(server)
    (tmp_path / "docs.toml").write_text(
        'name = "docs"\nprocess = "AIMD"\nkeep_state = true\n'
        'fields = [{ name = "ID", type = "int", key = true }, { name = "BODY", type = "text" }]')
    deltaq("source", "apply", "docs.toml")
    deltaq("subscribe", "dwh", "docs", "--images", "after")
    deltaq("pull", "dwh", "--ack")
    body = noise(32 * MIB)
    export = f'{{"ID": 1, "BODY": "{body}"}}\n{{"ID": 2, "BODY": "b"}}\n'
    assert deltaq.json("push", "docs", "-", "--snapshot", stdin=export)["queued_records"] == 2
    server.restart(kill=True)
    assert deltaq.json("push", "docs", "-", "--snapshot", stdin=export)["queued_records"] == 0

    pulled = deltaq("pull", "dwh", "--format", "jsonl").stdout.splitlines()
    assert [digest(json.loads(line)["BODY"]) for line in pulled] == [digest(body), digest("b")]
    assert digest(deltaq.json("history", "docs", "1")["records"][0]["values"]["BODY"]) == \
        digest(body)
    table = deltaq("peek", "docs").stdout
    assert len(table) < 1000 and f"{body[:40]}… (32" in table


def test_an_extractor_reads_a_large_cell(pipeline, warehouse, database):
    database.sql('CREATE TABLE docs AS SELECT 1 AS "ID", repeat(\'ab\', 1 << 24) AS "BODY",'
                 ' CAST(NULL AS bytea) AS "SCAN"')
    pipeline.start(fields=FIELDS)
    (pipeline.deltaq.folder / "job.toml").write_text(
        f'source = "items"\nfrom = "{database.url}"\ntable = "docs"\n[snapshot]\n')
    pipeline.deltaq("extract", "job.toml")
    pipeline.load("psa")
    assert warehouse.sql('SELECT length("BODY") FROM items') == [(str(32 * MIB),)]


def test_a_reader_that_has_not_asked_gets_an_error_in_place_of_a_large_package(server):
    wire = large_wire(server).set_up()
    wire.push([1], note=noise(900_000))
    wire.push([2], note=noise(4 * MIB - 100_000))
    wire.push([3], note="xxxxx" + noise(32 * MIB))
    wire.push([4])

    request = wire.open()
    for encoding in pb.ENCODING_ROWS, pb.ENCODING_COLUMNS:
        received = []
        error = refusal("LIMIT_EXCEEDED", received.extend, wire.read(request, encoding=encoding))
        assert "orders" in error.message and "accepts_large_packages" in error.message
        assert len(received) == 2 and max(each.ByteSize() for each in received) <= 4 * MIB
    assert ids_in(wire.read(request, accepts_large_packages=True)) == [1, 2, 3, 4]

    page = {"source": "orders", "after": 2}
    assert "position 3" in refusal("LIMIT_EXCEEDED", wire.call, "ListRecords", **page).message
    cut = wire.call("ListRecords", max_value_bytes=5, **page).records[0].row.values[1]
    assert cut.startswith(f"xxxxx… ({32 * MIB + 5} bytes, checksum ")


def test_large_packages_that_readers_have_not_taken_are_bounded(new_server):
    server = new_server(config='[limits]\nmax_sending_bytes = "1MiB"').start()
    wire = large_wire(server).set_up()
    wire.push([1], note="x" * (16 * MIB))
    request = wire.open()
    stalled_wire = Wire(Stubs(server.address, options=[("grpc.http2.bdp_probe", 0)]))
    stalled = stalled_wire.read(request, accepts_large_packages=True)
    stalled.initial_metadata()

    def read():
        return ids_in(wire.read(request, accepts_large_packages=True))

    assert "max_sending_bytes" in refusal("OVERLOADED", read).message
    stalled.cancel()

    def reads_again():
        with contextlib.suppress(grpc.RpcError):
            return read() == [1]

    wait_until(reads_again)


def test_only_large_values_earn_a_message_more_than_max_message_bytes(server):
    wire = large_wire(server).set_up()
    error = refusal("LIMIT_EXCEEDED", wire.push, [1], note="x" * (41 * MIB))
    assert "max_record_bytes" in error.message

    # Parsed, these 20 MB of empty rows would take a gigabyte.
    rows = pb.Rows(rows=[pb.Row()]).SerializeToString() * 10_000_000
    message = rows
    for field_number in (pb.Records.ROWS_FIELD_NUMBER, pb.Luw.RECORDS_FIELD_NUMBER,
                         pb.PushRequest.LUW_FIELD_NUMBER):
        size = bytes(len(message) >> shift & 127 | (128 if shift < 21 else 0)
                     for shift in (0, 7, 14, 21))
        message = bytes([field_number << 3 | 2]) + size + message
    push = wire.stubs.channel.unary_unary("/deltaq.v1.Producer/Push")
    assert "max_message_bytes" in refusal("LIMIT_EXCEEDED", push, message).message
    assert peak_memory(server) < 500 * MIB
    assert wire.call("Push", luw=luw([1])).position == 1


@on("odbc-mariadb")
def test_a_row_over_max_allowed_packet_is_refused_until_that_is_raised(
        pipeline, warehouse, packet_limit):
    packet_limit(MIB)
    pipeline.start(fields=FIELDS)
    # Together these are over the limit, but each is under it.
    pipeline.push(*(f",{n},{noise(400_000, n)},{'00' * 400_000}" for n in range(4)), header=HEADER)
    pipeline.load("dso")
    pipeline.push(",4,small,", f",5,,{noise(4 * MIB)}", header=HEADER)
    message = pipeline.load("dso", status=1).stderr
    assert all(word in message for word in ("ID=5", "SCAN", "max_allowed_packet is 1048576"))
    assert len(warehouse.column("ID")) == 4

    packet_limit(4 * MIB)
    pipeline.load("dso")
    assert pipeline.verify("dso")["equal"]
