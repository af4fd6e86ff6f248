"""The exactly-once cycle. It holds no lock: each table commits against its own checkpoint."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from deltaq._connection import Stopped, back_off
from deltaq._consumer import Consumer
from deltaq._reporter import JobReporter
from deltaq._wire import Message, pb
from deltaq.client import Client
from deltaq.definitions import listed
from deltaq.errors import Error, Unavailable
from deltaq.request import Request, SourceView, view_from_wire
from deltaq.targets.comparison import Verification, check_verifiable, compare
from deltaq.targets.standing import Standing, standing_of
from deltaq.targets.store import LostRace
from deltaq.targets.target import OTHERS, Checkpoints, Target, TransientError

T = TypeVar("T")
log = logging.getLogger("deltaq")

# Someone else has acted on the subscription or the table first.
_LOST_RACES = ("POINTER_MOVED", "STALE_ATTEMPT", "READER_ACTIVE", "REQUEST_OPEN", "REQUEST_CLOSED",
               "UNKNOWN_REQUEST", "ALREADY_INITIALIZED", "NEEDS_INIT")
# The target cannot be brought up to date, but a new init would mend it.
_MENDED_BY_INIT = ("CHECKPOINT_CONFLICT", "CUT_OFF", "PURGED", "INCOMPATIBLE_CHANGE")
# Rivals lose a few races in a row as a matter of course. More are worth a warning.
_QUIET_LOST_RACES = 5


class _UnsurveyedSources(Exception):
    """The open request has a DataSource whose table was not looked at before it was opened."""


@dataclass
class Loaded:
    """What one call of `load` or `follow` has written."""

    requests: int = 0
    records: int = 0


@dataclass(frozen=True)
class _Survey:
    """The subscription's status, and the tables' checkpoints as of just after it."""

    status: Message
    # These also cover DataSources that are leaving the subscription, and `sources` does not.
    checkpoints: Checkpoints
    sources: Mapping[str, SourceView]


class Loader:
    """Keeps tables equal to a subscription's DataSources. It may be killed, and may have rivals.

    It reports each request to the logger "deltaq", and raises `deltaq.Error`. Not thread-safe.

    Args:
        into: duckdb:FILE, delta:PLACE, parquet:PLACE, iceberg:DIR or iceberg://CATALOG/NAMESPACE.
        kinds: "dso", "dso-sum", "cube" or "psa"; or one by DataSource, with "*" for the others.
        tables: Names for tables that are not named after their DataSources.
        as_text: Dates, times or timestamps to load as text, which holds all their values.
        mode: "init" lets the first init overwrite tables that another server has loaded.
            "init-no-data" also lets an init that is due carry no rows.
        max_records: A delta ends with the LUW that reaches this, or `max_luws`.
        command: What an operator types to start this loader again. The monitor shows it.
    """

    def __init__(self, client: Client, subscription: str, *, into: str,
                 kinds: str | Mapping[str, str], tables: Mapping[str, str] | None = None,
                 as_text: str | Sequence[str] = (), mode: str | None = None,
                 max_records: int | None = None, max_luws: int | None = None,
                 command: str = "") -> None:
        if mode not in (None, "init", "init-no-data"):
            raise ValueError(f"mode must be init or init-no-data, not {mode!r}")
        self._consumer = Consumer(client._connection, subscription)
        self._target = Target(into, f"{client._connection.system}/{subscription}",
                              {OTHERS: kinds} if isinstance(kinds, str) else kinds, tables or {},
                              listed(as_text))
        self._mode = mode
        self._command = command
        self._reporter: JobReporter | None = None
        self._limits = {"max_records": max_records, "max_luws": max_luws}
        self._loaded = Loaded()
        self._stop = threading.Event()
        self._has_checked_options = False
        # The status does not list the DataSources of an open request, and some may have left since.
        self._last_opened: Request | None = None

    def load(self, expect_every: float | None = None) -> Loaded:
        """Loads what is in the queue now, and returns.

        Args:
            expect_every: The seconds between scheduled runs. If none comes, that is a problem.
        """
        self._loaded = Loaded()
        with self._reporting(expect_every, follows=False):
            self._retry(self._catch_up)
        return self._loaded

    def follow(self, stop: threading.Event | None = None, gather: float | None = None) -> Loaded:
        """Keeps loading until `stop` is set, and outlasts outages of the server and the target.

        Args:
            gather: The least seconds between two loads, so that small deltas share a commit. The
                default is 60, and 1 for DuckDB.
        """
        self._loaded = Loaded()
        self._stop = stop or threading.Event()
        pause = self._target.store.gather_seconds if gather is None else gather
        try:
            with self._reporting(pause, follows=True), contextlib.suppress(Stopped):
                self._retry(self._catch_up, for_ever=True)
                while not self._stop.wait(pause if self._loaded.requests else 0):
                    self._retry(lambda: self._catch_up(wait=math.inf), for_ever=True)
        finally:
            self._stop = threading.Event()
        return self._loaded

    def verify(self, limit: int = 100, repair: bool = False) -> Verification:
        """Loads up to one position, and compares the tables with the queue's state there.

        Args:
            limit: How many differing keys of each DataSource to list.
            repair: If they differ, replace the rows by a new init, and compare again.
        """
        for view in self._consumer.describe().sources:
            check_verifiable(self._target.layout_of(view_from_wire(view)))
        try:
            found = self._retry(lambda: self._compare(limit))
            if found.equal or not repair:
                return found
        except Error as error:
            if not repair or error.reason not in _MENDED_BY_INIT:
                raise
            log.warning("%s", error)
        log.info("repairing with a new init")
        self._consumer.reset()
        mode, self._mode = self._mode, "init"
        try:
            found = self._retry(lambda: self._compare(limit))
        finally:
            self._mode = mode
        return Verification(found.position, found.verdicts, repaired=True)

    def _reporting(self, interval: float | None, follows: bool) -> JobReporter:
        self._reporter = JobReporter(self._consumer.connection, self._consumer.subscription,
                                     interval=interval, follows=follows, command=self._command)
        return self._reporter

    def _note(self, error: Error | None) -> None:
        if self._reporter:
            self._reporter.note(error)

    def _compare(self, limit: int) -> Verification:
        self._catch_up()
        full = self._consumer.open(pb.OpenRequest(mode=pb.REQUEST_MODE_FULL))
        with Request(self._consumer.connection, full) as state:
            assert state.end
            try:
                self._catch_up(through=state.end.position)
            except Error as error:
                # A change request cannot end at our position.
                raise LostRace() if self._consumer.describe().status.changed_sources else error
            status = self._consumer.describe().status
            with self._target.open(state.sources) as tables:
                if status.changed_sources or status.pointer > state.end.position or any(
                        not table.checkpoint or (table.checkpoint.init, table.checkpoint.position)
                        != (state.end.init, status.pointer) for table in tables.values()):
                    raise LostRace("the target moved on while it was being compared")
                return Verification(state.end.position, [
                    compare(self._target.layout_of(view), state, tables[source], limit)
                    for source, view in state.sources.items()])

    def _retry(self, work: Callable[[], T], for_ever: bool = False) -> T:
        failures, progress, deadline, said = 0, -1, 0.0, ""
        while True:
            try:
                result = work()
                self._note(None)
                return result
            except Error as error:
                if isinstance(error, TransientError):
                    self._note(error)
                # A server or a target that has never answered is more likely wrong than down.
                is_patient = for_ever and self._has_checked_options
                is_outage = isinstance(error, TransientError) or is_patient and (
                    isinstance(error, Unavailable) or error.reason == "AWAITS_SETUP")
                if not is_outage and error.reason not in _LOST_RACES:
                    raise
                if progress != self._loaded.requests:
                    failures, progress = 0, self._loaded.requests
                    deadline = time.monotonic() + self._consumer.connection.retry_for
                if not is_patient and time.monotonic() >= deadline:
                    raise
                if (is_outage or failures >= _QUIET_LOST_RACES) and said != str(error):
                    said = str(error)
                    log.warning("%s; trying again", said)
            failures += 1
            if self._stop.wait(back_off(failures + 2, longest=2)):
                raise Stopped

    def _catch_up(self, wait: float = 0, through: int | None = None) -> None:
        """Loads requests until the tables have what was queued at the start."""
        backlog = None
        while not self._stop.is_set():
            survey = self._survey()
            backlog = survey.status.pending.records if backlog is None else backlog
            standing = standing_of(survey.checkpoints, survey.status)
            # The next step may wait for long, and the target has just answered.
            if wait and not backlog:
                self._note(None)
            try:
                message = self._load_next(survey, standing, wait, through)
            except _UnsurveyedSources:
                continue
            except Error as error:
                # What we judged by may be out of date, since nothing stops a rival.
                if error.reason in _LOST_RACES or isinstance(error, (Unavailable, TransientError)):
                    raise
                now = self._survey()
                if (now.checkpoints, now.status.confirm_time) != (survey.checkpoints,
                                                                  survey.status.confirm_time):
                    raise LostRace(str(error)) from error
                raise
            if message is None:
                return
            backlog -= message.totals.records
            is_cut = standing.next_ahead or (backlog > 0 and any(self._limits.values()))
            # A repeated request may be old, so newer records may wait behind it.
            if message.attempt == 1 and not is_cut and through is None:
                return
            wait = 0

    def _survey(self) -> _Survey:
        described = self._consumer.describe()
        status = described.status
        views = {view.source: view_from_wire(view) for view in described.sources}
        opened = self._last_opened
        sources = list(dict.fromkeys([
            *views, *(opened.sources if opened and opened.id == status.open_request.id else ()),
            *status.changed_sources]))
        if not self._has_checked_options:
            self._target.check_names(sources)
            self._consumer.check_fields(self._target.as_text, described.sources)
            for view in views.values():
                self._target.layout_of(view)
        survey = _Survey(status, self._target.checkpoints(sources), views)
        self._has_checked_options = True
        return survey

    def _load_next(self, survey: _Survey, standing: Standing, wait: float, through: int | None
                   ) -> Message | None:
        message = self._open(survey, standing, wait, through)
        if message is None:
            self._check_none_lags(survey, standing)
            return None
        request = Request(self._consumer.connection, message, fenced=False)
        self._last_opened = request
        if not request.sources.keys() <= survey.checkpoints.keys():
            raise _UnsurveyedSources
        ahead = standing.next_ahead
        if ahead and request.start and request.end and not request.changes and (
                request.start.position < ahead.position < request.end.position):
            # Another consumer has opened it, and one table has only a part of it.
            self._cancel(request)
            raise LostRace()
        if request.net and self._target.needs_every_record(request.sources):
            self._cancel(request)
            log.warning("another consumer has opened request %d with net changes only, and a psa "
                        "needs every record; cancelled it", request.id)
            raise LostRace()
        try:
            records = self._target.load(request, survey.checkpoints, self._mode == "init-no-data")
        except Error as error:
            if error.reason not in _LOST_RACES and not isinstance(error, Unavailable):
                self._give_up(request, survey, error)
            raise
        if records is not None:
            self._report(request, records)
        request.acknowledge()
        return message

    def _open(self, survey: _Survey, standing: Standing, wait: float, through: int | None
              ) -> Message | None:
        settled = self._consumer.settle(standing.checkpoint, survey.status, self._mode is not None)
        if settled.acknowledged_request:
            log.info("the target already has request %d; acknowledged it",
                     settled.acknowledged_request)
        if settled.HasField("rewound_from"):
            log.warning("the target is behind; rewound from position %d to %d",
                        settled.rewound_from, settled.status.pointer)
        opening = pb.OpenRequest(accepts_changes=True, **self._limits)
        if settled.status.initialized:
            opening.checkpoint.CopyFrom(self._consumer.to_wire(standing.checkpoint))
            ends = [through, standing.next_ahead.position if standing.next_ahead else None]
            if ends != [None, None]:
                opening.through = min(end for end in ends if end is not None)
        elif self._mode == "init-no-data" and not settled.status.HasField("open_request"):
            opening.mode = pb.REQUEST_MODE_INIT_NO_DATA
        is_level = len(set(survey.checkpoints.values())) == 1
        return self._consumer.open(opening, wait if is_level else 0, self._stop)

    def _check_none_lags(self, survey: _Survey, standing: Standing) -> None:
        """Having nothing to load is no success while a table is missing or apart."""
        for source in survey.sources:
            if survey.checkpoints[source] != standing.checkpoint:
                raise self._target.out_of_step(self._consumer.subscription, source)

    def _give_up(self, request: Request, survey: _Survey, error: Error) -> None:
        with contextlib.suppress(Error):
            request.fail(str(error))
        if request.attempt == 1 or request.changes or isinstance(error, TransientError):
            return
        # A reload or an alteration that would mend the failure waits behind this request.
        if request.start:
            is_outdated = bool(survey.status.changed_sources) and (
                request.end not in self._survey().checkpoints.values())
        else:
            # A later init without data would pass over the records that have come since.
            is_outdated = (request.mode == "init" and self._mode != "init-no-data"
                           and request.sources != survey.sources)
        if is_outdated:
            self._cancel(request)
            log.warning("the target refused request %d, and its DataSources have changed since; "
                        "cancelled it", request.id)
            raise LostRace(str(error))

    def _cancel(self, request: Request) -> None:
        """Makes way for a new request, unless someone else has ended this one."""
        if self._consumer.describe().status.open_request.id != request.id:
            raise LostRace()
        if request.start:
            self._consumer.rewind(request.start)
        else:
            self._consumer.reset()

    def _report(self, request: Request, records: int) -> None:
        assert request.end
        self._loaded.requests += 1
        self._loaded.records += records
        what = "change" if request.changes else "delta" if request.start else "init"
        log.info("loaded %s %d: %s, through position %d", what, request.id,
                 "1 record" if records == 1 else f"{records:,} records", request.end.position)
        for source in request.removed_sources:
            log.warning("%s has left the subscription; its rows stay in the target, and are no "
                        "longer kept up to date", source)
