"""Folders of plain Parquet files, with one file for each request.

A folder has no transactions, so each table has a numbered log beside it, in .deltaq/TABLE. A
write stages its file there, and commits by creating the log's next entry, which only one of
several rivals can. Whoever reads the latest entry then moves its file into the table's folder.
"""

import base64
import contextlib
import dataclasses
import json
import re
import secrets
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from deltaq.errors import TargetError
from deltaq.request import Checkpoint
from deltaq.targets.folders import Folder, folder_at
from deltaq.targets.layout import marks_of
from deltaq.targets.sql import chunks
from deltaq.targets.store import LostRace, Store, Table, foreign_table

# A slow rival may create a deleted entry again. With this many newer ones, no listing takes that
# entry for the latest.
_KEPT_ENTRIES = 100


class ParquetStore(Store):
    kinds = ("cube", "psa")
    # Most readers take the columns from one of the files, so all must have the same.
    adds_columns = False

    def __init__(self, place: str) -> None:
        self._folder = folder_at(place)

    def table(self, name: str, owner: str) -> Table:
        return _ParquetTable(self._folder, name, owner)

    def is_transient(self, error: Exception) -> bool:
        return super().is_transient(error) or self._folder.is_unreachable(error)


@dataclasses.dataclass(frozen=True)
class _Entry:
    """The table after one write. It is stored as JSON."""

    number: int
    owner: str
    checkpoint: dict[str, int]
    # Arrow's serialized schema, in base64.
    schema: str
    # The table's files are numbered without gaps, and no number is used again.
    first_file: int
    last_file: int
    # The name of this entry's staged file, which becomes the last. A delta without rows has none.
    staged: str | None


class _ParquetTable(Table):
    def __init__(self, folder: Folder, name: str, owner: str) -> None:
        self._folder = folder
        self._name = name
        self._log = f".deltaq/{name}"
        self._owner = owner
        # Before the log is read, so that a rival's new file is never ahead of the entry.
        names = [each for each in folder.list(name) if not each.startswith((".", "_"))]
        self._entry = entry = self._read_latest_entry()
        for each in names:
            if (_number_in(each, ".parquet") or 0) > (entry.last_file if entry else 0):
                raise TargetError(
                    f"the table {name} has the file {each}, which its log in {self._log} does not "
                    "know. Copy or restore the two folders together, or delete the table's folder "
                    "and reload it", "FOREIGN_TABLE")
        self._files = self._publish(entry) if entry else []
        if not self._files:
            if any(_number_in(each, ".parquet") is None for each in names):
                raise foreign_table(name, owner)
            return
        assert entry
        if entry.owner != owner:
            raise foreign_table(name, owner)
        self.schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(entry.schema)))
        self.marks = marks_of(self.schema)
        # The oldest files of a psa may be cleared away, but a cube needs all of them.
        oldest = self._files[0] if owner.endswith(" as psa") else entry.first_file
        if self._files == list(range(oldest, entry.last_file + 1)):
            self.checkpoint = Checkpoint(**entry.checkpoint)

    def scan(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for number in self._files:
            with self._folder.read(self._path_of(number)) as file:
                yield from pq.ParquetFile(file).iter_batches(16_384, columns=list(columns))

    def overwrite(self, rows: pa.RecordBatchReader, end: Checkpoint) -> None:
        self._write(rows, end, None)

    def append(self, rows: pa.RecordBatchReader, end: Checkpoint) -> None:
        self._write(rows, end, self._entry)

    def _write(self, rows: pa.RecordBatchReader, end: Checkpoint, kept: _Entry | None) -> None:
        number = self._entry.number + 1 if self._entry else 1
        staged = f"{number:012}-{secrets.token_hex(8)}.staged"
        # Even an empty table has a file, from which readers learn its columns.
        has_file = kept is None
        try:
            with self._folder.write(f"{self._log}/{staged}") as file, \
                    pq.ParquetWriter(file, rows.schema, compression="zstd") as writer:
                for chunk in chunks(rows):
                    writer.write_table(chunk)
                    has_file |= chunk.num_rows > 0
        except Exception:
            self._folder.delete(f"{self._log}/{staged}")
            raise
        last_file = (self._entry.last_file if self._entry else 0) + has_file
        entry = _Entry(number, self._owner, vars(end),
                       base64.b64encode(rows.schema.serialize()).decode(),
                       first_file=kept.first_file if kept else last_file, last_file=last_file,
                       staged=staged if has_file else None)
        self._folder.create(f"{self._log}/{number:012}.json", json.dumps(vars(entry)).encode())
        # Only the log tells who won: a repeated request to S3 can fail on its own first try.
        if self._read_latest_entry() != entry:
            raise LostRace()
        self._publish(entry)

    def _read_latest_entry(self) -> _Entry | None:
        names = [name for name in self._folder.list(self._log) if _number_in(name, ".json")]
        if not names:
            return None
        with self._folder.read(f"{self._log}/{names[-1]}") as file:
            return _Entry(**json.load(file))

    def _publish(self, entry: _Entry) -> list[int]:
        """Makes the table's folder show the entry, and returns its files. Any loader does this."""
        files = self._list_files(entry)
        # With the newest going first, what is left is always the table after some whole request.
        for number in reversed(files):
            if number < entry.first_file:
                self._folder.delete(self._path_of(number))
        logged = self._folder.list(self._log)
        if entry.staged and entry.last_file not in files:
            with contextlib.suppress(FileNotFoundError):
                self._folder.move(f"{self._log}/{entry.staged}", self._path_of(entry.last_file))
            files = self._list_files(entry)
        for name in logged:
            newest_to_delete = entry.number - (_KEPT_ENTRIES if name.endswith(".json") else 0)
            is_unpublished = name == entry.staged and entry.last_file not in files
            if 0 < (_number_in(name[:12], "") or 0) <= newest_to_delete and not is_unpublished:
                self._folder.delete(f"{self._log}/{name}")
        return [number for number in files if number >= entry.first_file]

    def _list_files(self, entry: _Entry) -> list[int]:
        """Returns their numbers in order, without those of later entries."""
        numbers = (_number_in(name, ".parquet") for name in self._folder.list(self._name))
        return [number for number in numbers if number and number <= entry.last_file]

    def _path_of(self, file: int) -> str:
        return f"{self._name}/{file:012}.parquet"


def _number_in(name: str, suffix: str) -> int | None:
    """Returns the number if the name is one of ours with that suffix."""
    return int(name[:12]) if re.fullmatch(r"\d{12}" + re.escape(suffix), name) else None
