"""Target databases behind one face, and the steps that the loader's tests share."""

import json
from decimal import Decimal

import pytest

from harness.sqlite import sqlite_runner

DATABASES = ["sqlite", "postgresql", "odbc-postgresql", "odbc-mariadb"]

ITEM_FIELDS = [
    {"name": "ID", "type": "int", "key": True},
    {"name": "PLANT", "type": "text(4)", "selection": True},
    {"name": "AMOUNT", "type": "decimal(15,2)", "key_figure": True},
]


def on(*names):
    """Runs a test with each of these databases as its warehouse, instead of SQLite."""
    return pytest.mark.parametrize("warehouse", names, indirect=True)


class Warehouse:
    """`sql` runs a statement, with names in double quotes, and returns rows of text or None."""

    def __init__(self, name, url, run):
        self.name = name
        self.url = url
        self._run = run

    def sql(self, statement):
        return [tuple(None if cell is None else str(cell) for cell in row)
                for row in self._run(statement) or []]

    def column(self, name, table="items"):
        return [cell for cell, in self.sql(f'SELECT "{name}" FROM "{table}"')]

    def total(self, table="items", figure="AMOUNT"):
        return sum(Decimal(cell or 0) for cell in self.column(figure, table))

    def amounts(self, table="items"):
        """AMOUNT by ID, added up."""
        sums = {}
        for key, amount in self.sql(f'SELECT "ID", "AMOUNT" FROM "{table}"'):
            sums[int(key)] = sums.get(int(key), 0) + Decimal(amount or 0)
        return sums


def sqlite_warehouse(path):
    return Warehouse("sqlite", f"sqlite:{path}", sqlite_runner(path))


def toml_pairs(values, separator):
    return separator.join(f"{key} = {json.dumps(value, ensure_ascii=False)}"
                          for key, value in values.items())


class Pipeline:
    """DataSources, subscriptions and one warehouse. The names default to items and dwh."""

    def __init__(self, deltaq, warehouse):
        self.deltaq = deltaq
        self.warehouse = warehouse

    def define(self, process="AIMD", fields=ITEM_FIELDS, name="items", flags=(), **settings):
        lines = toml_pairs({"name": name, "process": process, "keep_state": True} | settings, "\n")
        tables = "".join(f"{{ {toml_pairs(field, ', ')} }},\n" for field in fields)
        (self.deltaq.folder / "source.toml").write_text(f"{lines}\nfields = [\n{tables}]\n")
        self.deltaq("source", "apply", "source.toml", *flags)

    def start(self, process="AIMD", images="full", **definition):
        self.define(process, **definition)
        self.deltaq("subscribe", "dwh", "items", "--images", images)

    def push(self, *lines, header="RECORDMODE,ID,PLANT,AMOUNT", source="items", flags=()):
        self.deltaq("push", source, "-", *flags, stdin="\n".join([header, *lines, ""]))

    def arguments(self, command, kind, *flags, subscription="dwh", url=None):
        return [command, subscription, "--into", url or self.warehouse.url, "--as", kind, *flags]

    def load(self, kind, *flags, status=0, env=None, **where):
        return self.deltaq(*self.arguments("load", kind, *flags, **where), status=status, env=env)

    def verify(self, kind, *flags, status=0, env=None, **where):
        return self.deltaq.json(*self.arguments("verify", kind, *flags, **where), status=status,
                                env=env)

    def follow(self, kind, **popen_arguments):
        return self.deltaq.spawn(*self.arguments("load", kind, "--follow"), **popen_arguments)

    def subscription(self):
        return self.deltaq.json("status")["subscriptions"][0]
