"""Memory does not grow with the data. Each process here handles over a gigabyte."""

import subprocess
import sys

import pytest

PUSH = """
batch = pa.record_batch({"N": range(10_000), "NOTE": ["x" * 1000] * 10_000})
client.define("notes", batch)
client.subscribe("dwh", "notes")
client.push("notes", pa.RecordBatchReader.from_batches(batch.schema, [batch] * 120))
"""
# The query is slower than the server, so whatever reads ahead would pile up.
QUERY = """
records = client.pull("dwh").__arrow_c_stream__()
duckdb.sql("SET threads = 1")
query = "SELECT sum(length(NOTE)), max(sha256(NOTE || N)) FROM records"
assert duckdb.sql(query).fetchone()[0] == 1_200_000_000
"""
LOAD = """
assert Loader(client, "dwh", into="parquet:lake", kinds="psa").load().records == 1_200_000
"""


@pytest.mark.rocksdb
def test_pushing_querying_and_loading_stream(server, tmp_path):
    for work in PUSH, QUERY, LOAD:
        status = subprocess.check_output([sys.executable, "-c", f"""
import duckdb, pyarrow as pa, deltaq
from deltaq.targets import Loader
client = deltaq.connect({server.address!r})
{work}
print(open("/proc/self/status").read())"""], cwd=tmp_path, text=True)
        peak_kib = int(status.split("VmHWM:")[1].split()[0])
        assert peak_kib < 600 * 1024, work
