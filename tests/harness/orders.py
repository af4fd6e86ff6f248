"""The main job through the deltaq program, on DataSources of the form (ID, PLANT, AMOUNT)."""

import csv
import io
from decimal import Decimal

HEADER = "RECORDMODE,ID,PLANT,AMOUNT"
FIELDS = """
  { name = "ID", type = "int", key = true },
  { name = "PLANT", type = "text(4)", selection = true },
  { name = "AMOUNT", type = "decimal(9,2)", key_figure = true },
"""


def table(*lines):
    """A CSV file, as push reads it and pull writes it."""
    return "".join(f"{line}\n" for line in (HEADER, *lines))


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def total(rows, field="AMOUNT"):
    return sum(Decimal(row[field]) for row in rows)


class Orders:
    """One DataSource. Records are lines of CSV, such as "X,1,1000,-5.00"."""

    def __init__(self, deltaq, name="orders"):
        self.deltaq = deltaq
        self.name = name

    def define(self, process="ABR", settings="", fields=FIELDS, **run):
        self.applied = self.deltaq("source", "apply", "-", **run, stdin=(
            f'name = "{self.name}"\nprocess = "{process}"\n{settings}\nfields = [{fields}]\n'))
        return self

    def subscribe(self, subscription="dwh", *flags):
        """Makes a subscription whose next request is a delta."""
        self.deltaq("subscribe", subscription, self.name, *flags)
        self.pull(subscription=subscription)
        return self

    def push(self, *lines, flags=()):
        """Returns the report."""
        return self.deltaq.json("push", self.name, "-", *flags, stdin=table(*lines))

    def refused(self, *lines, flags=()):
        """Returns the message."""
        return self.deltaq("push", self.name, "-", *flags, stdin=table(*lines), status=1).stderr

    def pull(self, *flags, subscription="dwh", ack=True):
        """Returns the lines below the header."""
        done = self.deltaq("pull", subscription, *flags, *["--ack"] * ack)
        return done.stdout.splitlines()[1:]

    def write_back(self):
        """Gets the state's rows out of the journal and into the store, which an init needs."""
        self.deltaq("subscribe", "passing", self.name)
        self.pull(subscription="passing")
        self.deltaq("unsubscribe", "passing", "--yes")
        return self

    def status(self):
        return self._find("sources", self.name)

    def subscription(self, name="dwh"):
        return self._find("subscriptions", name)

    def _find(self, kind, name):
        return next(each for each in self.deltaq.json("status")[kind] if each["name"] == name)
