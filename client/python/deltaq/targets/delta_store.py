"""Delta Lake tables in a folder or in object storage.

A checkpoint is three application transaction ids, which commit together with the rows.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import deltalake
import pyarrow as pa
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.fs import DeltaStorageHandler
from pyarrow.fs import FileSelector

from deltaq.errors import Error
from deltaq.request import Checkpoint
from deltaq.targets.layout import marks_of
from deltaq.targets.store import DELETED, LostRace, Store, Table, foreign_table, lost_file

_PARTS = ("init", "epoch", "position")
_NEVER_LOADED = Checkpoint(0, 0, 0)
_CONFIGURATION = {
    # A merge rewrites each file in which it changes a row, so files are kept smaller than usual.
    "delta.targetFileSize": str(32 << 20),
    # The log has no bounds of columns. deltalake would round those of a wide decimal, and its
    # filters skip a file that lacks the bounds of an indexed column, as one of bytes always does.
    "delta.dataSkippingNumIndexedCols": "0",
}
_MERGE_MEMORY_BYTES = 1 << 30


class DeltaStore(Store):
    has_times = False

    def __init__(self, place: str) -> None:
        self._place = place.rstrip("/") if "://" in place else os.path.abspath(place)
        if found := re.search(r"[#?]" if "://" in place else r"%[0-9A-Fa-f]{2}", self._place):
            raise Error(f"deltalake reads {self._place} as a URL, so it must not contain "
                        f"{found[0]}; choose another place")

    def table(self, name: str, owner: str) -> Table:
        return _DeltaTable(f"{self._place}/{name}", owner)


class _DeltaTable(Table):
    """Every write goes through the handle that the checkpoint was read from."""

    def __init__(self, uri: str, owner: str) -> None:
        self._uri = uri
        self._owner = owner
        try:
            self._handle = deltalake.DeltaTable(uri)
        except TableNotFoundError:
            self._check_vacant()
            return
        numbers = [self._handle.transaction_version(self._id_of(part)) for part in _PARTS]
        if None in numbers:
            raise foreign_table(uri, owner)
        self.schema = pa.schema(self._handle.schema().to_arrow())
        self.marks = marks_of(self.schema)
        held = Checkpoint(*((number or 0) % 2**64 for number in numbers))
        if held != _NEVER_LOADED and not self._was_restored():
            self.checkpoint = held

    def scan(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        dataset = self._handle.to_pyarrow_dataset()
        with self._reading_files():
            for fragment in dataset.get_fragments():
                yield from fragment.to_batches(dataset.schema, columns=list(columns))

    def overwrite(self, rows: pa.RecordBatchReader, end: Checkpoint) -> None:
        # The rows may come from `scan`, and deltalake cannot read while it writes.
        with tempfile.TemporaryFile() as spool:
            options = pa.ipc.IpcWriteOptions(compression="lz4")
            with pa.ipc.new_stream(spool, rows.schema, options=options) as writer:
                for batch in rows:
                    writer.write_batch(batch)
            spool.seek(0)
            if self.schema is None:
                self._create(rows.schema)
            with self._commit(end) as properties:
                deltalake.write_deltalake(self._handle, pa.ipc.open_stream(spool), mode="overwrite",
                                          schema_mode="overwrite", commit_properties=properties)

    def append(self, rows: pa.RecordBatchReader, end: Checkpoint) -> None:
        self._add_columns(rows.schema)
        with self._commit(end) as properties:
            deltalake.write_deltalake(self._handle, rows, mode="append",
                                      commit_properties=properties)

    def merge(self, changes: pa.RecordBatchReader, key: Sequence[str], end: Checkpoint) -> None:
        self._add_columns(changes.schema)
        version = self._handle.version()
        # No field's name has a backtick.
        values = {f"`{name}`": f"s.`{name}`" for name in changes.schema.names if name != DELETED}
        with self._reading_files(), self._commit(end) as properties:
            (self._handle.merge(changes, " AND ".join(f"t.`{name}` = s.`{name}`" for name in key),
                                source_alias="s", target_alias="t", commit_properties=properties,
                                max_spill_size=_MERGE_MEMORY_BYTES)
             .when_matched_delete(f"s.`{DELETED}`")
             .when_matched_update(values)
             .when_not_matched_insert(values, f"NOT s.`{DELETED}`")
             .execute())
        # A merge that changes no row commits nothing, not even the checkpoint.
        if self._handle.version() == version:
            assert self.schema is not None
            self.append(self.schema.empty_table().to_reader(), end)

    def _check_vacant(self) -> None:
        """Refuses a folder that has files and no log."""
        if "://" in self._uri:
            listing = FileSelector("/", allow_not_found=True)
            names = [each.base_name
                     for each in DeltaStorageHandler(self._uri).get_file_info_selector(listing)]
        else:
            names = os.listdir(self._uri) if os.path.exists(self._uri) else []
        if any(name and not name.startswith((".", "_")) for name in names):
            if deltalake.DeltaTable.is_deltatable(self._uri):
                raise LostRace()
            raise foreign_table(self._uri, self._owner)

    @contextlib.contextmanager
    def _reading_files(self) -> Iterator[None]:
        """A missing file is a loss, unless a newer version may have replaced it."""
        try:
            yield
        except (OSError, DeltaError) as problem:
            # A merge passes on only the text of the storage's error.
            if not (isinstance(problem, FileNotFoundError)
                    or re.search(r"Object at location .*\.parquet not found", str(problem))):
                raise
            if deltalake.DeltaTable(self._uri).version() != self._handle.version():
                raise LostRace() from None
            raise lost_file(self._uri, problem) from None

    def _create(self, schema: pa.Schema) -> None:
        try:
            with self._commit(_NEVER_LOADED) as properties:
                self._handle = deltalake.DeltaTable.create(
                    self._uri, schema, configuration=_CONFIGURATION, commit_properties=properties)
        except DeltaError:
            if deltalake.DeltaTable.is_deltatable(self._uri):
                raise LostRace() from None
            raise
        if self._handle.version() != 0:
            raise LostRace()

    def _add_columns(self, wanted: pa.Schema) -> None:
        if columns := self.new_columns(wanted):
            with self._commit(None) as properties:
                self._handle.alter.add_columns(
                    deltalake.Schema.from_arrow(pa.schema(columns)).fields,
                    commit_properties=properties)
            self.schema = pa.schema(self._handle.schema().to_arrow())

    @contextlib.contextmanager
    def _commit(self, end: Checkpoint | None) -> Iterator[Any]:
        """Yields the properties of a commit that succeeds only as the handle's next version."""
        transactions = None if end is None else [
            # Their numbers have a sign.
            deltalake.Transaction(self._id_of(part), (getattr(end, part) + 2**63) % 2**64 - 2**63)
            for part in _PARTS]
        try:
            yield deltalake.CommitProperties(
                app_transactions=transactions, max_commit_retries=0,
                custom_metadata={"deltaq_position": str(end.position)} if end else None)
        except CommitFailedError as failure:
            raise LostRace(f"another writer has changed {self._uri}: {failure}") from None

    def _was_restored(self) -> bool:
        """RESTORE brings old rows back, but leaves the transaction ids as they are."""
        count = 1
        while True:
            commits = self._handle.history(count)
            for commit in commits:
                if "deltaq_position" in commit or commit.get("operation") == "RESTORE":
                    return "deltaq_position" not in commit
            if len(commits) < count:
                return False
            count *= 8

    def _id_of(self, part: str) -> str:
        return f"deltaq {self._owner}: {part}"
