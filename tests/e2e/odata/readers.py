"""An extractor job and a pipeline that read an OData service, each with a SQLite target."""

import contextlib
import json
import threading
from decimal import Decimal

import pytest

from harness.sqlite import sqlite_runner
from harness.waiting import PATIENCE
from stand_in import PASSWORD, SET, StandIn

FIELDS = """fields = [
  { name = "ID", type = "int", key = true },
  { name = "NAME", type = "text(20)" },
  { name = "AMOUNT", type = "decimal(15,2)", key_figure = true },
]"""


@pytest.fixture(name="service")
def service_fixture(deltaq):
    """A stand-in with five rows, whose password `deltaq` has."""
    deltaq.env |= {"DELTAQ_ODATA_PASSWORD": PASSWORD, "no_proxy": "*"}
    with contextlib.closing(StandIn()) as made:
        for key in range(1, 6):
            made.put(key, f"näme {key}", f"{key}.25")
        yield made


def change_some(service):
    service.put(1, "changed", "10.10")
    service.delete(2)
    service.put(6, "new", "-6.00")
    service.put(3, "twice", "1.00")
    service.put(3, "twice", "2.00")


def kill_between_pages(deltaq, service, command):
    """Starts a reader, and kills it while it waits for its second page."""
    asked, killed = threading.Event(), threading.Event()

    def hold(request):
        if "$skiptoken" in request.target and not asked.is_set():
            asked.set()
            killed.wait(PATIENCE)

    service.intercept = hold
    reader = deltaq.spawn(*command)
    assert asked.wait(PATIENCE)
    reader.kill()
    reader.wait()
    killed.set()


def toml(**keys):
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def rows_in(path, table):
    found = sqlite_runner(path)(f"SELECT ID, NAME, AMOUNT FROM {table} ORDER BY ID")
    return [(key, name, round(Decimal(str(amount)), 2)) for key, name, amount in found]


class Job:
    """Feeds the DataSource `orders`, in pages of two rows."""

    def __init__(self, deltaq, url, process="AIMD", keep_state=True, fields=FIELDS, **keys):
        self.deltaq = deltaq
        self.command = ["extract", "job.toml"]
        deltaq("source", "apply", "-",
               stdin=toml(name="orders", process=process, keep_state=keep_state) + fields)
        deltaq("subscribe", "dwh", "orders")
        self.write(url, **keys)

    def write(self, url, tail="", **keys):
        (self.deltaq.folder / "job.toml").write_text(
            toml(**{"source": "orders", "from": url, "page_size": 2, **keys}) + tail)

    def run(self, *flags, **options):
        return self.deltaq(*self.command, *flags, **options)

    def fails(self, *flags, **options):
        return self.run(*flags, status=1, **options).stderr

    def target(self):
        self.deltaq("load", "dwh", "--into", "sqlite:dwh.db", "--as", "dso")
        return rows_in(self.deltaq.folder / "dwh.db", "orders")

    def sums(self):
        """Adds up all that was ever queued, so that a lost or doubled record shows."""
        self.deltaq("load", "dwh", "--into", "sqlite:dwh.db", "--as", "cube")
        found = sqlite_runner(self.deltaq.folder / "dwh.db")(
            "SELECT ID, round(sum(AMOUNT), 2) AS total FROM orders GROUP BY ID HAVING total <> 0")
        return {key: Decimal(str(total)) for key, total in found}


class Pipeline:
    def __init__(self, deltaq, url, table=SET, **keys):
        self.deltaq = deltaq
        self.table = table
        self.command = ["pipeline", "run", "erp.toml", "--once"]
        self.write(url, **keys)

    def write(self, url, tail="", **keys):
        (self.deltaq.folder / "erp.toml").write_text(
            'name = "erp"\n[target]\nurl = "sqlite:dwh.db"\n[source]\n'
            + toml(**{"url": url, "page_size": 2, **keys}) + tail)

    def __call__(self, command, *flags, **options):
        return self.deltaq("pipeline", command, "erp.toml", *flags, **options)

    def run(self, **options):
        return self.deltaq(*self.command, **options)

    def target(self):
        return rows_in(self.deltaq.folder / "dwh.db", self.table)
