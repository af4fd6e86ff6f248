"""Works out what must happen to a table's columns before a request's rows go in."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from deltaq.errors import TargetError
from deltaq.request import Change
from deltaq.targets.layout import Layout, seventh_place_of


@dataclass
class _Column:
    name: str
    type: pa.DataType
    # The present column that has its values, or None if they are all null.
    origin: str | None


class Alteration:
    """Attributes:
        schema: The columns afterwards. Those that the layout lacks stay, as hidden fields do.
        only_adds: The present columns keep their names, types and values.
    """

    def __init__(self, present: pa.Schema, layout: Layout) -> None:
        self._layout = layout
        self._columns = [_Column(each.name, each.type, each.name) for each in present]
        unchanged = [_Column(**vars(column)) for column in self._columns]
        if layout.view.change:
            self._follow(layout.view.change)
        for wanted in layout.schema:
            self._fit(wanted)
        self.schema = pa.schema([(column.name, column.type) for column in self._columns])
        self.only_adds = self._columns[:len(unchanged)] == unchanged

    @property
    def origins(self) -> list[str]:
        """The present columns that `convert` needs."""
        return [column.origin for column in self._columns if column.origin]

    def convert(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Gives the table's present rows the new columns."""
        for batch in batches:
            yield pa.record_batch(
                [batch[column.origin].cast(column.type) if column.origin
                 else pa.nulls(batch.num_rows, column.type) for column in self._columns],
                self.schema)

    def _follow(self, change: Change) -> None:
        keeps_history = self._layout.kind == "psa"
        for column in self._columns_of(change.removed_fields):
            if not keeps_history:
                self._columns.remove(column)
            elif column.name in self._layout.schema.names:
                self._set_aside(column)
        new_names = {spell(old): spell(new) for new, old in change.renamed_fields.items()
                     for spell in (str, seventh_place_of)}
        renamed = [column for column in self._columns if column.name in new_names]
        taken = {new_names[column.name].casefold() for column in renamed}
        for column in self._columns:
            if column.name in new_names:
                column.name = new_names[column.name]
            elif column.name.casefold() in taken:
                self._set_aside(column)
        for column in () if keeps_history else self._columns_of(change.cleared_fields):
            column.origin = None

    def _fit(self, wanted: pa.Field) -> None:
        column = self._find(wanted.name)
        if column and (column.origin is None or _holds(wanted.type, column.type)):
            column.name, column.type = wanted.name, wanted.type
            return
        if column and self._layout.kind != "psa":
            source = self._layout.view.source
            raise TargetError(
                f"the column {column.name} of the table of {source} is {column.type}, and its "
                f"field needs {wanted.type}. Pass the same --as-text as before, or reset the "
                "subscription", "INCOMPATIBLE_CHANGE", source=source, field=wanted.name)
        if column:
            self._set_aside(column)
        self._columns.append(_Column(wanted.name, wanted.type, None))

    def _set_aside(self, column: _Column) -> None:
        names = (f"deltaq_old{number}_{column.name}" for number in itertools.count(1))
        column.name = next(name for name in names if not self._find(name))

    def _find(self, name: str) -> _Column | None:
        folded = name.casefold()
        return next((each for each in self._columns if each.name.casefold() == folded), None)

    def _columns_of(self, fields: Iterable[str]) -> list[_Column]:
        names = {spell(field).casefold() for field in fields for spell in (str, seventh_place_of)}
        return [column for column in self._columns if column.name.casefold() in names]


def _holds(new: pa.DataType, old: pa.DataType) -> bool:
    """Whether a cast gives each value as the server would now send it."""
    def digits_before_point(type_: pa.DataType) -> int:
        return 19 if type_ == pa.int64() else int(type_.precision - type_.scale)

    is_decimal = pa.types.is_decimal
    if is_decimal(new) and (is_decimal(old) or old == pa.int64()):
        return bool(new.scale >= getattr(old, "scale", 0)) and (
            new.precision == 38 or digits_before_point(new) >= digits_before_point(old))
    return bool(new == old or (new == pa.string() and old == pa.int64())
                or (new == pa.int64() and is_decimal(old) and old.scale == 0))
