"""Finds the store that a URL names."""

import importlib

from deltaq.errors import Error
from deltaq.targets.store import Store

_CLASSES = {"delta": "DeltaStore", "duckdb": "DuckdbStore", "iceberg": "IcebergStore",
            "parquet": "ParquetStore"}


def store_at(url: str) -> Store:
    scheme, _, place = url.partition(":")
    if scheme in ("sqlite", "postgresql", "postgres", "odbc"):
        raise Error(f"the program deltaq loads {scheme}: targets; run `deltaq load` with the same "
                    "arguments")
    if scheme not in _CLASSES or not place:
        raise Error("a target is duckdb:FILE, delta:PLACE, parquet:PLACE, iceberg:DIR or "
                    "iceberg://CATALOG/NAMESPACE")
    try:
        importlib.import_module("duckdb")
        module = importlib.import_module(f"deltaq.targets.{scheme}_store")
        store: Store = getattr(module, _CLASSES[scheme])(place)
    except ModuleNotFoundError as missing:
        raise Error(f"{scheme}: targets need the module {missing.name}; install "
                    f"'deltaq[{scheme}]'", "UNSUPPORTED") from None
    return store
