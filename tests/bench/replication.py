"""Pipelines beside PostgreSQL's built-in logical replication. These are works, as in works.py."""

import contextlib
import os
import statistics
import subprocess
import threading
import time

import psycopg2

from bench.systems import STEP_LIMIT, Deltaq, new_postgres
from harness import pgbench
from harness.paths import BIN
from harness.waiting import wait_until

MARKS = "CREATE TABLE marks (id int PRIMARY KEY)"


class Databases(contextlib.ExitStack):
    """A source, and a server for targets. Both are durable, and have 1 GB of buffers."""

    def __init__(self):
        super().__init__()
        self.source = self._server("wal_level = logical").create_database()
        self.targets = self._server()

    def _server(self, *settings):
        return self.enter_context(contextlib.closing(new_postgres(*settings)))

    def settle(self):
        """Keeps one system from paying for what was written before it."""
        self.source.sql("CHECKPOINT")
        self.targets.create_database().sql("CHECKPOINT")
        os.sync()

    def assert_equal(self, target):
        for table in pgbench.TABLES:
            columns = ", ".join(name for name, in self.source.sql(
                "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0",
                [table]))
            query = f"SELECT count(*), sum(hashtext(({columns})::text)) FROM {table}"
            assert target.sql(query) == self.source.sql(query), table


class BuiltIn:
    name = "logical_replication"

    def __init__(self, databases):
        self.source = databases.source
        self.target = databases.targets.create_database()
        pgbench.initialize(self.target, 1, steps="dtp")
        self.target.sql(MARKS)
        self.source.sql("CREATE PUBLICATION built_in FOR ALL TABLES")

    def copy(self):
        self.target.sql(f"CREATE SUBSCRIPTION built_in CONNECTION '{self.source.url}' "
                        "PUBLICATION built_in")
        await_row(self.target, "SELECT WHERE NOT EXISTS (SELECT FROM pg_subscription_rel "
                               "WHERE srsubstate NOT IN ('f', 's', 'r'))")

    def stop(self):
        await_row(self.target, "SELECT WHERE NOT EXISTS (SELECT FROM pg_subscription_rel "
                               "WHERE srsubstate <> 'r')")
        self.target.sql("ALTER SUBSCRIPTION built_in DISABLE")

    def start(self):
        """Returns once its worker runs: the launcher may let seconds pass before it starts one."""
        self.target.sql("ALTER SUBSCRIPTION built_in ENABLE")
        await_row(self.target, "SELECT FROM pg_stat_subscription WHERE pid IS NOT NULL")


class Pipeline(contextlib.ExitStack):
    name = "deltaq"

    def __init__(self, databases):
        super().__init__()
        self.target = databases.targets.create_database()
        self.queue = self.enter_context(Deltaq(subscriptions=0))
        self.file = self.queue.folder / "bench.toml"
        self.file.write_text(self.queue.cli(
            "pipeline", "init", databases.source.url, "--into", self.target.url,
            "--name", "bench").stdout)
        self.process = None
        self.callback(self.stop)

    def start(self, *flags):
        with open(self.queue.folder / "pipeline.log", "a") as log:
            self.process = subprocess.Popen(
                [BIN / "deltaq", "pipeline", "run", self.file, *flags,
                 "--server", self.queue.address], stderr=log)

    def copy(self):
        """Loads all that the source has, and returns the process's peak memory in MB."""
        self.start("--once")
        _, status, usage = os.wait4(self.process.pid, 0)
        self.process = None
        assert status == 0, (self.queue.folder / "pipeline.log").read_text()
        return usage.ru_maxrss * 1024 / 1e6

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(STEP_LIMIT)
        self.process = None


def await_row(database, query):
    deadline = time.monotonic() + STEP_LIMIT
    with contextlib.closing(database.connect()) as connection, connection.cursor() as cursor:
        while time.monotonic() < deadline:
            with contextlib.suppress(psycopg2.errors.UndefinedTable):
                cursor.execute(query)
                if cursor.rowcount:
                    return
            time.sleep(0.02)
    raise TimeoutError(query)


@contextlib.contextmanager
def both_systems(accounts):
    with Databases() as databases:
        pgbench.initialize(databases.source, max(1, accounts // 100_000))
        databases.source.sql(MARKS)
        with Pipeline(databases) as pipeline:
            yield databases, [pipeline, BuiltIn(databases)]


def initial_copy(size):
    with both_systems(size(2_000_000)) as (databases, systems):
        [(rows,)] = databases.source.sql("SELECT count(*) FROM pgbench_accounts")
        for system in systems:
            databases.settle()
            start = time.perf_counter()
            system.copy()
            yield "initial_copy", system.name, rows / (time.perf_counter() - start)
            databases.assert_equal(system.target)


def replicate(size):
    per_client = size(25_000)
    with both_systems(size(1_000_000)) as (databases, systems):
        for system in systems:
            system.copy()
            system.stop()
        databases.source.sql(f"ALTER DATABASE {databases.source.name} "
                             "SET synchronous_commit = off")
        assert pgbench.start(databases.source, "--client=4", "--transactions",
                             per_client).wait() == 0
        databases.source.sql("INSERT INTO marks VALUES (1)")
        for system in systems:
            databases.settle()
            system.start()
            start = time.perf_counter()
            await_row(system.target, "SELECT FROM marks")
            yield "replicate", system.name, 4 * per_client / (time.perf_counter() - start)
            system.stop()
            databases.assert_equal(system.target)


def measure_lag(source, target, seconds):
    """Commits a mark every 20 ms, and returns the seconds until the target showed each."""
    [(first,)] = source.sql("SELECT COALESCE(max(id), 0) + 1 FROM marks")
    committed, seen = {}, {}

    def write():
        with contextlib.closing(source.connect()) as connection, connection.cursor() as cursor:
            for mark in marks:
                cursor.execute("INSERT INTO marks VALUES (%s)", [mark])
                committed[mark] = time.perf_counter()
                time.sleep(0.02)

    marks = range(first, first + max(10, 50 * seconds))
    writer = threading.Thread(target=write)
    writer.start()
    deadline = time.monotonic() + STEP_LIMIT
    with contextlib.closing(target.connect()) as connection, connection.cursor() as cursor:
        while marks[-1] not in seen:
            assert time.monotonic() < deadline
            cursor.execute("SELECT id FROM marks WHERE id >= %s", [first + len(seen)])
            seen |= dict.fromkeys((mark for mark, in cursor), time.perf_counter())
            time.sleep(0.005)
    writer.join()
    return [max(0, seen[mark] - committed[mark]) for mark in marks]


def lag(size):
    with both_systems(size(1_000_000)) as (databases, systems):
        source = databases.source
        for system in systems:
            system.copy()
            system.stop()
        for number, (system, what) in enumerate(zip(systems, ["a pipeline",
                                                              "logical replication"])):
            source.sql("INSERT INTO marks VALUES (%s)", [-number])
            system.start()
            await_row(system.target, f"SELECT FROM marks WHERE id = {-number}")
            databases.settle()
            [(before,)] = source.sql("SELECT count(*) FROM pgbench_history")
            start = time.perf_counter()
            with pgbench.start(source, "--client=4", "--rate=1000", "--time", STEP_LIMIT) as load:
                try:
                    lags = measure_lag(source, system.target, size(30))
                finally:
                    load.terminate()
            seconds = time.perf_counter() - start
            [(after,)] = source.sql("SELECT count(*) FROM pgbench_history")
            assert (after - before) / seconds > 900, "pgbench did not reach its rate"
            for percent in 50, 99:
                yield f"Lag of {what} at 1,000 transactions a second, p{percent}, ms", None, \
                    1e3 * statistics.quantiles(lags, n=100, method="inclusive")[percent - 1]
            system.stop()
            wait_until(lambda: not source.sql("SELECT 1 FROM pg_stat_replication"))


def pipeline_memory(size):
    tables, rows = size(1000), size(5_000_000)
    columns = ", ".join(f"c{number} text DEFAULT 'some words'" for number in range(20))
    with Databases() as databases, Pipeline(databases) as pipeline:
        for number in range(tables):
            databases.source.sql(f"CREATE TABLE t{number} (id int PRIMARY KEY, {columns}); "
                                 f"INSERT INTO t{number} SELECT generate_series(1, 1000)")
        peak = pipeline.copy()
        databases.source.sql("; ".join(f"UPDATE t{number} SET c0 = 'new'"
                                       for number in range(tables)))
        yield "A pipeline of 1,000 tables: peak memory, MB", None, max(peak, pipeline.copy())
        assert pipeline.target.sql(
            f"SELECT count(*) FROM t{tables - 1} WHERE c0 = 'new'") == [(1000,)]
    with Databases() as databases, Pipeline(databases) as pipeline:
        databases.source.sql("CREATE TABLE items (id int PRIMARY KEY, note text)")
        pipeline.copy()
        databases.source.sql("INSERT INTO items SELECT n, md5(n::text) "
                             f"FROM generate_series(1, {rows}) n")
        yield "A pipeline with one transaction of 5M rows: peak memory, MB", None, pipeline.copy()
        assert pipeline.target.sql("SELECT count(*) FROM items") == [(rows,)]
