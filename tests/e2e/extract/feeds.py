"""Source databases behind one face, and the steps that the extractors' tests share."""

import contextlib
import json
import socket
import threading

import pytest

from harness.sqlite import sqlite_runner
from harness.waiting import PATIENCE

ID = 'name = "ID", type = "int", key = true'
QTY = 'name = "QTY", type = "int", key_figure = true'
NOTE = 'name = "NOTE", type = "text"'


def on(*names):
    """Runs a test with each of these databases as its source."""
    return pytest.mark.parametrize("erp", names, indirect=True)


on_both = on("sqlite", "postgresql")


class Erp:
    """`sql` runs and commits one statement, and returns its rows."""

    def __init__(self, name, url, sql, connect=None):
        self.name = name
        self.url = url
        self.sql = sql
        self.connect = connect

    def items(self, changed="timestamp"):
        """Creates the table that Feed.table reads, with a delta field of that type."""
        self.sql(f"CREATE TABLE items (id integer PRIMARY KEY, qty integer, changed {changed})")

    def insert(self, *rows):
        values = (", ".join("NULL" if cell is None else repr(cell) for cell in row) for row in rows)
        self.sql(f"INSERT INTO items VALUES ({'), ('.join(values)})")

    @contextlib.contextmanager
    def committed_late(self, statement):
        """SQLite has one writer at a time, so there the whole statement comes late."""
        if self.name == "sqlite":
            yield
            self.sql(statement)
            return
        with contextlib.closing(self.connect(autocommit=False)) as connection:
            connection.cursor().execute(statement)
            yield
            connection.commit()


def sqlite_erp(path):
    return Erp("sqlite", f"sqlite:{path}", sqlite_runner(path))


def postgres_erp(name, database):
    odbc = (f"odbc:Driver=PostgreSQL Unicode;Server=127.0.0.1;Port={database.port};"
            f"Database={database.name};UID=postgres;CommLog=0")
    return Erp(name, database.url if name == "postgresql" else odbc, database.sql, database.connect)


def pairs(values):
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


class Feed:
    """The DataSource items, its job, and the subscription dwh, in the folder of `deltaq`."""

    def __init__(self, deltaq):
        self.deltaq = deltaq
        self.folder = deltaq.folder

    def define(self, process="AIE", fields=(ID, QTY), **settings):
        tables = "".join(f"{{ {field} }},\n" for field in fields)
        head = pairs({"name": "items", "process": process} | settings)
        self.deltaq("source", "apply", "-", stdin=f"{head}fields = [\n{tables}]\n")
        self.deltaq("subscribe", "dwh", "items")
        return self

    def job(self, origin=None, **keys):
        """Writes job.toml. `origin` is its `from`, and a dict is a table."""
        plain = {key: value for key, value in keys.items() if not isinstance(value, dict)}
        text = pairs({"source": "items"} | ({"from": origin} if origin else {}) | plain)
        text += "".join(f"[{key}]\n{pairs(keys[key])}" for key in keys if key not in plain)
        (self.folder / "job.toml").write_text(text)
        return self

    def table(self, erp, kind, **delta):
        """A generic delta on Erp.items."""
        return self.job(erp.url, table="items",
                        generic_delta={"field": "CHANGED", "type": kind} | delta)

    def runs(self, *flags, **options):
        """The report of each LUW."""
        output = self.deltaq("extract", "job.toml", "--json", *flags, **options).stdout
        return [json.loads(line) for line in output.splitlines()]

    def run(self, *flags, **options):
        (report,) = self.runs(*flags, **options)
        return report

    def run_at(self, time, *flags, **options):
        """`time` is one of 1 March 2026 in UTC, unless it names its day."""
        return self.run("--as-of", time if "-" in time else f"2026-03-01T{time}Z", *flags,
                        **options)

    def refusal(self, *flags, status=1):
        return self.deltaq("extract", "job.toml", *flags, status=status).stderr

    def spawn(self, *flags, **popen_arguments):
        return self.deltaq.spawn("extract", "job.toml", *flags, **popen_arguments)

    def delta(self):
        """Pulls and confirms what is new, and returns its lines without the header."""
        return self.deltaq("pull", "dwh", "--ack").stdout.splitlines()[1:]

    def ids(self):
        return sorted(int(line.split(",")[1]) for line in self.delta())

    def status(self):
        """Of the job, or None before it has run."""
        return next(iter(self.deltaq.json("status")["extractors"]), None)

    def kill_a_run_after(self, server, sent_bytes):
        """Runs the job through a relay that passes on no more than that, and kills it there."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.settimeout(PATIENCE)
            process = self.spawn("--server", f"127.0.0.1:{listener.getsockname()[1]}")
            host, port = server.address.split(":")
            with listener.accept()[0] as near, socket.create_connection((host, port)) as far:
                answers = threading.Thread(target=forward, args=(far, near, float("inf")))
                answers.start()
                reached = forward(near, far, sent_bytes)
                process.kill()
                process.wait()
                far.shutdown(socket.SHUT_RDWR)
                answers.join()
        assert reached, "the run ended before it could be killed"


def forward(source, target, limit):
    """Returns whether it stopped at the limit."""
    with contextlib.suppress(ConnectionError):
        while limit > 0 and (data := source.recv(16384)):
            target.sendall(data)
            limit -= len(data)
    return limit <= 0
