"""Prints the figures of docs/cluster.md. It judges no time, and runs only if it is named:

    python3 -m pytest -s tests/e2e/history/cluster_figures.py
"""

import contextlib
import os
import random
import threading
import time
from pathlib import Path

from harness.cluster import owner_among

DEFINITION = """
name = "{}"
process = "{}"
keep_state = {}
fields = [{{name = "DOCUMENT", type = "int", key = true}},
          {{name = "ITEM", type = "int", key = true}},
          {{name = "MATERIAL", type = "text"}}, {{name = "DESCRIPTION", type = "text"}},
          {{name = "CUSTOMER", type = "text"}}, {{name = "ORGANISATION", type = "text"}},
          {{name = "CURRENCY", type = "text"}}, {{name = "PLANT", type = "text"}},
          {{name = "UNIT", type = "text"}}, {{name = "DAY", type = "date"}},
          {{name = "QUANTITY", type = "int"}}, {{name = "VALUE", type = "int"}}]
"""
HEADER = ("DOCUMENT,ITEM,MATERIAL,DESCRIPTION,CUSTOMER,ORGANISATION,CURRENCY,PLANT,UNIT,DAY,"
          "QUANTITY,VALUE\n")
RECORDS = 500_000
LUW = 2_000


def sales_items(numbers):
    lines = [HEADER]
    for number in numbers:
        material, quantity = int(20_000 * random.random() ** 3), random.randrange(1, 200)
        customer = number // 5 * 2654435761 % 50_000
        lines.append(f"{number // 5},{number % 5},MAT-{material:014},Spare part number {material}"
                     f" of series {material % 97},{customer:010},{1000 + customer % 8},EUR,"
                     f"{1000 + material % 20},PCE,2026-03-{1 + number // 40_000:02},{quantity},"
                     f"{quantity * (material % 900 + 1)}\n")
    return "".join(lines)


def cpu_seconds(pid):
    """Of a process and its children, whether they run or have ended."""
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if pid in (int(stat.parent.name), int(fields[1])):
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def await_write_back(database):
    while database.sql("SELECT 1 FROM deltaq.log WHERE substr(key, 1, 2) = 'lj' LIMIT 1"):
        time.sleep(0.5)
    database.sql("CHECKPOINT")


def test_costs_of_a_record_and_pause_of_a_move(
        new_server, new_cli, postgres, database, two_postgres):
    server = new_server(store=database.url).start()
    deltaq = new_cli(server)
    postmaster = int((postgres.folder / "postmaster.pid").read_text().split()[0])
    deltaq("source", "apply", "-", stdin=DEFINITION.format("plain", "NEWD", "false"))
    deltaq("source", "apply", "-", stdin=DEFINITION.format("kept", "AIMD", "true"))
    deltaq("subscribe", "dwh", "plain")
    deltaq("pull", "dwh", "--ack")

    def meters():
        (wal,), = database.sql("SELECT pg_current_wal_lsn() - '0/0'")
        return cpu_seconds(server.process.pid) * 1e6, cpu_seconds(postmaster) * 1e6, int(wal)

    @contextlib.contextmanager
    def measured(work, records):
        before = meters()
        yield
        await_write_back(database)
        costs = [(now - then) / records for now, then in zip(meters(), before)]
        print("{}: server {:.2f} µs, PostgreSQL {:.2f} µs, WAL {:.0f} bytes".format(work, *costs))

    def push(work, source, numbers):
        with measured(work, len(numbers)):
            for first in range(0, len(numbers), LUW):
                deltaq("push", source, "-", stdin=sales_items(numbers[first:first + LUW]))

    print()
    push("push", "plain", range(RECORDS))
    with measured("read", RECORDS):
        deltaq("pull", "dwh", "--ack")
    push("insert with state", "kept", range(RECORDS))
    push("update with state", "kept", random.sample(range(RECORDS), RECORDS // 2))

    deltaq("database", "add", "second", two_postgres["second"].create_database().url)
    done, waits = threading.Event(), []

    def keep_pushing():
        while not done.is_set():
            changes = sales_items(random.sample(range(RECORDS), 1000))
            began = time.monotonic()
            deltaq("push", "kept", "-", stdin=changes)
            waits.append(time.monotonic() - began)

    pusher = threading.Thread(target=keep_pushing)
    pusher.start()
    began = time.monotonic()
    try:
        moved = deltaq.json("database", "move", "--to", "second", timeout=600)
    finally:
        done.set()
        pusher.join()
    print(f"move: {moved} in {time.monotonic() - began:.1f} s, beside {len(waits)} pushes of "
          f"1,000 updates, of which the longest took {max(waits):.2f} s")


def test_takeovers(new_server, new_cli, database):
    servers = [new_server(store=database.url).start() for _ in range(2)]
    deltaq = new_cli(*servers)
    deltaq("source", "apply", "-", stdin=DEFINITION.format("plain", "NEWD", "false"))
    for fault, rounds in ("kill", 10), ("pause", 3):
        seconds = []
        for _ in range(rounds):
            time.sleep(random.uniform(1.5, 2))
            owner = owner_among(servers)
            began = time.monotonic()
            getattr(owner, fault)()
            deltaq("push", "plain", "-", stdin=sales_items([1]))
            seconds.append(time.monotonic() - began)
            owner.restart(kill=True)
        print(f"\nfrom the owner's {fault} until a push is stored:",
              *(f"{each:.1f}" for each in sorted(seconds)), "s")
