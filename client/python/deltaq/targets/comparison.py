"""Compares a table with the queue's state, row by row and in bounded memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from deltaq.errors import Error, TargetError
from deltaq.request import Request
from deltaq.targets.layout import Layout
from deltaq.targets.sql import Database, listing, quoted
from deltaq.targets.store import Table

_SIDES = ("source", "target")


@dataclass(frozen=True)
class Total:
    """The sum of one key figure in one unit, as exact text."""

    field: str
    unit: str | None
    source: str
    target: str


@dataclass(frozen=True)
class Difference:
    """A key that is "missing" from the target, "extra" in it, or "changed".

    `fields` has the source's and the target's value of each field that differs.
    """

    kind: str
    key: Mapping[str, str | None]
    fields: Mapping[str, tuple[str | None, str | None]]


@dataclass(frozen=True)
class Verdict:
    """How one DataSource's table compares. `differences` lists some of the `differing_keys`."""

    source: str
    source_rows: int
    target_rows: int
    totals: Sequence[Total]
    differing_keys: int
    differences: Sequence[Difference]


@dataclass(frozen=True)
class Verification:
    """How a target compares with the state at `position`."""

    position: int
    verdicts: Sequence[Verdict]
    repaired: bool = False

    @property
    def equal(self) -> bool:
        return all(verdict.differing_keys == 0 for verdict in self.verdicts)


def check_verifiable(layout: Layout) -> None:
    source = layout.view.source
    if layout.kind == "psa":
        raise Error(f"{source} loads as psa, which holds records and not a state, so there is "
                    "nothing to compare it with", "UNSUPPORTED", source=source)
    if not layout.view.has_state:
        raise Error(f"verify compares with the state, and {source} has none. Set keep_state = true "
                    "in its definition, and push a setup if it awaits one", "NEEDS_STATE",
                    source=source)


def compare(layout: Layout, state: Request, table: Table, limit: int) -> Verdict:
    """`state` is a full request, at the position that the table holds."""
    check_verifiable(layout)
    fields = layout.fields
    assert table.schema is not None
    # A field that is newer than the last request has no column yet, and no values.
    present = [name for name in fields.names if name in table.schema.names]
    if not set(layout.key) <= set(present):
        raise TargetError(f"the table of {layout.view.source} has lost a column of its key",
                          "INCOMPATIBLE_CHANGE", source=layout.view.source)
    with Database.open() as scratch:
        scratch.create("source", fields, (each.select(fields.names) for each in layout.rows(state)))
        # The table's own types, because a cast could round a difference away.
        scratch.create("target", pa.schema([table.schema.field(each.name) if each.name in present
                                            else each for each in fields]), table.scan(present))
        comparison = _Comparison(scratch, layout)
        return Verdict(layout.view.source, comparison.count("source_rows"),
                       comparison.count("target_rows"), comparison.totals(),
                       comparison.count("differing"), comparison.differences(limit))


class _Comparison:
    def __init__(self, scratch: Database, layout: Layout) -> None:
        self._scratch = scratch
        self._layout = layout
        self._names = layout.fields.names
        characteristics = [name for name in self._names if name not in layout.figures]
        self._key = layout.key if layout.view.whole_key else characteristics
        for side in _SIDES:
            scratch.run(f"CREATE VIEW {side}_rows AS {self._rows_of(side, characteristics)}")
        # Without any characteristic, there is one row of totals, whose key is this constant.
        scratch.run(f"""
            CREATE TABLE differing AS
            SELECT DISTINCT {listing("{}", self._key) or "true"} FROM (
                SELECT * EXCLUDE ("deltaq:sign") FROM (
                    SELECT *, 1 AS "deltaq:sign" FROM source_rows
                    UNION ALL SELECT *, -1 FROM target_rows)
                GROUP BY ALL HAVING sum("deltaq:sign") <> 0)""")

    def count(self, relation: str) -> int:
        return int(self._scratch.run(f"SELECT count(*) FROM {relation}")[0][0])

    def totals(self) -> list[Total]:
        totals = []
        for field in self._layout.view.fields:
            if field.key_figure:
                unit = f"{quoted(field.unit)}::TEXT" if field.unit in self._names else "NULL::TEXT"
                sides = " UNION ALL ".join(
                    f"SELECT '{side}', {unit}, {quoted(field.name)} FROM {side}" for side in _SIDES)
                sums = ", ".join(f"coalesce(sum(figure) FILTER (side = '{side}'), 0)::TEXT"
                                 for side in _SIDES)
                totals += [Total(field.name, *row) for row in self._scratch.run(
                    f"SELECT unit, {sums} FROM ({sides}) AS t(side, unit, figure) "
                    "GROUP BY unit ORDER BY unit")]
        return totals

    def differences(self, limit: int) -> list[Difference]:
        same_key = listing("shown.{0} IS NOT DISTINCT FROM t.{0}", self._key, " AND ") or "true"
        found: dict[int, dict[str, list[dict[str, Any]]]] = {}
        for side in _SIDES:
            # Two rows are enough to show that a key occurs more than once.
            for number, *values in self._scratch.run(f"""
                    WITH shown AS (
                        SELECT *, row_number() OVER (ORDER BY {listing("{}", self._key) or "true"})
                            AS "deltaq:number"
                        FROM (FROM differing ORDER BY ALL LIMIT {int(limit)}))
                    SELECT "deltaq:number", {listing("t.{}::TEXT", self._names)}
                    FROM shown JOIN {side}_rows AS t ON {same_key}
                    QUALIFY row_number() OVER (PARTITION BY "deltaq:number") <= 2"""):
                sides = found.setdefault(number, {"source": [], "target": []})
                sides[side].append(dict(zip(self._names, values)))
        return [self._difference(**found[number]) for number in sorted(found)]

    def _difference(self, source: list[dict[str, Any]], target: list[dict[str, Any]]) -> Difference:
        key = {name: (source or target)[0][name] for name in self._key}
        others = [row for row in target if row not in source]
        if not source or not others:
            return Difference("extra" if target else "missing", key, {})
        return Difference("changed", key, {name: (source[0][name], others[0][name])
                                           for name in self._names
                                           if source[0][name] != others[0][name]})

    def _rows_of(self, side: str, characteristics: list[str]) -> str:
        figures = self._layout.figures
        if self._layout.kind == "dso":
            return f"FROM {side}"
        if not figures:
            return f"SELECT DISTINCT * FROM {side}"
        # Rows with the same characteristics add up. Null is zero, and a row of zeros is no row.
        columns = ", ".join(listing("coalesce(sum({0}), 0) AS {0}" if name in figures else "{}",
                                    [name]) for name in self._names)
        grouping = listing("{}", characteristics) or "()"
        return (f"FROM (SELECT {columns} FROM {side} GROUP BY {grouping}) "
                f"WHERE {listing('{} <> 0', figures, ' OR ')}")
