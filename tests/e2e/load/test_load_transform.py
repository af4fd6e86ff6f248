"""A table with rules equals the same rules applied to the source's final state."""

import random
import subprocess
import time
from decimal import Decimal

import pytest

from harness.waiting import wait_until
from transforms import (FIELDS, HEADER, RULES, by_rules, random_changes, reasons_in, sums_in,
                        use_rules)
from warehouses import DATABASES, ITEM_FIELDS, on

# The flags of each shape of table, and which of its rows are the present ones.
SHAPES = {
    "dso": (["dso"], "1 = 1"),
    "dso-sum": (["dso-sum"], "1 = 1"),
    "cube": (["cube"], "1 = 1"),
    "psa": (["psa"], "1 = 1"),
    "history": (["history"], "deltaq_valid_to IS NULL"),
    "marked": (["dso", "--mark-deleted", "--position"], "NOT deltaq_deleted"),
    "net-dso": (["dso", "--net"], "1 = 1"),
    "net-cube": (["cube", "--net"], "1 = 1"),
}


def assert_follows_rules(pipeline, name, model):
    sums, set_aside = by_rules(model)
    assert sums and set_aside
    assert sums_in(pipeline.warehouse, name, SHAPES[name][1]) == sums, name
    assert reasons_in(pipeline.warehouse, name) == dict.fromkeys(
        set_aside, "fails the check has_pieces"), name


@on(*DATABASES)
def test_random_histories_equal_the_rules_applied_to_the_final_state(pipeline):
    chance, model = random.Random(20), {}
    rules = use_rules(pipeline, RULES)
    pipeline.define(fields=FIELDS)
    pipeline.push(*random_changes(chance, model, 150), header=HEADER)
    for name in SHAPES:
        pipeline.deltaq("subscribe", name, "items", "--images", "full")
    for _ in range(4):
        for _ in range(3):
            pipeline.push(*random_changes(chance, model, chance.choice([1, 40, 200])),
                          header=HEADER)
        for name, (flags, _) in SHAPES.items():
            pipeline.load(*flags, *rules, "--table", name, subscription=name)
            assert_follows_rules(pipeline, name, model)
    for name, (flags, _) in SHAPES.items():
        if name != "psa":
            found, = pipeline.verify(*flags, *rules, "--table", name, subscription=name)["sources"]
            assert found["set_aside_rows"] == len(by_rules(model)[1])


@on("sqlite", "postgresql", "odbc-mariadb")
def test_loaders_that_are_killed_leave_the_same_result(pipeline):
    chance, model = random.Random(21), {}
    rules = use_rules(pipeline, RULES)
    pipeline.define(fields=FIELDS)
    commands = {}
    for name in ["dso", "dso-sum", "cube", "psa", "history", "net-cube"]:
        pipeline.deltaq("subscribe", name, "items", "--images", "full")
        commands[name] = pipeline.arguments("load", *SHAPES[name][0], *rules, "--table", name,
                                            "--max-luws", "2", subscription=name)
    for _ in range(8):
        for _ in range(3):
            pipeline.push(*random_changes(chance, model, 150, keys=300), header=HEADER)
        for command in commands.values():
            loader = pipeline.deltaq.spawn(*command, stderr=subprocess.DEVNULL)
            time.sleep(chance.uniform(0.02, 0.15))
            loader.kill()
            loader.wait()
    for name, command in commands.items():
        pipeline.deltaq(*command)
        assert_follows_rules(pipeline, name, model)


@on("sqlite", "postgresql")
def test_verify_finds_a_computed_value_that_was_changed(pipeline):
    rules = use_rules(pipeline, RULES)
    pipeline.start(fields=FIELDS)
    pipeline.push(",1,1000,7,1", ",2,9999,7,1", ",3,1000,7,0", header=HEADER)
    assert "equal at position 1, but for 1 row set aside" in pipeline.deltaq(
        *pipeline.arguments("verify", "dso", *rules)).stdout
    pipeline.warehouse.sql("UPDATE items SET square = 8")
    difference, = pipeline.verify("dso", *rules, status=1)["sources"][0]["differences"]
    assert difference["fields"] == [{"field": "square", "source": "7.00", "target": "8.00"}]
    assert pipeline.verify("dso", *rules, "--repair")["equal"]


@on("sqlite", "postgresql", "odbc-mariadb")
def test_values_that_look_like_sql_stay_values(pipeline):
    fields = [ITEM_FIELDS[0], {"name": "Your Note", "type": "text"}]
    note = "`Your Note`" if "mariadb" in pipeline.warehouse.name else '"Your Note"'
    rules = use_rules(pipeline, f"""[items.columns]
id = "id"
note = {{ sql = 'lower({note}) -- a comment', type = "text" }}""")
    pipeline.start(fields=fields)
    pipeline.push("1,X'); DROP TABLE ITEMS; -- ? $1 語", header="ID,Your Note")
    pipeline.load("dso", *rules)
    assert pipeline.warehouse.column("note") == ["x'); drop table items; -- ? $1 語"]


@on("sqlite", "postgresql", "odbc-mariadb")
def test_formulas_read_and_give_each_type(pipeline):
    values = {"numc(4)": "0042", "float": "0.1", "bool": "true", "date": "2026-03-01",
              "time": "12:30:00", "timestamp(6)": "2026-03-01T12:30:00.123456Z", "bytes": "00ff",
              "int": "-9223372036854775807", "decimal(12,3)": "-0.125"}
    fields = [{"name": f"f{i}", "type": name} for i, name in enumerate(values)]
    rules = use_rules(pipeline, '[items.columns]\nid = "id"\n' + "".join(
        f'{name} = {{ sql = "coalesce({name}, {name})", type = "{type_}" }}\n'
        for name, type_ in (field.values() for field in fields)))
    pipeline.start(fields=[ITEM_FIELDS[0], *fields])
    pipeline.push("1," + ",".join(values.values()), "2" + "," * len(values),
                  header="ID," + ",".join(field["name"] for field in fields))
    pipeline.load("dso", *rules)
    pipeline.deltaq("subscribe", "plain", "items")
    pipeline.load("dso", "--table", "plain", subscription="plain")
    query = f"SELECT {', '.join(field['name'] for field in fields)} FROM {{}} ORDER BY f0"
    as_bytes = query.replace("f6", "length(f6)")
    assert pipeline.warehouse.sql(as_bytes.format("items")) == \
        pipeline.warehouse.sql(as_bytes.format("plain"))


def test_sqlite_refuses_a_number_that_it_cannot_compute_exactly(pipeline):
    pipeline.start(fields=[ITEM_FIELDS[0], {"name": "V", "type": "decimal(20,2)"}])
    rules = use_rules(pipeline, """[items]
on_error = "set_aside"
columns = { id = "id", v = { sql = "v * 1000", type = "decimal(24,2)" } }""")
    pipeline.push("1,12345678901234567.89", "2,99999999999.99", "3,1.01", header="ID,V")
    pipeline.load("dso", *rules)
    assert pipeline.warehouse.column("v") == ["1010.00"]
    reasons = reasons_in(pipeline.warehouse)
    assert reasons.keys() == {1, 2} and all("15 digits" in each for each in reasons.values())


@pytest.mark.parametrize("kind, rules, line, message", [
    ("dso", '[items.columns]\nid = "id"\na = "amont"', 3, 'has no field "amont"'),
    ("dso", '[items.columns]\na = "amount"', 1, "needs each key field"),
    ("dso", '[items]\n\nwhere = "plnat = 1"', 3, "plnat"),
    ("dso", '[items]\nwhere = \'"plnat" = 1\'', 2, "plnat"),
    ("dso", '[items]\nwhere = "1 = 1) OR (1 = 1"', 2, "parentheses do not match"),
    ("dso", '[items]\nwhere = "1 = 1; DROP TABLE t"', 2, "no semicolon"),
    ("dso", '[items.checks]\nsums = "sum(amount) > 0"', 2, "aggregate"),
    ("dso", '[items]\nwher = "1 = 1"', 2, "wher"),
    ("dso", '\n[itmes]\nwhere = "1 = 1"', 2, "has no DataSource itmes"),
    ("dso", 'where = "1 = 1"', 1, "belongs in the section of a DataSource"),
    ("dso", '[items.columns]\nid = "id"\na = { sql = "amount" }', 3, "type"),
    ("dso", '[items.columns]\nid = "id"\nID = "amount"', 1, "two columns"),
    ("dso", '[items.columns]\nid = "id"\na = { lookup = "items", on = { id = "id" }, '
            'take = "plant" }', 3, "cannot look up itself"),
    ("dso", '[items.columns]\nid = "id"\na = { lookup = "x", on = { id = "id" }, take = "y" }',
     3, "neither a DataSource"),
    ("cube", '[items.columns]\na = { lookup = "deltaq_tables", on = { kind = "plant" }, '
             'take = "source" }', 2, "would drift"),
    ("dso-sum", '[items]\nwhere = "random() > 0"', 2, "would drift"),
    ("cube", '[items.columns]\na = { sql = "plant", type = "text", key_figure = true }', 2,
     "an int or a decimal"),
    ("cube", '[items]\nwhere = "unixepoch() > 0"', 2, "would drift"),
    ("cube", '[items]\nwhere = "age(coalesce(plant, plant)) IS NULL"', 2, "would drift"),
    ("cube", "[items]\nmark_deleted = true", 1, "only a dso"),
])
@on("sqlite", "postgresql")
def test_rules_that_cannot_work_are_refused_with_their_line(pipeline, kind, rules, line, message):
    pipeline.start()
    pipeline.push(",1,1000,5")
    refusal = pipeline.load(kind, *use_rules(pipeline, rules), status=None)
    assert refusal.returncode != 0
    assert f"rules.toml, line {line}: " in refusal.stderr and message in refusal.stderr
    assert not pipeline.subscription()["initialized"]
    with pytest.raises(Exception, match="items"):
        pipeline.warehouse.sql("SELECT * FROM items")


def test_additive_images_can_only_be_renamed(pipeline):
    pipeline.start(images="additive")
    pipeline.push(",1,1000,5")
    assert "--images full" in pipeline.load(
        "cube", *use_rules(pipeline, '[items]\nwhere = "amount > 0"'), status=1).stderr
    rules = use_rules(pipeline, '[items.columns]\nnet = "amount"')
    pipeline.load("cube", *rules)
    pipeline.push(",1,1000,7")
    pipeline.load("cube", *rules)
    assert pipeline.warehouse.column("net") == ["5", "2"]


LOOKUP = """[items.columns]
id = "id"
city = { lookup = "plants", on = { code = "plant" }, take = "city" %s }"""


def define_plants(pipeline):
    pipeline.define()
    pipeline.define(name="plants", fields=[{"name": "CODE", "type": "text(4)", "key": True},
                                           {"name": "CITY", "type": "text"}])
    pipeline.deltaq("subscribe", "dwh", "items", "plants")


def cities(pipeline):
    return dict(pipeline.warehouse.sql("SELECT id, city FROM items"))


@on("sqlite", "postgresql", "odbc-mariadb")
@pytest.mark.parametrize("plants_as", ["dso", "history"])
def test_a_lookup_sees_the_master_data_of_its_own_request(pipeline, plants_as):
    define_plants(pipeline)
    flags = "items=dso", "--as", f"plants={plants_as}", *use_rules(pipeline, LOOKUP % "")
    pipeline.push(",1,1000,5", ",2,2000,5")
    pipeline.push("1000,Kiel", source="plants", header="CODE,CITY")
    pipeline.load(*flags)
    assert cities(pipeline) == {"1": "Kiel", "2": None}
    pipeline.push(",3,1000,5")
    pipeline.push("1000,Ulm", source="plants", header="CODE,CITY")
    assert pipeline.verify(*flags)["equal"]
    assert cities(pipeline) == {"1": "Kiel", "2": None, "3": "Ulm"}


@on("sqlite", "postgresql")
def test_a_lookup_fails_a_row_with_two_answers_or_without_a_required_one(pipeline):
    pipeline.start()
    pipeline.warehouse.sql("CREATE TABLE plants (code text, city text)")
    pipeline.warehouse.sql("INSERT INTO plants VALUES ('1', 'Kiel'), ('1', 'Kiel'), "
                           "('2', 'Ulm'), ('2', 'Bonn')")
    rules = use_rules(pipeline, '[items]\non_error = "set_aside"\n' + LOOKUP % ", required = true")
    pipeline.push(",1,1,5", ",2,2,5", ",3,3,5")
    assert pipeline.verify("dso", *rules)["sources"][0]["set_aside_rows"] == 2
    assert cities(pipeline) == {"1": "Kiel"}
    assert reasons_in(pipeline.warehouse) == {
        2: "column city: several rows of plants match, with different values",
        3: "column city: no row of plants matches"}


def doubling(factor, name="twice"):
    return (f'[items.columns]\nid = "id"\n{name} = {{ sql = "amount * {factor}", '
            'type = "decimal(15,2)", key_figure = true }')


@on("sqlite", "postgresql", "odbc-mariadb")
@pytest.mark.parametrize("kind", ["dso", "cube"])
def test_changed_rules_reload_that_table_alone(pipeline, kind):
    pipeline.define()
    pipeline.define(name="other")
    pipeline.deltaq("subscribe", "dwh", "items", "other", "--images", "full")
    pipeline.push(",1,a,5")
    pipeline.push(",1,a,9", source="other")
    pipeline.load(kind)
    pipeline.warehouse.sql('UPDATE other SET "AMOUNT" = 1')
    for factor, name in [(2, "twice"), (3, "twice"), (4, "fourfold")]:
        pipeline.push(f",{factor},a,1")
        done = pipeline.load(kind, *use_rules(pipeline, doubling(factor, name)))
        assert "loading items anew" in done.stderr
        assert pipeline.warehouse.total(figure=name) == factor * (4 + factor)
    assert pipeline.warehouse.total("other") == 1
    assert len(pipeline.warehouse.sql("SELECT * FROM items")[0]) == (2 if kind == "dso" else 3)

    assert "was loaded with rules" in pipeline.load(kind, status=1).stderr
    pipeline.deltaq("reset", "dwh", "--source", "items", "--yes")
    pipeline.load(kind)
    assert pipeline.warehouse.total() == 8


@on("sqlite", "postgresql")
def test_a_follower_reloads_when_a_field_of_a_formula_changes_and_not_for_others(pipeline):
    whole = [*ITEM_FIELDS, {"name": "QTY", "type": "int"}]
    pipeline.start(fields=whole)
    rules = use_rules(pipeline, '[items.columns]\nid = "id"\n'
                                'half = { sql = "qty / 2", type = "decimal(9,2)" }')
    pipeline.push(",1,a,5,7", header=HEADER)
    pipeline.load("dso", *rules)
    note = {"name": "NOTE", "type": "text"}
    pipeline.define(fields=[*whole, note])
    pipeline.push(",2,a,5,9,x", header=HEADER + ",NOTE")
    assert "anew" not in pipeline.load("dso", *rules).stderr
    assert pipeline.warehouse.total(figure="half") == 7

    follower = pipeline.deltaq.spawn(*pipeline.arguments("load", "dso", *rules, "--follow"))
    pipeline.push(",3,a,5,2,x", header=HEADER + ",NOTE")
    wait_until(lambda: pipeline.warehouse.total(figure="half") == 8)
    pipeline.define(fields=[*ITEM_FIELDS, {"name": "QTY", "type": "decimal(21,1)"}, note])
    wait_until(lambda: pipeline.warehouse.total(figure="half") == Decimal(9))
    assert follower.poll() is None


@on("sqlite", "postgresql")
@pytest.mark.parametrize("kind", ["dso", "history"])
def test_columns_keep_their_values_when_the_rules_follow_renamed_fields(pipeline, kind):
    pipeline.start()
    pipeline.push(",1,a,5")
    pipeline.load(kind, *use_rules(pipeline, '[items.columns]\nID = "ID"\nAMOUNT = "AMOUNT"'))
    key, plant, amount = ITEM_FIELDS
    pipeline.define(fields=[key | {"name": "NR", "renamed_from": "ID"}, plant,
                            amount | {"name": "NET", "renamed_from": "AMOUNT"}])
    pipeline.load(kind, *use_rules(pipeline, '[items.columns]\nID = "NR"\nAMOUNT = "NET"'))
    assert pipeline.warehouse.amounts() == {1: 5}


def test_a_start_without_data_does_not_adopt_the_rows_of_other_rules(pipeline):
    pipeline.start()
    pipeline.push(",1,a,5")
    pipeline.load("cube", *use_rules(pipeline, doubling(2)))
    pipeline.deltaq("reset", "dwh", "--yes")
    assert "would keep the rows of table items" in pipeline.load(
        "cube", "--mode", "init-no-data", *use_rules(pipeline, doubling(3)), status=1).stderr
    pipeline.load("cube", *use_rules(pipeline, doubling(2)))
    assert pipeline.warehouse.column("twice") == ["10"]


def test_a_failed_change_request_gives_way_once_its_cause_is_mended(pipeline):
    pipeline.start()
    rules = use_rules(pipeline, """[items]\nwhere = "plant <> 'z'" """)
    pipeline.push(",1,a,5")
    pipeline.load("dso", *rules)
    alter = "subscribe", "dwh", "items", "--images", "full", "--alter"
    pipeline.deltaq(*alter, "--fields", "ID,AMOUNT")
    assert "plant" in pipeline.load("dso", *rules, status=1).stderr
    pipeline.deltaq(*alter)
    assert pipeline.verify("dso", *rules)["equal"]


def test_a_failed_delta_gives_way_to_rules_that_name_a_new_field(pipeline):
    check = '[items]\non_error = "fail"\nchecks = {{ fine = "{}" }}'
    pipeline.start()
    pipeline.load("dso", *use_rules(pipeline, check.format("amount > 0")))
    pipeline.push(",1,a,-5")
    pipeline.load("dso", "--transform", "rules.toml", status=1)
    pipeline.define(fields=[*ITEM_FIELDS, {"name": "OK", "type": "int"}])
    pipeline.load("dso", *use_rules(pipeline, check.format("amount > 0 OR ok IS NULL")))
    assert pipeline.warehouse.amounts() == {1: -5}


@on("odbc-unknown")
def test_an_unknown_database_takes_renames_and_refuses_formulas(pipeline):
    pipeline.start()
    pipeline.push(",1,a,5")
    assert "can only rename" in pipeline.load(
        "dso", *use_rules(pipeline, doubling(2)), status=1).stderr
    pipeline.load("dso", *use_rules(pipeline, '[items.columns]\nitem = "id"'))
    assert pipeline.warehouse.column("item") == ["1"]
