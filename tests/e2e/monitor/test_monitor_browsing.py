"""Records, LUWs and requests in the monitor, in a browser."""

import contextlib

from selenium.webdriver.common.keys import Keys

from harness.orders import FIELDS, Orders
from harness.stubs import pb
from harness.waiting import wait_until
from harness.wire import Wire


def expect_column(browser, table, index, *wanted):
    wait_until(lambda: [row[index] for row in browser.rows(table)] == [*wanted],
               f"{wanted} in {table}")


@contextlib.contextmanager
def screen(browser, width):
    browser.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
        "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False})
    try:
        yield
    finally:
        browser.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def boxes(browser, selector):
    return browser.driver.execute_script(
        "return [...document.querySelectorAll(arguments[0])]"
        ".map((e) => e.getBoundingClientRect().toJSON())", selector)


def push_rows(wire, source, *rows):
    wire.call("Push", luw=pb.Luw(records=[pb.Records(
        source=source, rows=pb.Rows(rows=[pb.Row(values=values) for values in rows]))]))


def test_an_open_queue_shows_new_records_fields_and_confirmations(browser, server, deltaq):
    orders = Orders(deltaq).define().subscribe()
    orders.push("N,1,1000,1.00")
    browser.open(server, "sources/orders")
    expect_column(browser, "Records", -1, "–")
    browser.press("/", "typed")
    orders.pull()
    orders.push("N,2,1000,2.00")
    orders.define(fields=FIELDS + '{ name = "NOTE", type = "text" }')
    expect_column(browser, "Records", -1, "dwh", "–")
    browser.expect("NOTE", "th")
    browser.expect("NOTE", "option")
    assert browser.focused.get_property("value") == "typed"


def test_filters_all_hold_and_judge_the_values_that_are_shown(browser, server, deltaq):
    orders = Orders(deltaq).define("AIMD", "keep_state = true")
    orders.push(",1,1000,10.00", ",2,1000,-20.00", ",3,1000,30.00", ",4,1000,40.00")
    orders.push(",1,1000,11.00", "D,2,,", "D,3,,")
    browser.open(server, "sources/orders?where=ID,GE,2,&where=ID,LE,3,")
    expect_column(browser, "Records", 2, "2", "3", "2", "3")
    browser.open(server, "sources/orders?where=AMOUNT,LT,0,")
    expect_column(browser, "Records", 4, "-20.00", "-20.00")
    browser.click("Images")
    expect_column(browser, "Records", 4, "-20.00", "-10.00", "-30.00")


def test_only_those_who_received_a_change_have_confirmed_it(browser, server, deltaq):
    orders = Orders(deltaq).define("AIMD", "keep_state = true").subscribe("all")
    orders.subscribe("north", "--where", "PLANT=1000").subscribe("south", "--where", "PLANT=2000")
    orders.subscribe("widened", "--where", "PLANT=3000")
    orders.push(",1,1000,1.00")
    deltaq("subscribe", "late", "orders")
    orders.pull("--mode", "init-no-data", subscription="late")
    deltaq("subscribe", "widened", "orders", "--alter")
    deltaq("pull", "widened", "--accept-changes", "--out", "widened", "--ack")
    orders.push(",1,2000,1.00")
    orders.push(",1,2000,2.00")
    for name in "all", "north", "south", "late", "widened":
        orders.pull(subscription=name)
    orders.define("AIMD", "keep_state = true", FIELDS.replace(
        '"PLANT"', '"WERKS", renamed_from = "PLANT"'))
    deltaq("pull", "north", "--accept-changes", "--out", "north", "--ack")
    browser.open(server, "sources/orders?key=1")
    expect_column(browser, "Records", -1, "all, north", "all, late, north, south, widened",
                  "all, late, south, widened")


def test_all_that_hold_up_clean_up_are_named_within_the_scope(browser, new_server, new_cli):
    server = new_server(config="".join(
        f'[[tokens]]\nname = "{name}"\nsecret = "the-secret-of-{name}"\nroles = ["admin"]\n{scope}'
        for name, scope in (("everything", ""), ("sources", 'sources = ["*"]')))).start()
    wire = Wire(server.stubs, "the-secret-of-everything")
    for name in "ahead", "bi", "dwh", "lake":
        wire.set_up(subscription=name)
    wire.push([1])
    wire.pull("ahead")
    deltaq = new_cli(server)
    for token, holders, names in (("everything", "bi, dwh, lake", ["bi", "dwh", "lake"]),
                                  ("sources", "outside this token's scope", [])):
        flags = "--token", f"the-secret-of-{token}"
        assert deltaq("status", *flags).stdout.splitlines()[1].endswith(holders)
        source, = deltaq.json("source", "list", *flags)["sources"]
        assert (source["holders"], source["subscriptions_out_of_scope"]) == (names, 4 * (not names))

        browser.open(server, "sources")
        wait_until(lambda: browser.texts("#token:focus"), "the sign-in form")
        browser.press(flags[1], Keys.ENTER)
        expect_column(browser, "Queues", 4, holders)
        browser.click("orders")
        browser.expect(f"clean-up waits for {holders}", ".tiles")
        expect_column(browser, "Records", -1, "ahead" if names else holders)
        if names:
            browser.click("lake")
            browser.expect("Holds up clean-up of1 queue", ".tiles")
        browser.click("sign-out", by="id")


def test_effects_are_shown_for_a_chosen_time(browser, server, deltaq):
    orders = Orders(deltaq).define(
        fields=FIELDS.replace("key_figure", 'unit = "PLANT", key_figure'))
    orders.subscribe("dwh", "--where", "PLANT=EUR")
    orders.push("N,1,EUR,1234.50", "N,2,<b>,7.00")
    browser.open(server, "sources/orders?tab=LUWs&since=2020-01-01T00:00")
    expect_column(browser, "LUWs", 5, "AMOUNT +7.00 <b>AMOUNT +1,234.50 EUR")
    orders.push("R,1,EUR,-1234.50", "N,3,EUR,4.25")
    browser.expect("AMOUNT -1,230.25 EUR", "td")
    browser.open(server, "sources/orders?tab=LUWs&until=2020-01-01T00:00")
    browser.expect("No LUWs here")
    browser.click("Records")
    browser.expect("No retained record matches")
    browser.click("Any time")
    expect_column(browser, "Records", 2, "1", "2", "1", "3")

    orders.pull()
    browser.open(server, "subscriptions/dwh")
    expect_column(browser, "Requests", -2, "AMOUNT +4.25 EUR", "none")
    browser.driver.execute_script("document.getElementById('since').value = '2999-01-01T00:00'")
    browser.click("show-period", by="id")
    browser.expect("No request was opened in this time")
    browser.click("Yesterday")
    today = browser.driver.execute_script("return document.getElementById('today').href")
    assert browser.driver.current_url.endswith(f"until={today.split('since=')[1]}")


def test_the_change_of_a_wide_row_is_in_view(browser, server):
    wire = Wire(server.stubs)
    wire.call("ApplySource", source=pb.DataSource(
        name="wide", process="AIM", keep_state=True, fields=[
            pb.Field(name=f"A_FIELD_NAME_{number}", type="text", key=number == 0)
            for number in range(17)]))
    for last in "was this", "is that":
        push_rows(wire, "wide", ["7", *["a value of some length"] * 15, last])
    with screen(browser, 1280):
        browser.open(server, "sources/wide?key=7")
        browser.expect("is that", "ins")
        assert all(0 < box["left"] and box["right"] <= 1280
                   for box in boxes(browser, "del, ins, td:last-child"))


def test_nothing_spills_on_a_phone(browser, server):
    wire = Wire(server.stubs)
    source, name, key = "s" * 60, "n" * 60, "k" * 1500
    error = "the target refuses " + "x" * 300 + " and that is the end"
    wire.call("ApplySource", source=pb.DataSource(
        name=source, process="AIM", keep_state=True, description="d" * 200, fields=[
            pb.Field(name="K" * 60, type="text", key=True),
            pb.Field(name="NOTE", type="text", description="d" * 500)]))
    wire.subscribe(name, [source])
    for note in "a\n" * 50, "b\n" * 5000:
        push_rows(wire, source, [key, note])
    request = wire.open(name)
    wire.call("Fail", subscription=name, request=request.id, message=error)
    wire.call("FailExtractor", source=source, job="j" * 60, message=error)
    with screen(browser, 360):
        for route, text in (
                ("", error), ("sources", source), (f"sources/{source}", "Changed"),
                (f"sources/{source}?key={key}", "unchanged"),
                (f"sources/{source}?tab=LUWs", "none"),
                (f"sources/{source}?tab=Fields", "d" * 500), ("subscriptions", "Pending LUWs"),
                (f"subscriptions/{name}", "Net effect"), ("extractors", error),
                ("servers", "Version")):
            browser.open(server, route)
            browser.expect(text, "main")
            assert browser.driver.execute_script(
                "return document.documentElement.scrollWidth") <= 360, route
            assert all(box["height"] < 400 for box in boxes(browser, "td, .chip")), route
            assert browser.driver.execute_script(
                "return [...document.querySelectorAll('.message, .scroller')]"
                ".every((e) => e.scrollWidth <= e.clientWidth)"), route
            assert all(box["width"] > 200 for box in boxes(browser, ".message")), route
