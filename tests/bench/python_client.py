"""The Python package's side of the work `python`. It runs in that package's environment.

    python_client.py drain ADDRESS FILE
    python_client.py push ADDRESS FILE THREADS RECORDS_IN_A_LUW

FILE holds the items as an Arrow stream. The step prints its figures as JSON.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

import deltaq


def push(client, items, threads, per_luw):
    luws = [items.slice(start, per_luw) for start in range(0, items.num_rows, per_luw)]
    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda luw: client.push("items0", luw), luws))
    return time.perf_counter() - start


def drain(client, items):
    start = time.perf_counter()
    count, sums = 0, []
    while request := client.pull("reader1", max_records=500_000):
        with request:
            for batch in request.read():
                count += batch.num_rows
                sums.append(pc.sum(batch["NETWR"]))
    seconds = time.perf_counter() - start
    total = sum(each.as_py() for each in sums)
    assert (count, total) == (items.num_rows, pc.sum(items["NETWR"]).as_py())
    return seconds


def main():
    step, address, file, *numbers = sys.argv[1:]
    items = pa.ipc.open_stream(pa.OSFile(file)).read_all().combine_chunks()
    client = deltaq.connect(address)
    client.status()
    seconds = {"push": push, "drain": drain}[step](client, items, *map(int, numbers))
    print(json.dumps({"records": items.num_rows, "seconds": seconds}))


if __name__ == "__main__":
    main()
