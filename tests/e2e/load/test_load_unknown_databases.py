"""A database that deltaq does not know is probed first, and its other tables are left alone."""

import pytest

from warehouses import ITEM_FIELDS, on

pytestmark = on("odbc-unknown")

OUR_COLUMNS = '"ID" BIGINT NOT NULL, "PLANT" VARCHAR(4), "AMOUNT" DECIMAL(15,2), PRIMARY KEY ("ID")'
WIDE = {"name": "WIDE", "type": "decimal(38,2)"}


def tables(pipeline):
    return {name for name, in pipeline.warehouse.sql(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN"
        " ('deltaq_checkpoints', 'deltaq_tables', 'deltaq_columns', 'deltaq_probes')")}


def make_like_the_first_release(pipeline):
    """That release neither marked nor probed its tables."""
    pipeline.warehouse.sql("DROP TABLE deltaq_probes")
    pipeline.warehouse.sql("DROP TABLE deltaq_columns")
    for table in "items", "deltaq_checkpoints", "deltaq_tables":
        pipeline.warehouse.sql(f"ALTER TABLE {table} DROP COLUMN created_by_deltaq")


def replace_table(pipeline, columns):
    pipeline.warehouse.sql("DROP TABLE items")
    pipeline.warehouse.sql(f"CREATE TABLE items ({columns})")
    pipeline.warehouse.sql("INSERT INTO items VALUES (7, 'mine', 1)")


@pytest.mark.parametrize("kind", ["dso", "dso-sum", "cube"])
@pytest.mark.parametrize("from_first_release", [False, True])
def test_a_database_that_passes_the_probe_is_loaded(pipeline, kind, from_first_release):
    values = {"text": "Grüße 😀", "numc(4)": "0012", "float": "0.5", "bool": "true",
              "date": "2026-03-01", "time": "12:30:00", "timestamp": "2026-03-01T00:00:00.0000001Z",
              "bytes": "00ff"}
    names = [f"F{number}" for number in range(len(values))]
    header, rest = ",".join(["ID,PLANT,AMOUNT", *names]), ",".join(values.values())
    pipeline.start(fields=ITEM_FIELDS + [{"name": name, "type": type}
                                         for name, type in zip(names, values)])
    pipeline.push(f"1,a,1.25,{rest}", f"2,b,2,{rest}", header=header)
    pipeline.load(kind)
    if from_first_release:
        make_like_the_first_release(pipeline)
    pipeline.push(f",1,ä,3.5,{rest}", f"D,2,,,{rest}", header="RECORDMODE," + header)
    pipeline.verify(kind)
    assert pipeline.warehouse.total() == 3.5
    assert tables(pipeline) == {"items"}


def test_a_database_without_transactions_is_refused(pipeline):
    pipeline.start()
    pipeline.push(",1,a,1")
    pipeline.load("dso")
    pipeline.push(",2,b,2")
    refused = pipeline.load("dso", url=pipeline.warehouse.url + ";NoTXN=1", status=1)
    assert "kept a row after a rollback" in refused.stderr
    assert pipeline.warehouse.amounts() == {1: 1}
    assert pipeline.warehouse.column("subscription", "deltaq_checkpoints") == ["dwh"]


def test_a_database_that_rounds_38_digits_gets_no_table(pipeline):
    pipeline.start(fields=ITEM_FIELDS + [WIDE])
    message = pipeline.load("dso", status=1).stderr
    assert "column WIDE of table items" in message and "9" * 36 + ".99" in message
    assert tables(pipeline) == set()


def test_a_field_that_is_added_later_is_probed_too(pipeline):
    pipeline.start()
    pipeline.load("dso")
    pipeline.define(fields=ITEM_FIELDS + [WIDE])
    for _ in range(2):
        assert "column WIDE of table items" in pipeline.load("dso", status=1).stderr


def test_a_strangers_table_under_our_old_name_is_left_alone(pipeline):
    pipeline.start()
    pipeline.load("dso")
    replace_table(pipeline, OUR_COLUMNS)
    pipeline.push(",1,a,1")
    assert "not created by this subscription" in pipeline.load("dso", status=1).stderr
    pipeline.deltaq("reset", "dwh", "--yes")
    assert "not created by this subscription" in pipeline.load("dso", status=1).stderr
    assert pipeline.warehouse.column("PLANT") == ["mine"]


def test_a_table_of_the_first_release_goes_on_and_is_protected_from_then_on(pipeline):
    pipeline.start()
    pipeline.push(",1,a,1")
    pipeline.load("dso")
    make_like_the_first_release(pipeline)
    pipeline.push(",2,b,2")
    pipeline.load("dso")
    assert pipeline.warehouse.amounts() == {1: 1, 2: 2}
    replace_table(pipeline, OUR_COLUMNS)
    assert "not created by this subscription" in pipeline.load("dso", status=1).stderr


def test_a_strangers_table_does_not_pass_for_one_of_the_first_release(pipeline):
    pipeline.start()
    pipeline.load("dso")
    make_like_the_first_release(pipeline)
    replace_table(pipeline, '"ID" int, "PLANT" text, "AMOUNT" decimal')
    pipeline.deltaq("reset", "dwh", "--yes")
    assert "not created by this subscription" in pipeline.load("dso", status=1).stderr
    assert pipeline.warehouse.column("PLANT") == ["mine"]
