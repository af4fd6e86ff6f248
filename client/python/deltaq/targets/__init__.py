"""Loads subscriptions into DuckDB, Delta Lake, Iceberg or Parquet files, exactly once.

    loader = Loader(deltaq.connect(), "dwh", into="delta:lake", kinds="dso")
    loader.load()
    assert loader.verify().equal

It needs the extra of the target's name, as in `pip install 'deltaq[delta]'`.
"""

from deltaq.targets.comparison import Difference, Total, Verdict, Verification
from deltaq.targets.loader import Loaded, Loader

__all__ = ["Difference", "Loaded", "Loader", "Total", "Verdict", "Verification"]
