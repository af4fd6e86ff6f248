"""deltaq source infer proposes a definition that takes the data as it is."""

import contextlib
import sqlite3
import tomllib

import pytest

from harness.orders import rows_of, total


def infer(deltaq, *args, stdin=""):
    """Applies the proposal, and returns it with its fields by name."""
    text = deltaq("source", "infer", *args, "--name", "items", stdin=stdin).stdout
    deltaq("source", "apply", "-", stdin=text)
    proposal = tomllib.loads(text)
    return proposal, {field["name"]: field for field in proposal["fields"]}


def test_a_file_keeps_its_zeros_and_its_money(deltaq):
    content = ("Stock list\n\n"
               "Doc;Zip;Net price;Qty;Day;Phone;Open;At\n"
               "0004711;042;1.200,5;3;20260301;+4930123;true;2026-03-01 12:30:00\n"
               "0004712;0042;7;4;00000000;+4940456;false;\n")
    proposal, fields = infer(deltaq, "-", "--key", "doc", stdin=content)
    assert (proposal["process"], proposal["keep_state"]) == ("AIMD", True)
    assert {name: field["type"] for name, field in fields.items()} == {
        "Doc": "numc(7)", "Zip": "text", "Net price": "decimal(15,2)", "Qty": "int", "Day": "date",
        "Phone": "text", "Open": "bool", "At": "timestamp"}
    assert [name for name in fields if fields[name].get("key_figure")] == ["Net price", "Qty"]
    deltaq("push", "items", "-", stdin=content)
    values = deltaq.json("peek", "items")["records"][0]["values"]
    assert [values[name] for name in ("Doc", "Zip", "Net price")] == ["0004711", "042", "1200.50"]


@pytest.mark.parametrize("rows, process", [("X,1,-5\n,1,6\n", "ABR"), ("A,1,5\n", "ADDD"),
                                           ("N,1,5\n", "NEWD"), (",1,5\nD,1,\n", "AIMD")])
def test_the_process_takes_the_record_modes_found(deltaq, rows, process):
    proposal, fields = infer(deltaq, "-", "--key", "ID", stdin="ROCANCEL,ID,QTY\n" + rows)
    assert (proposal["process"], list(fields)) == (process, ["ID", "QTY"])


def test_an_unknown_key_or_an_open_spelling_is_refused(deltaq):
    for content, key, words in [("A;B\n1;2\n", "C", "--key names C, but the columns are A, B"),
                                ("A;B\n1;1.234\n", "A", "--decimal-separator")]:
        assert words in deltaq("source", "infer", "-", "--name", "items", "--key", key,
                               stdin=content, status=1).stderr


def test_money_that_a_database_keeps_in_floats_becomes_decimal(deltaq, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "erp.db")) as erp:
        erp.executescript("CREATE TABLE t (id integer, amount real, angle real, doc text);"
                          "INSERT INTO t VALUES (1, 19.9, 0.123456789012, '007')")
    _, fields = infer(deltaq, "sqlite:erp.db", "--table", "t", "--key", "id")
    assert [field["type"] for field in fields.values()] == ["int", "decimal(15,2)", "float", "text"]


def test_a_query_gives_its_declared_types(deltaq, database):
    query = "SELECT 1 AS id, 2.5::numeric(9,3) AS qty, 'ab'::varchar(4) AS plant, now() AS at"
    _, fields = infer(deltaq, database.url, "--query", query)
    assert [field["type"] for field in fields.values()] == [
        "int", "decimal(9,3)", "text(4)", "timestamp"]


def test_the_sales_items_load_under_their_proposal(deltaq, shared_data):
    file = shared_data / "sap-sales" / "SalesOrderItems.csv"
    infer(deltaq, file, "--key", "SALESORDERID,SALESORDERITEM")
    deltaq("push", "items", file)
    deltaq("subscribe", "dwh", "items")
    rows = rows_of(deltaq("pull", "dwh").stdout)
    assert (len(rows), str(total(rows, "NETAMOUNT"))) == (17_818, "31936892.25")
