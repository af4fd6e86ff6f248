"""Field types and their Arrow types. docs/arrow.md has the table."""

import re
from typing import NamedTuple

import pyarrow as pa

_PLAIN = {"text": pa.string(), "numc": pa.string(), "int": pa.int64(), "float": pa.float64(),
          "bool": pa.bool_(), "date": pa.date32(), "bytes": pa.binary(),
          "timestamp": pa.timestamp("us", "UTC"), "datetime": pa.timestamp("us")}
_PLACES_OF_UNIT = {"s": 0, "ms": 3, "us": 6, "ns": 7}


class FieldType(NamedTuple):
    """ "decimal(15,2)" has the kind "decimal" and the numbers 15 and 2."""

    kind: str
    numbers: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> "FieldType":
        return cls(re.split(r"\W", text)[0], tuple(map(int, re.findall(r"\d+", text))))

    @property
    def has_seventh_place(self) -> bool:
        return self in (("timestamp", ()), ("timestamp", (7,)), ("datetime", (7,)))

    def to_arrow(self) -> pa.DataType:
        """Returns the type in which the server delivers such a field."""
        if self.kind == "decimal":
            return pa.decimal128(*self.numbers)
        if self.kind == "time":
            return pa.time64("us") if self.numbers else pa.time32("s")
        return _PLAIN[self.kind]


def field_type_for(arrow: pa.DataType) -> str | None:
    """Returns the field type that takes a column of this type, or None if there is none."""
    types = pa.types
    if types.is_dictionary(arrow):
        return field_type_for(arrow.value_type)
    if isinstance(arrow, pa.BaseExtensionType):
        return field_type_for(arrow.storage_type)
    if types.is_decimal(arrow):
        return f"decimal({arrow.precision},{arrow.scale})"
    if types.is_time(arrow):
        return "time" if arrow.unit == "s" else f"time({min(6, _PLACES_OF_UNIT[arrow.unit])})"
    if types.is_timestamp(arrow):
        return f"{'timestamp' if arrow.tz else 'datetime'}({_PLACES_OF_UNIT[arrow.unit]})"
    tests = {
        "decimal(20,0)": [types.is_uint64],
        "int": [types.is_integer],
        "float": [types.is_float32, types.is_float64],
        "bool": [types.is_boolean],
        "date": [types.is_date],
        "text": [types.is_string, types.is_large_string, types.is_string_view],
        "bytes": [types.is_binary, types.is_large_binary, types.is_binary_view,
                  types.is_fixed_size_binary],
    }
    return next((name for name in tests if any(test(arrow) for test in tests[name])), None)
