"""The manual's steps to upgrade and to go back, with the first release's real programs.

They take minutes to build, so ./dev upgrade-check runs this file, and ./dev test does not.
"""

import concurrent.futures
import itertools
import shutil
import subprocess
import threading
from decimal import Decimal

import pytest

from harness.orders import Orders
from harness.paths import BIN, ROOT
from harness.postgres import POSTGRES_BIN
from harness.waiting import wait_until

OLD = ROOT / "build/release-0.1.0/build/bin"
NEW = BIN
JOB = """source = "orders"
from = "{url}"
table = "orders"
[change_pointers]
"""
TOTALS = """SELECT "PLANT", sum("AMOUNT") FROM orders
            GROUP BY 1 HAVING sum("AMOUNT") <> 0 ORDER BY 1"""


class Books:
    """A source table with triggers, and a cube, in which a lost or doubled change would show."""

    def __init__(self, deltaq, postgres):
        self.deltaq = deltaq
        self.source = postgres.create_database()
        self.target = postgres.create_database()
        self.source.sql("""CREATE TABLE orders (
            "ID" serial PRIMARY KEY, "PLANT" varchar(4), "AMOUNT" numeric(9, 2))""")
        (deltaq.folder / "job.toml").write_text(JOB.format(url=self.source.url))
        Orders(deltaq).define("AIMD", "keep_state = true")
        deltaq("subscribe", "dwh", "orders", "--images", "additive")
        deltaq("extract", "job.toml", "--install")

    def change(self):
        self.source.sql("""
            UPDATE orders SET "AMOUNT" = "AMOUNT" + 0.01 WHERE "ID" % 2 = 0;
            DELETE FROM orders WHERE "ID" = (SELECT min("ID") FROM orders);
            INSERT INTO orders ("PLANT", "AMOUNT")
              SELECT n % 3, n FROM generate_series(1, 20) n""")

    def load(self, **run):
        return self.deltaq("load", "dwh", "--into", self.target.url, "--as", "cube", **run)

    def change_and_compare(self):
        self.change()
        self.deltaq("extract", "job.toml")
        self.load()
        assert self.target.sql(TOTALS) == self.source.sql(TOTALS) != []


def back_up(server, deltaq, backup):
    if server.store:
        subprocess.run([POSTGRES_BIN / "pg_dump", "--schema", "deltaq", "--file", backup,
                        server.store], check=True)
    else:
        deltaq("backup", backup)


def restore(server, backup, postgres):
    if server.store:
        server.store = postgres.create_database().url
        subprocess.run([POSTGRES_BIN / "psql", "--quiet", "--set=ON_ERROR_STOP=1",
                        "--file", backup, server.store], check=True)
    else:
        shutil.rmtree(server.data)
        shutil.copytree(backup, server.data)


def upgrade(server):
    server.programs = NEW
    server.restart()
    wait_until(server.is_ready, "the upgraded server")


@pytest.mark.parametrize("store", ["rocksdb", "postgresql"])
def test_one_server_goes_up_and_back(store, new_server, new_cli, postgres, tmp_path):
    server = new_server(store=postgres.create_database().url if store == "postgresql" else None)
    deltaq = new_cli(server)
    server.programs = deltaq.programs = OLD
    server.start()
    books = Books(deltaq, postgres)
    books.change_and_compare()
    books.change_and_compare()

    # The upgrade finds a backlog in the queue, and changes in the source that no run has read.
    books.change()
    deltaq("extract", "job.toml")
    books.change()
    back_up(server, deltaq, tmp_path / "backup")
    upgrade(server)
    books.change_and_compare()
    deltaq.programs = NEW
    books.change_and_compare()
    deltaq("extract", "job.toml", "--install")
    books.change_and_compare()
    deltaq("check", "--all-systems")

    deltaq("extract", "job.toml", "--uninstall")
    server.stop()
    server.programs = deltaq.programs = OLD
    assert not server.try_start()
    assert "format" in server.log.splitlines()[-1]
    restore(server, tmp_path / "backup", postgres)
    server.start()
    deltaq("extract", "job.toml", "--install")
    deltaq("extract", "job.toml")
    # The target is ahead of the restored server.
    assert "reset" in books.load(status=1).stderr
    deltaq("reset", "dwh", "--yes")
    books.change_and_compare()
    books.change_and_compare()


def test_a_cluster_is_upgraded_while_old_clients_work(new_server, new_cli, postgres):
    store = postgres.create_database().url
    servers = [new_server(store=store) for _ in range(3)]
    for server in servers:
        server.programs = OLD
        server.start()
    deltaq = new_cli(*servers)
    deltaq.programs = OLD
    orders = Orders(deltaq).define()
    deltaq("subscribe", "dwh", "orders")
    target = postgres.create_database()
    load = ["dwh", "--into", target.url, "--as", "cube"]
    deltaq("load", *load)
    loader = deltaq.spawn("load", *load, "--follow")
    pushed = []
    is_over = threading.Event()

    def produce():
        for number in itertools.count(1):
            orders.push(f"N,{number},1000,{number}.25")
            pushed.append(Decimal(f"{number}.25"))
            if is_over.is_set():
                return

    def await_pushes():
        wanted = len(pushed) + 10
        wait_until(lambda: len(pushed) >= wanted or producer.done(), "ten more pushes")

    with concurrent.futures.ThreadPoolExecutor() as threads:
        producer = threads.submit(produce)
        try:
            await_pushes()
            for upgraded, next_server in enumerate(servers, 1):
                upgrade(next_server)
                await_pushes()
                for server in servers[upgraded:]:
                    wait_until(lambda: "upgrade this server" in server.log, "advice in the log")
                    wait_until(lambda: not server.is_ready(), "an old server to turn red")
        finally:
            is_over.set()
        producer.result()

    wait_until(lambda: target.sql(TOTALS) == [("1000", sum(pushed))], "the target's total")
    assert loader.poll() is None
    assert target.sql("SELECT count(*) FROM orders") == [(len(pushed),)]
    deltaq.programs = NEW
    deltaq("check", "--all-systems")
