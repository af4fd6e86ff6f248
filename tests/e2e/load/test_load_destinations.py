"""Each table may lie in its own schema, and a reload moves, replaces or restores one table."""

import contextlib
import re
import subprocess

import pytest

from harness.waiting import PATIENCE, wait_until
from warehouses import DATABASES, ITEM_FIELDS, on

POSTGRES = ["postgresql", "odbc-postgresql"]


def start_with_two(pipeline):
    pipeline.define()
    pipeline.define(name="others")
    pipeline.deltaq("subscribe", "dwh", "items", "others", "--images", "full")
    pipeline.push(",1,a,5")
    pipeline.push(",2,b,7", source="others")


def reload(pipeline, source="items"):
    pipeline.deltaq("reset", "dwh", "--source", source, "--yes")


def rows(pipeline, table):
    return pipeline.warehouse.sql(f'SELECT "ID", "PLANT" FROM {table} ORDER BY 1')


@on(*POSTGRES)
def test_namesakes_in_two_schemas_are_loaded_altered_and_verified_apart(pipeline):
    odd, name = 'a"b.=? ' + "s" * 56, "t" * 63
    first, second = f'"{odd.replace(chr(34), 2 * chr(34))}".{name}', f"md.{name}"
    flags = ["--table", name, "--schema", f"items={odd}", "--schema", "others=md"]
    start_with_two(pipeline)
    pipeline.load("dso", *flags)
    sql = pipeline.warehouse.sql
    sql(f'CREATE VIEW md.plants AS SELECT "PLANT" FROM {second}')
    key, plant, amount = ITEM_FIELDS
    pipeline.define(name="others", fields=[
        key, plant | {"type": "text(9)"}, amount | {"name": "NET", "renamed_from": "AMOUNT"}])
    pipeline.push(",3,123456789,1", source="others", header="RECORDMODE,ID,PLANT,NET")
    pipeline.push("D,1,,", ",4,d,1")
    pipeline.verify("dso", *flags)
    assert rows(pipeline, first) == [("4", "d")]
    assert sql("SELECT * FROM md.plants ORDER BY 1") == [("123456789",), ("b",)]
    assert sql(f'SELECT sum("NET") FROM {second}') == [("8.00",)]
    assert sql("SELECT DISTINCT schemaname FROM pg_tables WHERE tablename LIKE 'deltaq%'") == \
        [("public",)]
    sql(f'UPDATE {second} SET "NET" = 0')
    assert [each["differing_keys"] for each in
            pipeline.verify("dso", *flags, status=1)["sources"]] == [0, 2]


@on("postgresql")
def test_the_loaders_own_schema_is_one_place_under_either_name(pipeline):
    start_with_two(pipeline)
    pipeline.load("dso")
    pipeline.push(",3,c,1")
    pipeline.verify("dso", "--schema", "items=public")
    assert "cannot share table t" in \
        pipeline.load("dso", "--table", "t", "--schema", "items=public", status=1).stderr


@on("postgresql")
def test_a_schema_for_all_tables_may_have_an_equals_sign(pipeline):
    start_with_two(pipeline)
    pipeline.warehouse.sql('CREATE SCHEMA "a=b"')
    pipeline.load("dso", "--schema", "a=b", "--schema", "others=public")
    assert rows(pipeline, '"a=b".items') == [("1", "a")]
    assert rows(pipeline, "public.others") == [("2", "b")]


@on("postgresql")
def test_a_table_keeps_its_owner_among_loaders_with_separate_bookkeeping(pipeline):
    sql = pipeline.warehouse.sql
    ours = ["--schema", "items=sales"]
    theirs = ["--schema", "books", *ours]
    pipeline.start()
    pipeline.deltaq("subscribe", "second", "items", "--images", "full")
    pipeline.push(",1,a,5")
    sql("CREATE SCHEMA books")
    pipeline.load("cube", *ours)
    refusal = "table sales.items was not created by this subscription"
    assert refusal in pipeline.load("cube", *theirs, subscription="second", status=1).stderr
    sql("DROP TABLE sales.items")
    pipeline.load("cube", *theirs, subscription="second")
    pipeline.push(",2,a,7")
    assert refusal in pipeline.load("cube", *ours, status=1).stderr
    assert rows(pipeline, "sales.items") == [("1", "a")]


@on("sqlite", "odbc-mariadb")
def test_only_postgresql_takes_a_schema_for_one_table(pipeline):
    pipeline.start()
    assert "only PostgreSQL" in pipeline.load("dso", "--schema", "items=md", status=1).stderr


@on("postgresql")
@pytest.mark.parametrize("own_schema", ["public", "sales"])
def test_native_types_of_any_schema_resolve_and_take_new_labels(pipeline, own_schema):
    sql = pipeline.warehouse.sql
    sql("CREATE SCHEMA sales")
    types = {"A": "sales.mood", "B": 'public."Mood"[]', "C": 'sales."m(1)"', "D": "public.mood"}
    for name in types.values():
        sql(f"CREATE TYPE {name.removesuffix('[]')} AS ENUM ('sad')")
    pipeline.start(fields=ITEM_FIELDS[:1] + [
        {"name": name, "type": "text", "native_type": f"postgresql:{native}"}
        for name, native in types.items()])
    pipeline.push("1,sad,{sad},sad,sad", header="ID,A,B,C,D")
    flags = ["--schema", own_schema, "--schema", "items=md"]
    pipeline.load("dso", *flags)
    for name, native in types.items():
        assert sql(f"""SELECT pg_typeof("{name}") = '{native}'::regtype FROM md.items""") == \
            [("True",)]
    pipeline.deltaq.spawn(*pipeline.arguments("load", "dso", *flags, "--follow"))
    for key, label in (2, "glad"), (3, "mad"):
        sql(f"ALTER TYPE sales.mood ADD VALUE '{label}'")
        pipeline.push(f"{key},{label},,,", header="ID,A,B,C,D")
        wait_until(lambda: sql(f'SELECT "A" FROM md.items WHERE "ID" = {key}') == [(label,)])


@on(*DATABASES)
def test_a_reload_fills_another_table_and_lets_the_old_one_go(pipeline):
    start_with_two(pipeline)
    pipeline.load("dso")
    moved = ["--table", "items=moved"]
    if pipeline.warehouse.name in POSTGRES:
        moved += ["--schema", "items=sales"]
    pipeline.push(",3,c,1")
    assert "does not exist" in pipeline.load("dso", *moved, status=1).stderr
    reload(pipeline)
    pipeline.load("dso", *moved)
    assert rows(pipeline, "items") == [("1", "a")]
    pipeline.warehouse.sql('ALTER TABLE items RENAME COLUMN "PLANT" TO mine')
    pipeline.push(",4,d,1")
    assert [each["rows"]["target"] for each in pipeline.verify("dso", *moved)["sources"]] == [3, 1]


@on(*DATABASES)
def test_another_kind_needs_the_old_table_dropped(pipeline):
    start_with_two(pipeline)
    pipeline.load("dso")
    reload(pipeline)
    message = pipeline.load("dso", "--as", "items=cube", status=1).stderr
    statement = re.search(r"holds items as dso.*run (DROP TABLE \S+)", message).group(1)
    assert "." in statement or pipeline.warehouse.name == "sqlite", "it names the schema"
    pipeline.warehouse.sql(statement)
    pipeline.push(",1,a,6")
    pipeline.verify("dso", "--as", "items=cube")
    assert all(pipeline.warehouse.column("deltaq_request"))
    assert pipeline.warehouse.amounts() == {1: 6}


@on(*DATABASES)
def test_a_table_dropped_under_a_running_loader_comes_back_with_its_reload(pipeline):
    start_with_two(pipeline)
    pipeline.load("cube")
    loader = pipeline.follow("cube", stderr=subprocess.PIPE)
    pipeline.push(",3,c,1")
    wait_until(lambda: pipeline.warehouse.total() == 6)
    others = pipeline.warehouse.sql("SELECT * FROM others")
    pipeline.warehouse.sql("DROP TABLE items")
    pipeline.push(",4,d,1")
    assert "table items does not exist" in str(loader.communicate(timeout=PATIENCE)[1])
    assert "`deltaq reset dwh --source items`" in pipeline.load("cube", status=1).stderr
    # The failed delta is still open, and would be repeated for ever.
    reload(pipeline)
    pipeline.load("cube")
    assert pipeline.warehouse.amounts() == {1: 5, 3: 1, 4: 1}
    assert pipeline.warehouse.sql("SELECT * FROM others") == others


@on(*DATABASES)
def test_a_datasource_that_left_takes_its_table_back(pipeline):
    start_with_two(pipeline)
    pipeline.load("dso")
    pipeline.deltaq("subscribe", "dwh", "others", "--images", "full", "--alter")
    pipeline.load("dso")
    pipeline.define(fields=ITEM_FIELDS + [{"name": "NOTE", "type": "text"}])
    pipeline.push("D,1,,,", ",3,c,1,new", header="RECORDMODE,ID,PLANT,AMOUNT,NOTE")
    pipeline.deltaq("subscribe", "dwh", "items", "others", "--images", "full", "--alter")
    pipeline.verify("dso")
    assert pipeline.warehouse.sql('SELECT "ID", "NOTE" FROM items') == [("3", "new")]


@on("postgresql")
def test_a_change_of_one_table_waits_for_no_other(pipeline, database):
    start_with_two(pipeline)
    pipeline.load("dso")
    with contextlib.closing(database.connect(autocommit=False)) as rival:
        rival.cursor().execute("LOCK TABLE others")
        reload(pipeline)
        pipeline.load("dso", env={"PGOPTIONS": "-c statement_timeout=20s"})
    pipeline.push(",3,c,1", source="others")
    pipeline.verify("dso")
