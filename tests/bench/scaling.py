"""Each limited dimension at a usual size and at ten times that, each on a new server.

A dimension prepares the server for a size, and returns the work that is timed.
"""

import random
import subprocess
import time

from bench.systems import STEP_LIMIT, Deltaq
from harness.stubs import pb
from harness.wire import Wire, records


def define_many(wire, count):
    """Returns a LUW with one record for each of that many DataSources, which dwh subscribes to."""
    sources = [f"table_{number}" for number in range(count)]
    for source in sources:
        wire.define(source)
    wire.subscribe(sources=sources)
    return pb.Luw(records=[records([1], source=source) for source in sources])


def run_together(queue, commands):
    processes = [queue.spawn_cli(*command, "--retry-for", "10m", stdout=subprocess.DEVNULL,
                                 stderr=subprocess.DEVNULL) for command in commands]
    assert not any(process.wait(STEP_LIMIT) for process in processes)


def luw_sources(queue, wire, count):
    luw = define_many(wire, count)
    return lambda: [wire.call("Push", luw=luw) for _ in range(20)]


def load_tables(queue, wire, count):
    wire.call("Push", luw=define_many(wire, count))
    return lambda: queue.cli("load", "dwh", "--into", "sqlite:dwh.db", "--as", "dso")


def row_size(queue, wire, kilobytes):
    wire.define(process="AIMD", keep_state=True)
    note = random.Random(1).randbytes(500 * kilobytes).hex()
    for key in range(1000):
        wire.push([key], note=note)

    def delete():
        assert wire.push(range(1000), mode="D").queued_records == 1000
    return delete


def readers(queue, wire, count):
    queue.step("push", records=100_000, threads=1, per_luw=25_000)
    names = [f"copy_{number}" for number in range(count)]
    for name in names:
        wire.subscribe(name, ["items0"])
    return lambda: run_together(queue, [("pull", name, "--ack") for name in names])


def uploads(queue, wire, count):
    file = queue.write_file(records=100_000)

    def push():
        run_together(queue, [("push", "items0", file)] * count)
        status = wire.call("ListSources", source="items0").sources[0]
        assert status.queued.records == 100_000 * count
    return push


def selections(queue, wire, count):
    wire.define()
    ranges = [pb.Range(field="ID", option=pb.Range.OPTION_BT, low=str(low), high=str(low + 1))
              for low in range(0, 100 * count, 100)]
    wire.call("CreateSubscription", subscription=pb.Subscription(
        name="dwh", sources=[pb.SubscribedSource(source="orders", selections=ranges)]))
    for first in range(0, 1_000_000, 50_000):
        wire.push(range(first, first + 50_000))

    def pull():
        assert len(wire.pull()) == 2 * count
    return pull


USUAL_SIZES = {luw_sources: 300, load_tables: 400, row_size: 100, readers: 25, uploads: 20,
               selections: 1000}


def scaling(size):
    for dimension, usual in USUAL_SIZES.items():
        for column, count in ("usual", size(usual)), ("tenfold", 10 * size(usual)):
            with Deltaq(subscriptions=0, memory_mib=256) as queue:
                work = dimension(queue, Wire(queue.server.stubs), count)
                start = time.perf_counter()
                work()
                yield dimension.__name__, f"{column} seconds", time.perf_counter() - start
                yield dimension.__name__, f"{column} MB", queue.memory_mb()
