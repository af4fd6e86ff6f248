"""What DataSources and subscriptions are. docs/cli.md explains each setting."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, TypeAlias

from deltaq import _frames
from deltaq._types import field_type_for
from deltaq._settings import Duration, seconds_of
from deltaq._wire import Message, duration_of, pb, set_word, word_of
from deltaq.errors import Error

# The names under which a frame may give the record mode.
MODE_COLUMNS = ("RECORDMODE", "ROCANCEL", "0RECORDMODE", "0STORNO")


@dataclass(frozen=True)
class Field:
    """One field of a DataSource, such as Field("NETWR", "decimal(15,2)", key_figure=True)."""

    name: str
    type: str
    _: dataclasses.KW_ONLY
    key: bool = False
    key_figure: bool = False
    selection: bool = False
    hidden: bool = False
    inversion: bool = False
    unit: str = ""
    aliases: Sequence[str] = ()
    description: str = ""
    renamed_from: str = ""
    native_type: str = ""


@dataclass(frozen=True)
class DataSource:
    """A queue's definition. To alter one, pass a changed copy to `Client.apply`."""

    name: str
    process: str
    fields: Sequence[Field]
    _: dataclasses.KW_ONLY
    keep_state: bool = False
    awaits_setup: bool = False
    description: str = ""
    kind: str | None = None
    update_mode: str | None = None
    on_mismatch: str | None = None
    on_repeated_key: str | None = None
    collect_every: Duration | None = None
    retention: Duration | None = None
    max_delete_percent: int | None = None
    file: Mapping[str, str] = dataclasses.field(default_factory=dict)


Scalar: TypeAlias = str | bytes | int | float | Decimal | date | time


@dataclass(frozen=True)
class Range:
    """One row of a selection, as in an SAP range table: Range("BT", "1000", "1999").

    The option is EQ, NE, LT, LE, GT, GE, BT (between), NB, CP (a pattern with *) or NP.
    """

    option: str
    low: Scalar
    high: Scalar = ""
    exclude: bool = False


# For each field, a value that it must have, a range, or a list of either.
Where: TypeAlias = Mapping[str, Scalar | Range | Sequence[Scalar | Range]]


@dataclass(frozen=True)
class View:
    """What a subscription receives of one DataSource.

    `images` is "full", "after" or "additive"; by default it is the process's own form.

    The `hashed_fields` arrive as the HMAC-SHA-256 of their values, in hex. `hash_key` is the key
    of that hash: 16 to 1,024 bytes, or text, which stands for its UTF-8.
    """

    source: str
    _: dataclasses.KW_ONLY
    images: str | None = None
    fields: Sequence[str] = ()
    where: Where | None = None
    hashed_fields: Sequence[str] = ()
    hash_key: bytes | str = dataclasses.field(default=b"", repr=False)


def listed(names: str | Sequence[str]) -> list[str]:
    """Takes one name for a list of one, and not for a list of letters."""
    return [names] if isinstance(names, str) else list(names)


def fields_of_frame(frame: Any, key: Sequence[str], key_figures: Sequence[str],
                    types: Mapping[str, str]) -> list[Field]:
    schema = _frames.schema_of(frame)
    for name in *key, *key_figures, *types:
        if name not in schema.names:
            raise Error(f"the frame has no column {name!r}", "INVALID_DEFINITION", field=name)
    fields = []
    for column in schema:
        if column.name.upper() in MODE_COLUMNS:
            continue
        type_ = types.get(column.name) or field_type_for(column.type)
        is_figure = column.name in key_figures
        if type_ is None or (is_figure and type_ == "float"):
            example = "decimal(15,2)" if is_figure else "text"
            raise Error(
                f"column {column.name} has the type {column.type}, which "
                f"{'a key figure' if is_figure else 'a field'} cannot have; name its type, as in "
                f"types={{{column.name!r}: {example!r}}}", "INVALID_DEFINITION", field=column.name)
        fields.append(Field(column.name, type_, key=column.name in key, key_figure=is_figure))
    return fields


_WORDS = ("kind", "update_mode", "on_mismatch", "on_repeated_key")
_DURATIONS = ("collect_every", "retention")


def field_from_wire(message: Message) -> Field:
    values = {each.name: getattr(message, each.name) for each in dataclasses.fields(Field)}
    return Field(**values | {"aliases": tuple(message.aliases)})


def source_from_wire(message: Message) -> DataSource:
    settings: dict[str, Any] = {name: word_of(message, name) for name in _WORDS}
    settings |= {name: duration_of(message, name) for name in _DURATIONS}
    if message.HasField("max_delete_percent"):
        settings["max_delete_percent"] = message.max_delete_percent
    return DataSource(
        message.name, message.process, tuple(map(field_from_wire, message.fields)),
        keep_state=message.keep_state, awaits_setup=message.awaits_setup,
        description=message.description, file=dict(message.file), **settings)


def source_to_wire(source: DataSource) -> Message:
    message = pb.DataSource(
        name=source.name, process=source.process, keep_state=source.keep_state,
        awaits_setup=source.awaits_setup, description=source.description, file=source.file,
        max_delete_percent=source.max_delete_percent,
        fields=[vars(field) | {"aliases": listed(field.aliases)} for field in source.fields])
    for name in _WORDS:
        set_word(message, name, getattr(source, name))
    for name in _DURATIONS:
        if getattr(source, name) is not None:
            getattr(message, name).FromTimedelta(
                timedelta(seconds=seconds_of(getattr(source, name))))
    return message


def _spelled(value: Scalar) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, (str, int, float)):
        return str(value)
    if isinstance(value, bytes):
        return value.hex()
    raise TypeError(f"a selection cannot hold {value!r}")


def ranges_to_wire(where: Where | None) -> list[Message]:
    ranges = []
    for field, given in (where or {}).items():
        rows: list[Any] = list(given) if isinstance(given, (list, tuple)) else [given]
        # No range for a field would select every row.
        if not rows:
            raise ValueError(f"the selection on {field} is an empty list")
        for row in rows:
            row = row if isinstance(row, Range) else Range("EQ", row)
            message = pb.Range(field=field, low=_spelled(row.low), high=_spelled(row.high))
            set_word(message, "option", row.option)
            set_word(message, "sign", "exclude" if row.exclude else "include")
            ranges.append(message)
    return ranges


def view_to_wire(view: View) -> Message:
    key = view.hash_key.encode() if isinstance(view.hash_key, str) else view.hash_key
    message = pb.SubscribedSource(source=view.source, fields=listed(view.fields),
                                  selections=ranges_to_wire(view.where),
                                  hashed_fields=listed(view.hashed_fields), hash_key=key)
    set_word(message, "images", view.images)
    return message
