"""Tables at and beyond what a database allows: many fields, long keys and reserved names."""

import random

import pytest

from warehouses import DATABASES, on

KINDS = ["dso", "dso-sum", "cube", "psa"]
ID = {"name": "ID", "type": "int", "key": True}
AMOUNT = {"name": "AMOUNT", "type": "decimal(15,2)", "key_figure": True}


def texts(count, type_name, prefix="T", **settings):
    return [{"name": f"{prefix}{n}", "type": type_name, **settings} for n in range(count)]


def push(pipeline, fields, *rows, mode=""):
    pipeline.push(*(",".join([mode, *row]) for row in rows),
                  header=",".join(["RECORDMODE", *(field["name"] for field in fields)]))


def has_table(warehouse, table):
    catalog = {"sqlite": "SELECT name FROM sqlite_master",
               "odbc-mariadb": "SHOW TABLES"}.get(warehouse.name, "SELECT tablename FROM pg_tables")
    return (table,) in warehouse.sql(catalog)


def mariadb_types(warehouse):
    return {name: type_name for name, type_name, *_ in warehouse.sql("SHOW COLUMNS FROM items")}


def journal_fields():
    """As in SAP's universal journal: a key of five parts, and mostly short texts."""
    lengths = [1, 2, 3, 4, 4, 10, 10, 12, 18, 24, 40, 50]
    return [*texts(4, "text(10)", "K", key=True), ID,
            *({"name": f"T{n}", "type": f"text({lengths[n % 12]})"} for n in range(420)),
            *texts(20, "date", "D"), *texts(55, "decimal(23,2)", "A", key_figure=True)]


def journal_row(key, version):
    return ["0L", "1000", "2026", "4711", str(key),
            *(f"{version}{n}abcdefg"[:1 + n % 12 // 2] for n in range(420)),
            *["2026-03-01"] * 20, *(f"{key + n}.{version}5" for n in range(55))]


@on(*DATABASES)
def test_a_table_of_500_fields_loads_into_every_kind_of_target(pipeline, warehouse):
    fields = journal_fields()
    pipeline.define(fields=fields)
    for kind in KINDS:
        pipeline.deltaq("subscribe", kind, "items", "--images", "full")

    def load_all():
        for kind in KINDS:
            pipeline.load(kind, "--table", kind, subscription=kind)

    # PostgreSQL takes 70 rows through a staging table, and a few by one statement.
    push(pipeline, fields, *(journal_row(key, 1) for key in range(70)))
    load_all()
    push(pipeline, fields, journal_row(1, 2), journal_row(70, 2))
    push(pipeline, fields, journal_row(2, 1), mode="D")
    load_all()

    for kind in "dso", "dso-sum", "cube":
        assert pipeline.verify(kind, "--table", kind, subscription=kind)["equal"]
    assert warehouse.sql('SELECT "T419", "A54" FROM dso WHERE "ID" = 1') == [("2419ab", "55.25")]
    assert len(warehouse.column("T419", "psa")) == 70 + 4
    assert warehouse.total("psa", "A54") == warehouse.total("dso", "A54")


@on("odbc-mariadb")
@pytest.mark.parametrize("count, declared", [(49, "varchar(40)"), (51, "longtext")])
def test_texts_keep_their_length_in_mariadb_while_every_row_fits(
        pipeline, warehouse, count, declared):
    fields = [ID, *texts(count, "text(40)")]
    pipeline.start(fields=fields)
    push(pipeline, fields, ["1", *["😀" * 40] * count])
    pipeline.load("dso")
    assert mariadb_types(warehouse)["T0"] == declared
    assert pipeline.verify("dso")["equal"]


@on("odbc-mariadb")
def test_a_table_grows_past_the_size_of_a_mariadb_row_and_keeps_its_columns(pipeline, warehouse):
    fields = [ID, *texts(2, "text(20)", "S"), *texts(63, "text(255)")]
    pipeline.start(fields=fields)
    pipeline.load("dso")
    fields = [ID, *texts(2, "text(255)", "S"), *texts(70, "text(255)")]
    pipeline.define(fields=fields)
    push(pipeline, fields, ["1", *["ä" * 255] * 72])
    pipeline.load("dso")
    declared = mariadb_types(warehouse)
    assert (declared["T62"], declared["T69"]) == ("varchar(255)", "longtext")
    assert pipeline.verify("dso")["equal"]


@on("odbc-mariadb")
def test_text_keys_share_the_index_of_mariadb(pipeline, warehouse):
    fields = [*texts(4, "text", key=True), AMOUNT]
    pipeline.start(fields=fields)
    push(pipeline, fields, ["a", "b", "c", "😀" * 192, "1.00"], ["a", "b", "c", "d" * 192, "2.00"])
    pipeline.load("dso")
    assert pipeline.verify("dso")["equal"]

    # MariaDB itself would cut the space off, and overwrite the second row.
    push(pipeline, fields, ["a", "b", "c", f'"{"d" * 192} "', "4.00"])
    assert "T3 holds 192 characters" in pipeline.load("dso", status=1).stderr
    assert warehouse.total() == 3


@pytest.mark.parametrize("warehouse, fields, words", [
    ("postgresql", [ID, {"name": "xmin", "type": "int"}], ["field xmin", "renamed_from"]),
    ("odbc-postgresql", [ID, {"name": "ctid", "type": "int"}], ["field ctid", "--fields"]),
    ("odbc-mariadb", [ID, {"name": "Db_Row_Id", "type": "int"}], ["field Db_Row_Id", "system"]),
    ("odbc-mariadb", [ID, {"name": "A😀", "type": "int"}], ["field A😀", "U+FFFF"]),
    ("odbc-mariadb", texts(2, "text(400)", key=True), ["(T0, T1)", "3072", "shorter"]),
    ("odbc-mariadb", [ID, *texts(600, "timestamp")], ["1201 columns", "1017", "--fields"]),
    ("postgresql", texts(33, "int", key=True), ["T32)", "allows 32", "psa"]),
], indirect=["warehouse"])
def test_a_table_that_the_database_cannot_have_is_refused_before_any_is_created(
        pipeline, warehouse, fields, words):
    pipeline.define(name="first")
    pipeline.define(fields=fields)
    pipeline.deltaq("subscribe", "dwh", "first", "items", "--images", "full")
    message = pipeline.load("dso", status=1).stderr
    assert all(word in message for word in words), message
    assert not has_table(warehouse, "first") and not has_table(warehouse, "items")


@on("postgresql")
def test_a_field_named_as_a_system_column_loads_once_it_is_renamed(pipeline, warehouse):
    fields = [ID, {"name": "xmin", "type": "int"}]
    pipeline.start(fields=fields)
    push(pipeline, fields, ["1", "7"])
    pipeline.load("dso", status=1)
    pipeline.define(fields=[ID, {"name": "x_min", "type": "int", "renamed_from": "xmin"}])
    pipeline.load("dso")
    assert warehouse.column("x_min") == ["7"]


@on("postgresql", "odbc-postgresql", "odbc-mariadb")
@pytest.mark.parametrize("kind", ["dso", "psa"])
def test_a_row_beyond_the_databases_page_is_refused_with_the_way_out(pipeline, warehouse, kind):
    fields = [ID, *texts(500, "text(20)")]
    pipeline.start(fields=fields)
    dice = random.Random(1)
    push(pipeline, fields, ["1", *["a"] * 500],
         ["2", *(dice.randbytes(10).hex() for _ in range(500))])
    message = pipeline.load(kind, status=1).stderr
    assert "table items is too large" in message and "--fields" in message
    assert warehouse.column("ID") == []
