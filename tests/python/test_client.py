"""Defining, pushing and pulling through the package."""

import dataclasses
import hmac
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import all_types
import deltaq
from books import Books
from harness.paths import ROOT
from harness.stubs import STUBS

ORDERS = [{"ID": 1, "PLANT": "0100", "DAY": date(2026, 3, 1), "AMOUNT": Decimal("19.99")},
          {"ID": 2, "PLANT": None, "DAY": None, "AMOUNT": Decimal("1234567890123.01")}]


@pytest.fixture
def orders(client):
    """The DataSource "orders", and the subscription "dwh" after its init."""
    client.define("orders", ORDERS, key="ID", key_figures="AMOUNT")
    client.subscribe("dwh", "orders")
    with client.pull("dwh"):
        pass


def pulled(client, subscription="dwh", **options):
    with client.pull(subscription, **options) as request:
        return request.read().read_all().drop_columns("RECORDMODE").to_pylist()


def frames():
    import pandas
    import polars
    table = pa.Table.from_pylist(ORDERS)
    usual = pandas.DataFrame({
        "id": [1, 2], "plant": pandas.Categorical(["0100", None]),
        "day": pandas.to_datetime(["2026-03-01", None]), "amount": [19.99, 1234567890123.01]})
    return [table, table.to_batches()[0], table.to_reader(), ORDERS, iter(ORDERS),
            pandas.DataFrame(ORDERS), usual, usual.set_index("id"),
            pandas.concat([usual, usual]).iloc[[2, 1]], polars.DataFrame(ORDERS),
            polars.DataFrame(ORDERS).cast({"PLANT": polars.Categorical}), duckdb.from_arrow(table)]


def test_frames_of_each_library_push_the_same_records(client, orders):
    receipts = [client.push("orders", frame, name="same") for frame in frames()]
    assert [receipt.duplicate for receipt in receipts] == [False] + [True] * 11
    assert pulled(client) == ORDERS


def test_a_definition_from_a_frame_takes_that_frame(client):
    source = client.define("all", all_types.TABLE.schema, key="ID", key_figures=["MONEY"],
                           types={"/BIC/A B": "numc(4)"}, retention=timedelta(days=2))
    assert [field.type for field in source.fields] == [
        "int", "text", "numc(4)", "decimal(15,2)", "decimal(38,9)", "float", "bool", "date", "time",
        "time(6)", "timestamp(6)", "datetime(6)", "bytes"]
    described = client.describe("all")
    assert (list(described.fields), described.retention) == (source.fields, timedelta(days=2))
    assert client.apply(described) == "unchanged"
    assert client.apply(dataclasses.replace(described, on_mismatch="correct")) == "altered"
    client.push("all", all_types.TABLE)
    client.subscribe("dwh", "all")
    assert pulled(client) == all_types.TABLE.to_pylist()

    with pytest.raises(deltaq.Error, match=r"types=\{'REAL': 'decimal"):
        client.define("floats", all_types.TABLE, key_figures="REAL")


@pytest.mark.parametrize("values, problem", [
    ([date(2026, 1, 1), datetime(2026, 1, 1, 12)], "mixes date and datetime"),
    ([datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 1)], "time zone"),
    (["a", b"b"], "mixes bytes and str"), ([1.5, True], "mixes bool and float"),
    ([Decimal(1), Decimal("Infinity")], "cannot be Infinity"), ([Decimal("NaN")], "cannot be NaN"),
    ([0.5, 2**53 + 1], "9007199254740993")])
def test_python_values_that_arrow_would_bend_are_refused(client, values, problem):
    with pytest.raises(deltaq.InvalidRecord, match=problem) as caught:
        client.push("any", [{"V": value} for value in values])
    assert caught.value.field == "V"


def test_columns_that_their_library_exports_as_other_values_are_refused(client):
    import pandas
    import polars
    months = pandas.DataFrame({"V": pandas.period_range("2026-01", periods=2, freq="M")})
    unregistered = pa.schema([pa.field("V", pa.int64(), metadata={"ARROW:extension:name": "code"})])
    for frame in [
        polars.DataFrame({"V": polars.Series([object()], dtype=polars.Object)}),
        polars.DataFrame({"V": polars.Series([1], dtype=polars.Int128)}),
        months, months.set_index("V"), pa.table(months), pa.table([[1]], schema=unregistered),
        *(duckdb.sql(f"SELECT {value} AS V")
          for value in ["'10:00:00+02'::TIMETZ", f"{2**128 - 1}::UHUGEINT", "'101'::BIT",
                        "1::BIGNUM"]),
    ]:
        for call in client.define, client.push:
            with pytest.raises(deltaq.InvalidRecord, match="column V: ") as caught:
                call("any", frame)
            assert caught.value.field == "V"


def test_uuids_and_json_are_taken_as_their_bytes_and_text(client):
    table = pa.table({"ID": [uuid.UUID(int=7)], "BODY": pa.array(["{}"], pa.json_())})
    client.define("notes", table)
    client.subscribe("dwh", "notes")
    client.push("notes", table)
    assert pulled(client) == [{"ID": uuid.UUID(int=7).bytes, "BODY": "{}"}]


def test_define_never_uses_up_the_rows_of_the_next_push(client):
    rows = iter(ORDERS)
    with pytest.raises(TypeError, match="use up"):
        client.define("orders", rows)
    table = pa.Table.from_pylist(ORDERS)
    for frame in table.to_reader(), duckdb.from_arrow(table.to_reader()):
        client.define("orders", frame)
        assert client.push("orders", frame).queued_records == 2
    assert client.push("orders", rows).queued_records == 2


def test_a_generator_may_fill_the_same_dict_for_each_row(client):
    def rows():
        row = {"BODY": bytearray(1)}
        for n in range(3):
            row["N"] = row["BODY"][0] = n
            yield row

    client.define("log", [{"N": 0, "BODY": b""}])
    client.subscribe("dwh", "log")
    client.push("log", rows())
    assert pulled(client) == [{"N": n, "BODY": bytes([n])} for n in range(3)]


def test_the_nulls_of_pandas_are_null_in_a_dict(client, orders):
    import pandas
    client.push("orders", [ORDERS[0], ORDERS[1] | {"PLANT": pandas.NA, "DAY": pandas.NaT}])
    assert pulled(client) == ORDERS


def test_an_index_may_repeat_a_column_but_not_contradict_it(client, orders):
    import pandas
    frame = pandas.DataFrame(ORDERS).set_index(["ID", "PLANT"], drop=False)
    with pytest.raises(deltaq.InvalidRecord, match="column ID: the index has the same name"):
        client.push("orders", frame.assign(ID=[2, 1]))
    client.push("orders", frame)
    assert pulled(client) == ORDERS


def test_what_is_no_frame_is_explained(client):
    import pandas
    import polars
    for series in pandas.Series([1], name="V"), polars.Series("V", [1]):
        for call in client.define, client.push:
            with pytest.raises(TypeError, match="list of dicts, not a Series"):
                call("any", series)
    with pytest.raises(TypeError, match="must be names of fields, not 1"):
        client.push("any", [{1: 2}])


def test_a_dict_that_lacks_a_field_is_refused_unless_it_is_a_deletion(client, orders):
    with pytest.raises(deltaq.InvalidRecord, match="no column for PLANT, DAY") as caught:
        client.push("orders", [*ORDERS, {"ID": 3, "AMOUNT": 1}])
    assert (caught.value.source, caught.value.record) == ("orders", 3)
    with pytest.raises(deltaq.InvalidRecord, match='"EXTRA" matches no field'):
        client.push("orders", [ORDERS[0], ORDERS[1] | {"EXTRA": 1}])

    client.push("orders", [{"ID": 3}, *ORDERS], allow_missing_columns=True)
    client.push("orders", [{"ID": 3}], mode="D")
    assert pulled(client, mode="full") == ORDERS


def test_a_large_push_is_one_luw_and_a_late_fault_stores_none_of_it(client):
    ids = pa.array(range(1_000_000))
    table = pa.table({"ID": ids, "NOTE": ids.cast(pa.string())})
    client.define("big", table, types={"NOTE": "text(6)"})
    client.define("small", table)
    client.subscribe("dwh", "big", "small")
    bad = pa.concat_tables([table, pa.table({"ID": [0], "NOTE": ["too long"]})])
    with pytest.raises(deltaq.InvalidRecord) as caught:
        client.push({"small": table[:1], "big": bad.to_reader(1000)})
    assert (caught.value.source, caught.value.record, caught.value.field) == (
        "big", 1_000_001, "NOTE")

    def failing():
        yield from table.to_batches(100_000)
        raise KeyError("the source broke")

    with pytest.raises(KeyError):
        client.push("big", pa.RecordBatchReader.from_batches(table.schema, failing()))

    assert client.push({"small": table[:1], "big": table}).position == 1
    with client.pull("dwh") as request:
        assert request.read("small").read_all().num_rows == 1
        assert request.read("big").read_all().drop_columns("RECORDMODE") == table


def test_a_record_larger_than_a_message_travels_alone(client):
    rows = [{"ID": n, "BODY": b"x" * size} for n, size in enumerate([1, 20 << 20, 1])]
    client.define("blobs", rows)
    client.subscribe("dwh", "blobs")
    client.push("blobs", rows)
    assert pulled(client) == rows


def test_a_snapshot_queues_the_differences_of_the_rows_that_it_covers(client, orders):
    client.push("orders", ORDERS, snapshot=True)
    assert pulled(client) == ORDERS
    changed = ORDERS[0] | {"AMOUNT": Decimal("20.00")}
    client.push("orders", [changed], snapshot=True, where={"ID": deltaq.Range("LT", 2)})
    assert pulled(client) == [changed]
    with pytest.raises(deltaq.Error) as caught:
        client.push("orders", [], snapshot=True)
    assert caught.value.reason == "MASS_DELETION"

    since = client.head("orders")
    client.push("orders", [ORDERS[0]])
    client.push("orders", [], snapshot=True, since=since, allow_mass_delete=True)
    assert pulled(client, mode="full") == [ORDERS[0]]
    assert pulled(client, mode="full", where={"ID": [2, 3]}) == []


def test_threads_share_a_client_and_each_push_is_stored_once(client):
    client.define("log", [{"N": 1}])
    client.subscribe("dwh", "log")
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: client.push("log", [{"N": n}]), range(400)))
    assert sorted(row["N"] for row in pulled(client)) == list(range(400))


def test_an_exception_fails_the_request_and_the_next_pull_repeats_it(client, orders):
    client.push("orders", ORDERS)
    with pytest.raises(ZeroDivisionError), client.pull("dwh") as first:
        first.read().read_all()
        1 / 0
    status = client.status().subscriptions["dwh"]
    assert (status.open_request, status.failure, status.pending_records) == (
        first.id, "ZeroDivisionError: division by zero", 2)

    assert pulled(client) == ORDERS
    with client.pull("dwh") as nothing:
        assert not nothing and nothing.read().read_all() == first.read().schema.empty_table()


def test_records_that_were_not_read_are_never_acknowledged_unasked(client):
    for name in "a", "b", "c":
        client.define(name, [{"N": 1}])
    client.subscribe("dwh", "a", "b", "c")
    client.push({"a": [{"N": 1}], "c": pa.table({"N": range(500_000)})})

    for read, unread in ("a", "c"), ("c", "a"):
        with pytest.raises(deltaq.Error, match="not read") as caught, client.pull("dwh") as request:
            request.read(read).read_all()
            request.read("c").read_next_batch()
        assert caught.value.source == unread
    with client.pull("dwh") as request:
        request.read("a").read_all()
        request.skip("c")
    assert client.status().subscriptions["dwh"].pointer == 1


def test_pandas_polars_and_duckdb_take_a_request_with_exact_money(client, orders):
    import pandas
    import polars
    client.push("orders", ORDERS)
    total = Decimal("1234567890143.00")
    with client.pull("dwh") as request:
        assert pandas.DataFrame.from_arrow(request)["AMOUNT"].sum() == total
        assert polars.DataFrame(request)["AMOUNT"].sum() == total
        for _ in range(2):
            assert duckdb.sql("SELECT sum(AMOUNT) FROM request").fetchone() == (total,)
    assert client.status().subscriptions["dwh"].pending_records == 0


def test_deltalake_takes_a_request_in_place(client, orders, tmp_path):
    import deltalake
    for count in range(1, 5):
        rows = [ORDERS[0] | {"ID": 10 * count + n, "PLANT": "x" * 8} for n in range(count)]
        client.push("orders", rows)
        with client.pull("dwh") as request:
            deltalake.write_deltalake(tmp_path / "lake", request, mode="append")
    assert deltalake.DeltaTable(tmp_path / "lake").to_pyarrow_table().num_rows == 10


def test_readers_of_two_datasources_can_be_joined(client):
    table = pa.table({"N": range(300_000)})
    for name in "a", "b":
        client.define(name, table)
    client.subscribe("dwh", "a", "b")
    client.push({"a": table, "b": table})
    with client.pull("dwh") as request, duckdb.connect() as database:
        database.register("a", request.read("a"))
        database.register("b", request.read("b"))
        assert database.sql("SELECT count(*) FROM a JOIN b USING (N)").fetchone() == (300_000,)


def test_follow_acknowledges_what_the_loop_has_finished(client, orders):
    client.push("orders", ORDERS[:1])
    seen, stop = [], threading.Event()
    for request in client.follow("dwh"):
        seen += request.read().read_all()["ID"].to_pylist()
        if len(seen) == 2:
            break
        threading.Timer(0.2, client.push, ["orders", ORDERS[1:]]).start()
    for request in client.follow("dwh", stop=stop):
        seen += request.read().read_all()["ID"].to_pylist()
        threading.Timer(0.2, stop.set).start()
    assert seen == [1, 2, 2] and client.status().subscriptions["dwh"].pending_records == 0


def test_a_net_delta_has_only_the_last_row_of_each_key(client, orders):
    for amount in range(3):
        client.push("orders", [ORDERS[0] | {"AMOUNT": amount}])
    assert client.pull("dwh", net=True).net
    with client.pull("dwh") as repeat:
        assert repeat.net and repeat.read().read_all()["AMOUNT"].to_pylist() == [2]

    for amount in range(3, 5):
        client.push("orders", [ORDERS[0] | {"AMOUNT": amount}])
    assert next(client.follow("dwh", net=True)).read().read_all()["AMOUNT"].to_pylist() == [4]


def test_stamps_give_each_record_the_position_and_the_time_of_its_luw(client, orders):
    before = datetime.now(UTC)
    positions = [client.push("orders", [row]).position for row in ORDERS]
    with client.pull("dwh") as request:
        table = request.read(stamps=True).read_all()
    assert table.column_names[-3:] == ["AMOUNT", "deltaq_position", "deltaq_commit_time"]
    assert table["deltaq_position"].to_pylist() == positions
    first, second = table["deltaq_commit_time"].to_pylist()
    assert before <= first <= second <= datetime.now(UTC)
    assert client.pull("dwh").read(stamps=True).read_all() == table.schema.empty_table()


def test_a_view_gets_hashes_and_does_not_show_their_key(client, orders):
    client.push("orders", ORDERS)
    key = b"sixteen-or-more-secret-bytes"
    view = deltaq.View("orders", hashed_fields=["PLANT"], hash_key=key)
    assert "secret" not in repr(view)
    client.subscribe("lab", view)
    assert [row["PLANT"] for row in pulled(client, "lab")] == [
        hmac.new(key, b"0100", "sha256").hexdigest(), None]


def test_a_change_reaches_only_a_consumer_that_accepts_it(client):
    books = Books(client).change()
    client.subscribe("dwh", deltaq.View("orders", where={"PLANT": "1000"}), images="after")
    assert len(pulled(client)) == sum(row["PLANT"] == "1000" for row in books.rows.values())
    books.alter(rename={"NOTE": "REMARK"})
    with pytest.raises(deltaq.Error) as caught:
        client.pull("dwh")
    assert caught.value.reason == "SUBSCRIPTION_CHANGED"
    with client.pull("dwh", accept_changes=True) as request:
        assert request.sources["orders"].change.renamed_fields == {"REMARK": "NOTE"}


def test_settle_makes_a_target_of_ones_own_exactly_once(client, orders):
    client.push("orders", ORDERS)
    request = client.pull("dwh")
    total, before, after = pc.sum(request.read().read_all()["AMOUNT"]), request.start, request.end
    client.settle("dwh", after)
    assert pulled(client) == []
    client.settle("dwh", before)
    assert sum(row["AMOUNT"] for row in pulled(client)) == total.as_py()


def test_the_compiled_messages_are_those_of_the_proto_files():
    protos = sorted((ROOT / "proto" / "deltaq" / "v1").glob("*.proto"))
    compiled = subprocess.check_output(["protoc", "-I", ROOT / "proto", "--include_imports",
                                        "--descriptor_set_out=/dev/stdout", *protos])

    def ours(serialized):
        files = deltaq._wire.descriptor_pb2.FileDescriptorSet.FromString(serialized).file
        return [file for file in files if file.package == "deltaq.v1"]

    assert ours(compiled) == ours((ROOT / "client/python/deltaq/v1.binpb").read_bytes()), \
        "run ./dev baseline"


def test_a_program_with_its_own_stubs_works_beside_the_package(server, new_cli):
    cli = new_cli(server)
    cli("source", "apply", ROOT / "examples" / "orders.toml")
    cli("subscribe", "dwh", "orders")
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples" / "stock_client.py", server.address], text=True,
        env=cli.env | {"PYTHONPATH": f"{STUBS}:{ROOT / 'client' / 'python'}"})
    assert output.endswith("confirmed through LUW 1\n")


@pytest.mark.parametrize("duration", [timedelta(minutes=2), 120, "2m"])
def test_a_duration_is_a_timedelta_or_seconds_or_text(client, duration):
    client.define("events", [{"ID": 1}], retention=duration)
    assert client.describe("events").retention == timedelta(minutes=2)
    client.subscribe("timed", "events")
    with client.pull("timed", wait=duration) as request:
        assert request.mode == "init"
