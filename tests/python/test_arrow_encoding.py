"""The server's and the CLI's Arrow, judged by pyarrow and by the text encoding."""

import io
import random
import subprocess
from datetime import UTC, date, datetime, time
from decimal import Decimal

import grpc
import pyarrow as pa
import pyarrow.feather
import pytest

import all_types
from deltaq import DataSource, Error, Field
from harness.stubs import pb, refusal
from harness.waiting import wait_until


def stream_of(table, chunk=None, **options):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, chunk)
    return sink.getvalue()


def push_request(stream, source="one", name=""):
    return pb.PushRequest(luw={"name": name, "records": [
        {"source": source, "arrow": {"stream": stream}}]})


def define_one(client, type_, name="one"):
    client.apply(DataSource(name, "NEWD", [Field("V", type_)]))
    client.subscribe(name, name)


def pulled_bytes(deltaq, *args, **run):
    return deltaq("pull", *args, "--format", "arrow", **run).stdout.encode(errors="surrogateescape")


def test_each_type_arrives_as_its_text_does_and_comes_back_exactly(client, deltaq):
    all_types.define(client)
    client.subscribe("dwh", "all")
    client.push("all", all_types.TABLE, name="first")

    text = deltaq("pull", "dwh").stdout
    assert text.splitlines()[1:3] == [
        ',-9223372036854775808,"",0007,-9999999999999.99,' + "9" * 29 + ".999999999,"
        "-1.7976931348623157e+308,true,0001-01-01,00:00:00,00:00:00.000001,0001-01-01T00:00:00Z,"
        '1969-12-31T23:59:59.999,""', ",0" + "," * 12]
    assert deltaq.json("push", "all", "-", "--id", "first", stdin=text)["duplicate"]

    expected = all_types.TABLE.add_column(0, "RECORDMODE", [[""] * 3])
    written = pulled_bytes(deltaq, "dwh")
    with client.pull("dwh") as request:
        for table in request.read().read_all(), pa.ipc.open_stream(written).read_all():
            table.validate(full=True)
            assert table == expected
    assert deltaq.json("push", "all", "-", "--id", "first", stdin=written)["duplicate"]


TAKEN = [
    ("int", pa.array([255], pa.uint8()), "255"),
    ("int", pa.array([-7], pa.int16()), "-7"),
    ("int", pa.array([3.0]), "3"),
    ("int", pa.array([Decimal("5.00")]), "5"),
    ("decimal(20,0)", pa.array([2**64 - 1], pa.uint64()), "18446744073709551615"),
    ("decimal(9,2)", pa.array([19.99]), "19.99"),
    ("decimal(9,2)", pa.array([-1e-2], pa.float32()), "-0.01"),
    ("decimal(9,2)", pa.array([Decimal("1.5")], pa.decimal32(5, 1)), "1.50"),
    ("decimal(9,2)", pa.array([Decimal("-1.5")], pa.decimal256(60, 20)), "-1.50"),
    ("decimal(9,2)", pa.array([Decimal("1200")], pa.decimal128(5, -2)), "1200.00"),
    ("decimal(9,2)", pa.array(["12.3"]), "12.30"),
    ("numc(4)", pa.array([7]), "0007"),
    ("numc(4)", pa.array(["7"], pa.large_string()), "0007"),
    ("float", pa.array([2**53]), "9007199254740992"),
    ("text", pa.array(["longer than twelve bytes"], pa.string_view()), "longer than twelve bytes"),
    ("text", pa.array(["short"], pa.string_view()), "short"),
    ("text", pa.array(["a", "b", "c"]).dictionary_encode()[2:], "c"),
    ("text", pa.nulls(1), ""),
    ("text", pa.nulls(1, pa.float64()), ""),
    ("bytes", pa.array([b"ab"], pa.binary(2)), "6162"),
    ("bytes", pa.array([b"a" * 13], pa.binary_view()), "61" * 13),
    ("date", pa.array([date(1969, 12, 31)], pa.date64()), "1969-12-31"),
    ("date", pa.array([datetime(2026, 3, 1)], pa.timestamp("ns")), "2026-03-01"),
    ("time", pa.array([time(1, 2, 3)], pa.time64("ns")), "01:02:03"),
    ("time(3)", pa.array([1], pa.time32("ms")), "00:00:00.001"),
    ("timestamp", pa.array([100], pa.timestamp("ns", "Asia/Tokyo")),
     "1970-01-01T00:00:00.0000001Z"),
]


def test_other_arrow_types_are_taken_where_no_value_changes(server, client, deltaq):
    for number, (type_, array, text) in enumerate(TAKEN):
        name = f"s{number}"
        define_one(client, type_, name)
        server.stubs.producer.Push(push_request(stream_of(pa.table({"v": array})), name))
        assert deltaq("pull", name).stdout.splitlines()[1:] == [f"N,{text}"], (type_, array.type)


REFUSED = [
    ("int", pa.array([1, 2**63], pa.uint64()), "out of range"),
    ("int", pa.array([1, 1.5]), "1.5 has too many decimal places"),
    ("int", pa.array([1, 1e16]), "may not be exact"),
    ("decimal(9,2)", pa.array([1, 0.1 + 0.2]), "0.30000000000000004 has over 15 digits"),
    ("decimal(9,2)", pa.array([1, 123456.78], pa.float32()), "has over 6 digits"),
    ("decimal(9,2)", pa.array([1, float("nan")]), "nan"),
    ("decimal(9,2)", pa.array([Decimal(1), Decimal("1.005")]), "1.005 has too many decimal places"),
    ("decimal(9,2)", pa.array([1, 10**7]), "too many digits"),
    ("decimal(9,2)", pa.array([1, 2**64], pa.decimal128(38, 2)), "too many digits"),
    ("decimal(38,0)", pa.array([1, 2**128 + 5], pa.decimal256(76, 0)), "more than 38 digits"),
    ("numc(4)", pa.array([1, -1]), "not a numc(4)"),
    ("numc(4)", pa.array(["0001", "12ab"]), "not a numc(4)"),
    ("float", pa.array([1, 2**53 + 1]), "cannot hold 9007199254740993 exactly"),
    ("float", pa.array([1, float("inf")]), "not a finite float"),
    ("text", pa.array([None, 1000]), "holds integers"),
    ("text(2)", pa.array(["ab", "abc"]), "too many for text(2)"),
    ("text", pa.array([b"a", b"\xff"]).view(pa.string()), "not UTF-8"),
    ("date", pa.array([0, 3_000_000], pa.date32()), "outside the years"),
    ("date", pa.array([datetime(2026, 1, 1), datetime(2026, 1, 1, 12)]), "time of day"),
    ("time", pa.array([0, 1], pa.time32("ms")), "too many decimal places"),
    ("timestamp", pa.array([0, 1], pa.timestamp("ns", "UTC")), "too many decimal places"),
    ("timestamp(3)", pa.array([0, 1], pa.timestamp("us", "UTC")), "too many decimal places"),
    ("timestamp", pa.array([0, 2**62], pa.timestamp("s", "UTC")), "outside the years"),
    ("timestamp", pa.array([None, datetime(2026, 1, 1)]), "have no time zone"),
    ("datetime(6)", pa.array([None, datetime(2026, 1, 1, tzinfo=UTC)]), "have a time zone"),
]


def test_a_value_that_would_change_is_refused_with_its_place(server, client):
    for number, (type_, array, problem) in enumerate(REFUSED):
        define_one(client, type_, f"s{number}")
        request = push_request(stream_of(pa.table({"V": array}), chunk=1), f"s{number}")
        error = refusal("INVALID_RECORD", server.stubs.producer.Push, request)
        assert (error.record, error.field) == (2, "V") and problem in error.message, error
    assert {source.head for source in client.status().sources.values()} == {0}


@pytest.mark.parametrize("type_, text", [
    ("time", "24:00:00"), ("date extended", "infinity"), ("timestamp(6) extended", "-infinity"),
    ("timestamp", "2026-03-01T10:00:00.0000001Z")])
def test_a_value_that_arrow_cannot_hold_is_refused_and_arrives_as_text(client, deltaq, type_, text):
    define_one(client, type_)
    client.push("one", [{"V": text}])

    assert f"field V: {text} does not fit" in deltaq(
        "pull", "one", "--format", "arrow", "--ack", status=1).stderr
    with pytest.raises(Error, match="as_text"), client.pull("one") as request:
        request.read().read_all()

    written = pa.ipc.open_stream(pulled_bytes(deltaq, "one", "--as-text", "v")).read_all()
    with client.pull("one", as_text="V") as request:
        assert request.read().read_all()["V"].to_pylist() == written["V"].to_pylist() == [text]


def test_damaged_streams_are_refused_or_taken_but_never_crash_the_server(server, client):
    all_types.define(client)
    stream = stream_of(all_types.TABLE)
    for size in range(0, len(stream) - 8, 23):
        cut = push_request(stream[:size + 1], "all")
        refusal("INVALID_RECORD", server.stubs.producer.Push, cut)
    dice = random.Random(1)
    for _ in range(500):
        damaged = bytearray(stream)
        damaged[dice.randrange(len(stream))] = dice.choice([0, 1, 127, 128, 255])
        try:
            server.stubs.producer.Push(push_request(bytes(damaged), "all"))
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_small_message_cannot_grow_without_limit(server, client):
    define_one(client, "text")
    shared = pa.DictionaryArray.from_arrays(pa.array([0] * 100_000, pa.int8()), ["x" * 100_000])
    for array in shared, pa.nulls(2**31 - 1):
        stream = stream_of(pa.table({"V": array}))
        assert len(stream) < 300_000
        refusal("LIMIT_EXCEEDED", server.stubs.producer.Push, push_request(stream))
    packed = stream_of(pa.table({"V": ["a"]}), compression="zstd")
    assert "compressed" in refusal(
        "INVALID_RECORD", server.stubs.producer.Push, push_request(packed)).message
    assert server.memory_mb() < 300


def test_a_stock_client_reads_packages_of_arrow_within_its_limit(server, client):
    client.apply(DataSource("wide", "NEWD", [Field(f"D{n}", "decimal(9,2)") for n in range(20)]))
    client.subscribe("dwh", "wide")
    column = pa.array(range(100_000), pa.int32())
    client.push("wide", pa.table({f"D{n}": column for n in range(20)}))
    opened = server.stubs.consumer.Open(pb.OpenRequest(subscription="dwh")).request
    packages = list(server.stubs.consumer.Read(
        pb.ReadRequest(subscription="dwh", request=opened.id, encoding=pb.ENCODING_ARROW)))
    table = pa.concat_tables(pa.ipc.open_stream(each.records.arrow.stream).read_all()
                             for each in packages)
    assert len(packages) > 10 and table["D19"].to_pylist() == list(range(100_000))


def written_files(folder, table):
    import pandas
    import polars

    def pyarrow_deltas(path):
        batches = [table.slice(0, 1), table]
        batches = [each.set_column(1, "NOTE", each["NOTE"].dictionary_encode()) for each in batches]
        with pa.ipc.new_stream(path, batches[0].schema, options=pa.ipc.IpcWriteOptions(
                emit_dictionary_deltas=True)) as writer:
            writer.write_table(batches[0])
            writer.write_table(batches[1].slice(1))

    writers = {
        "feather-lz4": lambda path: pyarrow.feather.write_feather(table, path, "lz4"),
        "feather-zstd": lambda path: pyarrow.feather.write_feather(table, path, "zstd"),
        "one-batch": lambda path: path.write_bytes(stream_of(table)),
        "deltas": pyarrow_deltas,
        "pandas": lambda path: pandas.DataFrame.from_arrow(table).to_feather(path),
        "polars-file": lambda path: polars.from_arrow(table).write_ipc(path),
        "polars-stream": lambda path: polars.from_arrow(table).write_ipc_stream(
            path, compression="lz4"),
    }
    for name, write in writers.items():
        write(folder / name)
        yield name


def test_the_cli_pushes_the_arrow_files_of_each_library(client, deltaq, tmp_path):
    table = pa.table({"ID": range(70_000),
                      "NOTE": [f"note {n % 900} " * (n % 3) for n in range(70_000)]})
    client.define("notes", table, key="ID")
    client.push("notes", table, name="same")
    for name in written_files(tmp_path, table):
        report = deltaq.json("push", "notes", name, "--id", "same")
        assert (report["duplicate"], report["records"]) == (True, 70_000), name


def test_the_cli_names_the_file_and_the_row_of_a_fault_and_stores_nothing(client, deltaq):
    client.apply(DataSource("one", "NEWD", [Field("V", "text(2)"), Field("W", "int")]))
    good = stream_of(pa.table({"V": ["a"] * 3, "W": [1] * 3}), chunk=2)
    for stream, message in [
        (good[:-8], "standard input: the Arrow data is cut short"),
        (good + good, "more data follows the end"),
        (stream_of(pa.table({"V": ["a", "b", "abc"], "W": [1] * 3}), chunk=2), "row 3, field V"),
        (stream_of(pa.table({"V": ["a", "b"], "W": [1, 1.5]})), "row 2, field W"),
        (stream_of(pa.table({"V": ["a"]})), "no column for W"),
        (stream_of(pa.table({"V": ["a"], "W": [1], "X": [1]})), '"X" matches no field'),
        (stream_of(pa.table({"V": ["a"], "W": [[1]]})), "Arrow List"),
    ]:
        assert message in deltaq("push", "one", "-", stdin=stream, status=1).stderr
    assert "client.define" in deltaq("source", "infer", "-", "--name", "x", stdin=good,
                                     status=1).stderr
    assert client.status().sources["one"].head == 0


def test_a_following_pull_writes_one_stream_and_ends_it_at_a_signal(client, deltaq):
    define_one(client, "int")
    follower = deltaq.spawn("pull", "one", "--follow", "--ack", "--format", "arrow", text=False,
                            stdout=subprocess.PIPE)
    for value in 1, 2:
        position = client.push("one", [{"V": value}]).position
        wait_until(lambda: client.status().subscriptions["one"].pointer == position)
    follower.terminate()
    written = follower.stdout.read()
    assert pa.ipc.open_stream(written).read_all()["V"].to_pylist() == [1, 2]
    assert deltaq.json("push", "one", "-", stdin=written)["records"] == 2


def test_the_cli_says_which_command_loads_a_lakehouse(client, deltaq):
    define_one(client, "int")
    for scheme in "delta", "duckdb", "iceberg", "parquet":
        done = deltaq("load", "one", "--into", f"{scheme}:lake", "--as", "psa", status=1)
        assert f"python -m deltaq load NAME --into {scheme}:" in done.stderr
