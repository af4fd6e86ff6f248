"""The monitor as an operator uses it, in a browser."""

import pytest
from selenium.webdriver.common.keys import Keys

from harness.stubs import pb
from harness.waiting import wait_until
from harness.wire import Wire
from web_client import metrics

MARKUP = "<script>document.title = 'ran'</script><img src=x>"


@pytest.fixture
def wire(server):
    return Wire(server.stubs)


def test_a_stuck_subscription_is_found_with_its_failed_requests_message(browser, server, wire):
    wire.set_up().set_up(subscription="lake").push([1, 2, 3])
    wire.pull("dwh")
    request = wire.open("lake")
    wire.call("Fail", subscription="lake", request=request.id, attempt=request.attempt,
              message=f"the table is locked {MARKUP}")

    browser.open(server)
    browser.expect("1 problem", ".heading")
    assert browser.texts("[aria-label='Needs attention'] a") == ["lake"]
    assert browser.rows("Queues")[0][2:5] == ["3", "", "lake"]
    assert [row[:2] for row in browser.rows("Subscriptions")] == [
        ["dwh", "Up to date"], ["lake", "Failed"]]

    browser.click("lake")
    failed, init = wait_until(lambda: browser.rows("Requests"))
    assert failed[:3] == [str(request.id), "Failed", "delta"]
    assert failed[-1] == f"the table is locked {MARKUP}"
    assert init[1:3] == ["Confirmed", "init"]

    wire.pull("lake")
    browser.expect("Up to date", ".heading")


def test_a_record_that_holds_markup_is_shown_as_plain_text(browser, server, wire):
    wire.set_up().push([2**63 - 1], note=MARKUP)
    browser.open(server, "sources/orders")
    row, = wait_until(lambda: browser.rows("Records"))
    assert row[:5] == ["1", "New", "9223372036854775807", MARKUP, "1"]
    assert browser.texts("main script, main img") == []
    assert browser.driver.title == "orders · deltaq"


def test_a_source_in_a_namespace_has_its_page(browser, server, wire):
    wire.set_up("/BIC/ORDERS").push([7], source="/BIC/ORDERS")
    browser.open(server, "sources")
    browser.click("/BIC/ORDERS")
    browser.click("7")
    browser.expect("History of key 7")
    assert browser.texts("h1") == ["/BIC/ORDERS"]
    assert [row[2] for row in browser.rows("Records")] == ["ID 7NOTE AMOUNT 1"]


def test_images_are_shown_as_exact_differences_by_key_and_by_filter(browser, server, wire):
    wire.call("ApplySource", source=pb.DataSource(name="items", process="ABR", fields=[
        pb.Field(name="ID", type="text", key=True), pb.Field(name="PLANT", type="text"),
        pb.Field(name="NETWR", type="decimal(38,2)", key_figure=True)]))
    large = "123456789012345678901234567890"
    for luw in ([("N", "a&b,c", "1000", f"{large}.10"), ("N", "other", "1000", "5.00")],
                [("X", "a&b,c", "1000", f"-{large}.10"), ("R", "other", "1000", "-5.00"),
                 ("", "a&b,c", "2000", f"{large}.05")]):
        rows = pb.Rows(rows=[pb.Row(mode=mode, values=values) for mode, *values in luw])
        wire.call("Push", luw=pb.Luw(records=[pb.Records(source="items", rows=rows)]))

    def shows(*wanted):
        wait_until(lambda: [row[1] for row in browser.rows("Records")] == [*wanted], str(wanted))

    browser.open(server, "sources/items")
    shows("New", "New", "Changed", "Deleted")
    assert browser.texts("del") == ["1000", f"{large}.10"]
    assert browser.texts("ins") == ["2000", f"{large}.05"]
    assert browser.texts(".difference small") == ["-0.05"]
    assert browser.rows("Records")[3][4] == "5.00"

    browser.click("a&b,c")
    shows("New", "Changed")
    browser.click("Images")
    shows("N New", "X Before", " After")
    assert browser.rows("Records")[1][4] == f"-{large}.10"

    browser.click("Records")
    shows("New", "New", "Changed", "Deleted")
    browser.press("/", "other", Keys.ENTER)
    shows("New", "Deleted")
    browser.open(server, "sources/items?where=NETWR,EQ,much,")
    browser.expect("much", ".empty")
    browser.click("LUWs")
    wait_until(lambda: [row[3] for row in browser.rows("LUWs")] == ["2", "3"])


def test_one_of_a_thousand_queues_is_reached_by_keyboard(browser, server, wire):
    fields = [pb.Field(name="ID", type="int", key=True)]
    for definition in [wire.start("ApplySource", source=pb.DataSource(
            name=f"queue_{number:04}", process="AIM", fields=fields)) for number in range(1001)]:
        definition.result()
    assert sum(name.startswith("deltaq_retained_records") for name in metrics(server)) == 1001

    browser.open(server, "sources")
    browser.expect("1,001 of 1,001")
    assert len(browser.rows("Queues")) == 50
    browser.press("/", "1000")
    browser.expect("1 of 1,001")
    wire.define("queue_later")
    browser.expect("1 of 1,002")
    assert browser.focused.get_property("value") == "1000"
    for _ in range(10):
        browser.press(Keys.TAB)
        if browser.focused.text == "queue_1000":
            break
    browser.press(Keys.ENTER)
    browser.expect("No records yet")
    assert browser.focused.text == "queue_1000"


def test_extractors_and_source_systems_are_shown(browser, server):
    wire = Wire(server.stubs, system="erp")
    wire.define()
    wire.call("Push", luw=pb.Luw(
        extractor=pb.ExtractorRun(source="orders", job="nightly", pointer="2026-03-01",
                                  retained_log_bytes=3 << 30)))
    wire.call("FailExtractor", source="orders", job="nightly", message="no route to host")

    browser.open(server, "servers")
    browser.click("erp")
    browser.click("Extractor of orders")
    row, = wait_until(lambda: browser.rows("Extractors"))
    assert row[:4] == ["orders", "nightly", "Failed", "2026-03-01"]
    assert "3.0 GiB" in row
    assert row[-1].endswith("no route to host")


def test_an_empty_a_wrong_and_a_lost_server_say_what_to_do(browser, server):
    browser.open(server)
    browser.expect("deltaq source apply", ".empty")
    browser.open(server, "subscriptions/absent")
    browser.expect("absent", ".empty")
    server.stop()
    browser.expect("does not answer", "[role=alert]")
    browser.click("Extractors")
    browser.expect("No extractor has run")
    assert "does not answer" in browser.texts("[role=alert]")[0]
    server.start()
    browser.expect("Live", "#top")
    assert browser.texts("[role=alert]") == [""]


def test_the_page_asks_for_a_token_and_obeys_its_role_and_scope(browser, new_server):
    server = new_server(config="".join(
        f'[[tokens]]\nname = "{role}"\nsecret = "the-secret-of-{role}"\nroles = ["{role}"]\n{scope}'
        for role, scope in (("admin", ""), ("producer", ""), ("monitor", 'sources = ["orders"]'))
    )).start()
    Wire(server.stubs, "the-secret-of-admin").set_up().define("salaries")

    def sign_in(token):
        wait_until(lambda: browser.texts("#token:focus"), "the sign-in form")
        browser.press(token, Keys.ENTER)

    browser.open(server, "sources")
    sign_in("a-wrong-secret")
    browser.expect("does not know that token")
    sign_in("the-secret-of-producer")
    browser.expect("needs the role monitor")
    browser.click("sign-out", by="id")
    sign_in("the-secret-of-monitor")
    assert [row[0] for row in wait_until(lambda: browser.rows("Queues"))] == ["orders"]
    assert "secret" not in browser.driver.current_url
