"""A pipeline's file and commands, and its two databases as an independent client sees them."""

import collections
import contextlib
import itertools
import json
import sqlite3
import threading

import psycopg2
import pytest

from harness.sqlite import sqlite_runner
from harness.waiting import wait_until


def between(*pairs):
    """Runs a test for pairs such as "postgresql-sqlite", which name its source and target."""
    return pytest.mark.parametrize("source, target", [pair.split("-") for pair in pairs],
                                   ids=pairs, indirect=True)


class SqliteFile:
    """Like a Database of PostgreSQL, it has `url` and `sql`."""

    def __init__(self, path):
        self.path = path
        self.url = f"sqlite:{path}"
        self.sql = sqlite_runner(path)

    def create(self, journal_mode="WAL"):
        self.sql(f"PRAGMA journal_mode = {journal_mode}")
        return self


class MariadbDatabase:
    def __init__(self, server):
        self.server = server
        self.name = server.create_database()
        self.url = server.url(self.name)

    def sql(self, statement):
        return self.server.sql(statement, self.name)


def columns_of(database, table):
    """`table` is SQL, such as `sales."Order Items"`."""
    if isinstance(database, SqliteFile):
        return [row[1] for row in database.sql(f"PRAGMA table_xinfo({table})")]
    if isinstance(database, MariadbDatabase):
        return [row[0] for row in database.sql(f"SHOW COLUMNS FROM {table}")]
    return [name for name, in database.sql(
        "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 "
        "AND NOT attisdropped ORDER BY attnum", [table])]


def objects_in(database):
    """Names all that a pipeline could create. None for a SQLite file that does not exist."""
    if isinstance(database, SqliteFile):
        query = "SELECT name FROM sqlite_schema WHERE name NOT LIKE 'sqlite%' ORDER BY 1"
        return database.sql(query) if database.path.exists() else None
    return database.sql(
        "SELECT slot_name FROM pg_replication_slots UNION SELECT pubname FROM pg_publication "
        + "".join(f"UNION SELECT {name} FROM {catalog} WHERE oid >= 16384 " for name, catalog in [
            ("relname", "pg_class"), ("proname", "pg_proc"), ("tgname", "pg_trigger"),
            ("nspname", "pg_namespace"), ("evtname", "pg_event_trigger")]) + "ORDER BY 1")


def rows_of(database, table, columns):
    """Counts each row, with its values as text."""
    text = "char" if isinstance(database, MariadbDatabase) else "text"
    cells = ", ".join('CAST(t."%s" AS %s)' % (name.replace('"', '""'), text) for name in columns)
    return collections.Counter(database.sql(f"SELECT {cells} FROM {table} t"))


class Watcher(threading.Thread):
    """Looks at the target again and again, and keeps each different answer."""

    def __init__(self, target, query):
        super().__init__()
        self.target, self.query = target, query
        self.answers = set()
        self.done = threading.Event()

    def run(self):
        while not self.done.wait(0.02):
            with contextlib.suppress(psycopg2.Error):
                self.answers.update(self.target.sql(self.query))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.join()


class Pipeline:
    def __init__(self, deltaq, source, target, name="erp"):
        self.deltaq = deltaq
        self.source = source
        self.target = target
        self.name = name
        self.file = deltaq.folder / f"{name}.toml"
        self._numbers = itertools.count(1)

    def write(self, sections="", source=None, target=None, **top):
        """Writes the file. The dicts add or replace keys, and `sections` is TOML for its end."""
        def lines(keys):
            return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
                           for key, value in keys.items())

        source = {"url": self.source.url, **getattr(self.source, "settings", {}), **(source or {})}
        self.file.write_text(
            f"{lines({'name': self.name, **top})}\n"
            f"[source]\n{lines(source)}\n"
            f"[target]\n{lines({'url': self.target.url, **(target or {})})}\n{sections}\n")
        return self

    def __call__(self, command, *args, **kwargs):
        """Runs `deltaq pipeline COMMAND FILE`. Takes the keywords of Cli."""
        return self.deltaq("pipeline", command, self.file, *args, **kwargs)

    def json(self, command, *args, **kwargs):
        return self.deltaq.json("pipeline", command, self.file, *args, **kwargs)

    def run_once(self, **kwargs):
        return self("run", "--once", **kwargs)

    def start(self, **kwargs):
        """Starts `run`. The process's `log` is the file that has its messages."""
        log = self.deltaq.folder / f"{self.name}-{next(self._numbers)}.log"
        with open(log, "w") as stderr:
            process = self.deltaq.spawn("pipeline", "run", self.file, stderr=stderr, **kwargs)
        process.log = log
        return process

    def both_sides(self, table, target_table=None, without=()):
        """Returns the rows in source and target, in the source's columns except `without`."""
        columns = [name for name in columns_of(self.source, table) if name not in without]
        assert columns, f"the source has no table {table}"
        return (rows_of(self.source, table, columns),
                rows_of(self.target, target_table or table, columns))

    def assert_equal(self, table, target_table=None, without=()):
        in_source, in_target = self.both_sides(table, target_table, without)
        assert in_target == in_source

    def await_equal(self, table, target_table=None, without=()):
        def is_equal():
            if isinstance(self.target, SqliteFile) and not self.target.path.exists():
                return False
            try:
                in_source, in_target = self.both_sides(table, target_table, without)
            except (sqlite3.OperationalError, psycopg2.ProgrammingError):
                return False
            return in_source == in_target

        wait_until(is_equal, f"{table} to be equal in source and target")
