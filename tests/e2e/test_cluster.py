"""Ownership among several servers on PostgreSQL."""

import os
import subprocess
import time

import grpc
import pytest

from harness.cluster import owner_among, patiently, placement, without
from harness.stubs import reason_of, refusal
from harness.waiting import PATIENCE, wait_until
from harness.wire import Wire, ids_in


@pytest.fixture
def servers(new_server, database):
    """The first owns the default system, which has a subscription ready for deltas."""
    started = [new_server(store=database.url).start() for _ in range(2)]
    Wire(started[0].stubs).set_up()
    return started


def named_owner(server, system=""):
    return refusal("NOT_OWNER", Wire(server.stubs, system=system).push, [0]).owner


def test_a_stock_client_is_told_the_owners_advertised_address(new_server, database):
    new_server(store=database.url, flags=["--advertise", "first.invalid:7407"]).start()
    other = new_server(store=database.url).start()
    with pytest.raises(grpc.RpcError) as caught:
        Wire(other.stubs).define()
    assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
    assert "first.invalid:7407" in caught.value.details()
    assert named_owner(other) == "first.invalid:7407"


def test_a_server_that_joins_gets_its_share_with_the_data(new_server, database):
    first = new_server(store=database.url).start()
    systems = ["crm", "erp", "shop"]
    for number, system in enumerate(systems):
        Wire(first.stubs, system=system).set_up().push([number])

    both = [first, new_server(store=database.url).start()]
    for each in both:
        wait_until(lambda: [len(owned) for owned in placement(each).values()] == [2, 2])
    for number, system in enumerate(systems):
        owner = owner_among(both, system)
        assert patiently(Wire(owner.stubs, system=system).pull) == [number]
        assert named_owner(*without(both, owner), system) == owner.address


def test_a_new_system_goes_to_the_server_with_the_fewest_and_all_know_it_at_once(servers):
    first, second = servers
    refusal("UNKNOWN_SYSTEM", Wire(first.stubs, system="erp").push, [1])
    assert refusal("NOT_OWNER", Wire(first.stubs, system="erp").define).owner == second.address
    Wire(second.stubs, system="erp").define()


def test_a_stopping_server_hands_over_without_waiting_for_its_lease(servers, database):
    first, second = servers
    Wire(first.stubs).push([1])
    request = Wire(first.stubs).open()
    first.stop()
    assert database.sql("SELECT address FROM deltaq.servers") == [(second.address,)]
    assert ids_in(patiently(lambda: list(Wire(second.stubs).read(request)))) == [1]


def test_a_deposed_owner_neither_commits_nor_answers_that_nothing_is_new(servers):
    first, second = servers
    old = Wire(first.stubs)
    waiting = old.start_waiting()
    assert old.open() is None
    first.pause()
    patiently(Wire(second.stubs).push, [1])

    # These lie in its socket when it wakes.
    asking = old.start("Open", subscription="dwh")
    deleting = old.start("DeleteSubscription", subscription="dwh")
    first.resume()
    for call in waiting, asking, deleting:
        assert call.exception().code() == grpc.StatusCode.UNAVAILABLE
    assert patiently(Wire(second.stubs).pull) == [1]
    wait_until(lambda: placement(first).get(second.address) == ["default"])


def test_nothing_changes_hands_while_the_machine_is_busy_or_stands_still(servers):
    first, second = servers
    waiting = Wire(first.stubs).start_waiting()
    burners = [subprocess.Popen(["timeout", "4", "sha256sum", "/dev/zero"])
               for _ in range(4 * len(os.sched_getaffinity(0)))]
    for burner in burners:
        burner.wait()

    # Both leases run out, and the other server is the first to notice.
    for server in servers:
        server.pause()
    time.sleep(2.2)
    second.resume()
    assert named_owner(second) in ("", first.address)
    first.resume()
    wait_until(lambda: named_owner(second) == first.address)

    Wire(first.stubs).push([1])
    assert waiting.result().HasField("request")
    assert "serving source system" not in second.log


def test_an_owner_whose_claim_is_void_reloads_though_its_lease_runs(servers, database):
    wire = Wire(servers[0].stubs)
    database.sql("UPDATE deltaq.systems SET token = 1")
    with pytest.raises(grpc.RpcError) as caught:
        wire.open()
    assert reason_of(caught.value) in ("NOT_OWNER", "UNAVAILABLE")
    assert patiently(wire.push, [1]).position == 1


def test_the_cli_finds_the_owner_and_follows_it(servers, new_cli):
    first, second = servers
    new_cli(second)("push", "orders", "-", stdin="ID,NOTE,AMOUNT\n1,a,1\n")
    deltaq = new_cli(first, second)
    following = deltaq.spawn("pull", "dwh", "--follow", "--ack", stdout=subprocess.DEVNULL)

    def confirmed():
        return deltaq.json("status")["subscriptions"][0]["pointer"]

    wait_until(lambda: confirmed() == 1)
    wait_until(lambda: all(each.address in deltaq("status").stdout for each in servers))

    first.pause()
    deltaq("push", "orders", "-", stdin="ID,NOTE,AMOUNT\n2,b,1\n")
    deltaq = new_cli(second)
    wait_until(lambda: confirmed() == 2)
    assert following.poll() is None


def test_service_returns_by_itself_after_the_database_crashes(servers, postgres):
    wire = Wire(servers[0].stubs)
    wire.push([1])
    postgres.stop("immediate")
    with pytest.raises(grpc.RpcError) as caught:
        wire.open()
    assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
    postgres.start()

    def push():
        return Wire(owner_among(servers).stubs).push([2])

    assert patiently(push).position == 2
    assert patiently(lambda: Wire(owner_among(servers).stubs).pull()) == [1, 2]


def test_the_primary_is_found_among_several_hosts_and_risks_are_logged(new_server, database):
    url = f"postgresql://postgres:hunter2@%2Fnonexistent,127.0.0.1:{database.port}/{database.name}"
    server = new_server(store=url).start()
    Wire(server.stubs).define()
    assert "no synchronous standby" in server.log
    assert "hunter2" not in server.log


def test_a_database_that_cannot_be_opened_ends_the_start(new_server, database):
    server = new_server(store=database.url.replace("postgres@", "nobody:hunter2@"))
    assert not server.try_start()
    assert server.process.wait(PATIENCE) == 1
    assert "nobody" in server.log and "hunter2" not in server.log
