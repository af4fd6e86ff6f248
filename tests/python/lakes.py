"""Reads each kind of target with its format's own library, and with nothing of deltaq."""

import os
import shutil
from pathlib import Path

import duckdb
import pyarrow.dataset
import pyarrow.fs
import pytest


class Lake:
    """`read` returns a pyarrow table, or None if there is none of that name."""

    kinds = ("dso", "dso-sum", "cube", "psa")

    def __init__(self, place):
        self.place = place
        self.url = f"{type(self).__name__.lower()}:{place}"

    def rows(self, table):
        found = self.read(table)
        return [] if found is None else found.to_pylist()

    def drop(self, table):
        shutil.rmtree(Path(self.place, table))


class Duckdb(Lake):
    def read(self, table):
        with duckdb.connect(self.place) as connection:
            if (table,) not in connection.execute("SHOW TABLES").fetchall():
                return None
            return connection.execute(f'SET TimeZone = \'UTC\'; FROM "{table}"').to_arrow_table()

    def run(self, statement):
        with duckdb.connect(self.place) as connection:
            return connection.execute(statement).fetchall()

    def drop(self, table):
        self.run(f'DROP TABLE "{table}"')


class Delta(Lake):
    def table(self, name):
        import deltalake
        return deltalake.DeltaTable(f"{self.place}/{name}")

    def read(self, table):
        import deltalake
        try:
            return self.table(table).to_pyarrow_table()
        except deltalake.exceptions.TableNotFoundError:
            return None


class Iceberg(Lake):
    kinds = ("cube", "psa")

    def catalog(self):
        from pyiceberg.catalog import load_catalog
        os.makedirs(self.place, exist_ok=True)
        return load_catalog("default", type="sql", uri=f"sqlite:///{self.place}/catalog.db")

    def table(self, name):
        return self.catalog().load_table(("default", name))

    def read(self, table):
        exists = self.catalog().table_exists(("default", table))
        return self.table(table).scan().to_arrow() if exists else None

    def drop(self, table):
        self.catalog().drop_table(("default", table))


class Parquet(Lake):
    kinds = ("cube", "psa")

    def read(self, table):
        files = pyarrow.fs.LocalFileSystem()
        if self.place.startswith("s3://"):
            files = pyarrow.fs.S3FileSystem(
                endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1",
                access_key=os.environ["AWS_ACCESS_KEY_ID"],
                secret_key=os.environ["AWS_SECRET_ACCESS_KEY"])
        try:
            found = pyarrow.dataset.dataset(f"{self.place.removeprefix('s3://')}/{table}",
                                            filesystem=files, format="parquet")
        except FileNotFoundError:
            return None
        return found.to_table() if found.files else None


LAKES = {"duckdb": Duckdb, "delta": Delta, "iceberg": Iceberg, "parquet": Parquet}


def cases(*names, kinds=None):
    """Parameters for targets of these names or of all formats, and each of `kinds` they have."""
    def case(name, *more):
        return pytest.param(name, *more, marks=[pytest.mark.iceberg] * (name == "iceberg"))

    names = names or LAKES
    if kinds is None:
        return [case(name) for name in names]
    return [case(name, kind) for name in names for kind in kinds
            if kind in LAKES[name.partition("-")[0]].kinds]
