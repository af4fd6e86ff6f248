"""Iceberg tables in a catalog. A checkpoint is a table property, which commits with the rows."""

import contextlib
import json
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyiceberg import exceptions
from pyiceberg.catalog import load_catalog
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan
from pyiceberg.table.snapshots import ancestors_of

from deltaq.errors import Error
from deltaq.request import Checkpoint
from deltaq.targets.layout import marks_from_json, marks_of, marks_to_json
from deltaq.targets.sql import chunks
from deltaq.targets.store import LostRace, Store, Table, foreign_table, lost_file

_OWNER = "deltaq.owner"
_CHECKPOINT = "deltaq.checkpoint"
_MARKS = "deltaq.fields"
# The snapshot that the checkpoint belongs to, as its id and its sequence number.
_SNAPSHOT = "deltaq.snapshot"
_FILE_BYTES = 128 << 20
_SMALL_TYPES = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}


class IcebergStore(Store):
    kinds = ("cube", "psa")

    def __init__(self, place: str) -> None:
        self._folder: Path | None = None
        self._catalog: Any = None
        if place.startswith("//"):
            self._catalog_name, _, namespace = place.removeprefix("//").partition("/")
        else:
            self._folder = Path(os.path.abspath(place))
            self._catalog_name, namespace = "default", "default"
            if found := re.search(r"[#?]|%[0-9A-Fa-f]{2}", str(self._folder)):
                raise Error(f"pyiceberg reads the path {self._folder} as a URL, so it must not "
                            f"contain {found[0]}; choose another folder")
        if not self._catalog_name or not namespace or "://" in place:
            raise Error("iceberg: takes a local folder, or //CATALOG/NAMESPACE for a catalog that "
                        "is configured for pyiceberg")
        self._namespace = tuple(namespace.split("."))

    def table(self, name: str, owner: str) -> Table:
        if self._catalog is None and self._folder:
            from pyiceberg.catalog.sql import SqlCatalog  # Only this one needs SQLAlchemy.

            self._folder.mkdir(parents=True, exist_ok=True)
            self._catalog = SqlCatalog(self._catalog_name, warehouse=f"file://{self._folder}",
                                       uri=f"sqlite:///{self._folder / 'catalog.db'}")
        self._catalog = self._catalog or load_catalog(self._catalog_name)
        return _IcebergTable(self._catalog, (*self._namespace, name), owner)

    def is_transient(self, error: Exception) -> bool:
        # The SQL catalog passes on SQLAlchemy's errors, such as those of two loaders that create
        # the same namespace.
        return (super().is_transient(error)
                or type(error).__name__ in ("OperationalError", "IntegrityError")
                or isinstance(error, (exceptions.ServerError, exceptions.ServiceUnavailableError,
                                      exceptions.CommitStateUnknownException)))


class _IcebergTable(Table):
    def __init__(self, catalog: Any, identifier: tuple[str, ...], owner: str) -> None:
        self._catalog = catalog
        self._identifier = identifier
        self._owner = owner
        try:
            self._handle = catalog.load_table(identifier)
        except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            return
        properties = self._handle.properties
        if properties.get(_OWNER) != owner:
            raise foreign_table(".".join(identifier), owner)
        self.schema = pa.schema([(column.name, _SMALL_TYPES.get(column.type, column.type))
                                 for column in self._handle.schema().as_arrow()])
        self.marks = marks_from_json(properties.get(_MARKS, "{}"))
        if _CHECKPOINT in properties and not self._was_rolled_back():
            self.checkpoint = Checkpoint(**json.loads(properties[_CHECKPOINT]))

    def scan(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        assert self.schema is not None
        schema = pa.schema(map(self.schema.field, columns))
        # A scan of the whole table would read all its files ahead.
        for task in self._handle.scan().plan_files():
            scan = ArrowScan(self._handle.metadata, self._handle.io, self._handle.schema(),
                             AlwaysTrue())
            try:
                for batch in scan.to_record_batches([task]):
                    yield batch.select(columns).cast(schema)
            except FileNotFoundError as problem:
                latest = self._catalog.load_table(self._identifier)
                if latest.metadata_location != self._handle.metadata_location:
                    raise LostRace() from None
                raise lost_file(".".join(self._identifier), problem) from None

    def overwrite(self, rows: pa.RecordBatchReader, end: Checkpoint) -> None:
        if self.schema is None:
            self._create(rows.schema)
        with self._commit(end, rows.schema) as transaction:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                transaction.delete(AlwaysTrue())
            if self.schema != rows.schema:
                self._replace_columns(transaction, rows.schema)
            _write(transaction, rows)

    def append(self, rows: pa.RecordBatchReader, end: Checkpoint) -> None:
        with self._commit(end, rows.schema) as transaction:
            if columns := self.new_columns(rows.schema):
                with transaction.update_schema() as update:
                    update.union_by_name(pa.schema(columns))
            _write(transaction, rows)

    def _create(self, schema: pa.Schema) -> None:
        self._catalog.create_namespace_if_not_exists(self._identifier[:-1])
        try:
            self._handle = self._catalog.create_table(self._identifier, schema, properties={
                _OWNER: self._owner, "write.metadata.delete-after-commit.enabled": "true"})
        except exceptions.TableAlreadyExistsError:
            raise LostRace() from None
        # The handle is loaded after the creation, so a rival may have written in between.
        if self._handle.current_snapshot():
            raise LostRace()
        self.schema = schema

    @staticmethod
    def _replace_columns(transaction: Any, schema: pa.Schema) -> None:
        with transaction.update_schema() as update:
            for column in transaction.table_metadata.schema().fields:
                update.delete_column((column.name,))
        with transaction.update_schema() as update:
            update.union_by_name(schema)

    @contextlib.contextmanager
    def _commit(self, end: Checkpoint, schema: pa.Schema) -> Iterator[Any]:
        """Yields a transaction that succeeds only on the handle's snapshot."""
        transaction = self._handle.transaction()
        yield transaction
        snapshot = transaction.table_metadata.current_snapshot()
        transaction.set_properties({
            _CHECKPOINT: json.dumps(vars(end)),
            _MARKS: marks_to_json(marks_of(schema)),
            _SNAPSHOT: f"{snapshot.snapshot_id} {snapshot.sequence_number}"})
        try:
            transaction.commit_transaction()
        except exceptions.CommitFailedException as failure:
            raise LostRace(f"another writer has changed {'.'.join(self._identifier)}: {failure}"
                           ) from None

    def _was_rolled_back(self) -> bool:
        """A rollback brings an old snapshot back, but leaves the properties as they are."""
        ours, number = map(int, self._handle.properties[_SNAPSHOT].split())
        for snapshot in ancestors_of(self._handle.current_snapshot(), self._handle.metadata):
            if snapshot.snapshot_id == ours or snapshot.sequence_number < number:
                return bool(snapshot.snapshot_id != ours)
        # Unless the table is empty, our snapshot has expired behind newer ones.
        return self._handle.current_snapshot() is None


def _write(transaction: Any, rows: pa.RecordBatchReader) -> None:
    """Adds at least one snapshot, since only that makes the commit depend on the last one."""
    is_empty = True
    for chunk in chunks(rows, _FILE_BYTES):
        transaction.append(chunk)
        is_empty = False
    if is_empty:
        transaction.append(rows.schema.empty_table())
