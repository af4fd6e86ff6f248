"""Makes the files that users bring, and pushes them."""

import io
import zipfile

import openpyxl

from harness.orders import Orders, rows_of

SALES = """
  { name = "DOC", type = "numc(6)", key = true },
  { name = "NAME", type = "text" },
  { name = "DAY", type = "date" },
  { name = "AMOUNT", type = "decimal(9,2)", key_figure = true },
"""
TITLES = ["DOC", "NAME", "DAY", "AMOUNT"]
CSV = "DOC,NAME,DAY,AMOUNT\n004711,Müller,2026-03-01,1234.50\n004712,A B,,-7.00\n".encode()
RECORDS = ["N,004711,Müller,2026-03-01,1234.50", "N,004712,A B,,-7.00"]


class Target:
    """A DataSource with a subscription of the same name."""

    def __init__(self, deltaq, name, fields, settings=""):
        self.deltaq = deltaq
        self.name = name
        self.orders = Orders(deltaq, name).define("NEWD", settings, fields).subscribe(name)
        self.warnings = ""

    def _send(self, content, *flags):
        done = self.deltaq("push", self.name, "-", "--json", *flags, stdin=content)
        self.warnings = done.stderr

    def push(self, content, *flags):
        """Returns the records as lines of CSV."""
        self._send(content, *flags)
        return self.pull()

    def pull(self):
        return self.orders.pull(subscription=self.name)

    def values(self, content, *flags):
        """Returns field V of each record."""
        self._send(content, *flags)
        return [row["V"] for row in rows_of(self.deltaq("pull", self.name, "--ack").stdout)]

    def refusal(self, content, *flags):
        message = self.deltaq("push", self.name, "-", *flags, stdin=content, status=1).stderr
        assert self.pull() == []
        return message


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method, compresslevel=1) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return out.getvalue()


def workbook(**sheets):
    """Each sheet is a list of rows. A cell is a value, or a value and its number format."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row, cells in enumerate(rows, 1):
            for column, cell in enumerate(cells, 1):
                if isinstance(cell, tuple):
                    sheet.cell(row, column, cell[0]).number_format = cell[1]
                elif cell is not None:
                    sheet.cell(row, column, cell)
    return book


def saved(book, edit_sheet=None, strings=""):
    """The workbook's bytes. `strings` are <si> elements for a table of shared strings."""
    out = io.BytesIO()
    book.save(out)
    with zipfile.ZipFile(out) as archive:
        files = {path: archive.read(path).decode() for path in archive.namelist()}
    if edit_sheet:
        files["xl/worksheets/sheet1.xml"] = edit_sheet(files["xl/worksheets/sheet1.xml"])
    if strings:
        files["xl/texts.xml"] = f"<sst>{strings}</sst>"
        files["xl/_rels/workbook.xml.rels"] = files["xl/_rels/workbook.xml.rels"].replace(
            "</Relationships>",
            '<Relationship Id="a" Type="x/sharedStrings" Target="texts.xml"/></Relationships>')
    return zipped(files)


def column_of(*cells):
    """A workbook with these cells under the title V."""
    return workbook(Data=[["ID", "V"], *([number, cell] for number, cell in enumerate(cells))])


def with_rows(xml, strings=""):
    """The bytes of a workbook with the titles ID and V, and these <row> elements below."""
    header = "".join(f'<c t="inlineStr"><is><t>{title}</t></is></c>' for title in ("ID", "V"))
    sheet = f"<worksheet><sheetData><row>{header}</row>{xml}</sheetData></worksheet>"
    return saved(column_of(), lambda _: sheet, strings)
