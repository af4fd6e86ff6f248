"""deltaq pull, and the commands that move a subscription."""

import json
import os
import pty
import shutil
import signal
import subprocess
import time

import pytest

from harness.orders import FIELDS, HEADER, Orders, table
from harness.waiting import PATIENCE, wait_until


@pytest.fixture
def orders(deltaq):
    return Orders(deltaq).define("ABR", "keep_state = true").subscribe()


def test_a_pull_chooses_init_repeat_and_delta_by_itself(deltaq):
    orders = Orders(deltaq).define()
    orders.push("N,1,1000,1.00")
    deltaq("subscribe", "dwh", "orders")
    assert "init" in deltaq("pull", "dwh", "--mode", "delta", status=1).stderr
    assert orders.pull(ack=False) == ["N,1,1000,1.00"]
    orders.push("N,2,1000,2.00")
    assert orders.pull() == ["N,1,1000,1.00"]
    assert orders.pull() == ["N,2,1000,2.00"]
    assert deltaq("pull", "dwh").stdout == table()
    assert orders.pull("--mode", "repeat") == ["N,2,1000,2.00"]
    assert "reset" in deltaq("pull", "dwh", "--mode", "init", status=1).stderr
    assert [(each["mode"], each["state"], each["attempt"], each["end"])
            for each in deltaq.json("requests", "dwh")["requests"]] == [
        ("delta", "confirmed", 2, 2), ("init", "confirmed", 2, 1)]


def test_an_init_without_data_skips_the_past(deltaq):
    orders = Orders(deltaq).define()
    orders.push("N,1,1000,1.00")
    deltaq("subscribe", "dwh", "orders")
    assert orders.pull("--mode", "init-no-data") == []
    orders.push("N,2,1000,2.00")
    assert orders.pull() == ["N,2,1000,2.00"]


def test_only_ack_moves_the_pointer_and_fail_leaves_it(deltaq, orders):
    assert deltaq.json("ack", "dwh")["request"] is None
    deltaq("fail", "dwh", status=1)
    orders.push("N,1,1000,1.00")
    orders.pull(ack=False)
    request = deltaq.json("fail", "dwh", "--message", "table is locked")["request"]
    assert "table is locked" in deltaq("status").stdout
    assert orders.subscription()["pending_records"] == 1
    deltaq("ack", "dwh", request + 1, status=1)
    for _ in range(2):
        assert deltaq.json("ack", "dwh", request) == {"request": request, "pointer": 1}


def test_output_that_cannot_be_written_is_never_confirmed(deltaq, orders, tmp_path):
    orders.push("N,1,1000,1.00")
    with open("/dev/full", "w") as full:
        assert deltaq.spawn("pull", "dwh", "--ack", stdout=full).wait(PATIENCE) == 1
    assert "No space" in orders.subscription()["open_request"]["message"]

    reader, writer = os.pipe()
    os.close(reader)
    assert deltaq.spawn("pull", "dwh", "--ack", stdout=writer).wait(PATIENCE) == -signal.SIGPIPE
    os.close(writer)

    (tmp_path / "out" / "orders.csv").mkdir(parents=True)
    deltaq("pull", "dwh", "--ack", "--out", "out", status=1)
    assert os.listdir(tmp_path / "out") == ["orders.csv"]
    assert orders.pull() == ["N,1,1000,1.00"]


def test_several_sources_get_a_file_each_with_their_own_options(deltaq, tmp_path):
    headers = Orders(deltaq, "hdr").define("ABR", "keep_state = true")
    items = Orders(deltaq, "/BIC/ITM").define()
    deltaq("subscribe", "dwh", "hdr", "/BIC/ITM", "--images", "hdr=after",
           "--fields", "hdr=ID, AMOUNT", "--where", "/BIC/ITM.PLANT=2000")
    headers.push("N,1,1000,1.00")
    items.push("N,1,1000,1.00", "N,2,2000,2.00")
    assert "--out" in deltaq("pull", "dwh", status=2).stderr
    assert headers.subscription()["open_request"] is None

    def pulled():
        deltaq("pull", "dwh", "--ack", "--out", "in/box")
        return {file.name: file.read_text() for file in (tmp_path / "in/box").iterdir()}

    assert pulled() == {"hdr.csv": "RECORDMODE,ID,AMOUNT\n,1,1.00\n",
                        "#BIC#ITM.csv": table("N,2,2000,2.00")}
    assert pulled() == {"hdr.csv": "RECORDMODE,ID,AMOUNT\n", "#BIC#ITM.csv": table()}


def test_rows_move_in_and_out_of_a_selection(orders):
    orders.subscribe("plant", "--where", "PLANT=1000..1999", "--images", "after")
    orders.push("N,1,1000,1.00", "N,2,2000,2.00")
    orders.push("X,1,1000,-1.00", ",1,2000,1.00", "X,2,2000,-2.00", ",2,1500,2.00")
    assert orders.pull(subscription="plant") == [",1,1000,1.00", "D,1,,", ",2,1500,2.00"]


def test_full_requests_are_narrowed_and_ended(deltaq, orders):
    orders.push("N,1,1000,1.00", "N,2,2000,2.00")
    # More of them than a subscription may have open.
    for _ in range(9):
        assert orders.pull("--mode", "full", "--where", "ID>1", ack=False) == ["N,2,2000,2.00"]
    assert orders.subscription()["pointer"] == 0

    # As after `| head`.
    reader, writer = os.pipe()
    os.close(reader)
    assert deltaq.spawn("pull", "dwh", "--mode", "full", stdout=writer).wait(PATIENCE) == 1
    os.close(writer)
    assert deltaq.json("requests", "dwh")["requests"][0]["state"] == "failed"
    deltaq("check")


def test_other_formats(deltaq, orders):
    orders.push("N,1,=1+1,1.50")
    assert json.loads(deltaq("pull", "dwh", "--format", "jsonl").stdout) == {
        "RECORDMODE": "N", "ID": 1, "PLANT": "=1+1", "AMOUNT": "1.50"}
    assert "'=1+1" in deltaq("pull", "dwh", "--spreadsheet").stdout


def test_rewind_and_reset_deliver_records_again(deltaq, orders):
    init = deltaq.json("requests", "dwh")["requests"][0]["id"]
    orders.push("N,1,1000,1.00")
    orders.push("X,1,1000,-1.00", ",1,1000,2.00")
    delta = orders.pull()
    assert deltaq.json("rewind", "dwh", "--to", init) == {"pointer": 0}
    assert orders.pull() == delta
    deltaq("reset", "dwh", "--yes")
    assert orders.pull() == ["N,1,1000,2.00"]


def test_a_backlog_reads_with_nulls_after_a_field_is_added(deltaq, orders):
    orders.push("N,1,1000,1.00")
    orders.define("ABR", "keep_state = true", FIELDS + '{ name = "NOTE", type = "text" }')
    assert deltaq("pull", "dwh").stdout == f"{HEADER},NOTE\nN,1,1000,1.00,\n"
    assert "NOTE" in orders.define("ABR", "keep_state = true", status=1).applied.stderr


def test_a_follower_rides_out_a_restart_and_stops_on_a_signal(server, deltaq, orders):
    follower = deltaq.spawn("pull", "dwh", "--follow", "--ack", stdout=subprocess.PIPE)
    orders.push("N,1,1000,1.00")
    wait_until(lambda: orders.subscription()["pointer"] == 1)
    server.restart(kill=True)
    orders.push("N,2,1000,2.00")
    wait_until(lambda: orders.subscription()["pointer"] == 2)
    follower.terminate()
    assert follower.communicate(timeout=PATIENCE)[0] == table("N,1,1000,1.00", "N,2,1000,2.00")
    assert follower.returncode == 0


def test_a_follower_keeps_the_files_of_every_request(deltaq, orders, tmp_path):
    deltaq.spawn("pull", "dwh", "--follow", "--ack", "--out", "out")
    for number in 1, 2:
        orders.push(f"N,{number},1000,1.00")
        wait_until(lambda: orders.subscription()["pointer"] == number)
    assert [file.read_text() for file in sorted(tmp_path.glob("out/*/orders.csv"))] == [
        table("N,1,1000,1.00"), table("N,2,1000,1.00")]


def test_a_follower_that_is_ahead_of_a_restored_server_stops(new_server, new_cli, tmp_path):
    server = new_server(data=tmp_path / "data").start()
    deltaq = new_cli(server)
    orders = Orders(deltaq).define().subscribe()
    deltaq("backup", "copy")
    follower = deltaq.spawn("pull", "dwh", "--follow", "--ack", stdout=subprocess.DEVNULL)
    orders.push("N,1,1000,1.00")
    wait_until(lambda: orders.subscription()["pointer"] == 1)
    server.stop()
    shutil.rmtree(server.data)
    server.data = tmp_path / "copy"
    server.start()
    assert follower.wait(PATIENCE) == 1


def test_a_long_pull_shows_its_progress_on_a_terminal_only(deltaq, orders):
    orders.push(*(f"N,{each},1000,1.00" for each in range(10_000)))
    screen, terminal = pty.openpty()
    pull = deltaq.spawn("pull", "dwh", stdout=subprocess.PIPE, stderr=terminal)
    # The pull waits on its full pipe, for longer than the bar does.
    assert len(pull.stdout.read(100)) == 100
    time.sleep(0.4)
    pull.communicate(timeout=PATIENCE)
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "pulling dwh [#" in shown and "\r\x1b[Kdelta request" in shown
    assert "\x1b" not in deltaq("pull", "dwh").stderr
