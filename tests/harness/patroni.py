"""Three Patroni nodes from deploy/patroni, and one etcd, on loopback."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg2
import yaml

from harness.paths import ROOT
from harness.ports import free_port
from harness.postgres import POSTGRES_BIN
from harness.waiting import PATIENCE, wait_until

# PostgreSQL refuses to run as root.
ACCOUNT = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}


def spawn(command, log):
    with open(log, "a") as out:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out, cwd="/",
                                env={"PATH": "/usr/bin:/bin"}, **ACCOUNT)


class Node:
    """Differs from the example in its addresses and folders, and has no watchdog."""

    def __init__(self, folder, name, etcd_address):
        self.name = name
        self.port = free_port()
        self.data = folder / name
        self.config = folder / f"{name}.yml"
        self.process = None

        example = (ROOT / "deploy" / "patroni" / "patroni.yml").read_text()
        config = yaml.safe_load(example.replace("10.0.0.0/24", "127.0.0.1/32"))
        config.update(name=name, etcd3={"hosts": [etcd_address]}, watchdog={"mode": "off"})
        for section, port in ("restapi", free_port()), ("postgresql", self.port):
            config[section].update(listen=f"127.0.0.1:{port}", connect_address=f"127.0.0.1:{port}")
        config["postgresql"].update(
            bin_dir=str(POSTGRES_BIN), data_dir=str(self.data), pgpass=f"{self.data}.pgpass",
            parameters={"unix_socket_directories": str(folder)})
        self.config.write_text(yaml.safe_dump(config))
        self._superuser = config["postgresql"]["authentication"]["superuser"]

    def start(self):
        self.process = spawn(["patroni", self.config], f"{self.data}.log")

    def kill(self):
        """As if the host had died: nobody says goodbye to etcd or to the standbys."""
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int((self.data / "postmaster.pid").read_text().split()[0]), signal.SIGQUIT)
        wait_until(lambda: not (self.data / "postmaster.pid").exists(), "PostgreSQL to end")

    def sql(self, statement):
        connection = psycopg2.connect(
            host="127.0.0.1", port=self.port, dbname="postgres", connect_timeout=5,
            user=self._superuser["username"], password=self._superuser["password"])
        with contextlib.closing(connection), connection.cursor() as cursor:
            connection.autocommit = True
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def standbys(self):
        """The names of those that stream from this node, each with its sync_state."""
        with contextlib.suppress(psycopg2.OperationalError):
            return dict(self.sql("SELECT application_name, sync_state FROM pg_stat_replication "
                                 "WHERE state = 'streaming'"))
        return {}


class Patroni:
    def __init__(self):
        # Not under pytest's folders, which only their owner may enter.
        self.folder = Path(tempfile.mkdtemp(prefix="deltaq-patroni-"))
        if ACCOUNT:
            shutil.chown(self.folder, **ACCOUNT)
        address, peer = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self.nodes = [Node(self.folder, f"db{number}", address) for number in (1, 2, 3)]
        hosts = ",".join(f"127.0.0.1:{node.port}" for node in self.nodes)
        self.url = f"postgresql://deltaq:queue@{hosts}/deltaq"
        self._etcd = spawn(
            ["etcd", "--data-dir", self.folder / "etcd", "--initial-cluster", f"default={peer}",
             "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
             "--listen-client-urls", f"http://{address}",
             "--advertise-client-urls", f"http://{address}"], self.folder / "etcd.log")

    def start(self):
        for node in self.nodes:
            node.start()
        primary = self.settled_primary()
        primary.sql("CREATE ROLE deltaq LOGIN PASSWORD 'queue'")
        primary.sql("CREATE DATABASE deltaq OWNER deltaq")
        return self

    def settled_primary(self):
        """Waits until both others follow one node, and Patroni counts one as synchronous."""
        def primary():
            return next((node for node in self.nodes
                         if sorted(node.standbys().values()) == ["async", "sync"]), None)
        found = wait_until(primary, "a primary with two standbys", 2 * PATIENCE)
        wait_until(lambda: "Sync Standby" in self._control("list"), "a synchronous standby")
        return found

    def synchronous_standby(self):
        states = self.settled_primary().standbys()
        return next(node for node in self.nodes if states.get(node.name) == "sync")

    def switch_over(self):
        self._control("switchover", "--force", "--master", self.settled_primary().name,
                      "--candidate", self.synchronous_standby().name)

    def close(self):
        for node in self.nodes:
            if node.process:
                node.kill()
        self._etcd.kill()
        self._etcd.wait()
        # Shown if the test has failed.
        for log in sorted(self.folder.glob("*.log")):
            print(log.name, *log.read_text().splitlines()[-40:], sep="\n")
        shutil.rmtree(self.folder)

    def _control(self, *args):
        return subprocess.run(["patronictl", "-c", self.nodes[0].config, *args], check=True,
                              stdout=subprocess.PIPE, text=True, timeout=PATIENCE).stdout
