"""Each of the ways into PostgreSQL leaves the right rows, and the table its key."""

import pytest

from warehouses import ITEM_FIELDS, on

pytestmark = on("postgresql")


def push_range(pipeline, keys, amount=1):
    pipeline.push(*(f",{key},a,{amount}" for key in keys))


def constraints(pipeline):
    return pipeline.warehouse.sql("SELECT conname FROM pg_constraint "
                                  "WHERE conrelid = 'items'::regclass AND contype = 'p'")


def log_inserts(pipeline):
    """Logs the first word of each statement that inserts into items."""
    pipeline.warehouse.sql("""
        CREATE TABLE seen (word text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen VALUES (split_part(current_query(), ' ', 1)); RETURN NULL; END $$;
        CREATE TRIGGER note AFTER INSERT ON items EXECUTE FUNCTION note()""")


def test_a_reload_of_many_packages_is_one_copy(pipeline):
    pipeline.start()
    push_range(pipeline, range(3))
    pipeline.load("dso")
    log_inserts(pipeline)
    push_range(pipeline, range(60_000), 2)
    pipeline.deltaq("reset", "dwh", "--source", "items", "--yes")
    pipeline.load("dso")
    assert pipeline.warehouse.column("word", "seen") == ["COPY"]
    assert pipeline.warehouse.sql('SELECT count(*), sum("AMOUNT") FROM items') == \
        [("60000", "120000.00")]


@pytest.mark.parametrize("kind", ["dso", "dso-sum"])
def test_a_copy_into_an_empty_table_gives_way_when_a_key_returns(pipeline, kind):
    pipeline.start()
    pipeline.load(kind)
    log_inserts(pipeline)
    push_range(pipeline, range(60_000))
    pipeline.push(",0,a,5", "D,1,,")
    pipeline.load(kind)
    assert set(pipeline.warehouse.column("word", "seen")) == {"COPY", "INSERT"}
    assert pipeline.warehouse.sql('SELECT count(*), sum("AMOUNT") FROM items') == \
        [("59999", "60003.00")]


@pytest.mark.parametrize("kind", ["dso", "dso-sum"])
def test_new_rows_are_copied_unless_the_table_has_one_of_them(pipeline, kind):
    pipeline.start()
    push_range(pipeline, range(3))
    pipeline.load(kind)
    log_inserts(pipeline)
    push_range(pipeline, range(60_000, 2, -1))
    pipeline.load(kind)
    assert pipeline.warehouse.column("word", "seen") == ["COPY"]

    pipeline.warehouse.sql("""INSERT INTO items ("ID", "AMOUNT") VALUES (110000, 7)""")
    push_range(pipeline, range(60_001, 120_000))
    pipeline.load(kind)
    assert pipeline.warehouse.sql('SELECT count(*), sum("AMOUNT") FROM items') == \
        [("120000", "120000.00" if kind == "dso" else "120007.00")]


def test_new_rows_are_not_copied_into_a_table_that_has_lost_its_key(pipeline):
    pipeline.start()
    push_range(pipeline, range(3))
    pipeline.load("dso")
    pipeline.warehouse.sql("ALTER TABLE items DROP CONSTRAINT items_pkey")
    pipeline.warehouse.sql("""INSERT INTO items ("ID", "AMOUNT") VALUES (700, 7)""")
    push_range(pipeline, range(3, 1000))
    pipeline.load("dso", status=1)
    assert pipeline.warehouse.sql("SELECT count(*) FROM items") == [("4",)]


@pytest.mark.parametrize("fields", ["ID,PLANT,AMOUNT", "PLANT,ID,AMOUNT"])
def test_a_table_that_a_request_creates_ends_with_its_key(pipeline, fields):
    key, plant, amount = ITEM_FIELDS
    pipeline.define(fields=[key, plant | {"key": True}, amount])
    pipeline.deltaq("subscribe", "dwh", "items", "--images", "full", "--fields", fields)
    pipeline.push(*(f",{key},{'ab'[key % 2]},1" for key in range(1000)))
    pipeline.load("dso")
    pipeline.warehouse.sql("DROP TABLE items")
    pipeline.deltaq("reset", "dwh", "--source", "items", "--yes")
    pipeline.load("dso")
    assert constraints(pipeline) == [("items_pkey",)]
    pipeline.push(",0,a,5")
    assert pipeline.verify("dso")["sources"][0]["rows"]["target"] == 1000


def test_a_delta_leaves_the_catalog_alone(pipeline):
    pipeline.start()
    push_range(pipeline, range(1000))
    pipeline.load("dso")
    pipeline.warehouse.sql("""
        CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            RAISE 'no DDL'; END $$;
        CREATE EVENT TRIGGER refuse ON ddl_command_start EXECUTE FUNCTION refuse()""")
    push_range(pipeline, range(500, 1500), 2)
    pipeline.push(*(f"D,{key},," for key in range(100)))
    pipeline.load("dso")
    assert pipeline.warehouse.total() == 400 + 2000


def test_texts_that_look_like_an_arrays_syntax_stay_texts(pipeline):
    texts = ["NULL", "{}", '"', "\\", " , "]
    pipeline.start(fields=[{"name": "K", "type": "text", "key": True}])
    quoted = ['"' + text.replace('"', '""') + '"' for text in texts]
    pipeline.push(*quoted, header="K")
    pipeline.load("dso")
    assert sorted(pipeline.warehouse.column("K")) == sorted(texts)
    pipeline.push(*(f"D,{text}" for text in quoted[:-1]), header="RECORDMODE,K")
    pipeline.load("dso")
    assert pipeline.warehouse.column("K") == texts[-1:]


@pytest.mark.parametrize("native, kept, changed", [
    ("character(3)", ["abc", "ä  "], "ab"),
    ("character(3)", ["a  "], "äb"),
    ("character varying(3)", ["a", "äöü"], "abc "),
    ("uuid", ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"], "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"),
])
def test_common_native_types_take_only_what_they_keep(pipeline, native, kept, changed):
    pipeline.start(fields=ITEM_FIELDS[:1] + [
        {"name": "T", "type": "text", "native_type": f"postgresql:{native}"}])
    pipeline.push(*(f'{key},"{kept[key % len(kept)]}"' for key in range(600)), header="ID,T")
    pipeline.load("dso")
    assert set(pipeline.warehouse.column("T")) == set(kept)
    pipeline.push(f'1,"{changed}"', header="ID,T")
    assert "would change" in pipeline.load("dso", status=1).stderr
