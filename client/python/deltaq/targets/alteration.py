"""Works out what must happen to a table's columns before a request's rows go in."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from deltaq.definitions import Field
from deltaq.errors import TargetError
from deltaq.request import Change
from deltaq.targets.layout import Layout, Mark, marked, marks_of, seventh_place_of
from deltaq.targets.store import Table


@dataclass
class _Column:
    name: str
    type: pa.DataType
    # The present column that has its values, or None if they are all null.
    origin: str | None
    mark: Mark | None


class Alteration:
    """Attributes:
        schema: The columns afterwards. Those that the layout lacks stay, as hidden fields do.
        only_adds: The present columns keep their names, types, marks and values.
    """

    def __init__(self, kept: Table | None, layout: Layout, is_interrupted: bool) -> None:
        """Args:
            kept: The table, unless its rows are replaced.
            is_interrupted: It has missed requests, and with them perhaps a change.
        """
        self._layout = layout
        self._columns = [_Column(each.name, each.type, each.name, kept.marks.get(each.name))
                         for each in kept.schema or ()] if kept else []
        unchanged = [_Column(**vars(column)) for column in self._columns]
        change = layout.view.change
        if is_interrupted:
            change = Change((), self._missed_renames(), change.cleared_fields if change else (),
                            replaces_rows=bool(change and change.replaces_rows))
        if change:
            self._follow(change)
        if kept and not (change and change.replaces_rows):
            self._check_complete(kept, change.cleared_fields if change else ())
        marks = marks_of(layout.schema)
        for wanted in layout.schema:
            self._fit(wanted).mark = marks.get(wanted.name)
        self.schema = pa.schema([marked(column.name, column.type, column.mark)
                                 for column in self._columns])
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

    def _missed_renames(self) -> dict[str, str]:
        """Maps fields to their present columns, by the same rules as `deltaq load`.

        A DataSource that is deleted and created again gives its ids to other fields, and
        `renamed_from` may stay long after a rename. So neither counts alone against a name.
        """
        view = self._layout.view
        ids = {field.name: field_id for field, field_id in zip(view.fields, view.field_ids)}

        def has_id(column: _Column, field: Field) -> bool:
            return bool(field.renamed_from and column.mark
                        and column.mark.field_id == ids[field.name])

        def has_former_name(column: _Column, field: Field) -> bool:
            return column.name.casefold() == field.renamed_from.casefold()

        rules: list[Callable[[_Column, Field], bool]] = [
            lambda column, field: has_id(column, field) and has_former_name(column, field),
            lambda column, field: column.name.casefold() == field.name.casefold(),
            has_id, has_former_name]
        free = {column.name: column for column in self._columns}
        matches: dict[str, str] = {}
        for rule, field in itertools.product(rules, view.fields):
            if field.name not in matches and (
                    name := next((name for name in free if rule(free[name], field)), None)):
                matches[field.name] = free.pop(name).name
        return {new: old for new, old in matches.items() if new != old}

    def _check_complete(self, kept: Table, cleared_fields: Iterable[str]) -> None:
        """Refuses a table whose rows would lack values that the request does not bring."""
        layout = self._layout
        assert kept.schema is not None
        lost_ids = {kept.marks[name].field_id for name in kept.marks.keys() - kept.schema.names}
        needed = {name for name, mark in marks_of(layout.schema).items()
                  if mark.field_id in lost_ids or (mark.is_key and layout.kind == "cube")}
        needed = needed - set(cleared_fields) | set(layout.key if layout.has_key else ())
        for name in sorted(needed):
            if not self._find(name):
                raise self._refusal(f"lacks the column {name}", name)
        held = {each.name.casefold() for each in self._columns if each.mark and each.mark.is_key}
        key = [field.name for field in layout.view.fields if field.key]
        if layout.has_key and held != {name.casefold() for name in key}:
            raise self._refusal(f"has another key than {', '.join(key)}", None)

    def _refusal(self, problem: str, field: str | None) -> TargetError:
        source = self._layout.view.source
        return TargetError(
            f"the table of {source} {problem}, so it cannot keep its rows. Reload it with `deltaq "
            f"reset NAME --source {source}`. If an init is due, reset the subscription, and load "
            "without --mode init-no-data", "INCOMPATIBLE_CHANGE", source=source, field=field)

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

    def _fit(self, wanted: pa.Field) -> _Column:
        column = self._find(wanted.name)
        if column and (column.origin is None or _holds(wanted.type, column.type)):
            column.name, column.type = wanted.name, wanted.type
            return column
        if column and self._layout.kind != "psa":
            source = self._layout.view.source
            raise TargetError(
                f"the column {column.name} of the table of {source} is {column.type}, and its "
                f"field needs {wanted.type}. Pass the same --as-text as before, or reset the "
                "subscription", "INCOMPATIBLE_CHANGE", source=source, field=wanted.name)
        if column:
            self._set_aside(column)
        self._columns.append(_Column(wanted.name, wanted.type, None, None))
        return self._columns[-1]

    def _set_aside(self, column: _Column) -> None:
        names = (f"deltaq_old{number}_{column.name}" for number in itertools.count(1))
        column.name = next(name for name in names if not self._find(name))
        column.mark = None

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
