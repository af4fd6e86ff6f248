"""The Python package beside the C++ SDK, on the same records."""

import json
import os
import subprocess

from bench.systems import STEP_LIMIT, Deltaq
from harness.paths import ROOT


def python_rate(step, queue, file, *numbers):
    figures = json.loads(subprocess.check_output(
        [ROOT / "build/python/main/bin/python", ROOT / "tests/bench/python_client.py", step,
         queue.address, file, *map(str, numbers)], timeout=STEP_LIMIT,
        env=os.environ | {"PYTHONPATH": str(ROOT / "client" / "python")}))
    return figures["records"] / figures["seconds"]


def sdk_rate(queue, step, digest=None, **numbers):
    """Returns the rate and the checksum, which must be `digest` if that is given."""
    figures = queue.step(step, subscriptions=1, **numbers)
    assert digest in (None, figures["digest"])
    return figures["records"] / figures["seconds"], figures["digest"]


def python(size):
    records = size(2_000_000)
    with Deltaq(subscriptions=3) as first:
        _, digest = sdk_rate(first, "push", records=records, threads=4, per_luw=1000)
        first.cli("pull", "reader2", "--format", "arrow", "--out", "out")
        file = first.folder / "out" / "items0.arrow"
        os.sync()
        yield "python_drain", "deltaq", sdk_rate(first, "drain", digest)[0]
        yield "python_drain", "python", python_rate("drain", first, file)

        for row, threads, per_luw in ("python_push", 4, 1000), ("python_frames", 1, 100_000):
            with Deltaq() as queue:
                yield row, "deltaq", sdk_rate(
                    queue, "push", records=records, threads=threads, per_luw=per_luw)[0]
            with Deltaq() as queue:
                yield row, "python", python_rate("push", queue, file, threads, per_luw)
                sdk_rate(queue, "drain", digest)
