"""A DataSource with a field of each type, and rows with their extreme values."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa

import deltaq

# The field's type, its Arrow type, and its values.
COLUMNS = {
    "ID": ("int", pa.int64(), [-2**63, 0, 2**63 - 1]),
    "TEXT": ("text", pa.string(), ["", None, "Größe 😀 =1+1"]),
    "/BIC/A B": ("numc(4)", pa.string(), ["0007", None, "9999"]),
    "MONEY": ("decimal(15,2)", pa.decimal128(15, 2),
              [Decimal("-9999999999999.99"), None, Decimal("0.10")]),
    "WIDE": ("decimal(38,9)", pa.decimal128(38, 9),
             [Decimal("9" * 29 + "." + "9" * 9), None, Decimal("-0.000000001")]),
    "REAL": ("float", pa.float64(), [-1.7976931348623157e308, None, 0.1]),
    "FLAG": ("bool", pa.bool_(), [True, None, False]),
    "DAY": ("date", pa.date32(), [date.min, None, date.max]),
    "CLOCK": ("time", pa.time32("s"), [time.min, None, time(23, 59, 59)]),
    "FINE": ("time(6)", pa.time64("us"), [time(0, 0, 0, 1), None, time.max]),
    "MOMENT": ("timestamp", pa.timestamp("us", "UTC"),
               [datetime.min.replace(tzinfo=UTC), None, datetime.max.replace(tzinfo=UTC)]),
    "LOCAL": ("datetime(3)", pa.timestamp("us"),
              [datetime(1969, 12, 31, 23, 59, 59, 999000), None, datetime(2026, 3, 29, 2, 30)]),
    "BLOB": ("bytes", pa.binary(), [b"", None, b"\0\xff"]),
}
TABLE = pa.table({name: pa.array(values, arrow) for name, (_, arrow, values) in COLUMNS.items()})


def define(client, name="all"):
    fields = [deltaq.Field(field, type_, key=field == "ID")
              for field, (type_, _, _) in COLUMNS.items()]
    client.apply(deltaq.DataSource(name, "AIMD", fields, keep_state=True))
