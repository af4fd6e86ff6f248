"""A DuckDB file. One transaction holds a whole request, with all its tables."""

import contextlib
import os
from collections.abc import Iterator, Sequence

import duckdb
import pyarrow as pa

from deltaq.errors import Error
from deltaq.request import Checkpoint
from deltaq.targets.layout import marks_from_json, marks_of, marks_to_json
from deltaq.targets.sql import Database, chunks, listing, quoted
from deltaq.targets.store import DELETED, Store, Table, foreign_table

# The comment of our tables. It tells them from a later table of the same name.
_COMMENT = "created_by_deltaq"


class DuckdbStore(Store):
    gather_seconds = 1

    def __init__(self, place: str) -> None:
        if "://" in place:
            raise Error("duckdb: takes the path of a local file, as in duckdb:dwh.duckdb")
        # An absolute path is never one of DuckDB's special names.
        self._path = os.path.abspath(place)
        self._database: Database | None = None

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        # Only one process can have the file open, so we hold it no longer than we must.
        with Database.open(self._path) as self._database:
            self._database.run("""
                BEGIN;
                CREATE TABLE IF NOT EXISTS deltaq_checkpoints (
                    table_name TEXT, owner TEXT, init UBIGINT, epoch UBIGINT, position UBIGINT,
                    fields TEXT)""")
            yield
            self._database.run("COMMIT")

    def table(self, name: str, owner: str) -> Table:
        assert self._database
        return _DuckdbTable(self._database, name, owner)

    def is_transient(self, error: Exception) -> bool:
        return isinstance(error, duckdb.TransactionException) or (
            isinstance(error, duckdb.IOException) and "lock" in str(error))


class _DuckdbTable(Table):
    def __init__(self, database: Database, name: str, owner: str) -> None:
        self._database = database
        self._name = name
        self._sql_name = f"main.{quoted(name)}"
        self._owner = owner
        comments = database.run("""
            SELECT comment FROM duckdb_tables() WHERE database_name = current_database()
                AND schema_name = 'main' AND lower(table_name) = lower(?)""", name)
        if not comments:
            return
        held = database.run("SELECT init, epoch, position, fields FROM deltaq_checkpoints "
                            "WHERE table_name = ? AND owner = ?", name, owner)
        if comments != [(_COMMENT,)] or not held:
            raise foreign_table(name, owner)
        self.checkpoint = Checkpoint(*held[0][:3])
        self.marks = marks_from_json(held[0][3])
        self.schema = database.query(f"FROM {self._sql_name} LIMIT 0").read_all().schema

    def scan(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        # That connection sees the table as it was before our transaction.
        reader = self._database.second_connection()
        yield from reader.query(f"SELECT {listing('{}', columns)} FROM {self._sql_name}")

    def overwrite(self, rows: pa.RecordBatchReader, end: Checkpoint) -> None:
        if self.schema == rows.schema:
            self._database.run(f"DELETE FROM {self._sql_name}")
        else:
            self._database.create(self._sql_name, rows.schema)
            self._database.run(f"COMMENT ON TABLE {self._sql_name} IS '{_COMMENT}'")
        self._database.insert(self._sql_name, rows)
        self.marks = {}
        self._store(end, rows.schema)

    def append(self, rows: pa.RecordBatchReader, end: Checkpoint) -> None:
        self._add_columns(rows.schema)
        self._database.insert(self._sql_name, rows)
        self._store(end, rows.schema)

    def merge(self, changes: pa.RecordBatchReader, key: Sequence[str], end: Checkpoint) -> None:
        self._add_columns(changes.schema)
        columns = [name for name in changes.schema.names if name != DELETED]
        updates = listing("{0} = s.{0}", [name for name in columns if name not in key])
        for chunk in chunks(changes):
            self._database.run_on(chunk, f"""
                MERGE INTO {self._sql_name} AS t USING "deltaq:rows" AS s
                    ON {listing("t.{0} = s.{0}", key, " AND ")}
                WHEN MATCHED AND s.{quoted(DELETED)} THEN DELETE
                WHEN MATCHED THEN {f"UPDATE SET {updates}" if updates else "DO NOTHING"}
                WHEN NOT MATCHED AND NOT s.{quoted(DELETED)} THEN
                    INSERT ({listing("{}", columns)}) VALUES ({listing("s.{}", columns)})""")
        self._store(end, changes.schema)

    def _add_columns(self, wanted: pa.Schema) -> None:
        for column in self.new_columns(wanted):
            self._database.run(f"ALTER TABLE {self._sql_name} ADD COLUMN {quoted(column.name)} "
                               f"{self._database.type_of(column.type)}")

    def _store(self, end: Checkpoint, written: pa.Schema) -> None:
        self._database.run("DELETE FROM deltaq_checkpoints WHERE lower(table_name) = lower(?)",
                           self._name)
        self._database.run("INSERT INTO deltaq_checkpoints VALUES (?, ?, ?, ?, ?, ?)",
                           self._name, self._owner, end.init, end.epoch, end.position,
                           marks_to_json({**self.marks, **marks_of(written)}))
