"""What happens to the servers of a run."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

from harness.cluster import placement
from harness.moves import Gate, settled_holder
from harness.wire import Wire


def kill_and_restart(run, server):
    assert server.running, server.log
    server.kill()
    run.count("kills")
    if run.random.random() < 0.1:
        server.launch()
        time.sleep(run.random.uniform(0, 0.1))
        assert server.running, server.log
        server.kill()
        run.count("kills")
        run.count("kills during a start")
    server.start()


def pause_briefly(run, server):
    server.pause()
    time.sleep(run.random.uniform(0, 0.3))
    server.resume()
    run.count("pauses")


def add_spare_systems(run):
    """With a system for each server, the one under load moves to whichever server returns."""
    route = run.new_route()
    for number in range(1, len(run.servers)):
        route.retry(lambda wire: Wire(wire.stubs, system=f"spare{number}").define())


def settled_owner(run):
    """Waits until every server has its one system, and the clients are at work."""
    def owner():
        views = [placement(server) for server in run.servers]
        shares = [len(systems) for systems in views[0].values()]
        if shares == [1] * len(views) and all(view == views[0] for view in views):
            return next(server for server, relay in run.relays.items()
                        if views[0][relay.address] == ["default"])

    found = run.wait_until(owner, "an even spread")
    run.await_progress(50)
    return found


def kill_owner(run):
    owner = settled_owner(run)
    with run.outage("owners killed"):
        owner.kill()
    owner.start()


def pause_owner(run):
    """It wakes once another server has taken over and stored a LUW."""
    owner = settled_owner(run)
    with run.outage("owners paused past their lease"):
        owner.pause()
    owner.resume()


def stop_owner(run):
    owner = settled_owner(run)
    with run.outage("owners stopped"):
        owner.stop()
    owner.start()


def move_and_kill(run, databases, instances, step, victim):
    """Kills "old", "new", "servers" or "nothing" at a step of a move, which is then retried."""
    old = settled_holder(databases)
    new, = set(databases) - {old}
    route = run.new_route()
    with ThreadPoolExecutor(1) as mover:
        with contextlib.closing(Gate(step, databases[old], databases[new])) as gate:
            moving = mover.submit(route.call, "MoveSystem", database=new)
            run.wait_until(gate.waiting, f"the move's {step}")
            if victim in ("old", "new"):
                instances[old if victim == "old" else new].stop("immediate")
            elif victim == "servers":
                for server in run.servers:
                    server.kill()
                if run.random.random() < 0.5:
                    gate.roll_back()
        for instance in instances.values():
            instance.start()
        for server in run.servers:
            if not server.running:
                server.start()
        moving.result()
    assert settled_holder(databases) == new
    run.count("moves")
    run.count(f"moves with a kill of {victim}")
    run.await_progress(10)
