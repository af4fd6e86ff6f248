"""Every fitting pairing of images and target gives the source's figures; the rest are refused."""

import collections
import random
import subprocess
from decimal import Decimal

import pytest

from harness.paths import BIN
from warehouses import DATABASES, ITEM_FIELDS, on

KINDS = ["dso", "dso-sum", "cube", "psa"]
FITTING = [("full", kind) for kind in KINDS] + [
    ("after", "dso"), ("after", "psa"),
    ("additive", "dso-sum"), ("additive", "cube"), ("additive", "psa")]


def sales_fields(path, keys, separator=";"):
    titles = path.read_text(encoding="utf-8-sig").splitlines()[0].split(separator)
    return [{"name": title, "type": "decimal(15,2)", "key_figure": True} if title == "NETAMOUNT"
            else {"name": title, "type": "text", "key": title in keys} for title in titles]


@on("sqlite", "postgresql")
def test_the_sales_files_total_the_same_in_every_kind_of_target(pipeline, shared_data):
    orders, items = (shared_data / "sap-sales" / name
                     for name in ("SalesOrders.csv", "SalesOrderItems.csv"))
    pipeline.define("AIM", sales_fields(orders, ["SALESORDERID"]), "orders")
    pipeline.define("AIM", sales_fields(items, ["SALESORDERID", "SALESORDERITEM"]), "items")

    def load(kind):
        pipeline.load(kind, "--table", f"orders=orders {kind}", "--table", f"items=items {kind}",
                      subscription=kind)

    for kind in KINDS:
        pipeline.deltaq("subscribe", kind, "orders", "items", "--images", "full")
        load(kind)
    pipeline.deltaq("push", f"orders={orders}", f"items={items}")
    for kind in KINDS:
        load(kind)
        assert pipeline.warehouse.total(f"orders {kind}", "NETAMOUNT") == Decimal("106312971.25")
        assert pipeline.warehouse.total(f"items {kind}", "NETAMOUNT") == Decimal("31936892.25")
    assert pipeline.warehouse.sql('SELECT count(*) FROM "orders dso"') == [("3699",)]
    assert pipeline.warehouse.sql('SELECT count(*) FROM "items dso"') == [("17818",)]


def test_attributes_and_texts_load_as_dso(pipeline, shared_data):
    folder = shared_data / "sap-sales"
    for kind, file, keys in [("attributes", "Products.csv", ["PRODUCTID"]),
                             ("texts", "ProductTexts.csv", ["PRODUCTID", "LANGUAGE"])]:
        pipeline.define("AIM", sales_fields(folder / file, keys, ","), kind, kind=kind)
        pipeline.deltaq("push", kind, folder / file)
    pipeline.deltaq("subscribe", "dwh", "attributes", "texts")
    pipeline.load("dso")
    pipeline.push("CM-FL-V00,EN,Stacker,,", source="texts",
                  header="PRODUCTID,LANGUAGE,SHORT_DESCR,MEDIUM_DESCR,LONG_DESCR")
    assert [each["rows"]["target"] for each in pipeline.verify("dso")["sources"]] == [35, 41]
    assert pipeline.warehouse.sql(
        "SELECT SHORT_DESCR, PRICE FROM texts JOIN attributes USING (PRODUCTID)"
        " WHERE PRODUCTID = 'CM-FL-V00'") == [("Stacker", "7900.00")]


def random_luw(chance, model, size):
    """Changes `model`, which maps ID to (PLANT, AMOUNT), and yields the records that say so."""
    for _ in range(size):
        key = chance.randrange(300)
        if chance.random() < 0.35:
            model.pop(key, None)
            yield f"D,{key},,"
        else:
            plant = chance.choice(["1000", "2000", "9999", None])
            amount = Decimal(chance.randint(-10**14, 10**14)) / 100
            amount = chance.choice([amount, amount, Decimal(0), None])
            model[key] = plant, amount
            yield f",{key},{plant or ''},{'' if amount is None else amount}"


def added_up(rows):
    sums = collections.Counter()
    for key, (plant, amount) in rows:
        sums[key, plant] += amount or 0
    return {place: total for place, total in sums.items() if total}


def replayed(records):
    rows = {}
    for mode, key, row in records:
        if mode in ("R", "D"):
            del rows[key]
        elif mode != "X":
            rows[key] = row
    return rows


def assert_equals_model(warehouse, images, kind, model):
    table = f"{images}-{kind}"
    mode, order = ('"RECORDMODE"', "ORDER BY deltaq_request, deltaq_record") if kind == "psa" \
        else ("''", "")
    records = [(mode, int(key), (plant, amount and Decimal(amount))) for mode, key, plant, amount
               in warehouse.sql(f'SELECT {mode}, "ID", "PLANT", "AMOUNT" FROM "{table}" {order}')]
    if images != "after":
        assert added_up(record[1:] for record in records) == added_up(model.items()), table
    if kind == "dso" or (kind == "psa" and images != "additive"):
        assert replayed(records) == model, table
    if kind == "dso-sum" and images == "full":
        assert replayed(records).keys() == model.keys()


@on(*DATABASES)
def test_random_changes_leave_every_fitting_target_equal_to_the_source(pipeline):
    chance = random.Random(pipeline.warehouse.name)
    model = {}
    pipeline.define()
    for images, kind in FITTING:
        pipeline.deltaq("subscribe", f"{images}-{kind}", "items", "--images", images,
                        "--where", "PLANT!=9999")
    for sizes in [200], [900, 1], [5, 30]:
        for size in sizes:
            pipeline.push(*random_luw(chance, model, size))
        selected = {key: row for key, row in model.items() if row[0] != "9999"}
        for images, kind in FITTING:
            name = f"{images}-{kind}"
            # The last round goes through verify, which loads first.
            run = pipeline.verify if sizes == [5, 30] and kind != "psa" else pipeline.load
            run(kind, "--table", name, subscription=name)
            assert_equals_model(pipeline.warehouse, images, kind, selected)


@on("sqlite", "postgresql")
@pytest.mark.parametrize("kind", ["dso", "dso-sum"])
def test_one_luw_may_renumber_items_or_delete_a_key_and_insert_it_again(pipeline, kind):
    pipeline.start("ABR", keep_state=False)
    pipeline.push("N,10,a,1", "N,20,a,2", "N,30,a,3", "N,99,a,9")
    pipeline.load(kind)
    pipeline.push("R,30,a,-3", "N,40,a,3", "R,20,a,-2", "N,30,a,2", "R,10,a,-1", "N,20,a,1",
                  "R,99,a,-9", "N,99,b,7")
    pipeline.load(kind)
    assert pipeline.warehouse.amounts() == {20: 1, 30: 2, 40: 3, 99: 7}


def test_pairs_of_images_count_once_across_packages(pipeline):
    pipeline.start(fields=ITEM_FIELDS + [{"name": "NOTE", "type": "text"}])
    for amount in 1, 5:
        pipeline.push(*(f"{key},a,{amount},{'x' * 30_000}" for key in range(101)),
                      header="ID,PLANT,AMOUNT,NOTE")
        pipeline.load("dso-sum")
    assert pipeline.warehouse.amounts() == dict.fromkeys(range(101), 5)


def test_a_sum_that_reaches_zero_keeps_its_row(pipeline):
    pipeline.start("ADD", "native", keep_state=False)
    pipeline.push("A,1,a,0.10", "A,1,a,0.20")
    pipeline.load("dso-sum")
    pipeline.push("A,1,b,-0.30")
    pipeline.load("dso-sum")
    assert pipeline.warehouse.sql("SELECT * FROM items") == [("1", "b", "0")]


@pytest.mark.parametrize("flags, kind, advice", [
    (["--images", "after"], "cube", "--images full or --images additive"),
    (["--images", "after"], "dso-sum", "--images full or --images additive"),
    (["--images", "additive"], "dso", "--images after or --images full"),
    (["--images", "full", "--fields", "PLANT,AMOUNT"], "dso", "every key field"),
])
def test_a_wrong_pairing_is_refused_before_anything_is_touched(pipeline, tmp_path, flags, kind,
                                                               advice):
    pipeline.define()
    pipeline.deltaq("subscribe", "dwh", "items", *flags)
    pipeline.push(",1,a,5")
    assert advice in pipeline.load(kind, status=1).stderr
    assert not (tmp_path / "dwh.db").exists()
    assert pipeline.subscription()["open_request"] is None


def test_an_unknown_kind_is_wrong_usage(pipeline):
    pipeline.start()
    assert "dso, dso-sum, cube, psa or history" in pipeline.load("ods", status=2).stderr


def test_an_init_without_data_loads_only_what_follows(pipeline):
    pipeline.start()
    pipeline.push(",1,a,5")
    pipeline.load("dso", "--mode", "init-no-data")
    pipeline.push(",2,a,7")
    assert "has its init already" in pipeline.load("dso", "--mode", "init-no-data").stderr
    assert pipeline.warehouse.amounts() == {2: 7}


def test_the_example_target_gets_the_same_rules(pipeline, server):
    pipeline.start()
    pipeline.push(",1,a,5", ",2,a,7", ",3,a,9")
    command = [BIN.parent / "examples" / "example_own_target", server.address, "dwh"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as example:
        try:
            assert example.stdout.readline() == "3 rows\n"
            pipeline.push("D,1,,", "D,2,,", ",2,b,1", ",3,b,1")
            assert example.stdout.readline() == "2 rows\n"
        finally:
            example.kill()
