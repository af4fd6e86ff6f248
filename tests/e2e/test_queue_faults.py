"""Faults that users have reported of other queues, retold with the deltaq program."""

import contextlib
import socket
import subprocess
import threading

import pytest

from harness.orders import HEADER, Orders, rows_of, table, total
from harness.stubs import pb
from harness.waiting import PATIENCE, wait_until


def inserts(ids, amount="1.00"):
    return [f"N,{each},1000,{amount}" for each in ids]


def push_each(server, ids):
    """One LUW an id, without a process for each."""
    for each in ids:
        rows = pb.Rows(rows=[pb.Row(mode="N", values=[str(each), "1000", "1.00"])])
        server.stubs.producer.Push(
            pb.PushRequest(luw=pb.Luw(records=[pb.Records(source="orders", rows=rows)])),
            timeout=PATIENCE)


class ReplyLoser:
    """A relay that goes deaf to the server when the client sends `marker`, until it is mended."""

    def __init__(self, server, marker):
        host, port = server.address.split(":")
        self._server = host, int(port)
        self._marker = marker
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def mend(self):
        """Breaks the connections so far, and relays later ones faithfully."""
        broken, self._sockets, self._marker = self._sockets, [], None
        for each in broken:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.mend()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(self._server)
                self._sockets += [client, server]
                deaf = threading.Event()
                for ends in (client, server, deaf, True), (server, client, deaf, False):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink, deaf, from_client):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if from_client and self._marker and self._marker in data:
                    deaf.set()
                if from_client or not deaf.is_set():
                    sink.sendall(data)


@pytest.fixture
def orders(deltaq):
    return Orders(deltaq).define("ABR", 'retention = "0s"').subscribe()


def test_a_push_whose_reply_is_lost_counts_once_after_a_purge_and_a_restart(
        server, deltaq, orders, tmp_path):
    (tmp_path / "five.csv").write_text(table("N,1,LOST,5.00"))
    with contextlib.closing(ReplyLoser(server, b"LOST")) as relay:
        push = deltaq.spawn("push", "orders", "five.csv", "--server", relay.address,
                            stderr=subprocess.PIPE)
        assert orders.pull("--wait", f"{PATIENCE}s") == ["N,1,LOST,5.00"]
        deltaq("purge")
        assert orders.status()["records"] == 0
        server.restart(kill=True)
        relay.mend()
        assert "already stored: 1 record as LUW 1" in push.communicate(timeout=PATIENCE)[1]
    assert push.returncode == 0
    assert orders.pull() == []


def test_a_push_that_is_given_up_says_that_its_outcome_is_unknown(server, deltaq, orders, tmp_path):
    (tmp_path / "five.csv").write_text(table("N,1,LOST,5.00"))
    with contextlib.closing(ReplyLoser(server, b"LOST")) as relay:
        push = deltaq.spawn("push", "orders", "five.csv", "--server", relay.address,
                            "--retry-for", "1s", stderr=subprocess.PIPE)
        wait_until(lambda: orders.status()["head"] == 1)
    assert "the outcome is unknown" in push.communicate(timeout=PATIENCE)[1]
    assert push.returncode == 3


def test_positions_go_on_after_a_purge_and_a_restart(server, deltaq, orders):
    push_each(server, range(50))
    assert len(orders.pull()) == 50
    deltaq("purge")
    assert orders.status()["luws"] == 0
    server.restart(kill=True)
    assert orders.push("N,50,1000,1.00")["position"] == 51
    assert orders.pull() == inserts([50])


def test_clean_up_keeps_what_the_slowest_subscription_needs(server, deltaq, orders):
    orders.subscribe("slow")
    push_each(server, range(1, 101))
    orders.pull()
    orders.pull("--through", 20, subscription="slow")
    deltaq("purge")
    assert orders.status()["held_by"] == "slow"
    assert 80 <= orders.status()["luws"] < 100
    assert orders.subscription("slow")["pending_luws"] == 80
    assert orders.pull(subscription="slow") == inserts(range(21, 101))


def test_what_a_limited_delta_leaves_comes_next(server, orders):
    push_each(server, range(30))
    assert orders.pull("--max-luws", 10) == inserts(range(10))
    assert orders.pull("--max-records", 5) == inserts(range(10, 15))
    assert orders.pull() == inserts(range(15, 30))


def test_of_two_overlapping_jobs_one_is_refused_or_fenced(deltaq, orders):
    records = inserts(range(20_000))
    orders.push(*records)
    # The first job stalls on its full pipe.
    first = deltaq.spawn("pull", "dwh", "--ack", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert first.stdout.readline() == HEADER + "\n"
    request = orders.subscription()["open_request"]["id"]
    assert str(request) in deltaq("pull", "dwh", "--mode", "delta", status=1).stderr

    assert orders.pull("--mode", "repeat", ack=False) == records
    first.communicate(timeout=PATIENCE)
    assert first.returncode == 1
    assert orders.subscription()["pointer"] == 0
    deltaq("ack", "dwh", request, "--attempt", 1, status=1)
    deltaq("ack", "dwh", request, "--attempt", 2)
    assert orders.pull() == []


def test_a_full_load_leaves_the_delta_alone(deltaq):
    orders = Orders(deltaq).define("ABR", "keep_state = true").subscribe()
    orders.push(*inserts(range(3)))
    assert orders.pull("--mode", "full") == inserts(range(3))
    assert orders.pull() == inserts(range(3))


def test_a_row_that_changes_during_a_broken_init_counts_once(deltaq):
    orders = Orders(deltaq).define("ABR", "keep_state = true")
    orders.push(*inserts(range(20_000)))
    deltaq("subscribe", "dwh", "orders")
    init = deltaq.spawn("pull", "dwh", "--ack", stdout=subprocess.PIPE)
    assert len([init.stdout.readline() for _ in range(400)][-1]) > 0
    orders.push("X,20,1000,-1.00", ",20,1000,8.00")
    init.kill()
    init.wait()

    deltaq("pull", "dwh", "--mode", "delta", status=1)
    repeated, delta = orders.pull(), orders.pull()
    assert repeated == inserts(range(20_000))
    assert total(rows_of(table(*repeated, *delta))) == 20_007


def test_a_null_key_is_refused_by_name(orders):
    assert "line 3, field ID" in orders.refused("N,1,1000,1.00", "N,,1000,1.00")
    assert orders.pull() == []
