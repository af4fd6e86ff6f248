"""The servers under test, each new and on loopback, and the client that works them."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from harness.cli import Cli
from harness.paths import BIN
from harness.ports import free_port
from harness.postgres import Postgres
from harness.server import Server
from harness.waiting import wait_until

# Seconds that one step may take.
STEP_LIMIT = 1800
# What deltaqd gets as memory_bytes, and PostgreSQL as shared_buffers. Redis has no such bound.
MEMORY_MIB = 1024


def step_command(step, system, address, **numbers):
    return [BIN / "deltaq_bench", step, system, address,
            *(f"{name}={int(value)}" for name, value in numbers.items())]


def run_step(*args, **numbers):
    return json.loads(subprocess.run(step_command(*args, **numbers), stdout=subprocess.PIPE,
                                     check=True, timeout=STEP_LIMIT).stdout)


def folder_bytes(folder):
    """What the files hold, without the room that a server has only reserved."""
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return total


def new_postgres(*settings, memory_mib=MEMORY_MIB):
    """Durable, with the memory and the log room that a production server would have."""
    return Postgres([f"shared_buffers = {memory_mib}MB", "max_wal_size = 8GB", *settings])


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class System(contextlib.ExitStack):
    """Entering starts the server and creates the queue. `shape` goes to each step."""

    def __init__(self, name, memory_mib=MEMORY_MIB, **shape):
        super().__init__()
        self.name = name
        self.memory_mib = memory_mib
        self.shape = shape

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.folder = Path(tempfile.mkdtemp(prefix="deltaq-bench-"))
            # The next system must not pay for this one's dirty pages.
            self.callback(os.sync)
            self.callback(shutil.rmtree, self.folder)
            self.address = self.start()
            self.step("create")
            on_failure.pop_all()
        return self

    def step(self, step, **numbers):
        return run_step(step, self.name, self.address, **self.shape | numbers)

    def write_file(self, **numbers):
        run_step("file", "csv", self.folder / "items.csv", **numbers)
        os.sync()
        return self.folder / "items.csv"

    def disk_bytes(self):
        return folder_bytes(self.folder)

    def spawn(self, port, *command):
        process = self.enter_context(subprocess.Popen(
            [*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        self.callback(process.kill)
        wait_until(lambda: listens(port), command[0])
        return f"127.0.0.1:{port}"


class Redis(System):
    def start(self):
        self.port = free_port()
        return self.spawn(self.port, "redis-server", "--bind", "127.0.0.1", "--port", self.port,
                          "--dir", self.folder, "--save", "", "--appendonly", "yes",
                          "--appendfsync", "always", "--auto-aof-rewrite-percentage", 0)

    def rewrite(self):
        """Replaces the log with a compressed image of the data."""
        def ask(*words):
            return subprocess.check_output(
                ["redis-cli", "-h", "127.0.0.1", "-p", str(self.port), *words], text=True)

        ask("BGREWRITEAOF")
        wait_until(lambda: "aof_rewrite_in_progress:0" in ask("INFO", "persistence"), "Redis")


class Nats(System):
    def start(self):
        port = free_port()
        return self.spawn(port, "/usr/sbin/nats-server", "--addr", "127.0.0.1", "--port", port,
                          "--jetstream", "--store_dir", self.folder)


class QueueTable(System):
    def start(self):
        postgres = new_postgres(memory_mib=self.memory_mib)
        self.database = self.enter_context(contextlib.closing(postgres)).create_database()
        return self.database.url

    def copy_file(self, file, table):
        with contextlib.closing(self.database.connect()) as connection, \
                connection.cursor() as cursor, open(file, "rb") as lines:
            columns = lines.readline().decode()
            cursor.copy_expert(f"COPY {table} ({columns}) FROM STDIN (FORMAT csv)", lines, 1 << 20)

    def disk_bytes(self):
        return self.database.sql("SELECT pg_total_relation_size('queue')")[0][0]


class Deltaq(System):
    def __init__(self, name="deltaq", **shape):
        super().__init__(name, **shape)

    def start(self):
        store = None
        if self.name == "deltaq_postgresql":
            store = self.enter_context(contextlib.closing(new_postgres())).create_database().url
        server = Server(self.folder, store=store, config=f'memory_bytes = "{self.memory_mib}MiB"')
        self.server = self.enter_context(contextlib.closing(server))
        self._cli = Cli(self.server.start().address, self.folder)
        self.callback(self._cli.close)
        return self.server.address

    def cli(self, *args):
        return self._cli(*args, timeout=STEP_LIMIT)

    def spawn_cli(self, *args, **popen_arguments):
        return self._cli.spawn(*args, **popen_arguments)

    @contextlib.contextmanager
    def small_pushes(self, first):
        """Pushes single records meanwhile, and then fills in their figures."""
        figures = {}
        command = step_command("push", self.name, self.address, **self.shape, first=first,
                               records=1_000_000, until_eof=1)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as pusher:
            yield figures
            figures.update(json.loads(pusher.communicate(timeout=STEP_LIMIT)[0]))

    def disk_bytes(self):
        return folder_bytes(self.server.data)

    def memory_mb(self, peak=True):
        return self.server.memory_mb(peak)

    def cpu_seconds(self):
        stat = Path(f"/proc/{self.server.process.pid}/stat").read_text().split()
        return (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK")


def system(name, **shape):
    kind = {"deltaq": Deltaq, "deltaq_postgresql": Deltaq, "redis": Redis, "redis_blob": Redis,
            "postgresql": QueueTable, "nats": Nats}[name]
    return kind(name, **shape)
