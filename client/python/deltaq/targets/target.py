"""The tables of one subscription in one store."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from deltaq.errors import Error, TargetError
from deltaq.request import Checkpoint, Request, SourceView
from deltaq.targets.layout import Layout
from deltaq.targets.store import LostRace, Store, Table
from deltaq.targets.urls import store_at
from deltaq.targets.writing import Write, replaces_rows

Checkpoints: TypeAlias = Mapping[str, Checkpoint | None]
# In a mapping by DataSource, this stands for all that have no entry of their own.
OTHERS = "*"


class TransientError(TargetError):
    """The store is busy or cannot be reached."""


class Target:
    def __init__(self, url: str, subscriber: str, kinds: Mapping[str, str],
                 tables: Mapping[str, str], as_text: Sequence[str]) -> None:
        self.store: Store = store_at(url)
        self.as_text = as_text
        self._scheme = url.partition(":")[0]
        self._subscriber = subscriber
        self._kinds = kinds
        self._tables = tables
        for kind in kinds.values():
            if kind not in self.store.kinds:
                raise Error(f"a {self._scheme}: target loads as {', '.join(self.store.kinds)}, "
                            f"not as {kind!r}")
        for name in tables.values():
            if not name or name.startswith(".") or any(letter in name for letter in "/\\#?%"):
                raise Error(f"{name!r} is not a name for a table: it must not be empty, start "
                            "with a point, or have any of / \\ # ? %")

    def layout_of(self, view: SourceView) -> Layout:
        kind = self._kind_of(view.source)
        if kind is None:
            raise Error(f"--as gives no kind of target for {view.source}", source=view.source)
        return Layout(view, kind, self.store.has_times, self.as_text)

    def needs_every_record(self, sources: Iterable[str]) -> bool:
        return any(self._kind_of(source) == "psa" for source in sources)

    def check_names(self, sources: Sequence[str]) -> None:
        """Refuses an option for an unknown DataSource, and two DataSources with one table."""
        if unknown := {*self._kinds, *self._tables} - {*sources, OTHERS}:
            raise Error(f"the subscription has no DataSource {min(unknown)}", "UNKNOWN_SOURCE")
        users: dict[str, str] = {}
        for source in sources:
            other = users.setdefault(self._name_of(source).casefold(), source)
            if other != source:
                raise Error(f"{other} and {source} would share the table {self._name_of(source)}; "
                            "give one another with --table SOURCE=TABLE")

    @contextlib.contextmanager
    def open(self, sources: Iterable[str]) -> Iterator[dict[str, Table]]:
        """Yields the tables by DataSource, and turns their library's exceptions into ours."""
        try:
            with self.store.session():
                yield {source: self.store.table(self._name_of(source),
                                                f"{self._subscriber}/{source} as {kind}")
                       for source in sources if (kind := self._kind_of(source))}
        except Error:
            raise
        except Exception as problem:
            failure = TransientError if self.store.is_transient(problem) else TargetError
            raise failure(f"the {self._scheme}: target failed: {problem}", "TARGET_FAILED"
                          ) from problem

    def checkpoints(self, sources: Sequence[str]) -> Checkpoints:
        with self.open(sources) as tables:
            return dict.fromkeys(sources) | {each: tables[each].checkpoint for each in tables}

    def load(self, request: Request, seen: Checkpoints, trusts_tables: bool) -> int | None:
        """Writes the request to each table that lacks it, and returns the number of records.

        Returns None if every table had it. `seen` is from before the request was opened.
        `trusts_tables` lets a table begin without the rows that came before the request.
        """
        layouts = {source: self.layout_of(view) for source, view in request.sources.items()}
        with self.open(request.sources) as tables:
            writes = []
            for source, table in tables.items():
                if table.checkpoint != seen[source]:
                    raise LostRace()
                if _has(table.checkpoint, request):
                    request.skip(source)
                    continue
                if not (replaces_rows(request, source) or request.mode == "init-no-data"):
                    self._check_continues(source, table, request, trusts_tables)
                writes.append(Write(self.store, table, layouts[source], request))
            return sum(write.commit() for write in writes) if writes else None

    def _check_continues(self, source: str, table: Table, request: Request, trusts_tables: bool
                         ) -> None:
        held, start = table.checkpoint, request.start
        assert start
        may_be_new = request.sources[source].change and (not held or held.init < start.init)
        if held == start or (may_be_new and trusts_tables):
            return
        raise self.out_of_step(request.subscription, source, bool(may_be_new))

    def out_of_step(self, subscription: str, source: str, may_be_new: bool = False) -> TargetError:
        return TargetError(
            f"the table {self._name_of(source)} does not hold what the subscription has confirmed: "
            f"it was dropped, restored or changed. Run `deltaq reset {subscription} --source "
            f"{source}`, and load again"
            + ". If it was added with --no-data, load once with --mode init-no-data" * may_be_new,
            "CHECKPOINT_CONFLICT", source=source)

    def _kind_of(self, source: str) -> str | None:
        return self._kinds.get(source, self._kinds.get(OTHERS))

    def _name_of(self, source: str) -> str:
        return (self._tables.get(source) or self._tables.get(OTHERS)
                or source.removeprefix("/").replace("/", "_"))


def _has(held: Checkpoint | None, request: Request) -> bool:
    """Whether a table with this checkpoint has all of the request."""
    end = request.end
    assert end
    return held == end or bool(held and held.init == end.init and held.position > end.position)
