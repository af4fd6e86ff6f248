"""deltaq source infer proposes a definition that takes the data as it is."""

import contextlib
import json
import sqlite3
import tomllib
from decimal import Decimal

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
        "int", "decimal(9,3)", "text(4)", "timestamp(6)"]


def test_the_sales_items_load_under_their_proposal(deltaq, shared_data):
    file = shared_data / "sap-sales" / "SalesOrderItems.csv"
    infer(deltaq, file, "--key", "SALESORDERID,SALESORDERITEM")
    deltaq("push", "items", file)
    deltaq("subscribe", "dwh", "items")
    rows = rows_of(deltaq("pull", "dwh").stdout)
    assert (len(rows), str(total(rows, "NETAMOUNT"))) == (17_818, "31936892.25")


def warnings_of(deltaq, content, *flags):
    return deltaq("source", "infer", "-", "--name", "items", *flags, stdin=content).stderr


def round_trip(deltaq, content, *flags):
    """Pushes the content under its proposal, and returns the types and the records' values."""
    _, fields = infer(deltaq, "-", *flags, stdin=content)
    deltaq("push", "items", "-", stdin=content)
    records = deltaq.json("peek", "items")["records"]
    return ({name: field["type"] for name, field in fields.items()},
            [list(record["values"].values()) for record in records])


def test_a_key_that_repeats_is_reported_and_its_snapshot_refused(deltaq):
    content = "ID,POS,QTY\n1,1,5\n2,1,6\n\n1,2,7\n2,2,8\n"
    warning = warnings_of(deltaq, content, "--key", "ID")
    assert "not unique" in warning and "lines 2 and 5 both have ID=1, and 2 of 4 rows" in warning
    assert warnings_of(deltaq, content, "--key", "ID,POS") == ""
    proposal, _ = infer(deltaq, "-", "--key", "ID", stdin=content)
    assert proposal["on_repeated_key"] == "refuse"
    assert 'on_repeated_key = "refuse"' in deltaq("source", "show", "items").stdout
    assert deltaq.json("source", "show", "items")["on_repeated_key"] == "refuse"
    assert "line 5" in deltaq("push", "items", "-", "--snapshot", stdin=content, status=1).stderr
    assert deltaq.json("source", "show", "items")["state_rows"] == 0


def test_keys_are_compared_as_values_and_images_may_share_one(deltaq):
    assert "lines 2 and 3" in warnings_of(deltaq, "DAY\n01.03.2026\n2026-03-01\n", "--key", "DAY")
    assert warnings_of(deltaq, "ROCANCEL,ID,QTY\nX,1,-5\n,1,6\n", "--key", "ID") == ""


def test_a_snapshot_says_how_many_rows_it_overrode(deltaq, shared_data):
    file = shared_data / "sap-sales" / "SalesOrders.csv"
    proposed = deltaq("source", "infer", file, "--name", "items", "--key", "SALESORDERID")
    assert "1467 of 5166 rows" in proposed.stderr
    deltaq("source", "apply", "-", stdin=proposed.stdout.replace('"refuse"', '"last"'))
    pushed = deltaq("push", "items", file, "--snapshot", "--json")
    assert json.loads(pushed.stdout)["overridden_rows"] == 1467
    assert "warning" in pushed.stderr and "1,467 rows" in pushed.stderr


def test_whole_amounts_compare_as_numbers_in_sqlite(deltaq, tmp_path):
    round_trip(deltaq, "ID,AMOUNT,COST,RATE\n1,90,900000000000000,9.0000000000001\n"
                       "2,1000,1000000000000000,10.5\n", "--key", "ID")
    deltaq("subscribe", "dwh", "items")
    deltaq("load", "dwh", "--into", "sqlite:dwh.db", "--as", "dso")
    with contextlib.closing(sqlite3.connect(tmp_path / "dwh.db")) as dwh:
        assert dwh.execute("SELECT max(AMOUNT), max(COST), max(RATE) FROM items").fetchall() == [
            (1000, 10**15, 10.5)]


@pytest.mark.parametrize("values, kind, warning", [
    (["1234567890123456789.01", "0.33333333333333333333"], "text", "proposed as text"),
    (["12345678901234567.0", "1e-30"], "text", "proposed as text"),
    (["1234567890123456789.01", "0.33"], "decimal(24,2)", "SQLite"),
    (["18446744073709551615", "7"], "decimal(23,0)", "SQLite"),
    (["1e300", "0.3333333333333333"], "float", ""),
])
def test_no_digit_of_a_long_number_is_lost(deltaq, values, kind, warning):
    content = "".join(f'{{"V": {value}}}\n' for value in values)
    said = warnings_of(deltaq, content)
    assert warning in said and bool(said) == bool(warning)
    types, rows = round_trip(deltaq, content)
    assert types == {"V": kind}
    assert [Decimal(str(row[0])) for row in rows] == [Decimal(value) for value in values]


@pytest.mark.parametrize("content", ["1,Ada,2026-03-01\n2,Bob,2026-03-02\n",
                                     "a,Ada,open\nb,Bob,open\n", "a,Ada,\nb,Bob,open\n"])
def test_a_file_without_a_header_gets_a_warning_and_can_be_given_names(deltaq, content):
    assert "--columns" in warnings_of(deltaq, content)
    assert warnings_of(deltaq, "ID,NAME,LAST\n" + content) == ""
    types, rows = round_trip(deltaq, content, "--columns", "ID,NAME,LAST", "--key", "ID")
    assert (list(types), [row[1] for row in rows]) == (["ID", "NAME", "LAST"], ["Ada", "Bob"])


@pytest.mark.parametrize("content, names, rows", [
    ("Amount;Crcy;Amount;Crcy\n1;EUR;2;USD\n", ["Amount", "Crcy", "Amount_2", "Crcy_2"],
     [["1.00", "EUR", "2.00", "USD"]]),
    ("Net (€);Net (%);Net\n1;2;3\n", ["Net_2", "Net_3", "Net"], [[1, 2, 3]]),
    (",A,B\n0,x,y\n1,z,w\n", ["UNTITLED_1", "A", "B"], [[0, "x", "y"], [1, "z", "w"]]),
    ('{"A": 1}\n{"A": 2, "B": "x"}\n', ["A", "B"], [[1, None], [2, "x"]]),
    ('{"A": 1, "B": "x"}\n{"B": "y"}\n', ["A", "B"], [[1, "x"], [None, "y"]]),
    ('{"RECORDMODE":"N","A":1}\n{"RECORDMODE":"N","B":2}\n', ["A", "B"], [[1, None], [None, 2]]),
    ("|A  |B  |\n|-------|\n|a|b|c  |\n", ["A", "B"], [["a|b", "c"]]),
])
def test_the_proposal_takes_the_file_that_it_came_from(deltaq, content, names, rows):
    types, pushed = round_trip(deltaq, content)
    assert (list(types), pushed) == (names, rows)


def test_a_stray_value_that_makes_text_of_numbers_is_named(deltaq):
    said = warnings_of(deltaq, "WEIGHT,PRICE,CITY\n1.5,$5,Rome\nn/a,$6,Oslo\n2.5,$7,Bern\n")
    assert 'WEIGHT is proposed as text, because "n/a"' in said
    assert 'PRICE is proposed as text, because "$5"' in said and "CITY" not in said


def test_no_definition_is_proposed_for_a_file_that_a_push_would_refuse(deltaq):
    for content, words in [("ID,N\n1,1.23457E+11\n", "spreadsheet"),
                           ("ID,N\n1,2\n,3\n", "line 3, field ID"),
                           ("ROCANCEL,ID,N\nQ,1,2\n", "not a record mode")]:
        refused = deltaq("source", "infer", "-", "--name", "items", "--key", "ID", stdin=content,
                         status=1)
        assert words in refused.stderr and refused.stdout == ""
