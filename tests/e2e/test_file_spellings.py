"""Files as people save them give the records of a clean one, or a message with the way out."""

import json

import pytest

from harness.orders import Orders, rows_of

SALES = """
  { name = "DOC", type = "numc(6)", key = true, aliases = ["Sales Doc."] },
  { name = "NAME", type = "text" },
  { name = "DAY", type = "date" },
  { name = "AMOUNT", type = "decimal(9,2)", key_figure = true },
"""
CLEAN = "DOC,NAME,DAY,AMOUNT\n004711,Müller,2026-03-01,1234.50\n004712,A B,,-7.00\n"
RECORDS = ["N,004711,Müller,2026-03-01,1234.50", "N,004712,A B,,-7.00"]

SAP_LIST = """\
01.03.2026            Dynamic List Display              1
---------------------------------------------
| Sales Doc. | Name   | Day        |   Amount |
|-------------------------------------------|
|       4711 | Müller | 01.03.2026 | 1.234,50 |
---------------------------------------------
01.03.2026            Dynamic List Display              2
---------------------------------------------
| Sales Doc. | Name   | Day        |   Amount |
|       4712 | A B    | 00.00.0000 |    7,00- |
|*           |        |            | 1.227,50 |
---------------------------------------------
"""


@pytest.fixture
def sales(deltaq):
    return Orders(deltaq).define("NEWD", fields=SALES).subscribe()


def push(orders, content, *flags):
    orders.deltaq("push", orders.name, "-", *flags, stdin=content)
    return orders.pull()


def refusal(orders, content, *flags):
    return orders.deltaq("push", orders.name, "-", *flags, stdin=content, status=1).stderr


def test_every_layout_gives_the_same_records(sales):
    header, first, second = CLEAN.splitlines(keepends=True)
    for content, *flags in [
        [CLEAN],
        *([CLEAN.replace(",", separator)] for separator in (";", "\t", "|", ", ")),
        *([CLEAN.replace("\n", ending)] for ending in ("\r\n", "\r")),
        [CLEAN.rstrip()],
        ["\ufeff" + CLEAN],
        ["sep=;\n" + CLEAN.replace(",", ";")],
        ["Sales, March 2026,,\nExported 2026-03-02\n\n" + CLEAN],
        [f"{header}\n{first},,,\n{second}\n\n"],
        [f" sales doc. ,Name  ,day,  Amount\n{first}{second}"],
        [f"{header}{first}{header}{second}"],
        [CLEAN.replace("\n", ",\n")],
        ["AMOUNT,DAY,NAME,DOC\n1234.5,20260301,Müller,4711\n-7,00000000,A B,4712\n"],
        ['"DOC","NAME","DAY","AMOUNT"\n"004711","Müller","1 Mar 2026","1,234.50"\n'
         '"004712","A B","","(7.00)"\n'],
        [SAP_LIST],
        [CLEAN + "Total,,,1227.50\n", "--skip-footer", 1],
        [CLEAN.encode("windows-1252"), "--encoding", "windows-1252"],
        [CLEAN.encode("utf-16"), "--encoding", "utf-16"],
        ['{"doc": 4711, "name": "M\\u00fcller", "day": "2026-03-01", "amount": 1234.5}\n\n'
         '{"amount": "-7", "day": null, "name": "A B", "doc": "004712"}\n'],
    ]:
        assert push(sales, content, *flags) == RECORDS, content


@pytest.mark.parametrize("kind, spellings", [
    ("decimal(12,3)", {"1.234,5": "1234.500", "1 234,50": "1234.500", "1'234.5": "1234.500",
                       "12,34,567.5": "1234567.500", "5,25-": "-5.250", "+,5": "0.500",
                       "1.5e3": "1500.000", "−2": "-2.000", " ": ""}),
    ("date", {"20260301": "2026-03-01", "1.3.2026": "2026-03-01", "2026/03/01": "2026-03-01",
              "31/01/2026": "2026-01-31", "March 1, 2026": "2026-03-01",
              "2026-03-01 00:00:00": "2026-03-01", "00.00.0000": ""}),
    ("time", {"240000": "24:00:00", "9:05": "09:05:00", "12:30 AM": "00:30:00"}),
    ("timestamp", {"20260301123000": "2026-03-01T12:30:00Z",
                   "202603011230001234567": "2026-03-01T12:30:00.1234567Z",
                   "2026-03-01 13:30:00+01": "2026-03-01T12:30:00Z", "00000000000000": ""}),
    ("bool", {"X": "true", "No": "false", "1": "true"}),
    ("numc(4)", {"42": "0042", "'0042": "0042"}),
])
def test_values_are_read_as_people_spell_them(deltaq, kind, spellings):
    fields = f'{{ name = "N", type = "int" }}, {{ name = "V", type = "{kind}" }}'
    values = Orders(deltaq).define("NEWD", fields=fields).subscribe()
    content = "N;V\n" + "".join(f"1;{spelled}\n" for spelled in spellings)
    assert push(values, content) == [f"N,1,{value}" for value in spellings.values()]


def test_what_one_value_leaves_open_another_or_a_flag_settles(sales):
    start = "DOC;NAME;DAY;AMOUNT\n"
    for row, flag, settling_row, expected in [
        ("1;a;;1.234\n", "--decimal-separator comma", "2;b;;0,5\n", "N,000001,a,,1234.00"),
        ("1;a;03/04/2026;\n", "--date-order dmy", "2;b;13/04/2026;\n", "N,000001,a,2026-04-03,"),
        ("1;a;03/04/2026;\n", "--date-order mdy", "2;b;04/13/2026;\n", "N,000001,a,2026-03-04,"),
    ]:
        message = refusal(sales, start + row)
        assert "line 2" in message and flag in message
        assert push(sales, start + row, *flag.split()) == [expected]
        assert push(sales, start + row + settling_row)[0] == expected


def test_a_row_may_stop_early_only_before_columns_that_have_been_empty(sales):
    start = "DOC,NAME,DAY,AMOUNT\n1,a,,\n"
    assert push(sales, start + "2,b\n") == ["N,000001,a,,", "N,000002,b,,"]
    for rest in "2\n", "2,b", "2b,,\n", "2,b,,5\n3,c\n":
        assert "where the header has 4" in refusal(sales, start + rest)


def test_what_could_be_misread_is_refused_at_its_line(sales):
    for content, words in [
        (CLEAN + "4713,x,01.03.26,1\n", ["line 4", "DAY", "--base-year"]),
        (CLEAN + "4713,x,2026-02-30,1\n", ["line 4", "no day of the calendar"]),
        (CLEAN + "4713,x,2026-03-01 12:00,1\n", ["line 4", "time of day"]),
        (CLEAN + "4713,x,,1,50\n", ["line 4", "needs quotes"]),
        (CLEAN + "4713,x,,1.23457E+11\n", ["line 4", "spreadsheet"]),
        (CLEAN + '4713,"x,,1\n4714,y,,2\n', ["line 4", "not closed"]),
        (CLEAN + "Total,,,1227.50\n", ["line 4", "--skip-footer 1"]),
        ("4710,x,2026-02-28,1.00\n" + CLEAN, ["line 1", "above the header"]),
        ("DOC,NAME,DAY,AMOUNT,name\n1,a,,1,b\n", ["two columns stand for NAME"]),
        (CLEAN.encode("utf-16"), ["--encoding"]),
        ("4711,x,2026-03-01,1.00\n", ["no header"]),
        ('{"DOC": 1, "NAME": {"a": 1}, "DAY": null, "AMOUNT": 1}\n', ["line 1", "NAME", "flat"]),
        (CLEAN + "4713," + "x" * (129 << 20), ["line 4", "128 MiB"]),
    ]:
        message = refusal(sales, content)
        assert all(word in message for word in words), message
    assert sales.status()["head"] == 0


TAB_LIST = "DOC\tNAME\tDAY\tAMOUNT\n4711\tMüller\t01.03.2026\t1.234,50\n4712\tA B\t\t7,00-\n"


def test_totals_are_skipped_and_counted(sales):
    margin = "".join(f"\t{line}\n" for line in TAB_LIST.splitlines())
    header, first, second = TAB_LIST.splitlines(keepends=True)
    for content, skipped in [
        (TAB_LIST + "*\t\t\t1.227,50\n", 1),
        (margin + "*\t\t\t\t1.227,50\n", 1),
        (f"{header}{first}*\t\t\t1.234,50\n{second}*\t\t\t7,00-\n**\t\t\t1.227,50\n", 3),
        (SAP_LIST, 1),
    ]:
        pushed = sales.deltaq("push", sales.name, "-", "--json", stdin=content)
        assert json.loads(pushed.stdout)["skipped_rows"] == skipped
        assert f"skipped {skipped} total row" in pushed.stderr
        assert sales.pull() == RECORDS, content


def test_a_row_with_an_asterisk_that_is_no_sum_is_never_dropped_in_silence(deltaq):
    fields = '{ name = "PLANT", type = "text" }, { name = "RATE", type = "int" }'
    rates = Orders(deltaq).define("NEWD", fields=fields).subscribe()
    framed = "|PLANT|RATE|\n|1000 |   5|\n|*    |   9|\n"
    message = refusal(rates, framed)
    assert "line 3" in message and "--total-rows keep" in message
    assert push(rates, framed, "--total-rows", "keep") == ["N,1000,5", "N,*,9"]
    assert push(rates, framed, "--total-rows", "skip") == ["N,1000,5"]
    assert push(rates, "PLANT,RATE\n1000,5\n*,9\n") == ["N,1000,5", "N,*,9"]


def test_a_subtotal_between_records_is_not_loaded_as_one(deltaq):
    fields = '{ name = "NAME", type = "text" }, { name = "QTY", type = "int" }'
    stock = Orders(deltaq).define("NEWD", fields=fields).subscribe()
    content = "NAME,QTY\na,1\nb,2\nSubtotal,3\nTotal SA,8\n"
    assert "line 4" in refusal(stock, content)
    assert push(stock, content, "--total-rows", "skip") == ["N,a,1", "N,b,2", "N,Total SA,8"]


def test_stray_quotes_that_merge_rows_are_reported_and_can_be_turned_off(sales):
    content = 'DOC\tNAME\tDAY\tAMOUNT\n1\t"Big\t\t1\n2\tpipe 5"\t\t2\n'
    warning = sales.deltaq("push", sales.name, "-", stdin=content).stderr
    assert "lines 2 to 3" in warning and "--quoting none" in warning
    sales.pull()
    assert push(sales, content, "--quoting", "none") == [
        'N,000001,"""Big",,1.00', 'N,000002,"pipe 5""",,2.00']


def test_a_pipe_within_a_framed_cell_stays_there(sales):
    assert push(sales, SAP_LIST.replace("A B", "A|B"))[1] == 'N,004712,"A|B",,-7.00'


def test_columns_can_be_named_for_a_file_without_a_header(sales):
    header, rows = CLEAN.split("\n", 1)
    assert "--columns" in refusal(sales, rows)
    for content in rows, rows.replace(",", ";"), CLEAN:
        assert push(sales, content, "--columns", header) == RECORDS


def test_no_advice_leads_to_a_wrong_result(sales):
    renamed = refusal(sales, CLEAN.replace("AMOUNT", "NET"))
    assert "NET" in renamed and "no column for AMOUNT" in renamed and "aliases" in renamed


def test_broken_json_is_refused_at_its_line(sales):
    good = '{"DOC": 1, "NAME": "a", "DAY": null, "AMOUNT": 1}\n'
    for bad in [good[:-2], good[:-1] + " x", good[:-1] * 2, good.replace("null", "nul"),
                good.replace('"a"', r'"\ud800"'), good.replace("1}", "1,}"),
                good.replace("1}", "1.2.3}"), good.replace("NAME", "DOC"), "7"]:
        assert "line 2" in refusal(sales, good + bad), bad
    assert sales.status()["head"] == 0


def test_text_stays_text_in_a_spreadsheet(deltaq):
    texts = Orders(deltaq).define("NEWD", fields='{ name = "T", type = "text" }').subscribe()
    risky = ["=1+1", "+49", "-x", "@a", "007", "1/2", "1E5", "TRUE"]
    deltaq("push", "orders", "-", stdin="".join(f"{line}\n" for line in ["T", *risky, "plain"]))
    output = deltaq("pull", "dwh", "--spreadsheet").stdout
    assert [row["T"] for row in rows_of(output)] == [f"'{text}" for text in risky] + ["plain"]
    assert texts.pull() == [f"N,{text}" for text in [*risky, "plain"]]


def test_every_case_of_csv_spectrum(deltaq, shared_data):
    cases = sorted((shared_data / "csv-spectrum" / "csvs").glob("*.csv"))
    assert len(cases) >= 11
    for case in cases:
        expected = json.loads((case.parents[1] / "json" / f"{case.stem}.json").read_text())
        fields = "".join(f'{{ name = "{name}", type = "text" }},' for name in expected[0])
        Orders(deltaq, case.stem).define("NEWD", fields=fields)
        deltaq("push", case.stem, case)
        records = deltaq.json("peek", case.stem)["records"]
        assert [record["values"] for record in records] == expected, case.name
