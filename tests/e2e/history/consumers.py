"""Consumers. Each has the subscription of its name, and `drain` brings it up to the head."""

import contextlib
import sqlite3
import subprocess
import uuid

from google.protobuf.duration_pb2 import Duration

from harness.stubs import pb
from history.events import SOURCES, STOCK, Reading
from history.route import Refused

# A late copy of an earlier Open can repeat a request, and the twin of a Read can still be at it.
LOST_RACES = "STALE_ATTEMPT", "READER_ACTIVE"


class Consumer:
    def __init__(self, run, name, sources=SOURCES):
        self.name = name
        self.history = run.history
        self.random = run.random_for(name)
        run.deltaq("subscribe", name, *sources, "--images", "full", "--fields", "LUW,ID,QTY")


class StockConsumer(Consumer):
    def __init__(self, run, name, sources=SOURCES):
        super().__init__(run, name, sources)
        self.route = run.new_route()

    def open(self, **fields):
        answer = self.route.call("Open", subscription=self.name, call_id=uuid.uuid4().hex, **fields)
        return answer.request if answer.HasField("request") else None

    def read(self, request):
        """After a break, it goes on from its cursor."""
        packages = []

        def resume(wire):
            for package in wire.read(request, cursor=packages[-1].cursor if packages else b""):
                packages.append(package)

        self.route.retry(resume)
        records = {}
        for package in packages:
            rows = package.records.rows
            columns = [list(rows.fields).index(name) for name in ("LUW", "ID", "QTY")]
            records.setdefault(package.records.source, []).extend(
                (row.mode, *(int(row.values[column]) for column in columns)) for row in rows.rows)
        return Reading(request.id, records, request.end.position)

    def acknowledge(self, request):
        self.route.retry(lambda wire: wire.acknowledge(request))


class Deltas(StockConsumer):
    """Leaves some requests unconfirmed, so that they come twice."""

    def __init__(self, run, name):
        super().__init__(run, name)
        self.readings = self.history.readings[name] = []
        self.confirmed = 0
        self.pointer = 0
        self.drain()

    def step(self):
        self.pull(self.random.random() < 0.9, wait=Duration(nanos=self.random.choice([0, 10**8])),
                  max_luws=self.random.choice([0, 0, 5]))

    def drain(self):
        while self.pull(confirm=True):
            pass

    def pull(self, confirm, **fields):
        """Returns False if there is nothing new."""
        floor = self.history.floor
        try:
            if (request := self.open(**fields)) is None:
                self.history.idle.add((self.pointer, floor))
                return False
            assert request.id > self.confirmed, f"a confirmed request came again: {request}"
            self.readings.append(self.read(request))
            self.pointer = request.end.position
            self.history.count(f"requests read by {self.name}")
            if confirm:
                self.acknowledge(request)
                self.confirmed = request.id
        except Refused as refusal:
            assert refusal.reason in LOST_RACES, refusal
        return True


class States(StockConsumer):
    """Has the state copied while it changes."""

    def __init__(self, run, name):
        super().__init__(run, name, [STOCK])

    def step(self):
        request = self.open(mode=pb.REQUEST_MODE_FULL)
        reading = self.read(request)
        self.history.states.append((reading.end, [
            (key, quantity) for _, _, key, quantity in reading.records.get(STOCK, ())]))
        self.history.count(f"requests read by {self.name}")
        self.acknowledge(request)

    drain = step


class Loader(Consumer):
    """`deltaq load --follow` into a change log, killed every few seconds."""

    def __init__(self, run, name):
        super().__init__(run, name)
        self.deltaq = run.deltaq
        self.file = self.deltaq.folder / f"{name}.db"
        self.command = "load", name, "--into", f"sqlite:{self.file}", "--as", "psa"
        self.deltaq(*self.command)
        self.lifetime = 1

    def step(self):
        before = self.checkpoint()
        with open(self.file.with_suffix(".log"), "w+") as log:
            process = self.deltaq.spawn(*self.command, "--follow", stderr=log)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(self.random.uniform(0.2, 1) * self.lifetime)
            # It exits by itself only if no server is there at its start.
            assert process.poll() in (None, 3), self.file.with_suffix(".log").read_text()
            self.history.count(f"kills of {self.name}", process.poll() is None)
            process.kill()
            process.wait()
        loaded = self.checkpoint() > before
        self.history.count(f"runs in which {self.name} loaded", loaded)
        self.lifetime = 2 if loaded else min(2 * self.lifetime, 10)

    def checkpoint(self):
        return self.query("SELECT position FROM deltaq_checkpoints")[0][0]

    def drain(self):
        self.deltaq(*self.command)
        requests = {}
        for source in SOURCES:
            for request, *record in self.query(
                    f"SELECT deltaq_request, RECORDMODE, LUW, ID, QTY FROM {source} "
                    "ORDER BY deltaq_request, deltaq_record"):
                requests.setdefault(request, {}).setdefault(source, []).append(tuple(record))
        self.history.readings[self.name] = [Reading(*each) for each in sorted(requests.items())]

    def query(self, statement):
        with contextlib.closing(sqlite3.connect(self.file)) as database:
            return database.execute(statement).fetchall()
