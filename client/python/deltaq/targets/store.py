"""What the loader needs of a table format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar

import pyarrow as pa

from deltaq.errors import TargetError
from deltaq.request import Checkpoint
from deltaq.targets.layout import Mark

# The column of a merge that says whether a key's row goes. No field's name has a colon.
DELETED = "deltaq:deleted"


class LostRace(TargetError):
    """Someone else has changed the table or the subscription first, so the loader starts over."""

    def __init__(self, message: str = "another loader or an operator came first") -> None:
        super().__init__(message, "POINTER_MOVED")


def foreign_table(name: str, owner: str) -> TargetError:
    return TargetError(f"the table {name} was not created for {owner}; drop it, or choose another "
                       "with --table", "FOREIGN_TABLE")


def lost_file(name: str, problem: Exception) -> TargetError:
    cause = str(problem).partition("\n")[0]
    return TargetError(f"the table {name} has lost a data file. Run `verify --repair`, or reset "
                       f"the subscription and load again ({cause})", "CHECKPOINT_CONFLICT")


class Table(ABC):
    """One table as of the moment at which it was opened. It takes at most one write.

    A write stores its rows, the marks of their columns and the checkpoint `end` in one commit. If
    anyone has written to the table since that moment, it raises LostRace and stores nothing.
    """

    # None if the table does not exist.
    schema: pa.Schema | None = None
    # By column, as they were written. Someone else may have dropped such a column since.
    marks: Mapping[str, Mark] = {}
    # None if the table was never loaded, or if it no longer has the rows of its last load.
    checkpoint: Checkpoint | None = None

    @abstractmethod
    def scan(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Reads these columns in bounded memory."""

    @abstractmethod
    def overwrite(self, rows: pa.RecordBatchReader, end: Checkpoint) -> None:
        """Replaces the rows and the columns, and creates the table if it is missing."""

    @abstractmethod
    def append(self, rows: pa.RecordBatchReader, end: Checkpoint) -> None:
        """`rows` has the table's columns. If the store `adds_columns`, new ones may follow."""

    def merge(self, changes: pa.RecordBatchReader, key: Sequence[str], end: Checkpoint) -> None:
        """Deletes or upserts the row of each key, which occurs once. Only a dso or dso-sum does.

        `changes` has some of the table's columns, new ones as for `append`, and DELETED.
        """
        raise NotImplementedError

    def new_columns(self, wanted: pa.Schema) -> list[pa.Field]:
        assert self.schema is not None
        present = {*self.schema.names, DELETED}
        return [column for column in wanted if column.name not in present]


class Store(ABC):
    """The place that a URL names. Making one touches nothing."""

    kinds: ClassVar[Sequence[str]] = ("dso", "dso-sum", "cube", "psa")
    has_times: ClassVar[bool] = True
    adds_columns: ClassVar[bool] = True
    # With --follow, the least time between two loads.
    gather_seconds: ClassVar[float] = 60

    def session(self) -> AbstractContextManager[object]:
        """Tables are used within this. A store with transactions commits at its end."""
        return nullcontext()

    @abstractmethod
    def table(self, name: str, owner: str) -> Table:
        """Refuses a table that exists and was not created for `owner`."""

    def is_transient(self, error: Exception) -> bool:
        """Whether an exception of the format's library may pass by itself."""
        return isinstance(error, OSError) and not isinstance(
            error, (PermissionError, NotADirectoryError, FileExistsError))
