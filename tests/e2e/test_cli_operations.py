"""The commands that define, inspect and destroy."""

import os
import pty

import pytest

from harness.orders import Orders
from harness.stubs import pb
from harness.waiting import PATIENCE


@pytest.fixture
def orders(deltaq):
    return Orders(deltaq).define("ABR", "keep_state = true").subscribe()


def test_a_shown_definition_applies_unchanged(deltaq):
    orders = Orders(deltaq).define(settings='retention = "2d"\ndescription = "Say \\"hi\\""')
    assert "created" in orders.applied.stderr
    shown = deltaq("source", "show", "orders").stdout
    assert deltaq.json("source", "apply", "-", stdin=shown)["outcome"] == "unchanged"
    assert "altered" in orders.define().applied.stderr
    described = deltaq.json("source", "show", "orders")
    assert described["retention_seconds"] == 7 * 86400
    assert described["collect_every_seconds"] is None
    assert [field["name"] for field in described["fields"] if field["key"]] == ["ID"]
    assert [each["name"] for each in deltaq.json("source", "list")["sources"]] == ["orders"]
    assert "keep_sate" in orders.define(settings="keep_sate = true", status=1).applied.stderr
    assert "XYZ" in orders.define("XYZ", status=1).applied.stderr


def test_source_systems_are_apart(deltaq):
    Orders(deltaq).define(env={"DELTAQ_SYSTEM": "erp"})
    assert deltaq.json("source", "list")["sources"] == []
    assert "orders" in deltaq("--system", "erp", "source", "list").stdout


def test_an_impossible_or_conflicting_subscription_is_refused(deltaq):
    Orders(deltaq).define("AIM")
    assert "keep_state" in deltaq("subscribe", "a", "orders", "--images", "full", status=1).stderr
    assert "COLOUR" in deltaq("subscribe", "a", "orders", "--fields", "ID,COLOUR", status=1).stderr
    assert [deltaq.json("subscribe", "a", "orders")["created"] for _ in range(2)] == [True, False]
    deltaq("subscribe", "a", "orders", "--where", "ID=1", status=1)


def test_two_open_ranges_add_up_and_say_so(deltaq, orders):
    orders.push("N,1,1000,1.00", "N,9,1000,1.00")
    done = deltaq("peek", "orders", "--where", "ID>=2", "--where", "ID<=5")
    assert len(done.stdout.splitlines()) == 3 and "write ID=2..5" in done.stderr


def test_every_command_names_what_it_does_not_know(deltaq, orders):
    for command in ["source show", "source delete", "luws", "peek", "collect", "purge", "pull",
                    "ack", "fail", "reset", "requests", "unsubscribe", "subscribe new"]:
        assert "nobody" in deltaq(*command.split(), "nobody", status=1).stderr, command


def test_status_shows_the_backlog(server, deltaq, orders):
    orders.push("N,1,1000,1.00", "N,2,1000,2.00")
    status = deltaq.json("status")
    (source,), (subscription,) = status["sources"], status["subscriptions"]
    assert source.items() >= {"name": "orders", "process": "ABR", "records": 2, "head": 1}.items()
    assert subscription.items() >= {"name": "dwh", "pointer": 0, "pending_luws": 1,
                                    "pending_records": 2, "open_request": None}.items()
    assert source["bytes"] == subscription["pending_bytes"] > 0
    assert status["servers"] == [{"address": server.address, "systems": ["default"]}]
    assert "delta waiting" in deltaq("status").stdout


def test_lists_go_beyond_one_page(server, deltaq, orders):
    orders.push(*(f"N,{each},1000,1.00" for each in range(2500)))
    assert deltaq.json("peek", "orders")["more"]
    assert "--limit" in deltaq("peek", "orders").stderr
    listed = deltaq.json("peek", "orders", "--limit", 2500)
    assert [each["values"]["ID"] for each in listed["records"]] == list(range(2500))
    assert not listed["more"]


def test_peek_and_history_find_records_and_move_no_pointer(deltaq, orders):
    orders.push("N,1,1000,1.00", "N,2,2000,2.00", flags=["--id", "first"])
    orders.pull()
    orders.push("R,1,1000,-1.00")
    assert deltaq("peek", "orders", "--where", "PLANT=1000").stdout == (
        "POSITION  MODE  ID  PLANT  AMOUNT\n"
        "       1  N      1  1000     1.00\n"
        "       2  R      1  1000    -1.00\n")
    assert len(deltaq.json("peek", "orders", "--after", 1)["records"]) == 1
    assert [(each["mode"], each["luw_name"], each["confirmed_by"])
            for each in deltaq.json("history", "orders", 1)["records"]] == [
        ("N", "first", ["dwh"]), ("R", None, [])]
    deltaq("history", "orders", 1, 2, status=1)
    assert orders.subscription()["pending_luws"] == 1


def test_text_cannot_steer_the_terminal_or_bend_a_table(deltaq, orders):
    orders.push("N,1,\x1b[2J,1.00", 'N,2,"a\nb",1.00', "N,3,東京,1.00", "N,4,\u202e,1.00")
    assert deltaq("peek", "orders").stdout.splitlines()[1:] == [
        r"       1  N      1  \x1b[2J         1.00",
        r"       1  N      2  a\nb            1.00",
        r"       1  N      3  東京            1.00",
        r"       1  N      4  \xe2\x80\xae    1.00"]
    assert "\x1b" not in orders.refused("N,\x1b[2J,1000,1.00")


def test_check_finds_failures_and_what_is_too_old(server, deltaq, orders):
    orders.push("N,1,1000,1.00")
    assert deltaq("check", "--max-age", "26h").stdout == ""
    assert "backlog" in deltaq("check", "--max-age", "0s", status=1).stdout
    orders.pull(ack=False)
    deltaq("fail", "dwh", "--message", "no room")
    assert "no room" in deltaq("check", status=1).stdout
    orders.pull()
    assert deltaq.json("check", "--max-age", "0s") == {"ok": True, "problems": []}

    job = {"source": "orders", "job": "nightly"}
    server.stubs.producer.FailExtractor(pb.FailExtractorRequest(**job, message="no table"))
    assert "no table" in deltaq("check", status=1).stdout
    server.stubs.producer.Push(pb.PushRequest(
        luw=pb.Luw(extractor=pb.ExtractorRun(**job, pointer="p-17"))))
    deltaq("check", "--max-age", "26h")
    assert "last success" in deltaq("check", "--max-age", "0s", status=1).stdout
    assert "p-17" in deltaq("status").stdout
    assert deltaq.json("status")["extractors"][0]["error"] == "no table"


def test_a_forced_purge_cuts_off_who_needed_the_records(deltaq, orders):
    orders.push("N,1,1000,1.00")
    assert deltaq.json("purge")["records"] == 0
    purged = deltaq.json("purge", "orders", "--force", "--yes")
    assert (purged["records"], purged["cut_off_subscriptions"]) == (1, ["dwh"])
    assert "Reset it" in deltaq("pull", "dwh", status=1).stderr
    assert "cut off" in deltaq("check", status=1).stdout
    deltaq("reset", "dwh", "--yes")
    assert orders.pull() == ["N,1,1000,1.00"]


def test_nothing_is_destroyed_without_consent(deltaq, orders):
    orders.push("N,1,1000,1.00")
    before = orders.status(), orders.subscription()
    for command in "purge --force", "reset dwh", "unsubscribe dwh", "source delete orders":
        assert "--yes" in deltaq(*command.split(), stdin="y\n", status=1).stderr

    def answer(text, *command):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, text)
        status = deltaq.spawn(*command, stdin=terminal).wait(PATIENCE)
        os.close(keyboard)
        os.close(terminal)
        return status

    assert answer(b"\n", "unsubscribe", "dwh") == 1
    assert "dwh" in deltaq("source", "delete", "orders", "--yes", status=1).stderr
    assert (orders.status(), orders.subscription()) == before
    assert answer(b"y\n", "unsubscribe", "dwh") == 0
    deltaq("source", "delete", "orders", "--yes")
    assert deltaq.json("status")["sources"] == []
