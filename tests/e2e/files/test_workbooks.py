"""An .xlsx file gives the records of its CSV, or a message that names the cell."""

import os
import subprocess
import tomllib
from datetime import date, datetime, time, timedelta

from openpyxl.utils.datetime import CALENDAR_MAC_1904

from arrivals import RECORDS, SALES, TITLES, Target, column_of, saved, with_rows, workbook, zipped
from harness.orders import rows_of
from harness.waiting import PATIENCE

FIRST = [(4711, "000000"), "Müller", date(2026, 3, 1), (1234.5, "#,##0.00")]
SECOND = ["004712", "A B", None, -7]


def report(epoch=None):
    """A sheet with each kind of value, below a title and beside an empty sheet."""
    day, moment = "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"
    book = workbook(Report=[
        ["Sales; March"], [],
        ["Doc", "Name", "Day", "At", "Time", "Amount", "Share", "Open"],
        [(4711, "000000"), 'Müller; "A\\B"\nLtd', (date(2026, 3, 1), day),
         (datetime(2026, 3, 1, 12, 30, 59), moment), (time(23, 59, 59), "hh:mm:ss"),
         (1234.5, "#,##0.00"), 0.1 + 0.2, True],
        [],
        [(42, "000000"), " 東京 😀", (date(1904, 1, 2), day), (datetime(9999, 12, 31), moment),
         (time(0, 0), "hh:mm:ss"), (-2.675, "0.00"), 1.234, False],
        [(7, "000000"), None, None, None, None, (1 / 3, "0.00")],
    ], Empty=[])
    book["Report"].merge_cells("A1:H1")
    if epoch:
        book.epoch = epoch
    return book


def libreoffice(folder, target, *names):
    subprocess.run(["soffice", f"-env:UserInstallation=file://{folder}/profile", "--headless",
                    "--convert-to", target, "--outdir", "calc", *names],
                   cwd=folder, env=os.environ | {"LC_ALL": "C.UTF-8"}, check=True,
                   capture_output=True, timeout=4 * PATIENCE)


def test_workbooks_of_openpyxl_and_libreoffice_give_the_records_of_their_csv(deltaq, texts,
                                                                             tmp_path):
    report().save(tmp_path / "1900.xlsx")
    report(CALENDAR_MAC_1904).save(tmp_path / "1904.xlsx")
    column_of("=0.1+0.2", "=100.1-100", '="a"&"b"', '=""', "=1=1", ("=DATE(1900,1,1)", "d.m.yyyy"),
              ("=DATE(1850,6,1)", "d.m.yyyy"), ("=10*1.1949", "0.00")).save(tmp_path / "sums.xlsx")
    column_of(1, "=1/0").save(tmp_path / "error.xlsx")
    libreoffice(tmp_path, "xlsx", "1900.xlsx", "1904.xlsx", "sums.xlsx", "error.xlsx")
    libreoffice(tmp_path, "csv:Text - txt - csv (StarCalc):44,34,76", "1900.xlsx")

    def infer(path):
        return deltaq("source", "infer", path, "--name", "items").stdout

    def records(path):
        deltaq("push", "items", path)
        return rows_of(deltaq("pull", "dwh", "--ack").stdout)

    definition = infer("calc/1900.csv")
    assert [field["type"] for field in tomllib.loads(definition)["fields"]] == [
        "numc(6)", "text", "date", "timestamp", "time", "decimal(15,2)", "decimal(15,3)", "bool"]
    deltaq("source", "apply", "-", stdin=definition)
    deltaq("subscribe", "dwh", "items")
    deltaq("pull", "dwh", "--ack")
    expected = records("calc/1900.csv")
    assert [row["Amount"] for row in expected] == ["1234.50", "-2.68", "0.33"]
    for path in "1900.xlsx", "1904.xlsx", "calc/1900.xlsx", "calc/1904.xlsx":
        assert infer(path) == definition, path
        assert records(path) == expected, path

    assert texts.values((tmp_path / "calc/sums.xlsx").read_bytes()) == [
        "0.3", "0.1", "ab", "", "true", "1900-01-01", "1850-06-01", "11.95"]
    assert 'sheet "Data", row 3, field V: cell B3 holds the error "#DIV/0!"' in texts.refusal(
        (tmp_path / "calc/error.xlsx").read_bytes())


def test_a_number_is_read_as_its_cell_shows_it(texts):
    cases = [
        (0.1 + 0.2, "0.3"), (1 / 3, "0.333333333333333"), (1e-7, "0.0000001"), (-0.0, "0"),
        (123456789012345, "123456789012345"), (1234567890123456, "1234567890123456"),
        ((42, "000000"), "000042"), ((1234567, "00000\\-0000"), "001234567"), ((42, "@"), "42"),
        ((7, "0.00"), "7.00"), ((7.5, "0.0##"), "7.5"), ((0.195, "0.0%"), "0.195"),
        ((-1234.5, '#,##0.00 "days";[Red](#,##0.00)'), "-1234.50"), ((5, "0.00 USD"), "5.00"),
        ((5, '_-* #,##0.00\\ [$€-de-DE]_-;\\-* #,##0.00;_-* "-"??_-;_-@_-'), "5.00"),
        ((1234567, '#,##0,"k"'), "1234567"), ((12345.6, "0.0E+00"), "12345.6"),
        ((1.25, "# ?/?"), "1.25"), ((2.5, "[>100]0;0.0"), "2.5"), ((2.5, ";;;"), "2.5"),
    ]
    book = saved(column_of(*(cell for cell, _ in cases)))
    assert texts.values(book) == [text for _, text in cases]
    assert texts.warnings == ""


def test_places_that_a_cell_hides_are_never_lost_in_silence(texts):
    book = saved(column_of((1.005, "0.00"), (-2.5, "0"), (0.19999, "0%"), (-0.001, "0.00")))
    shown = ["1.01", "-3", "0.20", "0.00"]
    assert texts.values(book) == shown
    assert "4 cells show fewer places" in texts.warnings
    assert "1.01 for 1.005 in B2" in texts.warnings
    assert (texts.values(book, "--cell-values", "shown"), texts.warnings) == (shown, "")
    assert texts.values(book, "--cell-values", "stored") == ["1.005", "-2.5", "0.19999", "-0.001"]


def test_dates_and_times_keep_all_their_parts(texts):
    cases = [
        ((1, "d-mmm-yy"), "1900-01-01"), ((59, "mm-dd-yy"), "1900-02-28"),
        ((61, "mmm-yy"), "1900-03-01"), ((46082, "[$-407]dddd, d. mmmm;@"), "2026-03-01"),
        ((46082.75, "dd.mm.yyyy"), "2026-03-01 18:00:00"),
        ((datetime(2026, 3, 1, 1, 2, 3, 450000), "m/d/yy h:mm"), "2026-03-01 01:02:03.450"),
        ((46082.999999999, "yyyy-mm-dd hh:mm:ss"), "2026-03-02 00:00:00"),
        ((0.520833333, "h:mm AM/PM"), "12:30:00"), ((0.5, "mm:ss.0"), "12:00:00"),
        ((46082.5, "h:mm"), "2026-03-01 12:00:00"), (timedelta(hours=36), "36:00:00"),
    ]
    assert texts.values(saved(column_of(*(cell for cell, _ in cases)))) == [
        text for _, text in cases]
    book = column_of(datetime(2026, 3, 1, 12))
    book.iso_dates = True
    assert texts.values(saved(book)) == ["2026-03-01T12:00:00"]


def test_a_cell_without_a_certain_value_is_refused_by_name(texts):
    for cell, words in [
        ("#N/A", 'holds the error "#N/A"'),
        ("=1+1", "has a formula whose result was not saved"),
        *(((day, "yyyy-mm-dd"), f'is formatted as a date or a time, but "{day}" is none')
          for day in (60, 0, -1, 3000000)),
        (41111111111111110, "holds the number 4.11111111111111E+16, whose last digits"),
    ]:
        assert f'standard input, sheet "Data", row 3, field V: cell B3 {words}' in texts.refusal(
            saved(column_of("fine", cell)))
    # XlsxWriter stores 0 for each formula.
    assert "result was not saved" in texts.refusal(
        with_rows('<row><c><v>1</v></c><c><f>1+1</f><v>0</v></c></row>'))


def test_a_bad_cell_outside_the_fields_does_no_harm(sales):
    book = workbook(Data=[["=TODAY()"], [*TITLES, "Check"], [*FIRST, "#REF!"], SECOND])
    assert sales.push(saved(book), "--allow-unknown-columns") == RECORDS


def test_each_way_to_store_text_gives_the_same_text(texts):
    rich = ('<r><rPr><b/></rPr><t>東</t></r> <r><t xml:space="preserve"> 京</t></r>'
            "<rPh><t>とう</t></rPh>")
    escaped = "<t>a_x000D__x000A_b _x005F_x0041_ _xD83D__xDE00_ _xD83D_ _x_ &lt;</t>"
    book = with_rows(
        "".join(f'<row><c><v>1</v></c><c t="s"><v>{index}</v></c></row>'
                f'<x:row xmlns:x="x"><x:c><x:v>1</x:v></x:c><c t="inlineStr"><is>{xml}</is></c>'
                "</x:row>" for index, xml in enumerate([rich, escaped])),
        strings=f"<si>{rich}</si><si>{escaped}</si>")
    assert texts.values(book) == 2 * ["東 京"] + 2 * ["a\r\nb _x0041_ 😀 _xD83D_ _x_ <"]


def test_shared_strings_beyond_those_in_memory_are_read_back(texts):
    strings = [f"{number:05}" * 200 for number in range(10_000)]
    chosen = [9999, 0, *range(8340, 8370)]
    book = with_rows(
        "".join(f'<row><c><v>1</v></c><c t="s"><v>{index}</v></c></row>' for index in chosen),
        strings="".join(f"<si><t>{text}</t></si>" for text in strings))
    assert texts.values(book) == [strings[index] for index in chosen]


def test_the_settings_for_csv_do_not_change_typed_cells(deltaq):
    target = Target(deltaq, "items", '{ name = "D", type = "date" }, '
                                     '{ name = "Q", type = "decimal(9,3)" }')
    book = saved(workbook(Data=[["D", "Q"], [date(2026, 3, 4), 1.234], ["04/03/2026", "1.234"]]))
    assert target.push(book, "--decimal-separator", "comma", "--date-order", "dmy", "--separator",
                       "tab", "--encoding", "utf-16", "--format", "csv") == [
        "N,2026-03-04,1.234", "N,2026-03-04,1234.000"]
    assert "--decimal-separator" in target.refusal(book, "--date-order", "dmy")


def test_the_sheet_is_the_only_one_with_data_or_the_chosen_one(deltaq, sales):
    book = workbook(Empty=[[(None, "0.00")]], March=[TITLES, FIRST], April=[TITLES, SECOND])
    assert 'has data in the sheets "March", "April"; choose one with --sheet' in sales.refusal(
        saved(book))
    assert 'no sheet "May"; its sheets are "Empty", "March", "April"' in sales.refusal(
        saved(book), "--sheet", "May")
    assert 'sheet "Empty" is empty' in sales.refusal(saved(book), "--sheet", "Empty")
    assert sales.push(saved(book), "--sheet", "april") == RECORDS[1:]
    proposal = deltaq("source", "infer", "-", "--name", "x", "--sheet", "March", stdin=saved(book))
    assert tomllib.loads(proposal.stdout)["file"] == {"sheet": "March"}
    book["April"].sheet_state = "hidden"
    assert sales.push(saved(book)) == RECORDS[:1]


def test_every_layout_gives_the_same_records(sales):
    for rows, *flags in [
        [[[], ["Sales"], ["Made", date(2026, 3, 2)], [], TITLES, [], FIRST, [" "], TITLES, SECOND]],
        [[[None, None, *row] for row in (TITLES, FIRST, SECOND)]],
        [[["doc\n", " Name", "DAY", "Amount"], FIRST, SECOND]],
        [[FIRST, SECOND], "--columns", "DOC,NAME,DAY,AMOUNT"],
        [[TITLES, FIRST, SECOND, [], ["Made by SAP"], [" "]], "--skip-footer", 1],
        [[TITLES, FIRST, SECOND, ["Total", None, None, 1227.5]], "--total-rows", "skip"],
    ]:
        assert sales.push(saved(workbook(Data=rows)), *flags) == RECORDS, rows
    book = saved(workbook(Data=[TITLES, FIRST, SECOND]))
    assert sales.push(zipped({"sales.xlsx": book})) == RECORDS
    assert "row 3: column 6 has a value but no title" in sales.refusal(
        saved(workbook(Data=[TITLES, FIRST, [*SECOND, None, "note"]])))


def test_a_total_is_never_loaded_as_a_record(sales, texts):
    assert "row 4: the last row looks like a total" in sales.refusal(
        saved(workbook(Data=[TITLES, FIRST, SECOND, ["Total", None, None, 1227.5]])))
    book = workbook(Data=[TITLES, FIRST, [None, "Müller", None, "=SUBTOTAL(9,D2:D2)"], SECOND,
                          [None, None, None, "=SUM($D$2:D4)"],
                          [None, None, None, "=SUBTOTAL(109,Sales[AMOUNT])"]])
    assert sales.push(saved(book)) == RECORDS
    assert "rows 3, 5, 6: skipped 3 total rows" in sales.warnings
    running = "".join(f'<row><c><v>1</v></c><c><f>{formula}</f><v>5</v></c></row>'
                      for formula in ("SUM(A$2:A2)", "SUM(B2:B2)+A3", "SUM(B2:B3)"))
    assert "row 4: the row has values like a record, and a formula" in texts.refusal(
        with_rows(running))
    assert texts.values(with_rows(running), "--total-rows", "skip") == ["5", "5"]
    assert texts.values(with_rows(running), "--total-rows", "keep") == ["5", "5", "5"]


def test_each_usual_formula_for_a_total_is_known_and_a_counter_is_none(texts):
    def sheet(formula):
        return with_rows("<row><c><v>1</v></c><c><v>1</v></c></row>"
                         f'<row><c r="B3"><f>{formula}</f><v>3</v></c></row>'
                         "<row><c><v>2</v></c><c><v>2</v></c></row>")
    for total in ("SUM(Table1[V])", "+SUM(B2:B2)", "B2+B4", "ROUND(SUM($B$2,B4),2)",
                  "SUBTOTAL(9,B4:B9)"):
        assert texts.values(sheet(total)) == ["1", "2"], total
    for other in "B2+1", "MAX(B2:B2)+1", "SUM(1,2)", "Other!B2+Other!B4", "SUM(T[[#This Row],[A]])":
        assert texts.values(sheet(other)) == ["1", "3", "2"], other


def test_only_noise_is_taken_from_a_number(texts):
    def sheet(*cells):
        return with_rows("".join(f"<row><c><v>{id}</v></c><c>{cell}</c></row>"
                                 for id, cell in enumerate(cells)))
    assert texts.values(sheet("<f>1/999600</f><v>1.00040016006403E-06</v>",
                              "<v>12345678901234.56</v>", "<f>1</f><v>0.0999999999999943</v>")) \
        == ["0.00000100040016006403", "12345678901234.56", "0.1"]
    assert texts.warnings == ""
    almost = sheet("<f>1</f><v>1.0000000004</v>")
    assert texts.values(almost) == ["1"] and "1 for 1.0000000004" in texts.warnings
    assert texts.values(almost, "--cell-values", "stored") == ["1.0000000004"]


def test_a_merged_cell_repeats_its_text_but_not_its_number(sales):
    book = workbook(Data=[TITLES, FIRST, [4712, None, None, 1], [4713, None, None, 2]])
    book["Data"].merge_cells("B2:B3")
    book["Data"].merge_cells("C2:C4")
    assert sales.push(saved(book))[1:] == ["N,004712,Müller,2026-03-01,1.00",
                                           "N,004713,,2026-03-01,2.00"]
    book["Data"].merge_cells("D3:D4")
    assert "cell D4 is merged with the number 1 above it" in sales.refusal(saved(book))
    book["Data"]["D3"] = "10.50"
    assert "cell D4 is merged with the number 10.50 above it" in sales.refusal(saved(book))


def test_rejected_rows_go_to_a_csv_file_that_can_be_mended(sales, tmp_path):
    book = saved(workbook(Data=[["Sales"], TITLES, [4711, "Müller", date(2026, 3, 1), "#N/A"],
                                SECOND, [4713, "C", "soon", 1]]))
    message = sales.refusal(book)
    assert "row 3, field AMOUNT" in message and "row 5, field DAY" in message
    assert sales.push(book, "--reject", "bad.csv") == RECORDS[1:]
    rejected = (tmp_path / "bad.csv").read_text()
    assert [(row["deltaq_line"], row["DAY"], row["AMOUNT"]) for row in rows_of(rejected)] == [
        ("3", "2026-03-01", "#N/A"), ("5", "soon", "1.00")]
    mended = rejected.replace("#N/A", "1234.5").replace("soon", "")
    assert sales.push(mended) == [RECORDS[0], "N,004713,C,,1.00"]


def test_a_damaged_or_hostile_workbook_is_refused(texts):
    entity = '<!DOCTYPE w [<!ENTITY a "aaaa">]>'
    for content, words in [
        (saved(column_of(1))[:-30], "damaged or cut short"),
        (saved(column_of(1), lambda xml: xml[:-20]), "damaged or cut short"),
        (saved(column_of(1), lambda xml: entity + xml), "declares a document type"),
        (with_rows("<a>" * 100), "nests deeper than 64"),
        (with_rows(f"<row><c><v>{'1' * 5_000_000}</v></c></row>"), "over 4 MiB"),
        (with_rows('<row r="1"/>'), 'the next row has the number "1"'),
        (with_rows('<row><c r="B2"/><c r="A2"/></row>'), '"A2" is out of place'),
        (with_rows('<row><c t="s"><v>2</v></c></row>'), "no value for the type of cell A2"),
        (with_rows('<row><c><v>NaN</v></c></row>'), "no value for the type of cell A2"),
        (with_rows('<row><c s="9"><v>1</v></c></row>'), "a style that is not defined"),
    ]:
        assert words in texts.refusal(content)


def test_an_inbox_takes_workbooks(deltaq, tmp_path):
    sales = Target(deltaq, "sales", SALES, 'file = { sheet = "Data" }')
    (tmp_path / "inbox").mkdir()
    workbook(Notes=[["Read me"]], Data=[TITLES, FIRST, SECOND]).save(tmp_path / "inbox/a.xlsx")
    (tmp_path / "inbox/~$a.xlsx").write_text("Excel's lock file")
    (tmp_path / "job.toml").write_text('source = "sales"\nfrom = "file:inbox"\nsettle = "0s"\n')
    for expected in RECORDS, []:
        deltaq("extract", "job.toml")
        assert sales.pull() == expected
