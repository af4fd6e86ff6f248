"""Runs a loader in a process of its own, which can kill itself after any of its steps."""

import functools
import importlib
import itertools
import multiprocessing
import os
import signal

import deltaq
from deltaq.targets import Loader

# Each call that changes the server or the target, and each package of a read.
_FOLDER = ["create", "move", "delete"]
STEPS = {
    "deltaq._consumer.Consumer": ["settle", "open"],
    "deltaq._connection.Retry": ["reset"],
    "deltaq.request.Request": ["acknowledge"],
    "deltaq.targets.target.Target": ["load"],
}
STEPS_OF_FORMAT = {
    "duckdb": {"deltaq.targets.duckdb_store._DuckdbTable": ["_add_columns", "_store"],
               "deltaq.targets.sql.Database": ["insert"]},
    "delta": {"deltaq.targets.delta_store._DeltaTable": [
        "_create", "_add_columns", "append", "overwrite", "merge"]},
    "iceberg": {"deltaq.targets.iceberg_store._IcebergTable": ["_create", "append", "overwrite"],
                "pyiceberg.table.Transaction": ["append", "delete"]},
    "parquet": {"deltaq.targets.folders._LocalFolder": _FOLDER,
                "deltaq.targets.folders._S3Folder": _FOLDER,
                "pyarrow.parquet.ParquetWriter": ["close"]},
}

# Children are forked from a process that has imported the slow libraries, and used none of them.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["deltaq.targets", "duckdb", "pandas", "pyarrow.dataset",
                                   "boto3", "deltalake", "pyiceberg.catalog.sql",
                                   "pyiceberg.io.pyarrow"])


def _die_after(last_step, format_):
    numbers = itertools.count(1)

    def counted(method):
        @functools.wraps(method)
        def step(*args, **kwargs):
            result = method(*args, **kwargs)
            if next(numbers) == last_step:
                os.kill(os.getpid(), signal.SIGKILL)
            return result
        return step

    for path, methods in (STEPS | STEPS_OF_FORMAT[format_]).items():
        module, _, name = path.rpartition(".")
        owner = getattr(importlib.import_module(module), name)
        for method in methods:
            setattr(owner, method, counted(getattr(owner, method)))


def _run(variables, address, system, url, kind, last_step, until):
    os.environ.update(variables)
    if last_step:
        _die_after(last_step, url.partition(":")[0])
    loader = Loader(deltaq.connect(address, system=system, retry_for=80), "dwh", into=url,
                    kinds=kind, max_luws=2)
    loader.load()
    while until and not os.path.exists(until):
        loader.load()


def start_loader(address, system, url, kind, last_step=None, until=None):
    """With `until`, it loads again and again until a file of that name exists."""
    variables = {name: os.environ[name] for name in os.environ if name.startswith("AWS_")}
    process = _processes.Process(
        target=_run, args=(variables, address, system, url, kind, last_step, until), daemon=True)
    process.start()
    return process
