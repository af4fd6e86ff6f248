"""What is measured.

A work takes `size`, which scales a count, and yields (figure, system, value). A figure is a row
of report.ROWS or report.SCALED, or a sentence that ends in its unit, whose system is then None.
"""

import contextlib
import os
import statistics
import tempfile
import time

from bench.python_package import python
from bench.replication import initial_copy, lag, pipeline_memory, replicate
from bench.scaling import scaling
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
    records = size(2_000_000)
    for name in (*SINGLE_RECORD_SYSTEMS, "redis_blob"):
        with system(name) as queue:
            pushed = queue.step("push", records=records, **BULK)
            yield "push", name, rate(pushed)
            yield "disk", name, queue.disk_bytes() / records
            if name == "deltaq":
                yield "disk_rewritten", name, queue.disk_bytes() / records
            yield "drain", name, drain(queue, pushed)
            if name.startswith("redis"):
                queue.rewrite()
                yield "disk_rewritten", name, queue.disk_bytes() / records


def small(size):
    for name in SINGLE_RECORD_SYSTEMS:
        with system(name) as queue:
            pushed = queue.step("push", records=size(50_000), threads=64)
            yield "small_push", name, rate(pushed)
            yield "small_drain", name, drain(queue, pushed)
            yield "latency", name, queue.step("push", records=size(2000))["p50"]


def insert_and_update(queue, keys):
    """Returns the rates of the inserts, of the updates, and of both together."""
    inserts = queue.step("push", records=keys, **BULK)
    updates = queue.step("push", records=keys // 4, among=keys, **BULK)
    assert queue.step("drain")["records"] == keys + 2 * updates["records"]
    return rate(inserts), rate(updates), \
        (keys + updates["records"]) / (inserts["seconds"] + updates["seconds"])


def state(size):
    for name in "deltaq", "deltaq_postgresql", "postgresql":
        with system(name, state=1) as queue:
            rates = insert_and_update(queue, size(2_000_000))
            for row, value in zip(("state_inserts", "state_updates", "state"), rates):
                yield row, name, value


def restart(size):
    """These rows nearly fill the journal, and a start reads all of that."""
    with Deltaq(state=1) as queue:
        queue.step("push", records=size(1_900_000), **BULK)
        queue.server.kill()
        yield "Start after a kill, with a full journal, ms", None, \
            1e3 * (timed(queue.server.start) + timed(queue.cli, "status"))


def state_large(size):
    """A row takes 100 bytes or more in either system, so the rows take five times the memory."""
    memory_mib = max(8, size(64))
    keys = 5 * memory_mib * 2**20 // 100
    with Deltaq(state=1, subscriptions=0, memory_mib=memory_mib) as queue:
        queue.step("push", records=keys, **BULK)
        yield "state_large", "deltaq", rate(
            queue.step("push", records=keys // 4, among=keys, **BULK))
        yield f"Peak memory in `state_large`, with `memory_bytes` of {memory_mib} MiB, MB", None, \
            queue.memory_mb()
        queue.server.restart(kill=True)
        queue.cli("subscribe", "reader0", "items0")
        assert queue.step("init")["records"] == keys
    with system("postgresql", state=1, memory_mib=memory_mib) as queue:
        queue.database.sql("ALTER TABLE item DISABLE TRIGGER inserts")
        queue.copy_file(queue.write_file(records=keys), "item")
        queue.database.sql("ALTER TABLE item ENABLE TRIGGER inserts")
        queue.database.sql("VACUUM ANALYZE item")
        updates = queue.step("push", records=keys // 4, among=keys, **BULK)
        yield "state_large", "postgresql", rate(updates)
        assert queue.database.sql("SELECT count(*) FROM queue") == [(2 * updates["records"],)]


def copy_rate(database, folder, records, like):
    """The rate of a bare COPY of the loaded rows, into a table that is `like` theirs."""
    assert database.sql("SELECT count(*) FROM items0") == [(records,)]
    database.sql(f"CREATE TABLE bare (LIKE items0 {like})")
    with contextlib.closing(database.connect()) as connection, \
            connection.cursor() as cursor, open(folder / "rows", "w+b") as rows:
        cursor.copy_expert("COPY items0 TO STDOUT", rows)
        rows.seek(0)
        cursor.execute("CHECKPOINT")
        return records / timed(cursor.copy_expert, "COPY bare FROM STDIN", rows, 1 << 20)


def load(size):
    records = size(1_000_000)
    for row, kind, like in ("load", "psa", ""), ("load_dso", "dso", "INCLUDING INDEXES"):
        with Deltaq(state=kind == "dso", subscriptions=0) as queue, \
                contextlib.closing(new_postgres()) as postgres:
            database = postgres.create_database()
            command = ("load", "dwh", "--into", database.url, "--as", kind)
            queue.cli("subscribe", "dwh", "items0")
            queue.cli(*command)
            queue.step("push", records=records, **BULK)
            yield row, "deltaq", records / timed(queue.cli, *command)
            yield row, "postgresql", copy_rate(database, queue.folder, records, like)
            if kind == "dso":
                queue.step("push", records=records // 4, among=records, **BULK)
                yield "Load of random updates into that dso, rows/s", None, \
                    records // 4 / timed(queue.cli, *command)


def files(size):
    records = size(2_000_000)
    with Deltaq() as queue:
        file = queue.write_file(records=records)
        yield "csv", "deltaq", records / timed(queue.cli, "push", "items0", file)
        yield "`deltaq pull` into a CSV file, records/s", None, \
            records / timed(queue.cli, "pull", "reader0", "--out", "out", "--ack")
        with open(queue.folder / "out" / "items0.csv", "rb") as pulled:
            assert sum(1 for _ in pulled) == records + 1
    with system("postgresql") as queue:
        file = queue.write_file(records=records)
        yield "csv", "postgresql", records / timed(queue.copy_file, file, "queue")
        assert queue.database.sql("SELECT count(*) FROM queue") == [(records,)]


def percentiles(what, figures):
    for percentile in "p50", "p99":
        yield f"{what}, {percentile}, µs", None, figures[percentile]


def wake(size):
    for name in "deltaq", "redis":
        with system(name) as queue:
            woken = queue.step("wake", records=size(1000))
            assert woken["records"] == size(1000)
            yield "wake", name, woken["p50"]


def busy(size):
    keys = size(500_000)
    with Deltaq(state=1) as queue:
        file = queue.write_file(records=keys)
        with queue.small_pushes(first=keys) as pushes:
            seconds = timed(queue.cli, "push", "items0", file, "--snapshot", "--since", 0)
        yield from percentiles("Small pushes during a snapshot of 500,000 rows", pushes)
        yield "The longest of them, % of that snapshot's time", None, pushes["max"] / seconds / 1e4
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
            pushed = queue.step("push", records=size(1_000_000), **BULK)
            yield "cluster_push", name, rate(pushed)
            yield "cluster_drain", name, drain(queue, pushed)
            yield "cluster_small_push", name, \
                rate(queue.step("push", records=size(20_000), threads=64))


def snapshot(size):
    rows = size(2_000_000) // 100 * 100
    with Deltaq(state=1) as queue:
        queue.cli("push", "items0", queue.write_file(records=rows), "--snapshot")
        assert queue.step("drain")["records"] == rows
        file = queue.write_file(records=rows, change_every=100)
        yield "Snapshot of 2M rows, 1% changed, rows/s", None, \
            rows / timed(queue.cli, "push", "items0", file, "--snapshot")
        assert queue.step("drain")["records"] == 2 * rows // 100
        yield "Snapshot of 2M rows: the server's peak memory, MB", None, queue.memory_mb()
        queue.cli("reset", "reader0", "--yes")
        init = queue.step("init")
        assert init["records"] == rows
        yield "Init of those rows: time to the first record, ms", None, init["p50"] / 1e3
        yield "Init of those rows, rows/s", None, rate(init)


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


COMPARED = [disk, bulk, small, wake, state, state_large, files, load, replicate, initial_copy,
            python]
FURTHER = [cluster, snapshot, restart, busy, many, purged, lag]
# These run once, and only when named.
LONG = [scaling, acks, growth, soak, pipeline_memory]
