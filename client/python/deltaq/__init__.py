"""The Python client of deltaq, a delta queue server.

    import deltaq

    client = deltaq.connect()
    client.push("orders", frame, name="2026-03-01")
    with client.pull("dwh") as request:
        table = request.read("orders").read_all()

`deltaq.targets` loads DuckDB, Delta Lake, Iceberg and Parquet exactly once.
"""

import pkgutil

from deltaq.client import Client, connect
from deltaq.definitions import DataSource, Field, Range, View
from deltaq.errors import Error, InvalidRecord, OutcomeUnknown, TargetError, Unavailable
from deltaq.pushing import Receipt
from deltaq.request import Change, Checkpoint, Request, SourceView
from deltaq.status import Problem, SourceStatus, Status, SubscriptionStatus

# Stubs that a program has generated for itself lie in deltaq/v1, and must stay importable.
__path__ = pkgutil.extend_path(__path__, __name__)

__version__ = "0.2.0"

__all__ = [
    "Change", "Checkpoint", "Client", "DataSource", "Error", "Field", "InvalidRecord",
    "OutcomeUnknown", "Problem", "Range", "Receipt", "Request", "SourceStatus", "SourceView",
    "Status", "SubscriptionStatus", "TargetError", "Unavailable", "View", "connect",
]
