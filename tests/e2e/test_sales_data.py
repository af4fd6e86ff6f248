"""The main job on SAP's public sample data, pushed as it is."""

from decimal import Decimal

import pytest

from harness.orders import Orders, rows_of, total

ITEM_FIELDS = """
  { name = "SALESORDERID", type = "numc(10)", key = true },
  { name = "SALESORDERITEM", type = "numc(6)", key = true },
  { name = "PRODUCTID", type = "text" },
  { name = "NOTEID", type = "text" },
  { name = "CURRENCY", type = "text(3)" },
  { name = "GROSSAMOUNT", type = "decimal(15,2)", key_figure = true },
  { name = "NETAMOUNT", type = "decimal(15,2)", key_figure = true },
  { name = "TAXAMOUNT", type = "decimal(15,2)", key_figure = true },
  { name = "ITEMATPSTATUS", type = "text(1)" },
  { name = "OPITEMPOS", type = "text" },
  { name = "QUANTITY", type = "int", key_figure = true },
  { name = "QUANTITYUNIT", type = "text(3)" },
  { name = "DELIVERYDATE", type = "date" },
"""
ORDER_FIELDS = """
  { name = "SALESORDERID", type = "numc(10)", key = true },
  { name = "CREATEDAT", type = "date" },
  { name = "SALESORG", type = "text(4)", selection = true },
  { name = "CURRENCY", type = "text(3)" },
  { name = "NETAMOUNT", type = "decimal(15,2)", key_figure = true, unit = "CURRENCY" },
  { name = "LIFECYCLESTATUS", type = "text(1)" },
"""
CHANGES = """\
X,0200000000,000010,MZ-FG-R100,,USD,-4999.00,-4374.13,-624.88,I,,-6,EA,2015-02-26
,0200000000,000010,MZ-FG-R100,,USD,5000.00,4375.00,625.00,I,,7,EA,2015-02-26
R,0200000001,000010,MZ-FG-P010,,USD,-1199.00,-1049.13,-149.88,I,,-3,EA,2015-02-15
"""


@pytest.mark.parametrize("settings", ["", "keep_state = true"])
def test_items_arrive_whole_and_their_delta_survives_a_crash(server, deltaq, shared_data, settings):
    Orders(deltaq, "items").define("ABR", settings, ITEM_FIELDS)
    deltaq("subscribe", "dwh", "items")
    deltaq("subscribe", "late", "items")
    deltaq("push", "items", shared_data / "sap-sales" / "SalesOrderItems.csv")

    init = deltaq("pull", "dwh", "--ack").stdout
    assert len(rows_of(init)) == 17818
    assert total(rows_of(init), "NETAMOUNT") == Decimal("31936892.25")

    header = init[:init.index("\n") + 1]
    deltaq("push", "items", "-", stdin=header + CHANGES)
    assert deltaq("pull", "dwh").stdout == header + CHANGES

    server.restart(kill=True)
    assert deltaq("pull", "dwh", "--mode", "repeat").stdout == header + CHANGES
    deltaq("ack", "dwh")
    assert deltaq("pull", "dwh").stdout == header

    late = rows_of(deltaq("pull", "late").stdout)
    assert len(late) == (17817 if settings else 17821)
    assert total(late, "NETAMOUNT") == Decimal("31936892.25") + Decimal("0.87") - Decimal("1049.13")


def test_state_turns_repeated_after_images_into_right_totals(deltaq, shared_data):
    orders = Orders(deltaq).define("AIM", "keep_state = true", ORDER_FIELDS)
    for form in "full", "additive":
        orders.subscribe(form, "--images", form)
    deltaq("push", "orders", shared_data / "sap-sales" / "SalesOrders.csv",
           "--allow-unknown-columns")

    for form, modes in ("full", {"N", "X", ""}), ("additive", {"A"}):
        delta = rows_of(deltaq("pull", form, "--mode", "delta").stdout)
        assert total(delta, "NETAMOUNT") == Decimal("106312971.25")
        assert {row["RECORDMODE"] for row in delta} == modes

    deltaq("subscribe", "emea", "orders", "--where", "SALESORG=EMEA")
    init = rows_of(deltaq("pull", "emea", "--mode", "init").stdout)
    assert len(init) == 1859
    assert total(init, "NETAMOUNT") == Decimal("53968488.65")
