"""Each target equals the books, through changes of rows, fields and subscriptions."""

import json
import subprocess
import sys
import threading
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

import all_types
import deltaq
from books import Books
from deltaq import Field, View
from deltaq.targets import Loader
from harness.waiting import PATIENCE, wait_until
from lakes import cases

KINDS = ("dso", "dso-sum", "cube", "psa")


def loader_of(client, lake, kind, *sources, **options):
    client.subscribe("dwh", *sources or ["orders"], images="full")
    return Loader(client, "dwh", into=lake.url, kinds=kind, **options)


@pytest.mark.parametrize("name, kind", cases(kinds=KINDS)
                         + cases("delta-s3", "parquet-s3", kinds=["dso", "cube"]))
def test_random_histories_end_as_the_books_do(client, new_lake, name, kind):
    lake = new_lake(name)
    orders, items = Books(client).change(), Books(client, "items")
    loader = loader_of(client, lake, kind, "orders", "items")
    for round_ in range(6):
        loader.load()
        orders.check(lake, kind)
        items.check(lake, kind)
        orders.change(50).change()
        if round_ % 2:
            items.change()
    assert kind == "psa" or loader.verify().equal
    loader.load()
    assert loader.load().requests == 0


@pytest.mark.parametrize("name, kind", cases(kinds=KINDS[:3]))
def test_tables_follow_altered_fields_and_subscriptions(client, new_lake, name, kind):
    lake = new_lake(name)
    orders, items = Books(client).change(), Books(client, "items").change()
    loader = loader_of(client, lake, kind)

    def load_and_check(where=lambda row: True):
        orders.change()
        loader.load()
        orders.check(lake, kind, where)
        assert loader.verify().equal

    load_and_check()
    for alteration in [
        {"add": [Field("CODE", "numc(4)"), Field("TAX", "decimal(15,2)", key_figure=True)]},
        {"rename": {"NOTE": "CODE", "CODE": "NOTE"}},
        {"retype": {"AMOUNT": ("decimal(20,4)", Decimal), "NOTE": ("int", int)}},
        {"hidden": ["CODE"]}, {}, {"drop": ["TAX"], "rename": {"PIECES": "TAX"}},
    ]:
        orders.change().alter(**alteration)
        load_and_check()
    assert set(lake.read("orders").column_names) - {"deltaq_request"} == {
        "ID", "PLANT", "CODE", "AMOUNT", "TAX", "NOTE"}

    client.subscribe("dwh", View("orders", where={"PLANT": "1000"}), "items", images="full",
                     alter=True)
    load_and_check(lambda row: row["PLANT"] == "1000")
    items.check(lake, kind)
    client.subscribe("dwh", "orders", images="full", alter=True)
    load_and_check()
    items.change()
    client.subscribe("dwh", "items", images="full", alter=True)
    loader.load()
    items.check(lake, kind)
    client.reset("dwh")
    items.change()
    loader.load()
    items.check(lake, kind)


@pytest.mark.parametrize("name", cases())
def test_a_psa_keeps_its_history_through_changes(client, new_lake, name):
    lake = new_lake(name)
    fields = [Field("ID", "int", key=True), Field("A", "numc(2)"), Field("B", "text")]
    client.apply(deltaq.DataSource("orders", "AIMD", fields, keep_state=True))
    client.subscribe("dwh", "orders")
    loader = Loader(client, "dwh", into=lake.url, kinds="psa")
    client.push("orders", [{"ID": 1, "A": "07", "B": "b"}])
    loader.load()
    client.apply(deltaq.DataSource("orders", "AIMD", [fields[0], Field("A", "int")],
                                   keep_state=True), drop="B")
    loader.load()
    client.push("orders", [{"ID": 1}], mode="D")
    loader.load()
    rows = sorted(lake.rows("orders"), key=lambda row: row["deltaq_request"])
    assert [(row["RECORDMODE"], row["deltaq_old1_A"], row["A"], row["B"]) for row in rows] == [
        ("", "07", None, "b"), ("", None, 7, None), ("D", None, None, None)]


@pytest.mark.parametrize("name", cases())
def test_a_reload_adds_to_a_psa_and_a_new_init_replaces_it(client, new_lake, name):
    lake, orders = new_lake(name), Books(client).change()
    loader = loader_of(client, lake, "psa")
    loader.load()
    for sources, copies in (["orders"], 2), ([], 1):
        client.reset("dwh", *sources)
        loader.load()
        assert len(lake.rows("orders")) == copies * len(orders.rows)


def test_a_psa_gets_every_record_of_a_delta_that_another_consumer_has_netted(client, new_lake):
    lake = new_lake("duckdb")
    client.define("orders", [{"ID": 1, "N": 0}], key="ID")
    client.subscribe("dwh", "orders")
    loader = Loader(client, "dwh", into=lake.url, kinds="psa")
    loader.load()
    for n in range(3):
        client.push("orders", [{"ID": 1, "N": n}])
    assert client.pull("dwh", net=True).net
    loader.load()
    assert sorted(row["N"] for row in lake.rows("orders")) == [0, 1, 2]


@pytest.mark.parametrize("name, kind", cases(kinds=["dso", "cube", "psa"]))
def test_an_init_without_data_follows_the_renames_that_the_table_has_missed(client, new_lake, name,
                                                                            kind):
    lake = new_lake(name)

    def apply(*names):
        """Each name is OLD>NEW, or that of a field that is not renamed."""
        client.apply(deltaq.DataSource("orders", "AIMD", keep_state=True, fields=[
            Field(each.split(">")[-1], "text", key=i == 0, renamed_from=each.rpartition(">")[0])
            for i, each in enumerate(names)]))

    apply("K", "A", "B")
    loader = loader_of(client, lake, kind, mode="init-no-data")
    loader.load()
    apply("K", "A", "B", "C")
    client.push("orders", [{"K": "k", "A": "a", "B": "b", "C": "c"}])
    loader.load()
    apply("K>ID", "A>B", "B>A", "C>D")
    apply("K>ID", "A>B", "B>A", "D>E")
    # The second time, the definition still names the renames, and the table has them.
    for _ in range(2):
        client.reset("dwh")
        loader.load()
        (row,) = lake.rows("orders")
        assert {column: row[column] for column in row if len(column) <= 2} == {
            "ID": "k", "B": "a", "A": "b", "E": "c"}


@pytest.mark.parametrize("name", cases("duckdb", "delta"))
@pytest.mark.parametrize("key", [["A"], ["A", "B", "C"]])
def test_a_table_keeps_no_rows_under_another_key(client, new_server, new_lake, name, key):
    lake, rows = new_lake(name), [{"A": 1, "B": 1}, {"A": 1, "B": 2}]
    client.define("orders", rows, key=["A", "B"])
    client.push("orders", rows)
    loader_of(client, lake, "dso").load()
    other = deltaq.connect(new_server().start().address)
    other.define("orders", [rows[0] | {"C": 1}], key=key)
    with pytest.raises(deltaq.TargetError, match="cannot keep its rows"):
        loader_of(other, lake, "dso", mode="init-no-data").load()


@pytest.mark.parametrize("name", cases("duckdb", "delta"))
def test_a_refill_may_give_the_same_columns_another_key(client, new_lake, name):
    lake, rows = new_lake(name), [{"A": 1, "B": 2}]
    source = client.define("orders", rows, key="A")
    loader = loader_of(client, lake, "dso")
    loader.load()
    client.apply(deltaq.DataSource("orders", source.process, keep_state=True, fields=[
        Field("A", "int"), Field("B", "int", key=True)]), refill=True)
    client.push("orders", rows, snapshot=True)
    loader.load()
    client.push("orders", [{"A": 3, "B": 2}])
    loader.load()
    assert lake.rows("orders") == [{"A": 3, "B": 2}]


@pytest.mark.parametrize("kind", ["dso", "cube", "psa"])
@pytest.mark.parametrize("damage", ["RENAME ID TO MINE", "DROP AMOUNT"])
def test_a_column_that_was_renamed_or_dropped_by_hand_is_not_added_empty(client, new_lake, kind,
                                                                         damage):
    lake, orders = new_lake("duckdb"), Books(client).change()
    loader = loader_of(client, lake, kind)
    loader.load()
    lake.run(f"ALTER TABLE orders {damage}")
    orders.change()
    with pytest.raises(deltaq.TargetError, match=f"lacks the column {damage.split()[1]}"):
        loader.load()
    client.reset("dwh", "orders")
    for _ in range(2):
        loader.load()
        assert kind == "psa" or loader.verify().equal
        orders.change()


@pytest.mark.parametrize("kind", ["dso", "dso-sum", "cube"])
def test_filters_find_each_row_of_a_delta_table_before_and_after_compaction(client, new_lake, kind):
    lake = new_lake("delta")
    rows = [{"ID": Decimal(10**17 + n), "BODY": bytes([n]), "AMOUNT": Decimal(amount)}
            for n, amount in enumerate(["50.00", "123456789012345.67", "999999999999999.99"])]
    client.define("orders", rows, key="ID", key_figures="AMOUNT")
    loader = loader_of(client, lake, kind)
    for row in rows:
        client.push("orders", [row])
        loader.load()
    for _ in range(2):
        table = lake.table("orders")
        assert table.to_pyarrow_table(filters=[("AMOUNT", ">", Decimal("100.00"))]).num_rows == 2
        for row in rows:
            for column, value in row.items():
                found = table.to_pyarrow_table(columns=list(row), filters=[(column, "=", value)])
                assert found.to_pylist() == [row]
        table.optimize.compact()
    assert len(table.file_uris()) == 1
    client.push("orders", [rows[1] | {"AMOUNT": 1}])
    assert loader.verify().equal


@pytest.mark.parametrize("name, kind", cases(kinds=["dso", "cube"]))
def test_each_type_is_stored_exactly(client, new_lake, name, kind):
    lake = new_lake(name)
    all_types.define(client, "/BIC/ALL")
    loader = loader_of(client, lake, kind, "/BIC/ALL")
    client.push("/BIC/ALL", all_types.TABLE[:1])
    loader.load()
    client.push("/BIC/ALL", all_types.TABLE[1:])
    assert loader.verify().equal

    found = lake.read("BIC_ALL").sort_by("ID").select(all_types.TABLE.column_names).to_pylist()
    expected = all_types.TABLE.to_pylist()
    for row in expected if name == "delta" else ():
        row |= {clock: row[clock] and row[clock].isoformat() for clock in ("CLOCK", "FINE")}
    assert found == expected


@pytest.mark.parametrize("name", cases())
def test_no_value_is_cut_to_fit_a_column(client, new_lake, name):
    lake = new_lake(name)
    fields = [Field("AT", "timestamp"), Field("UNTIL", "date extended")]
    client.apply(deltaq.DataSource("orders", "NEWD", fields))
    client.push("orders", [{"AT": "9999-03-01T10:00:00.1234567Z", "UNTIL": "infinity"}])
    with pytest.raises(deltaq.Error, match="infinity does not fit.*--as-text"):
        loader_of(client, lake, "psa").load()
    assert lake.rows("orders") == []
    assert "infinity" in client.status().subscriptions["dwh"].failure

    loader_of(client, lake, "psa", as_text="UNTIL").load()
    (row,) = lake.rows("orders")
    assert (row["AT"], row["deltaq_100ns_AT"], row["UNTIL"]) == (
        datetime(9999, 3, 1, 10, 0, 0, 123456, UTC), 7, "infinity")


@pytest.mark.parametrize("name", cases("duckdb", "delta"))
def test_a_sum_that_overflows_fails_the_request(client, new_lake, name):
    lake = new_lake(name)
    client.apply(deltaq.DataSource("stock", "ADDD", [Field("ID", "int", key=True),
                                                     Field("N", "int", key_figure=True)]))
    client.subscribe("dwh", "stock")
    loader = Loader(client, "dwh", into=lake.url, kinds="dso-sum")
    client.push("stock", [{"ID": 1, "N": 2**62}, {"ID": 1, "N": None}, {"ID": 1, "N": 5}])
    loader.load()
    client.push("stock", [{"ID": 1, "N": 2**62}])
    with pytest.raises(deltaq.TargetError):
        loader.load()
    assert lake.rows("stock") == [{"ID": 1, "N": 2**62 + 5}]


def test_a_delta_that_changes_no_row_still_moves_the_checkpoint(client, new_lake):
    lake = new_lake("delta")
    client.define("orders", [{"ID": 1}], key="ID", keep_state=False)
    client.subscribe("dwh", "orders")
    loader = Loader(client, "dwh", into=lake.url, kinds="dso")
    loader.load()
    client.push("orders", [{"ID": 1}], mode="D")
    assert [loader.load().requests for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("name", cases())
def test_a_table_of_someone_else_is_never_written(client, new_lake, name):
    lake = new_lake(name)
    orders = Books(client).change()
    loader_of(client, lake, "cube").load()
    client.subscribe("other", "orders", images="full")
    for subscription, kind in ("other", "cube"), ("dwh", "psa"):
        with pytest.raises(deltaq.TargetError, match="was not created for"):
            Loader(client, subscription, into=lake.url, kinds=kind).load()
    orders.check(lake, "cube")


@pytest.mark.parametrize("name", ["delta", "delta-s3"])
def test_a_delta_table_is_not_created_among_other_files(client, new_lake, name):
    lake = new_lake(name)
    Books(client).change()
    client.subscribe("files", "orders", images="full")
    Loader(client, "files", into=f"parquet:{lake.place}", kinds="cube").load()
    with pytest.raises(deltaq.TargetError, match="was not created for"):
        loader_of(client, lake, "cube").load()
    assert lake.read("orders") is None


@pytest.mark.parametrize("url", ["delta:a%20b", "delta:s3://bucket/a#b", *(
    pytest.param(f"iceberg:a{sign}b", marks=pytest.mark.iceberg) for sign in ["#", "?", "%20"])])
def test_a_place_that_its_library_would_misread_is_refused(client, url):
    with pytest.raises(deltaq.Error, match="must not contain"):
        Loader(client, "dwh", into=url, kinds="cube")


def test_follow_gathers_small_deltas_into_few_files(client, new_lake):
    lake = new_lake("parquet")
    orders = Books(client).change()
    loader = loader_of(client, lake, "cube")
    pauses, resume = threading.Semaphore(0), threading.Semaphore(0)

    class Pausing(threading.Event):
        def wait(self, timeout=None):
            assert timeout == 60
            pauses.release()
            resume.acquire()
            return self.is_set()

    stop = Pausing()
    follower = threading.Thread(target=loader.follow, args=[stop], daemon=True)
    follower.start()
    assert pauses.acquire(timeout=PATIENCE)
    for _ in range(20):
        orders.change(1)
    resume.release()
    assert pauses.acquire(timeout=PATIENCE)
    stop.set()
    resume.release()
    follower.join()
    orders.check(lake, "cube")
    assert len(list(Path(lake.place, "orders").iterdir())) == 2


def command(cli, *arguments, status=0):
    done = subprocess.run([sys.executable, "-m", "deltaq", *arguments], env=cli.env, text=True,
                          capture_output=True, cwd=cli.folder, timeout=PATIENCE)
    assert done.returncode == status, done.stderr
    return done


def test_verify_names_each_difference_and_repair_mends_them(client, server, new_cli, new_lake):
    lake, cli = new_lake("duckdb"), new_cli(server)
    rows = [{"ID": n, "UNIT": "EUR", "AMOUNT": Decimal(f"{n}.50")} for n in range(1, 5)]
    client.apply(deltaq.DataSource("orders", "AIMD", keep_state=True, fields=[
        Field("ID", "int", key=True), Field("UNIT", "text"),
        Field("AMOUNT", "decimal(9,2)", key_figure=True, unit="UNIT")]))
    client.push("orders", rows)
    client.subscribe("dwh", "orders")
    flags = "dwh", "--into", lake.url, "--as", "dso"
    assert json.loads(command(cli, "load", *flags, "--json").stdout) == {
        "subscription": "dwh", "requests": 1, "records": 4}
    lake.run("""UPDATE orders SET AMOUNT = 1.51 WHERE ID = 1; DELETE FROM orders WHERE ID = 2;
                INSERT INTO orders VALUES (3, 'EUR', 3.50), (9, 'USD', 1)""")

    assert command(cli, "verify", *flags, status=1).stdout.splitlines() == [
        "orders      SOURCE  TARGET",
        "rows             4       5",
        "AMOUNT EUR   12.00   13.01",
        "AMOUNT USD    0.00    1.00",
        "changed ID=1; AMOUNT is '1.51', not '1.50'", "missing ID=2", "extra   ID=3",
        "extra   ID=9", "differs in 4 keys at position 1"]
    report = json.loads(command(cli, "verify", *flags, "--repair", "--json").stdout)
    assert (report["equal"], report["repaired"]) == (True, True)
    assert lake.rows("orders") == rows


@pytest.mark.parametrize("name", cases("delta", "iceberg", "parquet"))
def test_verify_finds_a_row_that_a_cube_has_twice(client, new_lake, name):
    lake = new_lake(name)
    Books(client).change()
    loader = loader_of(client, lake, "cube")
    loader.load()
    rows = lake.read("orders")
    if name == "delta":
        import deltalake
        deltalake.write_deltalake(lake.table("orders"), rows[:1], mode="append")
    elif name == "iceberg":
        lake.table("orders").append(rows[:1])
    else:
        import pyarrow.parquet
        (file,) = Path(lake.place, "orders").iterdir()
        pyarrow.parquet.write_table(pyarrow.concat_tables([rows, rows[:1]]), file)
    (verdict,) = loader.verify().verdicts
    assert [(each.kind, each.key) for each in verdict.differences] == [
        ("changed", {"ID": str(rows["ID"][0])})]


@pytest.mark.parametrize("flags, status, message", [
    (["--into", "sqlite:a.db", "--as", "dso"], 2, "run `deltaq load`"),
    (["--into", "lake", "--as", "dso"], 2, "a target is duckdb:FILE"),
    (["--into", "iceberg:lake", "--as", "psa"], 2, "install 'deltaq[iceberg]'"),
    (["--into", "parquet:lake", "--as", "dso"], 2, "loads as cube, psa"),
    (["--into", "delta:lake", "--as", "cube"], 1, "Subscribe with --images full"),
    (["--into", "delta:lake", "--as", "order=dso"], 1, "no DataSource order"),
    (["--into", "delta:lake", "--as", "dso", "--table", "../up"], 2, "not a name for a table"),
    (["--into", "delta:lake", "--as", "dso", "--as-text", "NO"], 1, "has no field NO"),
])
def test_a_wrong_command_is_explained_and_writes_nothing(client, server, new_cli, tmp_path, flags,
                                                         status, message):
    Books(client)
    client.subscribe("dwh", "orders")
    assert message in command(new_cli(server), "load", "dwh", *flags, status=status).stderr
    assert not (tmp_path / "lake").exists()


def test_the_command_follows_through_a_restart_and_leaves_the_file_to_readers(
        client, server, new_cli, new_lake):
    lake, cli = new_lake("duckdb"), new_cli(server)
    orders = Books(client).change()
    client.subscribe("dwh", "orders")
    with subprocess.Popen([sys.executable, "-m", "deltaq", "load", "dwh", "--into", lake.url,
                           "--as", "dso", "--follow", "--retry-for", "0s"],
                          env=cli.env) as follower:
        try:
            for _ in range(2):
                wait_until(lambda: client.status().subscriptions["dwh"].pointer
                           == client.head("orders"))
                wait_until(lambda: rows_unless_locked(lake))
                server.restart(kill=True)
                orders.change()
            wait_until(lambda: client.status().subscriptions["dwh"].pending_records == 0)
        finally:
            follower.terminate()
    assert follower.returncode == 0
    orders.check(lake, "dso")


def rows_unless_locked(lake):
    try:
        return lake.rows("orders")
    except duckdb.IOException:
        return False


def test_a_program_may_keep_its_duckdb_file_open_while_it_loads(client, new_lake):
    lake, orders = new_lake("duckdb"), Books(client).change()
    loader = loader_of(client, lake, "dso")
    with duckdb.connect(lake.place) as connection:
        loader.load()
        connection.execute("CREATE INDEX by_plant ON orders (PLANT)")
        orders.alter(add=[Field("CODE", "numc(4)")])
        orders.change()
        loader.load()
        assert connection.sql("SELECT index_name FROM duckdb_indexes()").fetchall() == [
            ("by_plant",)]
    orders.check(lake, "dso")
