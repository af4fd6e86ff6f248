"""What a newcomer runs first: the examples, the demo, and the commands in the manual.

A page's `sh` blocks run in order, as one script, in an empty folder and against a fresh server.
Lines that build the project or start a server are left out. A `text` block directly after one
holds lines that its output must have, with ... for anything. `console` blocks are not run.
"""

import os
import re
import sqlite3
import subprocess
import sys

import pytest

from harness.paths import BIN, ROOT, SHARED_DATA
from harness.stubs import STUBS

BLOCK = re.compile(r"^```sh\n(.*?)^```\n(?:\s*^```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)
NOT_RUN = re.compile(r"^((build/bin/)?deltaqd|\./dev) .*$", re.MULTILINE)
END_OF_BLOCK = "--- end of block ---"


def run(*command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture
def address(server, deltaq):
    """Of a server that is set up as the examples say."""
    deltaq("source", "apply", ROOT / "examples" / "orders.toml")
    deltaq("subscribe", "dwh", "orders")
    return server.address


def test_the_cpp_examples_push_and_consume(address):
    producer, consumer = (BIN.parent / "examples" / f"example_{side}"
                          for side in ("producer", "consumer"))
    assert run(consumer, address) == ""
    for _ in range(2):
        assert run(producer, address) == "4711-created is LUW 1\n4711-changed is LUW 2\n"
    assert run(consumer, address) == "N 0000004711 50.00\nX 0000004711 -50.00\n  0000004711 70.00\n"
    assert run(consumer, address) == ""


def test_python_pushes_pulls_and_acknowledges_with_stubs_alone(address):
    command = sys.executable, ROOT / "examples" / "stock_client.py", address
    env = os.environ | {"PYTHONPATH": STUBS}
    assert run(*command, env=env).splitlines() == [
        "pushed LUW 1",
        "'N' {'VBELN': '0000004712', 'WERKS': '2000', 'ERDAT': '2026-03-02', 'NETWR': '19.90'}",
        "'N' {'VBELN': '0000004713', 'WERKS': '1000', 'ERDAT': '2026-03-02', 'NETWR': '120.00'}",
        "confirmed through LUW 1"]
    assert run(*command, env=env).splitlines() == ["pushed LUW 1", "nothing new"]


def test_the_demo_ends_with_a_loaded_warehouse(tmp_path):
    output = run(ROOT / "dev", "demo", env=os.environ | {
        "DELTAQ_BIN": str(BIN), "TMPDIR": str(tmp_path), "DELTAQ_SYSTEM": "not for the demo"})
    assert "failed: cannot write" in output and "attempt 2: 4 records, confirmed" in output
    assert "missing id=1" in output and "3 tables: 3 equal" in output
    shop, copy = (sqlite3.connect(*tmp_path.glob(f"deltaq-demo-*/{name}.db"))
                  for name in ("shop", "copy"))
    for query in "SELECT id, name FROM customers", "SELECT id, status, carrier FROM orders":
        assert {*copy.execute(query)} == {*shop.execute(query)} != set()
    (warehouse,) = tmp_path.glob("deltaq-demo-*/warehouse.db")
    cents = sum((n * 37 % 900 + 10) * 100 + n % 100 for n in range(3, 100_001)) + 7000 + 1990
    assert sqlite3.connect(warehouse).execute(
        "SELECT sum(round(NETWR * 100)) FROM orders").fetchone() == (cents,)


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/extractors.md"])
def test_the_commands_of_a_page_work_as_it_says(deltaq, tmp_path, page):
    text = (ROOT / page).read_text()
    if SHARED_DATA.is_dir():
        (tmp_path / "sap-sales").symlink_to(SHARED_DATA / "sap-sales")
    else:
        text = text.partition("`sap-sales`")[0]
    blocks = BLOCK.findall(text)
    assert blocks
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / "bin").symlink_to(BIN)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = "".join(f"{NOT_RUN.sub('', commands)}echo {END_OF_BLOCK}\n" for commands, _ in blocks)
    output = run("bash", "-eo", "pipefail", "-c", script, cwd=tmp_path,
                 env=deltaq.env | {"PATH": f"{BIN}:{os.environ['PATH']}"})

    for (commands, expected), printed in zip(blocks, output.split(END_OF_BLOCK)):
        for line in expected.splitlines():
            pattern = ".*".join(r"\s+".join(map(re.escape, part.split()))
                                for part in line.split("..."))
            assert re.search(pattern, printed), f"{commands}printed:\n{printed}\nbut not:\n{line}"
