"""Records a store of this build's format, for every later build to open and continue.

    PYTHONPATH=tests /usr/bin/python3 tests/compatibility/make_store.py format-3.tar.gz

The archive holds a data folder as a kill left it, a dump of the same store in PostgreSQL, a loaded
warehouse, an extractor's job and database, a pipeline's file and databases, and an OData
client's delta link. The archive of a released format is never replaced.
"""

import contextlib
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from harness.cli import Cli
from harness.gateway import Gateway, order
from harness.orders import FIELDS, Orders, table
from harness.paths import BIN
from harness.postgres import POSTGRES_BIN, Postgres
from harness.server import Server

KEPT = 'retention = "36500d"\nkeep_state = true'
TYPES = ["numc(6)", "text", "text(3)", "int", "decimal(15,2)", "decimal(38,6)", "float", "bool",
         "date", "time", "timestamp", "bytes"]
JOB = """source = "stock"
from = "sqlite:erp.db"
table = "stock"
[generic_delta]
field = "ID"
type = "number"
"""
PIPELINE = """name = "shop"
[source]
url = "sqlite:shop.db"
[target]
url = "sqlite:copy.db"
[tables.items.checks]
positive = "quantity > 0"
"""


def every_type(deltaq):
    """Enough records for each way of packing a column, and one of nulls."""
    fields = [f'{{ name = "F{i}", type = "{each}", key = {str(i == 0).lower()} }}'
              for i, each in enumerate(TYPES)]
    Orders(deltaq, "types").define("AIM", KEPT, ",".join(fields))
    lines = [",".join(f"F{i}" for i in range(len(TYPES))), "0" + "," * (len(TYPES) - 1)]
    lines += [f"{n},Größe {n * n} of the same kind,{'ab' if n % 3 else 'xyz'},{-n**9},{n}.05,"
              f"{n * 10**28}.000001,{n}.5,{str(n % 2 == 0).lower()},2026-03-{n % 28 + 1:02},"
              f"12:00:{n:02},2026-03-01T12:00:00.00000{n:02}Z,{n:04x}" for n in range(1, 41)]
    (deltaq.folder / "types.csv").write_text("\n".join(lines) + "\n")
    deltaq("subscribe", "typed", "types")
    deltaq("pull", "typed", "--ack")
    deltaq("push", "types", "types.csv", "--id", "types")
    (deltaq.folder / "types.pulled.csv").write_text(deltaq("pull", "typed").stdout)


def extracted(deltaq):
    Orders(deltaq, "stock").define("NEWE", 'retention = "36500d"').subscribe("stocks")
    with contextlib.closing(sqlite3.connect(deltaq.folder / "erp.db")) as erp:
        erp.executescript("CREATE TABLE stock (ID INTEGER PRIMARY KEY, PLANT TEXT, AMOUNT TEXT);"
                          "INSERT INTO stock VALUES (1, '1000', '1.00'), (2, '1000', '2.00')")
    (deltaq.folder / "stock.toml").write_text(JOB)
    deltaq("extract", "stock.toml")


def piped(deltaq):
    """In a source system of its own, with a row that is set aside."""
    with contextlib.closing(sqlite3.connect(deltaq.folder / "shop.db")) as shop:
        shop.executescript(
            "CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, quantity INTEGER);"
            "INSERT INTO items VALUES (1, 'bolt', 5), (2, 'nut', 7), (3, 'gear', -1)")
    (deltaq.folder / "shop.toml").write_text(PIPELINE)
    deltaq("--system", "shop", "pipeline", "run", "shop.toml", "--once")


def served_over_odata(server, deltaq):
    gateway = Gateway(server).define(system="web", retention=f"{36500 * 86400}s")
    gateway.push([order(1, 10)], system="web")
    init = gateway.fetch("GET", "/sap/opu/odata/sap/orders_SRV;o=web/EntityOforders",
                         headers={"Prefer": "odata.track-changes"})
    (deltaq.folder / "delta-link").write_text(
        init.json["d"]["__delta"].removeprefix(gateway.origin))
    gateway.push([order(1, 12)], system="web")


def fill(server, deltaq):
    orders = Orders(deltaq).define("AIMD", KEPT)
    orders.push(",1,1000,10.00", ",2,1000,20.00", ",3,2000,30.00", flags=["--id", "first"])
    deltaq("subscribe", "dwh", "orders", "--images", "additive")
    deltaq("load", "dwh", "--into", "sqlite:warehouse.db", "--as", "cube")
    orders.subscribe("failing", "--images", "full", "--where", "PLANT=1000")
    every_type(deltaq)
    # What came so far goes into table files, and the rest stays in the log.
    server.restart()

    orders.push(",1,1000,11.00", "D,2,,")
    orders.pull(subscription="failing", ack=False)
    deltaq("fail", "failing", "--message", "the table is locked")
    deltaq("subscribe", "late", "orders")
    orders.pull(subscription="late", ack=False)
    deltaq("push", "orders", "-", "--snapshot",
           stdin=table(",1,1000,11.00", ",3,2000,33.00", ",4,1000,40.00"))
    orders.define("AIMD", KEPT, FIELDS + '{ name = "NOTE", type = "text" }')
    Orders(deltaq, "queued").define("ADDD", 'update_mode = "queued"').subscribe("v3").push(
        "A,1,1000,5.00")
    extracted(deltaq)
    piped(deltaq)
    served_over_odata(server, deltaq)


def dump_as_postgresql(data, dump):
    with contextlib.closing(Postgres()) as postgres:
        url = postgres.create_database().url
        subprocess.run([BIN / "deltaqd", "--data", data, "--move-up", url], check=True)
        subprocess.run([POSTGRES_BIN / "pg_dump", "--no-owner", "--file", dump, url], check=True)


def main(archive):
    with tempfile.TemporaryDirectory() as temporary:
        content = Path(temporary, "content")
        content.mkdir()
        server = Server(Path(temporary), data=content / "data", gateway=True)
        with contextlib.closing(server):
            fill(server.start(), Cli(server.address, content))
            server.kill()
        dump_as_postgresql(shutil.copytree(server.data, Path(temporary, "copy")),
                           content / "store.sql")
        with tarfile.open(Path(__file__).with_name(archive), "x:gz") as tar:
            tar.add(content, ".", filter=lambda file: None if file.name.endswith("/BALLAST")
                    else file)


if __name__ == "__main__":
    main(*sys.argv[1:])
