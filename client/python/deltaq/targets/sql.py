"""Runs DuckDB over Arrow data in bounded memory."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

_CHUNK_BYTES = 32 << 20


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def listing(pattern: str, names: Iterable[str], separator: str = ", ") -> str:
    """Fills each quoted name into a pattern such as "a.{0} = b.{0}"."""
    return separator.join(pattern.format(quoted(name)) for name in names)


def chunks(batches: Iterable[pa.RecordBatch], size: int = _CHUNK_BYTES) -> Iterator[pa.Table]:
    """Gathers batches into tables of about `size` bytes."""
    gathered: list[pa.RecordBatch] = []
    gathered_bytes = 0
    for batch in batches:
        gathered.append(batch)
        gathered_bytes += batch.get_total_buffer_size()
        if gathered_bytes >= size:
            yield pa.Table.from_batches(gathered)
            gathered, gathered_bytes = [], 0
    if gathered:
        yield pa.Table.from_batches(gathered)


class Database:
    """A connection to DuckDB. What does not fit its memory goes to temporary files."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self.run("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    @classmethod
    @contextlib.contextmanager
    def open(cls, path: str = ":memory:") -> Iterator["Database"]:
        import duckdb  # Not at the top, so that a missing extra gets a clear message.

        with tempfile.TemporaryDirectory(prefix="deltaq-") as folder:
            settings: dict[str, Any] = {
                "autoinstall_known_extensions": False, "preserve_insertion_order": False,
                "temp_directory": folder, "memory_limit": "1GB",
                "threads": min(4, os.cpu_count() or 1)}
            try:
                connection = duckdb.connect(path, config=settings)
            except duckdb.ConnectionException:
                # This program has the file open already, and its settings hold.
                connection = duckdb.connect(path)
            with connection:
                yield cls(connection)

    def second_connection(self) -> "Database":
        return Database(self._connection.cursor())

    def run(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        return list(self._connection.execute(statement, parameters).fetchall())

    def query(self, statement: str, schema: pa.Schema | None = None) -> pa.RecordBatchReader:
        """The reader is valid until this connection runs anything else."""
        reader = self._connection.execute(statement).to_arrow_reader(16_384)
        return reader if schema is None else pa.RecordBatchReader.from_batches(
            schema, (batch.cast(schema) for batch in reader))

    def type_of(self, arrow: pa.DataType) -> str:
        return str(self._connection.from_arrow(pa.table({"a": pa.nulls(0, arrow)})).types[0])

    def run_on(self, rows: pa.Table, statement: str) -> None:
        """Runs a statement that reads `rows` as "deltaq:rows"."""
        self._connection.register("deltaq:rows", rows)
        self.run(statement)
        self._connection.unregister("deltaq:rows")

    def create(self, table: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch] = (),
               source: str = '"deltaq:rows"') -> None:
        """Creates or replaces a table. `table` is SQL, and so is `source`, which can filter."""
        self.run_on(schema.empty_table(), f'CREATE OR REPLACE TABLE {table} AS FROM "deltaq:rows"')
        self.insert(table, batches, source)

    def insert(self, table: str, batches: Iterable[pa.RecordBatch], source: str = '"deltaq:rows"'
               ) -> None:
        # Handed a whole reader, DuckDB reads ahead without a limit.
        for chunk in chunks(batches):
            self.run_on(chunk, f"INSERT INTO {table} BY NAME FROM {source}")
