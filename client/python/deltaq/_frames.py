"""Turns frames of any library into Arrow streams that each fit a message."""

import itertools
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from deltaq.errors import Error, InvalidRecord

PACKAGE_BYTES = 1 << 20
# The server counts eight bytes for each value, even for a null or a bool.
_PACKAGE_VALUES = PACKAGE_BYTES // 4
_DICTS_AT_ONCE = 10_000
# The storage of any other extension type may be a code, such as the ordinal of a pandas Period.
_PLAIN_EXTENSIONS = ("arrow.uuid", "arrow.json", "arrow.bool8", "geoarrow.wkb")
# Types that their library exports wrongly or not at all, each with a type to cast to.
_POLARS_CASTS = {"Object": "String", "Int128": "Decimal(38, 0)", "UInt128": "Decimal(38, 0)"}
_DUCKDB_CASTS = {"TIME WITH TIME ZONE": "TEXT", "UHUGEINT": "DECIMAL(38,0)", "BIT": "TEXT"}


def schema_of(frame: Any) -> pa.Schema:
    """Leaves the frame's rows for a later push, and refuses a frame that would lose them."""
    if isinstance(frame, pa.Schema):
        return _checked(frame)
    if _is_a(frame, "duckdb", "DuckDBPyRelation"):
        frame = frame.limit(0)
    if hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "__arrow_c_schema__") and (
            not isinstance(frame, Collection)):
        return _checked(pa.schema(frame))
    is_once_only = isinstance(frame, Iterator) and not isinstance(frame, pa.RecordBatchReader)
    reader = None if is_once_only else _reader_of(frame)
    if reader is not None:
        return _checked(reader.schema)
    if is_once_only or not isinstance(frame, Collection):
        raise TypeError(f"define would use up this {type(frame).__name__}, and leave nothing to "
                        "push; pass a list of its rows, or a pyarrow schema")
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
        _checked(frame.schema)
        return list(frame.to_batches())
    reader = _reader_of(frame)
    if reader is None:
        return _batches_of_dicts(frame, source, fill_gaps)
    _checked(reader.schema)
    # Even without rows, the server must see the columns: an empty snapshot may be a wrong frame.
    empty = pa.record_batch([pa.nulls(0, type_) for type_ in reader.schema.types], reader.schema)
    return itertools.chain([empty] if empty.num_columns else [], reader)


def _reader_of(frame: Any) -> pa.RecordBatchReader | None:
    """Returns None for what can only be dicts."""
    if isinstance(frame, pa.RecordBatchReader):
        return frame
    if isinstance(frame, pa.Table):
        return frame.to_reader()
    if _is_a(frame, "pandas", "DataFrame"):
        return _table_of_pandas(frame).to_reader()
    if _is_a(frame, "polars", "DataFrame"):
        _check_exportable(frame.schema.items(), _POLARS_CASTS)
    if _is_a(frame, "duckdb", "DuckDBPyRelation"):
        _check_exportable(zip(frame.columns, frame.types), _DUCKDB_CASTS)
    wrong = ("records are a pyarrow, pandas, polars or DuckDB frame, or a list of dicts, not a "
             + type(frame).__name__)
    if hasattr(frame, "__arrow_c_stream__"):
        try:
            return pa.RecordBatchReader.from_stream(frame)
        except pa.ArrowInvalid as problem:
            raise TypeError(f"{wrong} ({problem})") from None
    if isinstance(frame, Iterable) and not isinstance(frame, (str, bytes, Mapping)):
        return None
    raise TypeError(wrong)


def _is_a(frame: Any, library: str, class_: str) -> bool:
    """Imports nothing: a program that has such a frame has imported its library."""
    return isinstance(frame, getattr(sys.modules.get(library), class_, ()))


def _invalid_column(name: str, problem: object) -> InvalidRecord:
    return InvalidRecord(f"column {name}: {problem}", "INVALID_RECORD", field=name)


def _check_exportable(columns: Iterable[tuple[str, Any]], casts: Mapping[str, str]) -> None:
    for name, type_ in columns:
        if cast := casts.get(str(type_)):
            raise _invalid_column(name, f"values of the type {type_} do not survive the export to "
                                        f"Arrow; convert them, for example to {cast}")


def _checked(schema: pa.Schema) -> pa.Schema:
    """Refuses a column whose stored values are not what they mean."""
    for column in schema:
        type_ = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        # An extension that no imported library has registered shows only in the metadata.
        extension = (type_.extension_name if isinstance(type_, pa.BaseExtensionType)
                     else (column.metadata or {}).get(b"ARROW:extension:name", b"").decode())
        if extension and extension not in _PLAIN_EXTENSIONS:
            raise _invalid_column(column.name, f"no field takes the extension type {extension}; "
                                               "convert it to text, a number or a date")
    return schema


def _table_of_pandas(frame: Any) -> pa.Table:
    columns = [(str(name), _array(frame.iloc[:, i], str(name)))
               for i, name in enumerate(frame.columns)]
    levels = []
    for i, name in enumerate(frame.index.names):
        # An index without a name only numbers the rows.
        if name is None:
            continue
        values = _array(frame.index.get_level_values(i).to_series(), str(name))
        namesake = dict(columns).get(str(name))
        if namesake is None:
            levels.append((str(name), values))
        elif not pa.chunked_array(namesake).equals(pa.chunked_array(values)):
            raise _invalid_column(str(name), "the index has the same name, and other values")
    columns = levels + columns
    return pa.table([values for _, values in columns], names=[name for name, _ in columns])


def _batches_of_dicts(rows: Iterable[Any], source: str, fill_gaps: bool
                      ) -> Iterator[pa.RecordBatch]:
    """Without `fill_gaps`, a batch's rows have the same keys, so the server sees what is absent."""
    def copy_of(row: Any) -> dict[Any, Any]:
        if not isinstance(row, Mapping) or not row:
            raise TypeError(f"each record of {source} must be a dict with values, not {row!r:.80}")
        # A generator may fill the same dict, or the same buffer, again for its next row.
        return {name: bytes(value) if type(value) in (bytearray, memoryview) else value
                for name, value in row.items()}

    for _, alike in itertools.groupby(map(copy_of, rows), lambda row: fill_gaps or frozenset(row)):
        while chunk := list(itertools.islice(alike, _DICTS_AT_ONCE)):
            names = list(dict.fromkeys(itertools.chain.from_iterable(chunk)))
            for name in names:
                if not isinstance(name, str):
                    raise TypeError(f"the keys of a record of {source} must be names of fields, "
                                    f"not {name!r:.80}")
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
    except (pa.ArrowException, ArithmeticError, TypeError, ValueError) as problem:
        raise _invalid_column(name, problem) from None


def _of_one_kind(values: list[Any]) -> list[Any]:
    """Arrow would give all values the kind of the first, even if that drops a time or a zone."""
    kinds = set(map(type, values)) - {type(None)}
    pandas = sys.modules.get("pandas")
    if pandas and (nulls := kinds & {type(pandas.NaT), type(pandas.NA)}):
        values = [None if type(value) in nulls else value for value in values]
        kinds -= nulls
    if Decimal in kinds:
        for value in values:
            if type(value) is Decimal and not value.is_finite():
                raise ValueError(f"a decimal cannot be {value}")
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
