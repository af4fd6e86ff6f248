"""Overlapping snapshots, pushes and altered subscriptions, while the server is killed."""

import contextlib
import itertools
import os
import random
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

from harness.stubs import Stubs, pb, reason_of
from harness.waiting import wait_until
from harness.wire import Wire

# Enough for a snapshot to be drafted without a lock.
KEYS = 6000
LOAD = ("load", "dwh", "--into", "sqlite:dwh.db", "--as", "dso-sum")


def rows(table):
    return pb.Records(source="orders", rows=pb.Rows(rows=[
        pb.Row(mode="" if amount else "D", values=[str(key), "", str(amount)])
        for key, amount in table.items()]))


def selecting(through):
    ranges = [pb.Range(field="ID", option=pb.Range.OPTION_LE, low=str(through))]
    return pb.Subscription(name="dwh", sources=[pb.SubscribedSource(
        source="orders", images=pb.IMAGE_FORM_FULL, selections=ranges)])


class Source:
    """A table that pushes some of its changes. Only its snapshots have the others."""

    def __init__(self, server):
        self.table = dict.fromkeys(range(KEYS), 1)
        self.stored_snapshots = 0
        self._server = server
        self._lock = threading.Lock()
        self._names = itertools.count()

    def until_answered(self, call):
        def attempt():
            stubs = Stubs(self._server.address)
            with stubs.channel:
                try:
                    return call(Wire(stubs))
                except grpc.RpcError as error:
                    if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                        raise
        return wait_until(attempt, "an answer")

    def push(self, dice):
        with self._lock:
            return self._push(dice)

    def _push(self, dice):
        changes = {dice.randrange(KEYS): dice.randrange(5) for _ in range(20)}
        self.table |= changes
        luw = pb.Luw(name=f"push {next(self._names)}", records=[rows(changes)])
        return self.until_answered(lambda wire: wire.call("Push", luw=luw)).position

    def snapshot(self, dice):
        with self._lock:
            base = self._push(dice)
            self.table |= {dice.randrange(KEYS): dice.randrange(5) for _ in range(2000)}
            content = rows({key: amount for key, amount in self.table.items() if amount})
            header = pb.UploadHeader(name=f"snapshot {base}",
                                     snapshot={"sources": ["orders"], "since": base})
        upload = [pb.UploadRequest(header=header), pb.UploadRequest(records=content),
                  pb.UploadRequest(commit={})]
        try:
            self.until_answered(lambda wire: wire.stream("Upload", upload).result())
            self.stored_snapshots += 1
        except grpc.RpcError as error:
            # A newer one has come first.
            assert reason_of(error) == "STALE_SNAPSHOT", error

    def alter(self, dice):
        subscription = selecting(dice.randrange(KEYS))
        self.until_answered(lambda wire: wire.call("AlterSubscription", subscription=subscription))
        time.sleep(0.2)


def test_the_sums_in_the_target_equal_the_source(new_server, new_cli):
    server = new_server(config="[limits]\nstep_bytes = 16384").start()
    deltaq = new_cli(server)
    wire = Wire(server.stubs)
    wire.define(process="AIMD", keep_state=True)
    wire.call("CreateSubscription", subscription=selecting(KEYS))
    source = Source(server)
    wire.call("Push", luw=pb.Luw(records=[rows(source.table)]))
    loader = deltaq.spawn(*LOAD, "--follow", stderr=subprocess.DEVNULL)
    wait_until(lambda: wire.call("ListSubscriptions").subscriptions[0].initialized, "the init")
    stopping = threading.Event()

    def repeat(seed, action):
        dice = random.Random(seed)
        while not stopping.is_set():
            action(dice)

    kills = int(os.environ.get("DELTAQ_KILLS", 10))
    with ThreadPoolExecutor(4) as threads:
        actions = source.push, source.snapshot, source.snapshot, source.alter
        clients = [threads.submit(repeat, *each) for each in enumerate(actions)]
        try:
            for pause in random.Random(0).choices([0.1, 0.2, 0.3, 0.6], k=kills):
                time.sleep(pause)
                server.restart(kill=True)
        finally:
            stopping.set()
        for client in clients:
            client.result()

    assert loader.poll() is None
    Wire(server.stubs).call("AlterSubscription", subscription=selecting(KEYS))
    deltaq(*LOAD)
    with contextlib.closing(sqlite3.connect(deltaq.folder / "dwh.db")) as target:
        sums = dict(target.execute("SELECT ID, AMOUNT FROM orders WHERE AMOUNT != 0"))
    assert sums == {key: amount for key, amount in source.table.items() if amount}
    deltaq("verify", *LOAD[1:])
    print(f"kills among snapshots: {kills}\nsnapshots stored: {source.stored_snapshots}")
