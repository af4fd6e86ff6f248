"""A server that runs out of room refuses pushes, does all else, and recovers by itself."""

import resource

import pytest

from filling import fill, try_push
from harness.stubs import refusal
from harness.waiting import PATIENCE, wait_until
from harness.wire import Wire


@pytest.fixture
def server(new_server, tmp_path):
    return new_server(data=tmp_path / "data", config='[rocksdb]\nmax_bytes = "4MiB"').start()


@pytest.fixture
def wire(server):
    return Wire(server.stubs).set_up()


def test_the_refusal_names_who_holds_data_back_and_pushes_resume_once_it_has_loaded(wire, deltaq):
    wire.subscribe("laggard")
    wire.pull("laggard")
    refused, _ = fill(wire)
    assert refused > 10
    assert wire.pull("dwh") == [*range(refused)]
    assert wire.call("Purge").removed.luws == 0
    refused, error = fill(wire, refused)
    assert "Subscription laggard holds back" in error.details()

    (deltaq.folder / "late.csv").write_text(f"ID,NOTE,AMOUNT\n{refused + 1},late,1\n")
    late = deltaq.spawn("push", "orders", "late.csv", "--retry-for", "1h")
    assert wire.pull("laggard")[:refused] == [*range(refused)]
    wait_until(lambda: not try_push(wire, refused), "room for a push")
    assert late.wait(PATIENCE) == 0
    assert sorted(wire.pull("dwh"))[-2:] == [refused, refused + 1]


def test_a_forced_purge_makes_room_and_cuts_off_who_needed_the_records(wire):
    refused, _ = fill(wire)
    assert wire.call("Purge", source="orders", force=True).cut_off_subscriptions == ["dwh"]
    wait_until(lambda: not try_push(wire, refused), "room for a push")
    refusal("CUT_OFF", wire.open)


def test_a_server_starts_within_its_reserve_and_delivers_what_it_has(server, wire, deltaq):
    wire.push([1, 2])
    server.config = '[rocksdb]\nreserve_bytes = "1000TiB"'
    wire = Wire(server.restart().stubs)
    (deltaq.folder / "more.csv").write_text("ID,NOTE,AMOUNT\n3,more,1\n")
    refused = deltaq("push", "orders", "more.csv", "--retry-for", "0s", status=1).stderr
    assert "Subscription dwh holds back" in refused and "unknown" not in refused
    assert deltaq.json("status")["store"]["full"]
    assert "full" in deltaq("check", status=1).stdout

    assert wire.pull() == [1, 2]
    wait_until(lambda: deltaq.json("status")["sources"][0]["records"] == 0,
               "confirmed records to go before their retention has passed")
    assert wire.pull() == []


@pytest.mark.parametrize("file_bytes", [0, 160_000])
def test_a_write_that_the_kernel_refuses_is_never_acknowledged_and_pushes_resume(
        new_server, tmp_path, file_bytes):
    server = new_server(data=tmp_path / "data").start()
    wire = Wire(server.stubs).set_up()
    assert not try_push(wire, 0)
    usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (file_bytes, usual[1]))
    failed = next(key for key in range(1, 10) if try_push(wire, key))

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
    wait_until(lambda: not try_push(wire, failed), "pushes to resume")
    assert Wire(server.restart(kill=True).stubs).pull() == [*range(failed + 1)]
