"""Writes one DataSource's part of a request to its table, in one commit."""

import itertools
from collections.abc import Iterable, Iterator

import pyarrow as pa

from deltaq.request import Request
from deltaq.targets.alteration import Alteration
from deltaq.targets.layout import Layout
from deltaq.targets.netting import Netting
from deltaq.targets.sql import Database
from deltaq.targets.store import Store, Table


def replaces_rows(request: Request, source: str) -> bool:
    change = request.sources[source].change
    return request.mode == "init" or bool(change and change.replaces_rows)


class Write:
    """Making one refuses what the table cannot take, and changes nothing."""

    def __init__(self, store: Store, table: Table, layout: Layout, request: Request) -> None:
        self._table = table
        self._layout = layout
        self._request = request
        # A reload or a refill adds to the history in a psa, and an init begins it anew.
        self._keeps_rows = table.schema is not None and request.mode != "init" and (
            layout.kind == "psa" or not replaces_rows(request, layout.view.source))
        held, start = table.checkpoint, request.start
        is_interrupted = held is None or start is None or held.init != start.init
        self._alteration = Alteration(table if self._keeps_rows else None, layout, is_interrupted)
        # A table without a checkpoint may have lost files, and only a rewrite makes it whole.
        self._is_in_place = self._keeps_rows and held is not None and (
            self._alteration.only_adds
            and (store.adds_columns or not table.new_columns(self._alteration.schema)))
        self._failure: BaseException | None = None
        self._records = 0

    def commit(self) -> int:
        """Returns the number of records."""
        # The init of a state has each key once, so it needs no netting.
        is_copy = self._request.mode == "init" and self._layout.view.has_state
        try:
            if self._layout.has_key and not is_copy:
                self._merge()
            else:
                self._add()
        except Exception:
            if self._failure:
                raise self._failure from None
            raise
        return self._records

    def _add(self) -> None:
        end, schema = self._request.end, self._alteration.schema
        assert end
        rows = (pa.record_batch([batch[each.name] if batch.schema.get_field_index(each.name) >= 0
                                 else pa.nulls(batch.num_rows, each.type) for each in schema],
                                schema) for batch in self._new_records())
        if self._is_in_place:
            self._table.append(self._reader(schema, rows), end)
        else:
            all_rows = itertools.chain(self._old_rows(), rows)
            self._table.overwrite(self._reader(schema, all_rows), end)

    def _merge(self) -> None:
        end, schema = self._request.end, self._alteration.schema
        assert end
        with Database.open() as scratch:
            netting = Netting(scratch, self._layout, self._new_records())
            if not self._is_in_place:
                rows = netting.applied_to(self._old_rows(), schema)
                self._table.overwrite(self._reader(schema, rows), end)
            elif netting.changed_keys == 0:
                self._table.append(self._reader(schema, []), end)
            else:
                added = {column.name for column in self._table.new_columns(schema)}
                needed = [name for name in netting.needed_columns if name not in added]
                changes = netting.changes(self._table.scan(needed) if needed else [])
                self._table.merge(self._reader(changes.schema, changes), self._layout.key, end)

    def _new_records(self) -> Iterator[pa.RecordBatch]:
        for batch in self._layout.rows(self._request):
            self._records += batch.num_rows
            yield batch

    def _old_rows(self) -> Iterator[pa.RecordBatch]:
        if self._keeps_rows:
            assert self._table.schema is not None
            # With no column left, one is still needed to count the rows.
            columns = self._alteration.origins or self._table.schema.names[:1]
            yield from self._alteration.convert(self._table.scan(columns))

    def _reader(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.RecordBatchReader:
        """Remembers an exception of `batches`, of which a native library keeps only the text."""
        def watched() -> Iterator[pa.RecordBatch]:
            try:
                yield from batches
            except (Exception, KeyboardInterrupt) as failure:
                self._failure = failure
                raise

        return pa.RecordBatchReader.from_batches(schema, watched())
