"""A request: the records that a consumer reads, and then acknowledges."""

import contextlib
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Self

import grpc
import pyarrow as pa

from deltaq._connection import Connection, Retry, server_is_too_old
from deltaq._types import FieldType
from deltaq._wire import Message, pb, word_of
from deltaq.definitions import Field, field_from_wire, listed
from deltaq.errors import Error

_STAMPS = (Field("deltaq_position", "int"), Field("deltaq_commit_time", "timestamp(6)"))


@dataclass(frozen=True)
class Checkpoint:
    """What a target holds. Each of the numbers has up to 64 bits, and no sign."""

    init: int
    epoch: int
    position: int


@dataclass(frozen=True)
class Change:
    """What to do to a table before the records of a change request; see docs/changes.md.

    `renamed_fields` maps each new name to the old one.
    """

    removed_fields: Sequence[str]
    renamed_fields: Mapping[str, str]
    cleared_fields: Sequence[str]
    replaces_rows: bool


@dataclass(frozen=True)
class SourceView:
    """What a request carries of one DataSource.

    Attributes:
        field_ids: One for each of `fields`. A field keeps its id when it is renamed.
        images: "full", "after" or "additive".
        whole_key: The DataSource has a key, and `fields` has all of it.
        change: None, unless this is a change request and the view has changed.
    """

    source: str
    fields: Sequence[Field]
    field_ids: Sequence[int]
    images: str
    whole_key: bool
    has_state: bool
    change: Change | None


def view_from_wire(view: Message) -> SourceView:
    change = view.change
    return SourceView(
        view.source, tuple(map(field_from_wire, view.fields)), tuple(view.field_ids),
        word_of(view, "images") or "", view.whole_key, view.has_state,
        Change(tuple(change.removed_fields), dict(change.renamed_fields),
               tuple(change.cleared_fields), change.replaces_rows)
        if view.HasField("change") else None)


def checkpoint_of(request: Message, field: str) -> Checkpoint | None:
    held = getattr(request, field)
    return Checkpoint(held.init, held.epoch, held.position) if request.HasField(field) else None


class Request:
    """A frozen range of a subscription's queue. `Client.pull` opens it.

    As a context manager, it is acknowledged on a clean exit and failed on an exception. Until it
    is acknowledged, the next pull repeats it. It is false if there was nothing new, and then reads
    as empty. With one DataSource, pandas, polars and DuckDB take it in place of a frame.

    Attributes:
        id: None if there was nothing new.
        mode: "init", "init-no-data", "delta" or "full".
        attempt: Rises with each repeat.
        start: What a target must hold before a delta. None for other modes.
        end: What it holds afterwards.
        sources: What it carries, by DataSource.
        changes: It is a change request.
        net: It is a delta with only the net change of each key.
        removed_sources: The DataSources that it takes out of the subscription.
        is_acknowledged: This object has confirmed it.
    """

    def __init__(self, connection: Connection, message: Message, as_text: Sequence[str] = (),
                 fenced: bool = True) -> None:
        self.id: int | None = message.id or None
        self.subscription: str = message.subscription
        self.mode = word_of(message, "mode") or "delta"
        self.attempt: int = message.attempt
        self.start = checkpoint_of(message, "start")
        self.end = checkpoint_of(message, "end")
        self.sources = {view.source: view_from_wire(view) for view in message.sources}
        self.changes: bool = message.changes
        self.net: bool = message.net
        self.removed_sources: list[str] = list(message.removed_sources)
        self.is_acknowledged = False
        self._connection = connection
        self._message = message
        self._as_text = list(as_text)
        # With attempt 0, calls succeed even after another consumer has repeated the request.
        self._identity = {"subscription": self.subscription, "request": message.id,
                          "attempt": message.attempt if fenced else 0}
        # The number of records of each DataSource that was read to its end.
        self._counts: dict[str, int] = {}
        self._skipped: set[str] = set()
        self._is_ended = self.id is None

    def __bool__(self) -> bool:
        return self.id is not None

    def __repr__(self) -> str:
        what = f"{self.mode} {self.id}" if self else "nothing new"
        return f"<Request of {self.subscription}: {what}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 traceback: TracebackType | None) -> None:
        if self._is_ended:
            return
        if error is None:
            self.acknowledge()
            return
        with contextlib.suppress(Error):
            self.fail(f"{type(error).__name__}: {error}")

    def __arrow_c_schema__(self) -> Any:
        return self.read().schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.read().__arrow_c_stream__(requested_schema)

    def read(self, source: str | None = None, *, as_text: str | Sequence[str] | None = None,
             stamps: bool = False) -> pa.RecordBatchReader:
        """Streams one DataSource's records, with RECORDMODE first, in batches of about 1 MiB.

        Each call starts from the first record. A broken connection is resumed where it broke.

        Args:
            source: May be left out if the request has only one.
            as_text: Fields to read in their canonical spelling, in place of those that were named
                to `pull`. Text also holds the values that Arrow cannot.
            stamps: Add the columns deltaq_position and deltaq_commit_time, of each record's LUW.
        """
        view = self._view(source)
        texts = self._as_text if as_text is None else listed(as_text)
        folded = {name.casefold() for name in texts}
        fields = [*view.fields, *(_STAMPS if stamps else ())]
        schema = pa.schema([("RECORDMODE", pa.string())] + [
            (field.name, pa.string() if field.name.casefold() in folded
             else FieldType.parse(field.type).to_arrow()) for field in fields])
        batches = self._batches(view.source, texts, stamps)
        return pa.RecordBatchReader.from_batches(schema, batches)

    def skip(self, source: str | None = None) -> None:
        """Lets the request be acknowledged without this DataSource's records being read."""
        self._skipped.add(self._view(source).source)

    def acknowledge(self) -> None:
        """Confirms the request, which moves the pointer.

        It is refused with NOT_DELIVERED while any record is neither read nor skipped. A full
        request moves no pointer, so it may end unread.
        """
        if self.id is None:
            return
        unread = [source for source in self.sources if source not in self._counts]
        if self.mode == "full" and unread:
            self.fail("the consumer needed no more of it")
            return
        self._check_empty([source for source in unread if source not in self._skipped])
        acknowledge = pb.AcknowledgeRequest(**self._identity)
        try:
            self._connection.call("Consumer/Acknowledge", acknowledge)
        except Error as error:
            if error.reason != "NOT_DELIVERED" or not self._skipped:
                raise
            # The server confirms a request only after someone has read it to its end.
            for _ in self._packages(list(self._skipped), pb.ENCODING_COLUMNS):
                pass
            self._connection.call("Consumer/Acknowledge", acknowledge)
        self._is_ended = self.is_acknowledged = True

    def fail(self, message: str) -> None:
        """Marks the request failed, with a message for operators. The next pull repeats it."""
        if self.id is not None:
            readable = message[:4000].encode(errors="replace").decode()
            self._connection.call("Consumer/Fail",
                                  pb.FailRequest(**self._identity, message=readable))
            self._is_ended = True

    def _view(self, source: str | None) -> SourceView:
        if source is None and len(self.sources) == 1:
            (source,) = self.sources
        if source not in self.sources:
            raise Error(f"name one of the DataSources of {self.subscription}: "
                        f"{', '.join(self.sources)}", "UNKNOWN_SOURCE", source=source)
        return self.sources[source]

    def _check_empty(self, sources: list[str]) -> None:
        if not sources:
            return
        with contextlib.closing(self._packages(sources, pb.ENCODING_COLUMNS)) as packages:
            for package in packages:
                error = Error(
                    f"request {self.id} has records of {package.source} that were not read, so it "
                    "stays unconfirmed; read them to their end, or call skip()",
                    "NOT_DELIVERED", source=package.source)
                break
            else:
                self._note_read(dict.fromkeys(sources, 0))
                return
        self.fail(str(error))
        raise error

    def _batches(self, source: str, as_text: list[str], stamps: bool
                 ) -> Generator[pa.RecordBatch, None, None]:
        count = 0
        for package in self._packages([source], pb.ENCODING_ARROW, as_text, stamps):
            if not package.HasField("arrow"):
                raise server_is_too_old()
            for batch in pa.ipc.open_stream(package.arrow.stream):
                if stamps and batch.schema.names[-1] != _STAMPS[-1].name:
                    raise Error("the server is too old for stamps; upgrade it", "UNSUPPORTED")
                count += batch.num_rows
                yield batch
        self._note_read({source: count})

    def _note_read(self, counts: dict[str, int]) -> None:
        # A copy of the state has one record for each row. One that lacks some would shrink a table.
        counts = self._counts | counts
        copies_state = (self.mode in ("init", "full") and self._message.HasField("totals")
                        and all(view.has_state for view in self.sources.values()))
        expected, found = self._message.totals.records, sum(counts.values())
        if copies_state and len(counts) == len(self.sources) and found != expected:
            raise Error(f"request {self.id} holds {expected} rows, but its read ended after "
                        f"{found}", "DAMAGED")
        self._counts.update(counts)

    def _packages(self, sources: list[str], encoding: int, as_text: Sequence[str] = (),
                  stamps: bool = False) -> Generator[Message, None, None]:
        read = pb.ReadRequest(**self._identity, system=self._connection.system, sources=sources,
                              encoding=encoding, as_text=as_text, stamps=stamps,
                              accepts_large_packages=True, keeps_track_itself=True)
        retry = Retry(self._connection)
        while self.id is not None:
            endpoint = self._connection.endpoint()
            stream = endpoint.receive_stream("Consumer/Read", read)
            try:
                for response in stream:
                    read.cursor = response.cursor
                    retry.reset()
                    yield response.records
                return
            except grpc.RpcError as failure:
                retry.pause_or_raise(endpoint, failure)
            finally:
                stream.cancel()
