"""A PostgreSQL server from Debian's package, on loopback."""

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg2

from harness.ports import free_port

POSTGRES_BIN = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path(),
                   key=lambda folder: int(folder.parent.name))

# PostgreSQL refuses to run as root. The `user` of subprocess would make it fork, and gRPC's
# handlers of a fork can hang for good.
AS_POSTGRES = (["setpriv", "--reuid=postgres", "--regid=postgres", "--init-groups"]
               if os.geteuid() == 0 else [])


class Database:
    """One database. Its superuser, postgres, needs no password."""

    def __init__(self, port, name):
        self.port = port
        self.name = name
        self.url = f"postgresql://postgres@127.0.0.1:{port}/{name}"

    def connect(self, autocommit=True):
        connection = psycopg2.connect(self.url)
        connection.autocommit = autocommit
        return connection

    def sql(self, statement, parameters=None):
        """Runs and commits SQL on a connection of its own, and returns its rows, if any."""
        with contextlib.closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None


class Postgres:
    """Keeps its port and data across restarts. `settings` are lines of postgresql.conf."""

    def __init__(self, settings=()):
        self.port = free_port()
        self.running = False
        # Not under pytest's folders, which only their owner may enter.
        self.folder = Path(tempfile.mkdtemp(prefix="deltaq-postgres-"))
        self._numbers = itertools.count(1)
        if AS_POSTGRES:
            shutil.chown(self.folder, "postgres", "postgres")
        self._run("initdb", "--username=postgres", "--auth=trust", "--no-sync", "--encoding=UTF8",
                  "--locale=C.UTF-8")
        with open(self.folder / "postgresql.conf", "a") as config:
            print(f"port = {self.port}", "listen_addresses = '127.0.0.1'",
                  "unix_socket_directories = ''", "max_connections = 200", "timezone = 'UTC'",
                  *settings, sep="\n", file=config)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def start(self):
        """Does nothing if the server runs."""
        if not self.running:
            self._run("pg_ctl", "start", "--timeout=120", "--log", self.folder / "log")
            self.running = True
        return self

    def stop(self, mode="fast"):
        """With the mode "immediate", this is a crash."""
        if self.running:
            self._run("pg_ctl", "stop", "--timeout=120", "--mode", mode)
            self.running = False

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def follow(self, primary):
        """Starts as a standby of `primary`, in place of its own data."""
        config = (self.folder / "postgresql.conf").read_text()
        shutil.rmtree(self.folder)
        self._run("pg_basebackup", "--host=127.0.0.1", f"--port={primary.port}", "--no-sync",
                  "--username=postgres", "--write-recovery-conf", "--checkpoint=fast")
        (self.folder / "postgresql.conf").write_text(config)
        self.start()

    def create_database(self):
        name = f"test_{next(self._numbers)}"
        Database(self.start().port, "postgres").sql(f"CREATE DATABASE {name}")
        return Database(self.port, name)

    def close(self):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def _run(self, program, *args):
        done = subprocess.run([*AS_POSTGRES, POSTGRES_BIN / program, "-D", self.folder, *args],
                              cwd="/", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
