"""The client: everything that a program does with a server."""

import contextlib
import dataclasses
import logging
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from deltaq._connection import Connection, Stopped
from deltaq._consumer import Consumer
from deltaq._settings import Duration, FilePath, open_connection, seconds_of
from deltaq._wire import Message, pb, set_word, word_of
from deltaq.definitions import (DataSource, View, Where, fields_of_frame, listed, ranges_to_wire,
                                source_from_wire, source_to_wire, view_to_wire)
from deltaq.errors import Unavailable
from deltaq.pushing import Producer, Receipt
from deltaq.request import Checkpoint, Request
from deltaq.status import Status, read_status

log = logging.getLogger("deltaq")


def connect(server: str | Sequence[str] | None = None, *, system: str | None = None,
            token: str | None = None, token_file: FilePath | None = None, tls: bool = False,
            tls_ca: FilePath | None = None, tls_cert: FilePath | None = None,
            tls_key: FilePath | None = None, retry_for: Duration | None = None) -> "Client":
    """Returns a client, which connects at its first call.

    An argument that is left out comes from the CLI's variable of its name, such as DELTAQ_SERVER.

    Args:
        server: "HOST:PORT", or several servers of a cluster. The default is 127.0.0.1:7407.
        system: The source system. The default is "default".
        token: The access token. `token_file` is a file that holds it.
        tls: Use TLS, and trust the usual authorities. `tls_ca` is the file of another one.
        tls_cert: With `tls_key`, the client's files for mutual TLS.
        retry_for: How long to retry a server that is lost or busy. The default is "30s". Like every
            duration, it is a timedelta, a number of seconds, or text as the CLI takes it.
    """
    return Client(open_connection(server, system, token, token_file, tls, tls_ca, tls_cert,
                                  tls_key, retry_for))


class Client:
    """One source system, on one server or a cluster. `connect` makes it. Threads may share it.

    Every call is retried, follows the source system's owner, and raises `deltaq.Error`.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._producer = Producer(connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connection, once its calls have ended."""
        self._connection.close()

    def define(self, name: str, frame: Any, *, key: str | Sequence[str] = (),
               key_figures: str | Sequence[str] = (), types: Mapping[str, str] | None = None,
               process: str | None = None, **settings: Any) -> DataSource:
        """Creates or alters a DataSource whose fields are the columns of a frame, and returns it.

        Args:
            frame: A pyarrow schema, or anything that `push` takes except an iterator of dicts. No
                record is pushed.
            key: The columns that identify a row. With a key, the DataSource keeps state and takes
                whole rows and deletions (AIMD). Without one, it takes inserts (NEWD).
            key_figures: The columns that targets add up.
            types: Field types in place of the columns' own: {"NETWR": "decimal(15,2)"}.
            process: Another delta process.
            settings: Other attributes of `DataSource`.
        """
        fields = fields_of_frame(frame, listed(key), listed(key_figures), types or {})
        source = DataSource(name, process or ("AIMD" if key else "NEWD"), fields,
                            keep_state=bool(key))
        source = dataclasses.replace(source, **settings)
        self.apply(source)
        return source

    def apply(self, source: DataSource, *, drop: str | Sequence[str] = (), refill: bool = False
              ) -> str:
        """Creates or alters a DataSource. Returns "created", "altered" or "unchanged".

        Args:
            drop: Present fields whose values may be given up.
            refill: Empty the DataSource if its records would not survive the change.
        """
        answer = self._connection.call("Admin/ApplySource", pb.ApplySourceRequest(
            source=source_to_wire(source), drop_fields=listed(drop), allow_refill=refill))
        return word_of(answer, "outcome") or ""

    def describe(self, source: str) -> DataSource:
        """Returns a DataSource's definition."""
        return source_from_wire(self._describe(source).source)

    def head(self, source: str) -> int:
        """Returns the position to pass as `since`, for a snapshot that you read after this call."""
        return int(self._describe(source).head)

    def subscribe(self, name: str, *sources: str | View, images: str | None = None,
                  alter: bool = False) -> None:
        """Creates a subscription. The same one again changes nothing.

        Args:
            sources: Names of DataSources, or a `View` with some fields or rows of one.
            images: "full", "after" or "additive", for each DataSource without a form of its own.
            alter: Give an existing subscription this definition; see docs/changes.md.
        """
        views = [View(each) if isinstance(each, str) else each for each in sources]
        subscription = pb.Subscription(name=name, sources=[
            view_to_wire(dataclasses.replace(view, images=view.images or images))
            for view in views])
        rpc = "AlterSubscription" if alter else "CreateSubscription"
        self._connection.call(f"Admin/{rpc}",
                              getattr(pb, f"{rpc}Request")(subscription=subscription))

    def reset(self, subscription: str, *sources: str) -> None:
        """Makes the next request a new init, or with `sources` a reload of only those."""
        if sources:
            self._consumer(subscription).reload(sources)
        else:
            self._consumer(subscription).reset()

    def status(self) -> Status:
        """Returns the backlog of each DataSource and subscription."""
        return read_status(self._connection)

    def push(self, source: str | Mapping[str, Any], frame: Any = None, *, name: str | None = None,
             mode: str | None = None, snapshot: bool = False, setup: bool = False,
             since: int | None = None, where: Where | None = None, allow_mass_delete: bool = False,
             allow_missing_columns: bool = False, allow_unknown_columns: bool = False) -> Receipt:
        """Stores records of any number as one LUW: all or none, and once despite retries.

        Args:
            source: A DataSource. For one LUW over several, pass {source: frame} and no `frame`.
            frame: A pyarrow table or reader, a pandas or polars frame, a DuckDB relation, or
                dicts. A column RECORDMODE holds the record modes. Without it, rows are whole rows.
            name: Makes pushing the same records again harmless, even from another process.
            mode: The record mode of all rows, such as "D" for deletions.
            snapshot: The frame is the whole content. The server queues only the differences.
            setup: The frame is the history of an unfilled state.
            since: A snapshot leaves alone the keys that were pushed after this; see `head`.
            where: The rows that a snapshot covers.
            allow_mass_delete: Accept a snapshot that is empty or deletes many rows.
            allow_missing_columns: A field without a column is null. Deletions never need this.
            allow_unknown_columns: Ignore columns that match no field.
        """
        frames = {source: frame} if isinstance(source, str) else source
        if not frames or isinstance(source, str) == (frame is None):
            raise TypeError("pass a DataSource and a frame, or a dict of them")
        if snapshot and setup:
            raise ValueError("a push is either a snapshot or a setup")
        if not snapshot and (since is not None or where or allow_mass_delete):
            raise ValueError("since, where and allow_mass_delete need snapshot=True")
        # An unset variable must not switch deduplication off.
        if name == "":
            raise ValueError("the LUW's name is empty")
        header = pb.UploadHeader(name=name)
        if snapshot:
            # Left to the server, the base would move with each try of the upload.
            header.snapshot.CopyFrom(pb.Snapshot(
                sources=frames, since=self.head(min(frames)) if since is None else since,
                selections=ranges_to_wire(where), allow_mass_delete=allow_mass_delete))
        elif setup:
            header.setup.sources.extend(frames)

        options = pb.Arrow(allow_missing_columns=allow_missing_columns,
                           allow_unknown_columns=allow_unknown_columns)
        return self._producer.push(header, frames, mode, options)

    def pull(self, subscription: str, *, mode: str | None = None, wait: Duration = 0,
             max_records: int | None = None, max_luws: int | None = None,
             where: Where | None = None, as_text: str | Sequence[str] = (),
             accept_changes: bool = False, net: bool = False) -> Request:
        """Opens the subscription's next request. Use it in a `with` statement.

        Args:
            mode: "init", "init-no-data", "delta", "repeat" or "full". By default an unconfirmed
                request is repeated; otherwise there is one init, and then deltas.
            wait: How long a delta waits for records.
            max_records: A delta ends with the LUW that reaches this, or `max_luws`.
            where: Narrows a full request, in each of its DataSources.
            as_text: Fields to read in their canonical spelling.
            accept_changes: The caller follows each `SourceView.change`; see docs/changes.md.
            net: A new delta carries only the net change of each key. A repeat stays as it was
                opened, which `Request.net` tells.
        """
        if where and mode != "full":
            raise ValueError('where needs mode="full"; other requests follow their subscription')
        consumer = self._consumer(subscription)
        opening = pb.OpenRequest(max_records=max_records, max_luws=max_luws,
                                 accepts_changes=accept_changes,
                                 netting=pb.NETTING_ALWAYS if net else None)
        set_word(opening, "mode", mode)
        if where or as_text:
            views = consumer.describe().sources
            consumer.check_fields(listed(as_text), views)
            for view in views if where else ():
                opening.selections.add(source=view.source, selections=ranges_to_wire(where))
        message = consumer.open(opening, seconds_of(wait)) or pb.Request(
            subscription=subscription, sources=consumer.describe().sources)
        return Request(self._connection, message, listed(as_text))

    def follow(self, subscription: str, *, max_records: int | None = None,
               max_luws: int | None = None, as_text: str | Sequence[str] = (),
               accept_changes: bool = False, net: bool = False,
               stop: threading.Event | None = None) -> Iterator[Request]:
        """Yields each request as it comes, until `stop` is set. The arguments are those of `pull`.

        A request is acknowledged when the loop asks for the next one. After a `break` or an
        exception, it is repeated later, unless a `with` statement in the loop has ended it. While
        it waits for records, the loop outlasts any outage of the server.
        """
        consumer = self._consumer(subscription)
        consumer.check_fields(listed(as_text), consumer.describe().sources)
        opening = pb.OpenRequest(max_records=max_records, max_luws=max_luws,
                                 accepts_changes=accept_changes,
                                 netting=pb.NETTING_ALWAYS if net else None)
        stop = stop or threading.Event()
        with contextlib.suppress(Stopped):
            while not stop.is_set():
                try:
                    message = consumer.open(opening, math.inf, stop)
                except Unavailable as outage:
                    log.warning("%s; trying again", outage)
                    stop.wait(1)
                    continue
                assert message is not None
                request = Request(self._connection, message, listed(as_text))
                yield request
                request.__exit__(None, None, None)
                # A server that was restored must not go on as if it had never delivered this.
                if request.is_acknowledged:
                    opening.checkpoint.CopyFrom(message.end)

    def settle(self, subscription: str, checkpoint: Checkpoint | None) -> None:
        """Acknowledges or rewinds, so that the next pull goes on from what a target holds.

        For exactly-once loads into a target of your own, store each request's `end` in the same
        transaction as its rows, and pass it here before you pull. None means an empty target.
        """
        consumer = self._consumer(subscription)
        consumer.settle(checkpoint, consumer.describe().status)

    def _consumer(self, subscription: str) -> Consumer:
        return Consumer(self._connection, subscription)

    def _describe(self, source: str) -> Message:
        return self._connection.call("Producer/DescribeSource",
                                     pb.DescribeSourceRequest(source=source))
