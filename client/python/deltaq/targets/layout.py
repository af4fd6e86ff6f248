"""The columns of a DataSource's table, and its records in that shape."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from deltaq._types import FieldType
from deltaq.definitions import Field
from deltaq.errors import Error, TargetError
from deltaq.request import Request, SourceView

MODE = "RECORDMODE"
REQUEST = "deltaq_request"
RECORD = "deltaq_record"
_OWN_COLUMNS = {"cube": [(REQUEST, pa.int64())],
                "psa": [(REQUEST, pa.int64()), (RECORD, pa.int64()), (MODE, pa.string())]}
_KINDS_OF_IMAGES = {"full": ("dso", "dso-sum", "cube", "psa"), "after": ("dso", "psa"),
                    "additive": ("dso-sum", "cube", "psa")}
_MARK = b"deltaq.field"


class Mark(NamedTuple):
    """Says which field a column holds. It travels in the metadata of the column."""

    field_id: int
    is_key: bool


def marked(name: str, type_: pa.DataType, mark: Mark | None) -> pa.Field:
    # Delta Lake keeps a plain word as it is, and would parse JSON.
    return pa.field(name, type_, metadata=mark and {
        _MARK: f"{'key' if mark.is_key else 'field'} {mark.field_id}"})


def marks_of(schema: pa.Schema) -> dict[str, Mark]:
    texts = {column.name: (column.metadata or {}).get(_MARK) for column in schema}
    return {name: Mark(int(text.split()[1]), text.startswith(b"key"))
            for name, text in texts.items() if text}


def marks_to_json(marks: Mapping[str, Mark]) -> str:
    """For a format whose columns have no metadata."""
    return json.dumps(marks)


def marks_from_json(text: str) -> dict[str, Mark]:
    return {name: Mark(*mark) for name, mark in json.loads(text).items()}


def seventh_place_of(column: str) -> str:
    """Names the column that has the last digit of a timestamp with seven decimal places."""
    return f"deltaq_100ns_{column}"


class Layout:
    """Attributes:
        fields: The columns that hold the DataSource's fields.
        schema: Those, and the loader's own.
        key, figures: The names of the columns of the key and of the key figures.
    """

    def __init__(self, view: SourceView, kind: str, has_times: bool, as_text: Sequence[str]
                 ) -> None:
        self.view = view
        self.kind = kind
        self.has_key = kind in ("dso", "dso-sum")
        self._check_pairing()
        self.key: list[str] = []
        self.figures = [field.name for field in view.fields if field.key_figure]
        self._read_as_text: list[str] = []
        chosen = {name.casefold() for name in as_text}
        columns = []
        for field, field_id in zip(view.fields, view.field_ids, strict=True):
            added = self._columns_of(field, has_times, field.name.casefold() in chosen)
            columns += [marked(*added[0], Mark(field_id, field.key)), *added[1:]]
            self.key += [name for name, _ in added if field.key]
        self.fields = pa.schema(columns)
        self.schema = pa.schema(columns + _OWN_COLUMNS.get(kind, []))
        self._check_names()

    def rows(self, request: Request) -> Iterator[pa.RecordBatch]:
        """Yields the records as `schema`, or for a dso or dso-sum as `fields` and MODE."""
        schema = self.fields.append(pa.field(MODE, pa.string())) if self.has_key else self.schema
        count = 0
        for batch in request.read(self.view.source, as_text=self._read_as_text):
            columns = dict(zip(batch.schema.names, batch.columns))
            for name in self._read_as_text:
                if pa.types.is_timestamp(schema.field(name).type):
                    columns |= self._split(name, columns[name])
            if not self.has_key:
                columns[REQUEST] = pa.repeat(request.id, batch.num_rows)
            if self.kind == "psa":
                columns[RECORD] = pa.array(range(count + 1, count + 1 + batch.num_rows))
            count += batch.num_rows
            yield pa.record_batch([columns[each.name].cast(each.type) for each in schema], schema)

    def _columns_of(self, field: Field, has_times: bool, as_text: bool
                    ) -> list[tuple[str, pa.DataType]]:
        type_ = FieldType.parse(field.type)
        is_time = type_.kind == "time"
        if as_text and type_.kind not in ("date", "time", "timestamp", "datetime"):
            raise Error(f"only dates, times and timestamps load as text, and {field.name} of "
                        f"{self.view.source} is {field.type}", field=field.name)
        if as_text or (is_time and not has_times):
            self._read_as_text.append(field.name)
            return [(field.name, pa.string())]
        if type_.has_seventh_place:
            self._read_as_text.append(field.name)
            return [(field.name, type_.to_arrow()), (seventh_place_of(field.name), pa.int32())]
        if self.kind == "dso-sum" and field.key_figure and type_.kind == "decimal":
            return [(field.name, pa.decimal128(38, type_.numbers[1]))]
        return [(field.name, pa.time64("us") if is_time else type_.to_arrow())]

    def _split(self, name: str, texts: pa.Array) -> dict[str, pa.Array]:
        six_places = pc.replace_substring_regex(texts, r"(\.\d{6})\d", r"\1")
        seventh = pc.replace_substring_regex(texts, r"^.*\.\d{6}(\d).*$|^.+$", r"0\1")
        try:
            return {name: six_places.cast(self.fields.field(name).type),
                    seventh_place_of(name): seventh}
        except pa.ArrowInvalid as problem:
            raise TargetError(f"{self.view.source}, field {name}: {problem}; load the field as "
                              "text, with --as-text", "UNSUPPORTED", source=self.view.source,
                              field=name) from None

    def _check_pairing(self) -> None:
        view = self.view
        if self.kind not in _KINDS_OF_IMAGES[view.images]:
            problem = (f"{view.images} images would give wrong totals. Subscribe with --images "
                       f"full, or load as {' or '.join(_KINDS_OF_IMAGES[view.images])}")
        elif self.has_key and not view.whole_key:
            problem = "that needs a key, and every key field among the subscription's fields"
        else:
            return
        raise Error(f"{view.source} cannot load as {self.kind}: {problem}", source=view.source)

    def _check_names(self) -> None:
        seen = set()
        for name in self.schema.names:
            if name.casefold() in seen:
                raise Error(f"the table of {self.view.source} would have two columns named {name}; "
                            "rename the field", source=self.view.source, field=name)
            seen.add(name.casefold())
