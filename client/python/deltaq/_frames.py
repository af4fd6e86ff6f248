"""Turns frames of any library into Arrow streams that each fit a message."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from deltaq.errors import Error, InvalidRecord

PACKAGE_BYTES = 1 << 20
# The server counts eight bytes for each value, even for a null or a bool.
_PACKAGE_VALUES = PACKAGE_BYTES // 4
_DICTS_AT_ONCE = 10_000


def schema_of(frame: Any) -> pa.Schema:
    """Does not read the rows of a frame that knows its schema."""
    if isinstance(frame, pa.Schema):
        return frame
    reader = _reader_of(frame)
    if reader is not None:
        return reader.schema
    schemas = [batch.schema for batch in _batches_of_dicts(frame, "the frame", fill_gaps=True)]
    if not schemas:
        raise Error("an empty list has no columns to define fields from", "INVALID_DEFINITION")
    return pa.unify_schemas(schemas, promote_options="permissive")


def streams_of(frame: Any, source: str, mode: str | None, fill_gaps: bool
               ) -> Iterator[list[pa.Buffer]]:
    """Yields the messages of each stream. A frame without rows may yield none."""
    stream: list[pa.Buffer] = []
    schema, size = None, 0
    for batch in _batches_of(frame, source, fill_gaps):
        batch = _unshared(_with_mode(batch, mode))
        for piece, piece_size in _pieces(batch):
            if stream and (size + piece_size > PACKAGE_BYTES or batch.schema != schema):
                yield stream
                stream, size = [], 0
            if not stream:
                schema = batch.schema
                stream.append(schema.serialize())
            stream.append(piece.serialize())
            size += piece_size
    if stream:
        yield stream


def _batches_of(frame: Any, source: str, fill_gaps: bool) -> Iterable[pa.RecordBatch]:
    # The usual case takes few calls, since each makes the threads of a client take turns.
    if isinstance(frame, pa.Table) and frame.num_rows:
        return list(frame.to_batches())
    reader = _reader_of(frame)
    if reader is None:
        return _batches_of_dicts(frame, source, fill_gaps)
    # Even without rows, the server must see the columns: an empty snapshot may be a wrong frame.
    empty = pa.record_batch([pa.nulls(0, type_) for type_ in reader.schema.types], reader.schema)
    return itertools.chain([empty] if empty.num_columns else [], reader)


def _reader_of(frame: Any) -> pa.RecordBatchReader | None:
    """Returns None for what can only be dicts."""
    if isinstance(frame, pa.RecordBatchReader):
        return frame
    if isinstance(frame, pa.Table):
        return frame.to_reader()
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        # An index without a name only numbers the rows.
        has_named_index = any(name is not None for name in frame.index.names)
        frame = frame.reset_index() if has_named_index else frame
        columns = [_array(frame.iloc[:, i], str(name)) for i, name in enumerate(frame.columns)]
        return pa.table(columns, names=list(map(str, frame.columns))).to_reader()
    if hasattr(frame, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(frame)
    if isinstance(frame, Iterable) and not isinstance(frame, (str, bytes, Mapping)):
        return None
    raise TypeError("records are a pyarrow, pandas, polars or DuckDB frame, or a list of dicts, "
                    f"not a {type(frame).__name__}")


def _batches_of_dicts(rows: Iterable[Any], source: str, fill_gaps: bool
                      ) -> Iterator[pa.RecordBatch]:
    """Without `fill_gaps`, a batch's rows have the same keys, so the server sees what is absent."""
    def keys_of(row: Any) -> Any:
        if not isinstance(row, Mapping) or not row:
            raise TypeError(f"each record of {source} must be a dict with values, not {row!r:.80}")
        return fill_gaps or frozenset(row)

    for _, alike in itertools.groupby(rows, keys_of):
        while chunk := list(itertools.islice(alike, _DICTS_AT_ONCE)):
            names = list(dict.fromkeys(itertools.chain.from_iterable(chunk)))
            yield pa.record_batch([_array([row.get(name) for row in chunk], name)
                                   for name in names], names=names)


def _array(values: Any, name: str) -> Any:
    """Takes a list or a pandas Series."""
    try:
        if isinstance(values, list):
            return pa.array(_of_one_kind(values))
        if values.dtype == object:
            return pa.array(_of_one_kind(values.where(values.notna(), None).tolist()))
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, ValueError) as problem:
        raise InvalidRecord(f"column {name}: {problem}", "INVALID_RECORD", field=name) from None


def _of_one_kind(values: list[Any]) -> list[Any]:
    """Arrow would give all values the kind of the first, even if that drops a time or a zone."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds and kinds <= {int, float, Decimal}:
        exceeds_int64 = kinds == {int} and max(abs(value or 0) for value in values) >= 2**63
        if exceeds_int64 or (Decimal in kinds and float not in kinds):
            return [None if value is None else Decimal(value) for value in values]
        if Decimal not in kinds:
            return values
    if any(issubclass(kind, (datetime, time)) for kind in kinds):
        zoned = {bool(getattr(value, "tzinfo", None)) for value in values if value is not None}
        if len(zoned) > 1 or (zoned == {True} and time in kinds):
            raise ValueError("a time zone must be on all timestamps or none, and on no time")
        if any(getattr(value, "nanosecond", 0) for value in values):
            raise ValueError("single values lose their nanoseconds; use a column of datetime64[ns]")
    if len(kinds) > 1:
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(f"it mixes {names}; give all its values one type")
    return values


def _with_mode(batch: pa.RecordBatch, mode: str | None) -> pa.RecordBatch:
    if mode is None:
        return batch
    return batch.append_column("RECORDMODE", pa.repeat(mode, batch.num_rows))


def _unshared(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Gives each value its own bytes. Every slice would otherwise carry all the shared ones."""
    def plain(type_: pa.DataType) -> pa.DataType:
        type_ = type_.value_type if pa.types.is_dictionary(type_) else type_
        return _LARGE_TYPES.get(type_.id, type_)

    types = batch.schema.types
    if _SHARING_TYPES.isdisjoint(type_.id for type_ in types):
        return batch
    columns = [column.dictionary.cast(plain(type_)).take(column.indices)
               if pa.types.is_dictionary(type_) else column.cast(plain(type_))
               for column, type_ in zip(batch.columns, types)]
    return pa.record_batch(columns, names=batch.schema.names)


_LARGE_TYPES = {pa.string().id: pa.large_string(), pa.string_view().id: pa.large_string(),
                pa.binary().id: pa.large_binary(), pa.binary_view().id: pa.large_binary()}
_SHARING_TYPES = {pa.string_view().id, pa.binary_view().id,
                  pa.dictionary(pa.int8(), pa.string()).id}


def _pieces(batch: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Yields slices that fit a package or have one row, each with its size."""
    size = max(pa.ipc.get_record_batch_size(batch),
               batch.num_rows * batch.num_columns * PACKAGE_BYTES // _PACKAGE_VALUES)
    if size <= PACKAGE_BYTES or batch.num_rows <= 1:
        yield batch, size
        return
    rows = max(1, batch.num_rows * PACKAGE_BYTES * 9 // 10 // size)
    for start in range(0, batch.num_rows, rows):
        yield from _pieces(batch.slice(start, rows))
