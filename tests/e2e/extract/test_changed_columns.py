"""A source table's columns change, and the warehouse follows once the definition has."""

import pytest

from feeds import ID, QTY, on_both
from harness.sqlite import sqlite_runner

METHODS = {"generic_delta": {"field": "id", "type": "number"}, "change_pointers": {}}


@on_both
@pytest.mark.parametrize("method", METHODS)
def test_a_renamed_a_dropped_and_a_retyped_column(deltaq, feed, erp, method):
    def redefine(fields, *flags):
        tables = "".join(f"{{ {field} }},\n" for field in fields)
        deltaq("source", "apply", "-", *flags,
               stdin=f'name = "items"\nprocess = "A"\nfields = [\n{tables}]\n')

    def migrate(statement):
        if method == "change_pointers":
            deltaq("extract", "job.toml", "--uninstall")
        erp.sql(statement)

    def expect_equal(columns):
        if method == "change_pointers":
            deltaq("extract", "job.toml", "--install")
        feed.run()
        deltaq("load", "dwh", "--into", "sqlite:dwh.db", "--as", "dso")
        in_target = sqlite_runner(deltaq.folder / "dwh.db")("SELECT * FROM items ORDER BY 1")
        assert in_target == erp.sql(f"SELECT {columns} FROM items ORDER BY 1")

    erp.sql("CREATE TABLE items (id integer PRIMARY KEY, qty integer, code text, fax text)")
    erp.insert((1, 10, "7", "a"), (2, 20, "8", "b"))
    code, fax = 'name = "CODE", type = "text"', 'name = "FAX", type = "text"'
    feed.define("A", (ID, QTY, code, fax)).job(erp.url, table="items", **{method: METHODS[method]})
    expect_equal("*")

    migrate("ALTER TABLE items RENAME COLUMN qty TO stock")
    assert 'renamed_from = "QTY"' in feed.refusal()
    stock = QTY.replace("QTY", "STOCK") + ', renamed_from = "QTY"'
    redefine((ID, stock, code, fax))
    erp.insert((3, 30, "9", "c"))
    expect_equal("*")

    migrate("ALTER TABLE items DROP COLUMN fax")
    assert "--drop FAX" in feed.refusal()
    redefine((ID, stock, code), "--drop", "FAX")
    expect_equal("*")

    redefine((ID, stock, code.replace("text", "int")), "--refill")
    expect_equal("id, stock, CAST(code AS integer)")
