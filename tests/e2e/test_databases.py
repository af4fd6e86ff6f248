"""A cluster on several PostgreSQL databases, and moves of source systems between them."""

import contextlib
import itertools

import grpc
import pytest

from harness.cluster import owner_among, patiently, placement
from harness.moves import STEPS, Gate, grants_claim, install_gates, settled_holder
from harness.stubs import pb, refusal
from harness.waiting import wait_until
from harness.wire import Wire, ids_in, luw


@pytest.fixture
def databases(two_postgres):
    return {name: postgres.create_database() for name, postgres in two_postgres.items()}


@pytest.fixture
def server(new_server, databases):
    """It has both databases. The default system is in main, and is ready for deltas."""
    started = new_server(store=databases["main"].url, config="threads = 2").start()
    Wire(started.stubs).set_up(process="AIMD", keep_state=True).call(
        "AddDatabase", name="second", url=databases["second"].url)
    return started


def described(server):
    return {each.name: each for each in Wire(server.stubs).call("DescribeServer").databases}


def holdings(server):
    return {name: list(each.systems) for name, each in described(server).items()}


def state_of(wire):
    return sorted(ids_in(wire.read(wire.open(mode=pb.REQUEST_MODE_FULL))))


def in_second(server, system):
    wire = Wire(server.stubs, system=system).set_up()
    assert wire.call("MoveSystem", database="second").moved
    return wire


def test_a_system_moves_there_and_back_with_its_queue_state_and_open_request(
        server, databases, new_cli):
    deltaq, wire = new_cli(server), Wire(server.stubs)
    wire.push([1, 2])
    request = wire.open()
    moved = deltaq.json("database", "move", "--to", "second")
    assert moved["moved"] and moved["copied_bytes"] > 0
    assert not deltaq.json("database", "move", "--to", "second")["moved"]
    assert deltaq.json("status")["databases"] == [
        {"name": "main", "systems": [], "trouble": None},
        {"name": "second", "systems": ["default"], "trouble": None}]
    assert ["second", "default", "ok"] in map(str.split, deltaq("status").stdout.splitlines())
    assert ids_in(wire.read(request)) == [1, 2]
    wire.acknowledge(request)
    wire.push([3])

    assert "moved source system default" in deltaq("database", "move", "--to", "main").stderr
    assert (wire.pull(), state_of(wire)) == ([3], [1, 2, 3])
    assert settled_holder(databases) == "main"


def test_what_is_pushed_and_purged_during_the_copy_arrives_too(server, databases):
    wire = Wire(server.stubs)
    wire.push([1])
    install_gates(databases["second"])
    with contextlib.closing(Gate("copy", *databases.values())) as gate:
        moving = wire.start("MoveSystem", database="second")
        wait_until(gate.waiting)
        refusal("OVERLOADED", wire.call, "MoveSystem", database="second")
        assert wire.pull() == [1]
        wire.call("Purge", force=True)
        wire.push([2])
    assert moving.result().moved
    assert (wire.pull(), state_of(wire)) == ([2], [1, 2])


@pytest.mark.parametrize("victim", ["server", "server and its step", "old", "new"])
def test_a_kill_at_each_step_of_a_move_leaves_one_whole_system(
        server, databases, two_postgres, victim):
    for database in databases.values():
        install_gates(database)
    pushed, numbers, old = [], itertools.count(1), "main"

    def push():
        pushed.append(next(numbers))
        patiently(Wire(server.stubs).push, pushed[-1:])

    for step in STEPS:
        new, = set(databases) - {old}
        push()
        with contextlib.closing(Gate(step, databases[old], databases[new])) as gate:
            moving = Wire(server.stubs).start("MoveSystem", database=new)
            wait_until(gate.waiting, step)
            if step == "copy":
                push()
            if victim.startswith("server"):
                server.kill()
            else:
                two_postgres[old if victim == "old" else new].stop("immediate")
            if victim == "server and its step":
                gate.roll_back()
        assert moving.exception() is None or moving.code() == grpc.StatusCode.UNAVAILABLE
        for postgres in two_postgres.values():
            postgres.start()
        assert sum(map(grants_claim, databases.values())) <= 1, step
        if not server.running:
            server.start()

        holder = settled_holder(databases)
        if step != "handover":
            assert holder == (new if step in ("admission", "deletion") else old), step
        assert [name for name in databases if grants_claim(databases[name])] == [holder]
        push()
        wait_until(lambda: not any(each.trouble for each in described(server).values()))
        assert patiently(state_of, Wire(server.stubs)) == pushed, step
        old = holder
    assert Wire(server.stubs).pull() == pushed


@pytest.mark.parametrize("name, fault", [
    ("second", """
        CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER skip BEFORE INSERT ON deltaq.catalog
          FOR EACH ROW WHEN (substr(new.key, 1, 2) = 'cp') EXECUTE FUNCTION skip()"""),
    ("main", "DELETE FROM deltaq.log WHERE substr(key, 1, 2) = 'le'")],
    ids=["a write is lost", "the original is damaged"])
def test_a_faulty_copy_is_thrown_away(server, databases, name, fault):
    wire = Wire(server.stubs)
    wire.push([1])
    databases[name].sql(fault)
    refusal("DAMAGED", wire.call, "MoveSystem", database="second")
    assert settled_holder(databases) == "main"
    assert wire.push([2]).position == 2


@pytest.mark.parametrize("down", ["main", "second"])
def test_an_outage_stops_only_that_databases_systems_also_across_a_start(
        server, databases, two_postgres, down):
    in_second(server, "erp")
    stopped, served = ("default", "erp") if down == "main" else ("erp", "default")
    two_postgres[down].stop("immediate")
    wait_until(lambda: described(server)[down].trouble)
    assert holdings(server) == {"main": ["default"], "second": ["erp"]}
    Wire(server.stubs, system=served).push([1])

    server.flags += ["--store", databases["second"].url]
    server.restart()
    assert Wire(server.stubs, system=served).pull() == [1]
    assert server.is_ready()
    assert down in refusal("UNAVAILABLE", Wire(server.stubs, system=stopped).push, [1]).message
    refusal("UNAVAILABLE", Wire(server.stubs, system=stopped).define)
    # Only the first database knows every name.
    refusal("UNAVAILABLE" if down == "main" else "UNKNOWN_SYSTEM",
            Wire(server.stubs, system="crm").push, [1])

    two_postgres[down].start()
    patiently(Wire(server.stubs, system=stopped).push, [2])
    assert Wire(server.stubs, system=stopped).pull() == [2]


def test_calls_that_hang_on_one_database_leave_threads_for_the_other(server, databases):
    hanging = [in_second(server, f"erp{number}") for number in range(3)]
    with contextlib.closing(databases["second"].connect(autocommit=False)) as lock:
        lock.cursor().execute("LOCK deltaq.catalog")
        calls = [call for wire in hanging for call in (
            wire.start("Push", luw=luw([1])), wire.start("Reset", subscription="dwh"))]
        wait_until(lambda: len(databases["second"].sql(
            "SELECT 1 FROM pg_locks WHERE NOT granted")) >= len(hanging))
        Wire(server.stubs).push([1])
        assert Wire(server.stubs).pull() == [1]
        assert not any(call.done() for call in calls)
    for call in calls:
        call.result()


def test_systems_of_all_databases_are_spread_over_the_servers(server, databases, new_server):
    in_second(server, "erp").push([1])
    both = [server, new_server(store=databases["second"].url).start()]
    assert holdings(both[1]) == {"main": ["default"], "second": ["erp"]}
    for each in both:
        wait_until(lambda: [len(owned) for owned in placement(each).values()] == [1, 1])
    owner = owner_among(both, "erp")
    owner.kill()
    both.remove(owner)
    assert patiently(Wire(both[0].stubs, system="erp").pull) == [1]


def test_the_limit_counts_the_systems_of_every_database(server):
    in_second(server, "erp")
    server.config = "limits.max_systems = 2"
    server.restart()
    refusal("LIMIT_EXCEEDED", Wire(server.stubs, system="crm").define)


def test_only_an_empty_database_is_added_and_only_once(
        server, databases, two_postgres, new_server, new_cli):
    deltaq, second = new_cli(server), databases["second"].url
    empty, foreign = (two_postgres["second"].create_database() for _ in range(2))
    new_server(store=foreign.url).start().stop()
    assert not deltaq.json("database", "add", "second", second + "?connect_timeout=9")["added"]
    for name, url, problem in [
            ("third", second + "?connect_timeout=9", "this cluster's database second"),
            ("third", databases["main"].url, "this cluster's database main"),
            ("third", foreign.url, "another cluster"),
            ("second", empty.url, "another database of that name"),
            ("main", empty.url, "another database of that name"),
            ("third", empty.url + "_absent", "does not exist"),
            ("third", empty.url.replace("postgres@", "postgres:hunter2@"), "no password"),
            ("third", empty.url + "?password=hunter2", "no password"),
            ("third", "host=/nonexistent password=hunter2", "must start with"),
            ("a b", empty.url, "not a valid database name")]:
        message = deltaq("database", "add", name, url, status=1).stderr
        assert problem in message and "hunter2" not in message
    assert "no database third" in deltaq("database", "move", "--to", "third", status=1).stderr
    assert "audit: AddDatabase" in server.log and "hunter2" not in server.log
    assert empty.sql("SELECT to_regnamespace('deltaq')") == [(None,)]

    for other, problem in (foreign, "another cluster"), (empty, "holds no store"):
        mixed = new_server(store=f"{second} {other.url}")
        assert not mixed.try_start() and problem in mixed.log

    assert deltaq.json("database", "add", "third", empty.url)["added"]
    wait_until(lambda: len(databases["second"].sql("SELECT 1 FROM deltaq.databases")) == 3)


def test_no_database_stores_the_first_ones_password(new_server, databases):
    url = databases["main"].url
    server = new_server(store=url.replace("postgres@", "postgres:hunter2@")
                        + "?password=hunter2&connect_timeout=9").start()
    Wire(server.stubs).call("AddDatabase", name="second", url=databases["second"].url)
    for database in databases.values():
        assert database.sql("SELECT url FROM deltaq.databases WHERE name = 'main'") == [
            (url + "?connect_timeout=9",)]


def test_a_url_that_now_leads_to_another_store_is_not_used(server, databases, new_server):
    in_second(server, "erp")
    server.stop()
    databases["second"].sql("DROP SCHEMA deltaq CASCADE")
    stranger = new_server(store=databases["second"].url).start()
    server.start()
    assert "another database" in refusal(
        "UNAVAILABLE", Wire(server.stubs, system="erp").define).message
    assert databases["second"].sql("SELECT address FROM deltaq.servers") == [(stranger.address,)]


def test_a_token_sees_only_its_own_systems_in_each_database(server):
    in_second(server, "erp")
    server.config = ('[[tokens]]\nname = "erp"\nsecret = "the-secret-of-erp"\n'
                     'roles = ["admin"]\nsystems = ["erp"]')
    wire = Wire(server.restart().stubs, "the-secret-of-erp", "erp")
    assert [list(each.systems) for each in wire.call("DescribeServer").databases] == [[], ["erp"]]
    refusal("FORBIDDEN", wire.call, "MoveSystem", database="main")
    refusal("FORBIDDEN", wire.call, "AddDatabase", name="third")


@pytest.mark.rocksdb
def test_a_server_with_its_own_folder_has_no_databases(new_server, new_cli):
    deltaq = new_cli(new_server().start())
    assert deltaq.json("database", "list") == {"databases": []}
    assert "own folder" in deltaq("database", "move", "--to", "second", status=1).stderr
