"""How the queues and subscriptions of a source system stand."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from deltaq._connection import Connection
from deltaq._wire import Message, pb, time_of, word_of


@dataclass(frozen=True)
class SourceStatus:
    """Attributes:
        head: The position of its latest LUW, which was pushed at `head_time`.
        pending_records: What its slowest subscription has not confirmed.
    """

    head: int
    head_time: datetime | None
    retained_records: int
    pending_records: int
    state_rows: int
    awaits_snapshot: bool


@dataclass(frozen=True)
class SubscriptionStatus:
    """Attributes:
        open_request: The id of the unconfirmed request, or None.
        failure: That request's message, if it has failed.
        cut_off: Why the subscription needs a reset, or None.
        set_aside_rows: The rows that wait in the target's errors tables.
    """

    initialized: bool
    pointer: int
    pending_records: int
    oldest_pending_time: datetime | None
    confirm_time: datetime | None
    open_request: int | None
    failure: str | None
    cut_off: str | None
    set_aside_rows: int


@dataclass(frozen=True)
class Problem:
    """One of the problems that `deltaq check` lists. docs/monitor.md has the kinds.

    Attributes:
        severity: "critical" or "warning".
        commands: Shell commands that help, in their order.
    """

    kind: str
    severity: str
    message: str
    advice: str
    commands: tuple[str, ...]


@dataclass(frozen=True)
class Status:
    """`sources` and `subscriptions` are by name."""

    sources: Mapping[str, SourceStatus]
    subscriptions: Mapping[str, SubscriptionStatus]
    problems: tuple[Problem, ...]


def read_status(connection: Connection) -> Status:
    def listing(rpc: str, request: Message, field: str) -> Iterator[Message]:
        while True:
            page = connection.call(rpc, request)
            yield from getattr(page, field)
            request.page_token = page.next_page_token
            if not request.page_token:
                return

    sources = {
        each.source.name: SourceStatus(
            each.head, time_of(each, "head_time"), each.retained.records, each.pending.records,
            each.state_rows, each.awaits_snapshot)
        for each in listing("Admin/ListSources", pb.ListSourcesRequest(omit_fields=True), "sources")
    }
    subscriptions = {
        each.subscription.name: SubscriptionStatus(
            each.initialized, each.pointer, each.pending.records,
            time_of(each, "oldest_pending_time"), time_of(each, "confirm_time"),
            each.open_request.id or None,
            each.open_request.message if word_of(each.open_request, "state") == "failed" else None,
            each.cut_off or None, sum(each.set_aside_rows.values()))
        for each in listing("Admin/ListSubscriptions", pb.ListSubscriptionsRequest(),
                            "subscriptions")
    }
    problems = connection.call("Admin/ListProblems", pb.ListProblemsRequest()).problems
    return Status(sources, subscriptions, tuple(
        Problem(each.kind, "critical" if each.critical else "warning", each.message, each.advice,
                tuple(each.commands)) for each in problems))
