"""Under pgbench and random kills, the target only ever shows states that the source had.

DELTAQ_KILLS sets the number of kills, and DELTAQ_SEED their order.
"""

import contextlib
import os
import random
import time

import psycopg2
import pytest

from harness import pgbench
from harness.postgres import Postgres
from harness.waiting import wait_until
from pipelines import Pipeline, Watcher

KILLS = int(os.environ.get("DELTAQ_KILLS", 12))


@pytest.fixture
def servers():
    with contextlib.closing(Postgres(["wal_level = logical"])) as source, \
            contextlib.closing(Postgres()) as target:
        yield source, target


def test_the_balances_add_up_at_every_look_whatever_is_killed(servers, server, deltaq):
    source, target = (each.create_database() for each in servers)
    pgbench.initialize(source, 1)
    source.sql("DELETE FROM pgbench_accounts WHERE aid > 20000")
    script = deltaq.folder / "transfer.sql"
    script.write_text("""\\set aid random(1, 20000)
        \\set tid random(1, 10)
        \\set delta random(-5000, 5000)
        BEGIN;
        UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
        UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
        UPDATE pgbench_branches SET bbalance = bbalance + :delta;
        INSERT INTO pgbench_history VALUES (:tid, 1, :aid, :delta, CURRENT_TIMESTAMP);
        END;""")
    pipeline = Pipeline(deltaq, source, target).write()

    def start_load():
        return pgbench.start(source, "--client=2", "--rate=200", "--time=3600", "--file", script)

    def drop_slot():
        source.sql("SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots")
        with contextlib.suppress(psycopg2.Error):
            source.sql("SELECT pg_drop_replication_slot('deltaq_erp')")

    chance = random.Random(int(os.environ.get("DELTAQ_SEED", 1)))
    load, run = start_load(), pipeline.start()
    faults = [lambda: run.kill() or run.wait(),
              lambda: server.restart(kill=True),
              lambda: servers[0].restart("immediate"),
              lambda: servers[1].restart("immediate"),
              lambda: source.sql(f"ALTER TABLE {chance.choice(pgbench.TABLES)} "
                                 f"ADD c{chance.getrandbits(32)} int DEFAULT 1"),
              drop_slot]
    try:
        with Watcher(target, pgbench.SUMS) as watcher:
            # Each kind of fault comes once in each round. The first ones hit the first copy.
            for number in range(KILLS):
                if number % len(faults) == 0:
                    chance.shuffle(faults)
                time.sleep(chance.uniform(0, 1))
                faults[number % len(faults)]()
                run = run if run.poll() is None else pipeline.start()
                load = load if load.poll() is None else start_load()
                if number % 3 == 2:
                    def has_moved_on(known=len(watcher.answers)):
                        nonlocal run, load
                        run = run if run.poll() is None else pipeline.start()
                        load = load if load.poll() is None else start_load()
                        return len(watcher.answers) > known + 1

                    wait_until(has_moved_on, "the target to move on")
            load.kill()
            load.wait()
            for table in pgbench.TABLES:
                pipeline.await_equal(table)
    finally:
        load.kill()
        load.wait()
    print(f"{KILLS} faults, {len(watcher.answers)} states seen")
    assert [sums for sums in watcher.answers if len(set(sums)) != 1] == []


def test_a_change_without_rows_arrives_together_with_the_rest_of_its_transaction(
        servers, deltaq):
    source, target = (each.create_database() for each in servers)
    source.sql("CREATE TABLE items (id int PRIMARY KEY, n bigint); "
               "INSERT INTO items VALUES (1, 1); "
               "CREATE TABLE total (id int PRIMARY KEY, n bigint); INSERT INTO total VALUES (1, 1)")
    Pipeline(deltaq, source, target).write().start()
    with Watcher(target, "SELECT items.n, total.n FROM items, total") as watcher:
        for number in range(1, 7):
            wait_until(lambda: (number, number) in watcher.answers)
            source.sql("ALTER TABLE items ALTER n TYPE bigint USING n + 1; "
                       "UPDATE total SET n = n + 1")
    assert [pair for pair in watcher.answers if pair[0] != pair[1]] == []
