"""Stores one LUW, once, however often it must be sent."""

import contextlib
import itertools
import os
import secrets
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import grpc

from deltaq._connection import BACK_PRESSURE, Connection, Endpoint, error_of, server_is_too_old
from deltaq._frames import PACKAGE_BYTES, streams_of
from deltaq._wire import Message, Parts, nested, pb
from deltaq.errors import Error, OutcomeUnknown, Unavailable

# A LUW of this size, in this many packages, still goes as one message.
_MESSAGE_BYTES = 2 * PACKAGE_BYTES
_MESSAGE_PACKAGES = 3
_HELD_BYTES = 64 << 20
# After these, the server may have stored the LUW although the caller has no answer.
_UNCERTAIN_REASONS = ("DEADLINE_EXCEEDED", "INTERNAL", "UNKNOWN", "DAMAGED")


@dataclass(frozen=True)
class Receipt:
    """The answer to a push, which is on disk by then.

    Attributes:
        position: The LUW's place in the queue.
        duplicate: The LUW was stored before, and this is the first answer again.
        queued_records: With state, this can differ from the records that were pushed.
        corrected_mismatches: Images that contradicted the state, and were corrected.
        overridden_rows: Rows of a snapshot that gave way to a later row with their key.
    """

    position: int
    duplicate: bool
    queued_records: int
    corrected_mismatches: int
    overridden_rows: int


class Producer:
    """Thread-safe."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._id = secrets.token_hex(16)
        self._numbers = itertools.count(1)
        self._unanswered: set[int] = set()

    def push(self, header: Message, frames: Mapping[str, Any], mode: str | None, options: Message
             ) -> Receipt:
        """Takes an UploadHeader, frames by DataSource, and an Arrow message without a stream."""
        header.system = self._connection.system
        source = min(frames)
        packages = _packages_of(frames, mode, options)
        first = list(itertools.islice(packages, _MESSAGE_PACKAGES + 1))
        if (header.WhichOneof("content") or len(first) > _MESSAGE_PACKAGES
                or sum(len(part) for package in first for part in package) > _MESSAGE_BYTES):
            with contextlib.closing(_Spool(itertools.chain(first, packages))) as spool:
                return self._upload(header, source, spool)
        luw = [pb.Luw(name=header.name).SerializeToString()]
        for package in first:
            luw += nested(pb.Luw.RECORDS_FIELD_NUMBER, package)
        with self._numbered() as sequence:
            request = [pb.PushRequest(system=header.system, sequence=sequence).SerializeToString(),
                       *nested(pb.PushRequest.LUW_FIELD_NUMBER, luw)]
            return self._store(source, lambda endpoint: endpoint.call("Producer/Push", request))

    @contextlib.contextmanager
    def _numbered(self) -> Iterator[Message]:
        with self._lock:
            number = next(self._numbers)
            self._unanswered.add(number)
            # A forked process must not use its parent's numbers.
            sequence = pb.Sequence(producer=f"{self._id}-{os.getpid()}", number=number,
                                   lowest_unanswered=min(self._unanswered))
        try:
            yield sequence
        finally:
            with self._lock:
                self._unanswered.remove(number)

    def _upload(self, header: Message, source: str, packages: Iterable[Parts]) -> Receipt:
        """Each try iterates over `packages` anew."""
        # A long upload would keep the numbers of small pushes from being declared answered.
        header.sequence.CopyFrom(
            pb.Sequence(producer=secrets.token_hex(16), number=1, lowest_unanswered=1))

        def steps() -> Iterator[Message]:
            yield pb.UploadRequest(header=header)
            for package in packages:
                yield nested(pb.UploadRequest.RECORDS_FIELD_NUMBER, package)
            yield pb.UploadRequest(commit={})

        return self._store(source,
                           lambda endpoint: endpoint.send_stream("Producer/Upload", steps()))

    def _store(self, source: str, send: Callable[[Endpoint], Message]) -> Receipt:
        may_be_stored = False

        def attempt(endpoint: Endpoint) -> Message:
            nonlocal may_be_stored
            self._check_accepts_arrow(endpoint, source)
            try:
                return send(endpoint)
            except grpc.RpcError as failure:
                error = error_of(failure, endpoint.address)
                may_be_stored |= error.reason in _UNCERTAIN_REASONS or (
                    isinstance(error, Unavailable) and error.reason not in BACK_PRESSURE)
                raise

        try:
            answer = self._connection.retry(attempt)
        except Error as error:
            # The server repeats the refusal of a record, so that one is certain.
            if not may_be_stored or error.record is not None:
                raise
            raise OutcomeUnknown(
                f"{error}; the outcome is unknown: the LUW is stored whole or not at all, and "
                "only a named one is safe to push again", error.reason) from None
        return Receipt(answer.position, answer.duplicate, answer.queued_records,
                       answer.corrected_mismatches, answer.overridden_rows)

    def _check_accepts_arrow(self, endpoint: Endpoint, source: str) -> None:
        if not endpoint.accepts_arrow:
            described = endpoint.call("Producer/DescribeSource", pb.DescribeSourceRequest(
                system=self._connection.system, source=source))
            self._connection.has_reached_server = True
            if not described.accepts_arrow:
                raise server_is_too_old()
            endpoint.accepts_arrow = True


def _packages_of(frames: Mapping[str, Any], mode: str | None, options: Message) -> Iterator[Parts]:
    """Yields Records messages, at least one for each DataSource."""
    for source, frame in frames.items():
        named = pb.Records(source=source).SerializeToString()
        is_empty = True
        for stream in streams_of(frame, source, mode, options.allow_missing_columns):
            is_empty = False
            arrow = [options.SerializeToString(), *nested(pb.Arrow.STREAM_FIELD_NUMBER, stream)]
            yield [named, *nested(pb.Records.ARROW_FIELD_NUMBER, arrow)]
        if is_empty:
            yield [named]


class _Spool:
    """Keeps packages for retries, in memory and then in a temporary file.

    A frame may be readable only once, and only on the caller's thread, so it is read here first.
    """

    def __init__(self, packages: Iterable[Parts]) -> None:
        self._held: list[Parts] = []
        self._sizes: list[int] = []
        self._file = tempfile.TemporaryFile()
        # gRPC iterates on a thread of its own, which can outlast a failed call.
        self._lock = threading.Lock()
        total = 0
        for package in packages:
            size = sum(map(len, package))
            total += size
            if total <= _HELD_BYTES:
                self._held.append(package)
            else:
                self._file.writelines(package)
                self._sizes.append(size)

    def __iter__(self) -> Iterator[Parts]:
        yield from self._held
        for size, end in zip(self._sizes, itertools.accumulate(self._sizes)):
            with self._lock:
                self._file.seek(end - size)
                package = self._file.read(size)
            yield [package]

    def close(self) -> None:
        with self._lock:
            self._file.close()
