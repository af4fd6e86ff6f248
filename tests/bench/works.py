"""What is measured.

A work takes `size`, which scales a count, and yields (figure, system, value). A figure is either a
row of report.ROWS, or a sentence that ends in its unit, whose system is then None.
"""

import contextlib
import os
import statistics
import tempfile
import time

from bench.replication import initial_copy, lag, pipeline_memory, replicate
from bench.systems import Deltaq, new_postgres, system

BULK = {"threads": 4, "per_luw": 1000}
SINGLE_RECORD_SYSTEMS = ("deltaq", "redis", "postgresql", "nats")


def rate(figures):
    return figures["records"] / figures["seconds"]


def timed(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def drain(queue, pushed):
    """Returns the rate, if every record came back as it was pushed."""
    drained = queue.step("drain")
    readers = queue.shape.get("subscriptions", 1)
    assert (drained["records"], drained["digest"]) == (
        pushed["records"] * readers, pushed["digest"] * readers % 2**64), (queue.name, drained)
    return rate(drained)


def disk(size):
    with tempfile.TemporaryFile() as file:
        def write(block):
            os.write(file.fileno(), block)
            os.fdatasync(file.fileno())

        small, large = os.urandom(4096), os.urandom(1 << 20)
        yield "The disk alone: append 4 KiB and sync, p50, µs", None, \
            1e6 * statistics.median(timed(write, small) for _ in range(size(1000)))
        yield "The disk alone: append 1 MiB and sync, MB/s", None, \
            len(large) / 1e6 / statistics.median(timed(write, large) for _ in range(size(100)))


def bulk(size):
    counts = {"deltaq": 5_000_000, "redis_blob": 2_000_000}
    for name in (*SINGLE_RECORD_SYSTEMS, "redis_blob"):
        with system(name) as queue:
            pushed = queue.step("push", records=size(counts.get(name, 500_000)), **BULK)
            yield "push", name, rate(pushed)
            yield "disk", name, queue.disk_bytes() / pushed["records"]
            yield "drain", name, drain(queue, pushed)
            if name == "redis":
                queue.rewrite()
                yield "Redis Streams once its log is rewritten, bytes a record", None, \
                    queue.disk_bytes() / pushed["records"]


def small(size):
    for name in SINGLE_RECORD_SYSTEMS:
        with system(name) as queue:
            pushed = queue.step("push", records=size(50_000), threads=64)
            yield "small_push", name, rate(pushed)
            yield "small_drain", name, drain(queue, pushed)
            yield "latency", name, queue.step("push", records=size(2000))["p50"]


def state(size):
    for name, keys in ("deltaq", size(2_000_000)), ("postgresql", size(500_000)):
        with system(name, state=1) as queue:
            inserts = queue.step("push", records=keys, **BULK)
            updates = queue.step("push", records=keys // 4, among=keys, **BULK)
            assert queue.step("drain")["records"] == keys + 2 * updates["records"]
            yield "state", name, \
                (keys + updates["records"]) / (inserts["seconds"] + updates["seconds"])
            if name == "deltaq":
                yield "With state: inserts, records/s", None, rate(inserts)
                yield "With state: random updates, records/s", None, rate(updates)


def load(size):
    records = size(1_000_000)
    with Deltaq(subscriptions=0) as queue, contextlib.closing(new_postgres()) as postgres:
        database = postgres.create_database()
        command = ("load", "dwh", "--into", database.url, "--as", "psa")
        queue.cli("subscribe", "dwh", "items0")
        queue.cli(*command)
        queue.step("push", records=records, **BULK)
        yield "load", "deltaq", records / timed(queue.cli, *command)

        assert database.sql("SELECT count(*) FROM items0") == [(records,)]
        database.sql("CREATE TABLE bare (LIKE items0)")
        with contextlib.closing(database.connect()) as connection, \
                connection.cursor() as cursor, open(queue.folder / "rows", "w+b") as rows:
            cursor.copy_expert("COPY items0 TO STDOUT", rows)
            rows.seek(0)
            cursor.execute("CHECKPOINT")
            yield "load", "postgresql", \
                records / timed(cursor.copy_expert, "COPY bare FROM STDIN", rows, 1 << 20)


def files(size):
    records = size(1_000_000)
    with Deltaq() as queue:
        file = queue.write_file(records=records)
        yield "`deltaq push` of a CSV file, records/s", None, \
            records / timed(queue.cli, "push", "items0", file)
        yield "`deltaq pull` into a CSV file, records/s", None, \
            records / timed(queue.cli, "pull", "reader0", "--out", "out", "--ack")
        with open(queue.folder / "out" / "items0.csv", "rb") as pulled:
            assert sum(1 for _ in pulled) == records + 1


def percentiles(what, figures):
    for percentile in "p50", "p99":
        yield f"{what}, {percentile}, µs", None, figures[percentile]


def wake(size):
    with Deltaq() as queue:
        yield from percentiles("From a push to a waiting consumer",
                               queue.step("wake", records=size(1000)))


def busy(size):
    keys = size(500_000)
    with Deltaq(state=1) as queue:
        file = queue.write_file(records=keys)
        with queue.small_pushes(first=keys) as pushes:
            queue.cli("push", "items0", file, "--snapshot", "--since", 0)
        yield from percentiles("Small pushes during a snapshot of 500,000 rows", pushes)
        queue.cli("subscribe", "late", "items0")
        with queue.small_pushes(first=keys + 1_000_000) as pushes:
            queue.cli("pull", "late", "--out", "out", "--ack")
        yield from percentiles("Small pushes during an init of those rows", pushes)


def many(size):
    with Deltaq(subscriptions=100) as queue:
        pushed = queue.step("push", records=size(50_000), **BULK)
        yield "100 subscriptions drain in turn, records/s", None, drain(queue, pushed)
    with Deltaq(sources=1000) as queue:
        yield "Pushes spread over 1,000 DataSources, records/s", None, \
            rate(queue.step("push", records=size(4_000_000), **BULK))
        yield "`deltaq status` with 1,000 DataSources, ms", None, 1e3 * timed(queue.cli, "status")
        queue.server.kill()
        yield "Start after a kill, with those 4M records, ms", None, \
            1e3 * timed(queue.server.start)


def purged(size):
    with Deltaq() as queue:
        yield "Poll of a new, empty queue, p50, µs", None, \
            queue.step("poll", records=size(1000))["p50"]
        drain(queue, queue.step("push", records=size(1_000_000), **BULK))
        queue.cli("purge")
        yield "Poll once a million records are purged, p50, µs", None, \
            queue.step("poll", records=size(1000))["p50"]
        seconds = size(5000) / 1000
        before = queue.cpu_seconds()
        time.sleep(seconds)
        yield "An idle server, % of a core", None, 100 * (queue.cpu_seconds() - before) / seconds


def cluster(size):
    for name in "deltaq_postgresql", "postgresql":
        with system(name) as queue:
            records = size(500_000 if name == "postgresql" else 2_000_000)
            pushed = queue.step("push", records=records, **BULK)
            yield "cluster_push", name, rate(pushed)
            yield "cluster_drain", name, drain(queue, pushed)
            yield "cluster_small_push", name, \
                rate(queue.step("push", records=size(20_000), threads=64))


def snapshot(size):
    rows = size(5_000_000) // 100 * 100
    with Deltaq(state=1) as queue:
        queue.cli("push", "items0", queue.write_file(records=rows), "--snapshot")
        assert queue.step("drain")["records"] == rows
        file = queue.write_file(records=rows, change_every=100)
        yield "Snapshot of 5M rows, 1% changed, rows/s", None, \
            rows / timed(queue.cli, "push", "items0", file, "--snapshot")
        assert queue.step("drain")["records"] == 2 * rows // 100
        yield "Snapshot of 5M rows: the server's peak memory, MB", None, queue.memory_mb()


def acks(size):
    with Deltaq() as queue:
        queue.step("wake", records=size(50_000))
        yield "After 50,000 acknowledgements: peak memory, MB", None, queue.memory_mb()
        queue.server.kill()
        yield "After 50,000 acknowledgements: start, ms", None, 1e3 * timed(queue.server.start)
        yield "After that start: peak memory, MB", None, queue.memory_mb()


def growth(size):
    for with_state in False, True:
        for millions in 5, 50:
            what = f"{millions}M records {'with' if with_state else 'without'} state"
            with Deltaq(state=with_state) as queue:
                pushed = queue.step("push", records=size(millions * 1_000_000), **BULK)
                yield f"{what}: push, records/s", None, rate(pushed)
                yield f"{what}: drain, records/s", None, drain(queue, pushed)
                yield f"{what}: peak memory, MB", None, queue.memory_mb()


def soak(size):
    samples = []
    with Deltaq() as queue:
        end = time.monotonic() + size(20 * 60)
        while time.monotonic() < end or len(samples) < 4:
            drain(queue, queue.step("push", records=size(1_000_000), **BULK))
            pushed = queue.step("push", records=size(500))
            drain(queue, pushed)
            queue.cli("purge")
            samples.append((queue.disk_bytes() / 1e6, queue.memory_mb(peak=False), pushed["p50"]))
    quarter = len(samples) // 4
    for index, what in enumerate(("disk, MB", "memory, MB", "push p50, µs")):
        for when, part in ("second", samples[quarter:2 * quarter]), ("last", samples[-quarter:]):
            yield f"20 minutes of push, pull and purge, {when} quarter: {what}", None, \
                statistics.median(sample[index] for sample in part)


COMPARED = [disk, bulk, small, state, load, replicate, initial_copy]
FURTHER = [cluster, files, wake, busy, many, purged, lag]
# These run once, and only when named.
LONG = [snapshot, acks, growth, soak, pipeline_memory]
