"""Rows that fail are set aside with their reason, in order, and never unseen."""

import urllib.request

import pytest

from transforms import reasons_in, use_rules
from warehouses import ITEM_FIELDS, on

SET_ASIDE = '[items]\non_error = "set_aside"\n'
POSITIVE = '[items.checks]\npositive = "amount > 0"\n'


def refuse_plant(warehouse, plant):
    """Has the database itself refuse that plant's rows."""
    if warehouse.name == "sqlite":
        for event in ("INSERT", "UPDATE"):
            warehouse.sql(f"CREATE TRIGGER no_{event} BEFORE {event} ON items WHEN NEW.PLANT = "
                          f"'{plant}' BEGIN SELECT RAISE(ABORT, 'no_plant'); END")
    else:
        warehouse.sql(f"""ALTER TABLE items ADD CONSTRAINT no_plant CHECK ("PLANT" <> '{plant}')""")


def take_every_plant(warehouse):
    for statement in (["DROP TRIGGER no_INSERT", "DROP TRIGGER no_UPDATE"]
                      if warehouse.name == "sqlite"
                      else ["ALTER TABLE items DROP CONSTRAINT no_plant"]):
        warehouse.sql(statement)


def present(warehouse):
    return {key: amount for key, amount in warehouse.amounts().items() if amount}


@on("sqlite", "postgresql", "odbc-mariadb")
@pytest.mark.parametrize("kind", ["dso-sum", "cube", "history"])
def test_a_row_that_the_database_refuses_waits_until_the_source_mends_it(pipeline, kind):
    rules = use_rules(pipeline, SET_ASIDE)
    warehouse = pipeline.warehouse
    pipeline.start()
    pipeline.load(kind, *rules)
    refuse_plant(warehouse, "bad")
    pipeline.push(*(f",{key},{'bad' if key in (7, 8, 600) else 'good'},1" for key in range(700)),
                  ",8,bad,2", ",9,bad,3", ",600,good,4")
    found, = pipeline.verify(kind, *rules)["sources"]
    assert (found["set_aside_rows"], found["totals"][0]["target"]) == (3, "700.00")
    reasons = reasons_in(warehouse)
    assert reasons.keys() == {7, 8, 9} and all("no_plant" in each for each in reasons.values())
    assert warehouse.amounts("items_errors") == {7: 1, 8: 2, 9: 3}

    # The before images must not be subtracted, although the table would now take them.
    take_every_plant(warehouse)
    pipeline.push(",7,good,5", "D,8,,", ",9,bad,6")
    found, = pipeline.verify(kind, *rules)["sources"]
    assert (found["set_aside_rows"], found["totals"][0]["target"]) == (0, "711.00")
    assert reasons_in(warehouse) == {}


@on("postgresql")
@pytest.mark.parametrize("kind", ["dso", "cube"])
def test_errors_of_formulas_are_set_aside(pipeline, kind):
    pipeline.start()
    rules = use_rules(pipeline, SET_ASIDE + """[items.columns]
ID = "ID"
AMOUNT = { sql = "100 / amount", type = "decimal(4,1)", key_figure = true }""")
    pipeline.load(kind, *rules)
    pipeline.push(",1,a,4", ",2,a,0", ",3,a,0.01", ",2,b,0")
    assert pipeline.verify(kind, *rules)["sources"][0]["set_aside_rows"] == 2
    reasons = dict(pipeline.warehouse.sql('SELECT "ID", deltaq_reason FROM items_errors'))
    assert "division by zero" in reasons["2"] and "column AMOUNT" in reasons["3"]
    assert reasons.keys() == {"2", "3"}
    pipeline.push(",2,a,50", "D,3,,")
    pipeline.load(kind, *rules)
    assert (present(pipeline.warehouse), reasons_in(pipeline.warehouse)) == ({1: 25, 2: 2}, {})


@on("odbc-mariadb")
def test_a_key_that_the_table_cannot_hold_is_set_aside_and_deleted(pipeline):
    pipeline.start(fields=[{"name": "ID", "type": "text", "key": True}, *ITEM_FIELDS[1:]])
    rules = use_rules(pipeline, SET_ASIDE)
    pipeline.load("dso", *rules)
    for lines, waiting in [([",1,a,1", f",{'9' * 300},a,1"], 1), ([f"D,{'9' * 300},,"], 0)]:
        pipeline.push(*lines)
        pipeline.load("dso", *rules)
        assert len(reasons_in(pipeline.warehouse)) == waiting
        assert present(pipeline.warehouse) == {1: 1}


def test_a_cube_counts_equal_rows_and_knows_them_after_a_field_is_added(pipeline):
    def waiting():
        pipeline.load("cube", *rules)
        assert pipeline.warehouse.column("AMOUNT") == []
        return len(pipeline.warehouse.column("AMOUNT", "items_errors"))

    pipeline.define()
    pipeline.deltaq("subscribe", "dwh", "items", "--images", "full", "--fields", "PLANT,AMOUNT")
    pipeline.deltaq("subscribe", "all", "items", "--images", "full")
    rules = use_rules(pipeline, POSITIVE)
    pipeline.push(",1,a,-5", ",2,a,-5", ",3,a,-5")
    assert waiting() == 3
    pipeline.push("D,1,,")
    assert waiting() == 2

    pipeline.load("cube", *rules, "--table", "t", subscription="all")
    pipeline.define(fields=[*ITEM_FIELDS, {"name": "NOTE", "type": "text"}])
    pipeline.push("D,2,,,", header="RECORDMODE,ID,PLANT,AMOUNT,NOTE")
    pipeline.load("cube", *rules, "--table", "t", subscription="all")
    assert reasons_in(pipeline.warehouse, "t").keys() == {3}


@on("sqlite", "postgresql")
@pytest.mark.parametrize("note, amount", [
    ({"hidden": True}, {}), ({"name": "TEXT", "renamed_from": "NOTE"}, {}),
    ({}, {"type": "decimal(16,3)"})])
def test_a_cube_knows_a_refused_row_after_its_fields_have_changed(pipeline, note, amount):
    field = {"name": "NOTE", "type": "text"}
    pipeline.start(fields=[*ITEM_FIELDS, field])
    rules = use_rules(pipeline, SET_ASIDE)
    pipeline.load("cube", *rules)
    refuse_plant(pipeline.warehouse, "bad")
    pipeline.push("1,bad,500," + "x" * 3000, header="ID,PLANT,AMOUNT,NOTE")
    pipeline.load("cube", *rules)
    take_every_plant(pipeline.warehouse)
    pipeline.define(fields=[*ITEM_FIELDS[:2], ITEM_FIELDS[2] | amount, field | note])
    assert "anew" not in pipeline.load("cube", *rules).stderr
    pipeline.push("1,good,50,x", header="ID,PLANT,AMOUNT," + (field | note)["name"])
    pipeline.load("cube", *rules)
    assert (pipeline.warehouse.total(), reasons_in(pipeline.warehouse)) == (50, {})


@on("sqlite", "postgresql")
def test_too_many_errors_fail_the_request_and_store_nothing(pipeline):
    pipeline.start()
    rules = use_rules(pipeline, "[items]\nmax_errors = 2\n" + POSITIVE)
    pipeline.load("dso", *rules)
    pipeline.push(",1,a,1", ",2,a,-1", ",3,a,-1", ",4,a,-1")
    refusal = pipeline.load("dso", *rules, status=1).stderr
    assert "ID=4 of items would be one more than the 2" in refusal and "positive" in refusal
    assert (present(pipeline.warehouse), reasons_in(pipeline.warehouse)) == ({}, {})
    use_rules(pipeline, "[items]\nmax_errors = 3\n" + POSITIVE)
    assert "anew" not in pipeline.load("dso", *rules).stderr
    assert (present(pipeline.warehouse), len(reasons_in(pipeline.warehouse))) == ({1: 1}, 3)


def test_without_an_errors_table_a_failed_check_names_its_row(pipeline):
    pipeline.start()
    pipeline.push(",1,a,1", ",2,a,-1")
    rules = use_rules(pipeline, '[items]\non_error = "fail"\n' + POSITIVE)
    assert "the row ID=2 of items cannot be loaded: fails the check positive" in \
        pipeline.load("dso", *rules, status=1).stderr
    assert present(pipeline.warehouse) == {}


def test_status_check_and_metrics_show_the_count(pipeline, server):
    def metrics():
        with urllib.request.urlopen(f"http://{server.http_address}/metrics") as answer:
            return [line for line in answer.read().decode().splitlines()
                    if line.startswith("deltaq_subscription_set_aside_rows")]

    pipeline.start()
    rules = use_rules(pipeline, POSITIVE)
    pipeline.push(",1,a,-1", ",2,a,-1", ",3,a,")
    pipeline.load("dso", *rules)
    assert pipeline.subscription()["set_aside_rows"] == 2
    assert "up to date, 2 rows of items set aside" in pipeline.deltaq("status").stdout
    assert "2 rows of items set aside" in pipeline.deltaq("check", status=1).stdout
    assert [line.split()[-1] for line in metrics()] == ["2"]

    pipeline.push(",1,a,1", "D,2,,")
    pipeline.load("dso", *rules)
    pipeline.deltaq("check")
    assert [line.split()[-1] for line in metrics()] == ["0"]
