"""Nothing is lost, doubled, reordered or halved while servers fail. `-s` shows the counts."""

import itertools
import os
import time

from harness.moves import STEPS, install_gates
from history import faults
from history.run import Run


def kills(default):
    return int(os.environ.get("DELTAQ_KILLS", default))


def test_one_server_that_is_killed_and_paused(new_server, tmp_path):
    server = new_server()
    with Run([server], tmp_path) as run:
        faults.pause_briefly(run, server)
        while run.history.counts["kills"] < kills(25):
            run.await_progress()
            time.sleep(run.random.uniform(0, run.random.choice([0.1, 0.1, 0.1, 0.6])))
            if run.random.random() < 0.1:
                faults.pause_briefly(run, server)
            faults.kill_and_restart(run, server)


def test_three_servers_whose_owner_is_killed_paused_and_stopped(new_server, database, tmp_path):
    with Run([new_server(store=database.url) for _ in range(3)], tmp_path) as run:
        faults.add_spare_systems(run)
        for _ in range(kills(1)):
            faults.kill_owner(run)
            faults.pause_owner(run)
            faults.stop_owner(run)
        faults.settled_owner(run)


def test_two_databases_with_moves_and_kills(new_server, two_postgres, tmp_path):
    databases = {name: postgres.create_database() for name, postgres in two_postgres.items()}
    with Run([new_server(store=databases["main"].url) for _ in range(2)], tmp_path) as run:
        run.new_route().call("AddDatabase", name="second", url=databases["second"].url)
        for database in databases.values():
            install_gates(database)
        first = [("copy", "nothing"), ("handover", "servers"), ("admission", "old"),
                 ("copy", "new")]
        every = list(itertools.product(STEPS, ["nothing", "servers", "old", "new"]))
        run.random.shuffle(every)
        for step, victim in itertools.islice(itertools.chain(first, itertools.cycle(every)),
                                             kills(len(first))):
            faults.move_and_kill(run, databases, two_postgres, step, victim)
