"""Tables hold every value exactly, follow their DataSource, and belong to one subscription."""

import json
from decimal import Decimal

import pytest

from harness.ports import free_port
from warehouses import DATABASES, ITEM_FIELDS, on

EVERY_TYPE = {
    "text": ["", " a\tb\\N\r\n'\";? ", "Grüße 😀" * 2000, "\\."],
    "text(2)": ["😀ß", "a ", "", "?"],
    "numc(4)": ["0001", "0000", "9999", "0100"],
    "int": [0, 2**63 - 1, -(2**63 - 1), -1],
    "decimal(15,2)": ["0.10", "9999999999999.99", "-0.01", "100.00"],
    "decimal(15,15)": ["0.000000000000001", "0.999999999999999", "-0.1", "0"],
    "decimal(38,10)": ["9" * 28 + "." + "9" * 10, "-0.0000000001", "0", "1"],
    "float": [0.1 + 0.2, 1.7976931348623157e308, -2.5e-300, 3.0],
    "bool": [True, False, True, False],
    "date": ["0001-01-01", "9999-12-31", "1582-10-10", "2026-03-01"],
    "time": ["24:00:00", "00:00:00", "23:59:59", "12:30:00"],
    "timestamp": ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.9999999Z",
                  "1969-12-31T23:59:59.0000001Z", "2026-10-25T02:30:00.5Z"],
    "bytes": ["", "00ff5c27", "ab" * 9000, "00"],
}


def push_objects(pipeline, objects):
    (pipeline.deltaq.folder / "rows.jsonl").write_text(
        "".join(json.dumps(each) + "\n" for each in objects))
    pipeline.deltaq("push", "items", "rows.jsonl")


@on(*DATABASES, "odbc-postgresql-ansi")
def test_every_type_survives_the_database_in_any_time_zone(pipeline):
    columns = {f"F{number}": values + [None] for number, values in enumerate(EVERY_TYPE.values())}
    pipeline.start(fields=ITEM_FIELDS[:1] + [{"name": name, "type": type}
                                             for name, type in zip(columns, EVERY_TYPE)])
    # Few rows and many take different ways into PostgreSQL.
    for keys in range(5), range(5, 75):
        push_objects(pipeline, [{"ID": key} | {name: values[key % 5]
                                               for name, values in columns.items()}
                                for key in keys])
        pipeline.load("dso", env={"TZ": "Europe/Berlin", "PGTZ": "Asia/Tokyo"})
    pipeline.verify("dso", env={"TZ": "America/Lima", "PGDATESTYLE": "German", "LC_ALL": "C"})
    sql = pipeline.warehouse.sql
    assert sql('SELECT "F1", "F2" FROM items WHERE "ID" = 0') == [("😀ß", "0001")]
    assert sql('SELECT count(*) FROM items WHERE "F4" = 0.1 OR "F4" > 99.5') == [("45",)]
    assert Decimal(sql('SELECT "F6" FROM items WHERE "ID" = 5')[0][0]) == \
        Decimal(EVERY_TYPE["decimal(38,10)"][0])
    assert sql('SELECT "F11" FROM items WHERE "ID" = 8')[0][0].replace("T", " ") \
        .startswith("2026-10-25 02:30:00.5")


@on(*DATABASES)
def test_keys_that_barely_differ_stay_apart(pipeline):
    first = {"T": "a", "S": "2026-03-01T00:00:00.0000001Z", "D": "1" * 30, "B": "00"}
    rows = [first] + [first | change for change in (
        {"T": "A"}, {"T": "a "}, {"T": "ä"}, {"T": ""}, {"S": "2026-03-01T00:00:00.0000002Z"},
        {"D": "1" * 29 + "2"}, {"B": "0000"})]
    pipeline.start(fields=[{"name": name, "type": type, "key": True} for name, type in
                           zip(first, ["text", "timestamp", "decimal(30,0)", "bytes"])])
    push_objects(pipeline, rows)
    pipeline.load("dso")
    assert len(pipeline.warehouse.column("T")) == 8
    push_objects(pipeline, [first | {"RECORDMODE": "D"}])
    assert pipeline.verify("dso")["sources"][0]["rows"] == {"source": 7, "target": 7}


@on(*DATABASES, "odbc-postgresql-ansi")
def test_names_and_values_never_become_sql(pipeline):
    table = "x\"`'?; DROP TABLE y; --"
    fields = ITEM_FIELDS[:1] + [{"name": name, "type": "text"} for name in ("select", "/BIC/Grö ß")]
    pipeline.start(fields=fields)
    pipeline.push("1,'); DROP TABLE y; --,$1 ?", header="ID,select,/BIC/Grö ß")
    pipeline.verify("dso", "--table", table)
    quoted = table.replace('"', '""')
    assert pipeline.warehouse.sql(f'SELECT "select", "/BIC/Grö ß" FROM "{quoted}"') == \
        [("'); DROP TABLE y; --", "$1 ?")]


@on(*DATABASES)
def test_columns_are_added_and_widened_with_their_fields(pipeline):
    pipeline.start()
    pipeline.push(",1,a,9999999999999.99", ",3,a,")
    pipeline.load("dso")
    key, plant, amount = ITEM_FIELDS
    pipeline.define(fields=[key, {"name": "AT", "type": "timestamp"}, plant | {"type": "text(9)"},
                            amount | {"type": "decimal(22,2)"}])
    pipeline.push("2,2026-03-01T00:00:00Z,123456789,12345678901234567890.12",
                  header="ID,AT,PLANT,AMOUNT")
    pipeline.verify("dso")
    assert pipeline.warehouse.sql('SELECT "PLANT", "AMOUNT" FROM items ORDER BY "ID"') == [
        ("a", "9999999999999.99"), ("123456789", "12345678901234567890.12"), ("a", None)]


@on("sqlite", "postgresql", "odbc-mariadb")
def test_a_sum_may_outgrow_its_field_but_never_its_column(pipeline):
    fields = ITEM_FIELDS[:1] + [{"name": "AMOUNT", "type": "decimal(3,2)", "key_figure": True},
                                {"name": "PIECES", "type": "int", "key_figure": True}]
    pipeline.start("ADD", "native", fields=fields, keep_state=False)
    pipeline.push("1,9.99,0", "1,9.99,", f"1,9.99,{2**63 - 1}", header="ID,AMOUNT,PIECES")
    pipeline.load("dso-sum")
    pipeline.push("1,1.00,1", header="ID,AMOUNT,PIECES")
    message = pipeline.load("dso-sum", status=1).stderr
    assert "overflows" in message or "out of range" in message
    assert pipeline.warehouse.sql("SELECT * FROM items") == [("1", "29.97", str(2**63 - 1))]


def test_a_sum_past_fifteen_digits_in_sqlite_loads_once_its_field_is_wider(pipeline):
    pipeline.start("ADD", "native", keep_state=False)
    pipeline.push("A,1,a,9999999999999.99", "A,1,a,0.02")
    assert "ID=1: the sum of AMOUNT overflows" in pipeline.load("dso-sum", status=1).stderr
    pipeline.define("ADD", ITEM_FIELDS[:2] + [ITEM_FIELDS[2] | {"type": "decimal(20,2)"}],
                    keep_state=False)
    pipeline.load("dso-sum")
    assert pipeline.warehouse.column("AMOUNT") == ["10000000000000.01"]


@on("postgresql")
def test_a_column_that_would_round_is_refused(pipeline):
    pipeline.start()
    pipeline.load("dso")
    pipeline.warehouse.sql('ALTER TABLE items ALTER "AMOUNT" TYPE numeric(15,1)')
    pipeline.push(",1,a,0.25")
    assert "AMOUNT as numeric(15,1)" in pipeline.load("dso", status=1).stderr


@on(*DATABASES)
def test_a_foreign_table_is_left_alone_even_under_a_name_that_was_ours(pipeline):
    def assert_left_alone():
        pipeline.warehouse.sql('CREATE TABLE items ("ID" int, "PLANT" text, "AMOUNT" decimal)')
        pipeline.warehouse.sql("INSERT INTO items VALUES (7, 'mine', 1)")
        assert "not created by this subscription" in pipeline.load("dso", status=1).stderr
        assert pipeline.warehouse.column("PLANT") == ["mine"]
        pipeline.warehouse.sql("DROP TABLE items")

    pipeline.start()
    pipeline.push(",1,a,5")
    assert_left_alone()
    pipeline.load("dso")
    pipeline.warehouse.sql("DROP TABLE items")
    pipeline.deltaq("reset", "dwh", "--yes")
    assert_left_alone()


def test_a_dropped_table_is_not_refilled_by_a_delta(pipeline):
    pipeline.start()
    pipeline.push(",1,a,5")
    pipeline.load("dso")
    pipeline.warehouse.sql("DROP TABLE items")
    pipeline.push(",2,a,7")
    assert "deltaq reset dwh" in pipeline.load("dso", status=1).stderr
    assert pipeline.verify("dso", "--repair")["repaired"]
    assert pipeline.warehouse.amounts() == {1: 5, 2: 7}


def test_a_delta_goes_only_to_the_table_and_kind_of_its_init(pipeline):
    pipeline.start()
    pipeline.load("dso", "--table", "old")
    pipeline.deltaq("reset", "dwh", "--yes")
    pipeline.load("dso")
    assert "lacks the present init" in pipeline.load("dso", "--table", "old", status=1).stderr
    assert "holds items as dso" in pipeline.load("dso-sum", status=1).stderr


def test_subscriptions_and_source_systems_share_a_database_but_no_table(pipeline):
    other = ["--system", "other"]
    pipeline.start()
    pipeline.define(flags=other)
    pipeline.deltaq("subscribe", "dwh", "items", *other)
    pipeline.push(",1,a,5")
    pipeline.push(",1,a,7", flags=other)
    pipeline.load("dso")
    assert "belongs to subscription dwh of source system default" in \
        pipeline.load("dso", *other, status=1).stderr
    pipeline.load("dso", "--table", "theirs", *other)
    pipeline.load("dso")
    assert (pipeline.warehouse.total(), pipeline.warehouse.total("theirs")) == (5, 7)


@pytest.mark.parametrize("field, table, message", [
    ("deltaq_request", "items", "needs the column deltaq_request"),
    ("NOTE", "t" * 64, "1 to 63 bytes"),
    ("NOTE", "deltaq_checkpoints", "left alone"),
])
def test_names_that_cannot_work_are_refused(pipeline, field, table, message):
    pipeline.start(fields=ITEM_FIELDS + [{"name": field, "type": "int"}])
    assert message in pipeline.load("cube", "--table", table, status=1).stderr


def test_the_loaders_own_tables_and_columns_keep_their_names(pipeline):
    def names(table):
        return " ".join(row[1] for row in pipeline.warehouse.sql(f"PRAGMA table_info({table})"))

    pipeline.start()
    pipeline.load("psa")
    assert names("items") == "ID PLANT AMOUNT deltaq_request deltaq_record RECORDMODE"
    assert names("deltaq_checkpoints") == \
        "source_system subscription init epoch position request loaded_at"
    assert names("deltaq_tables") == \
        "table_name source_system subscription source kind key_columns init"


def test_a_file_that_is_no_database_is_named_and_left_alone(pipeline, tmp_path):
    pipeline.start()
    text = "ID,PLANT,AMOUNT\n" * 100
    (tmp_path / "dwh.db").write_text(text)
    assert "dwh.db is not a SQLite database" in pipeline.load("dso", status=1).stderr
    assert (tmp_path / "dwh.db").read_text() == text


def test_passwords_reach_no_message(pipeline):
    port = free_port()
    pipeline.start()
    for url in (f"postgresql://etl:hunter2@127.0.0.1:{port}/dwh",
                f"postgresql://127.0.0.1:{port}/dwh?user=etl&password=hunter2",
                f"postgresql://etl:hunter2%zz@127.0.0.1:{port}/dwh",
                f"postgresql://etl:x@hunter2@127.0.0.1:{port}/dwh",
                f"postgresql://etl:x/hunter2@127.0.0.1:{port}/dwh",
                f"mysql://etl:hunter2@127.0.0.1:{port}/dwh",
                f"odbc:Driver=MariaDB Unicode;Server=127.0.0.1;Port={port};PWD={{x;y=hunter2}}",
                f"odbc:Driver=PostgreSQL Unicode;Server=127.0.0.1;Port={port};Password=x;hunter2"):
        done = pipeline.load("dso", url=url, status=1)
        assert done.stderr and "hunter2" not in done.stdout + done.stderr
