"""Reduces the records of a request to one change for each key of a dso or dso-sum."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from deltaq.targets.layout import MODE, Layout
from deltaq.targets.sql import Database, listing, quoted
from deltaq.targets.store import DELETED

_NUMBER = "deltaq:number"
# With more changed keys, picking their old rows costs more than copying all of them.
_MOST_PICKED_KEYS = 200_000


class Netting:
    """The rules are the table of images in docs/targets.md."""

    def __init__(self, scratch: Database, layout: Layout, records: Iterable[pa.RecordBatch]
                 ) -> None:
        self._scratch = scratch
        self._layout = layout
        self._key = listing("{}", layout.key)
        self._sums = layout.figures if layout.kind == "dso-sum" else []
        schema = pa.schema([*layout.fields, (MODE, pa.string()), (_NUMBER, pa.int64())])
        scratch.create("records", schema, _numbered(records))
        number = quoted(_NUMBER)
        # For each key: its last record, and its last deletion, after which sums start anew.
        scratch.run(f"""
            CREATE TABLE keys AS
            SELECT {self._key}, max({number}) AS "deltaq:last",
                   coalesce(max({number}) FILTER ({MODE} IN ('R', 'D')), 0) AS "deltaq:deletion"
            FROM records {"" if layout.kind == "dso-sum" else f"WHERE {MODE} <> 'X'"}
            GROUP BY {self._key}""")
        scratch.run(f"""
            CREATE TABLE sums AS
            SELECT "deltaq:last" {listing(", sum({0}) AS {0}", self._sums, "")}
            FROM keys JOIN records USING ({self._key})
            WHERE {number} > "deltaq:deletion" AND {bool(self._sums)} GROUP BY 1""")
        self.changed_keys: int = scratch.run("SELECT count(*) FROM keys")[0][0]

    @property
    def needed_columns(self) -> list[str]:
        """The columns of the table's rows that `changes` needs, if any."""
        return self._layout.key + self._sums if self._sums and self.changed_keys else []

    def changes(self, old_rows: Iterable[pa.RecordBatch]) -> pa.RecordBatchReader:
        """Returns each changed key's new row, with DELETED."""
        fields = self._layout.fields
        picked = (f'"deltaq:rows" SEMI JOIN keys USING ({self._key})'
                  if self.changed_keys <= _MOST_PICKED_KEYS else '"deltaq:rows"')
        self._scratch.create("old", pa.schema(map(fields.field, self._layout.key + self._sums)),
                             old_rows, picked)
        return self._scratch.query(self._new_rows(fields),
                                   fields.append(pa.field(DELETED, pa.bool_())))

    def applied_to(self, old_rows: Iterable[pa.RecordBatch], schema: pa.Schema
                   ) -> pa.RecordBatchReader:
        """Returns all rows of the table after the changes. `schema` is that of `old_rows`."""
        self._scratch.create("old", schema, old_rows)
        return self._scratch.query(f"""
            FROM old ANTI JOIN keys USING ({self._key})
            UNION ALL
            SELECT * EXCLUDE ({quoted(DELETED)}) FROM ({self._new_rows(schema)})
            WHERE NOT {quoted(DELETED)}""", schema)

    def _new_rows(self, schema: pa.Schema) -> str:
        written = set(self._layout.fields.names)

        def value(name: str) -> str:
            pattern = ("coalesce(old.{0} + sums.{0}, old.{0}, sums.{0})" if name in self._sums
                       else "records.{0}" if name in written else "old.{0}")
            return listing(pattern + " AS {0}", [name])

        return f"""
            SELECT {", ".join(map(value, schema.names))},
                   keys."deltaq:last" = "deltaq:deletion" AS {quoted(DELETED)}
            FROM keys
            JOIN records ON records.{quoted(_NUMBER)} = keys."deltaq:last"
            LEFT JOIN sums ON sums."deltaq:last" = keys."deltaq:last"
            LEFT JOIN old ON {listing("old.{0} = keys.{0}", self._layout.key, " AND ")}
                AND "deltaq:deletion" = 0"""


def _numbered(records: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    first = 1
    for batch in records:
        yield batch.append_column(_NUMBER, pa.array(range(first, first + batch.num_rows)))
        first += batch.num_rows
