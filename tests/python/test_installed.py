"""The package as users get it: installed outside the checkout, on real files and from its docs."""

import re
import shutil
import subprocess
import sys
from decimal import Decimal

import pytest

from harness.paths import BIN, ROOT
from lakes import LAKES, cases

FORMATS = {"main": ["duckdb", "delta", "parquet"], "iceberg": ["iceberg"]}
TOTALS = {"items": Decimal("31936892.25"), "orders": Decimal("106312971.25")}
PUSH_SALES = """
import sys
import pyarrow as pa
import pyarrow.csv
import deltaq

assert "site-packages" in deltaq.__file__
money = dict.fromkeys(["GROSSAMOUNT", "NETAMOUNT", "TAXAMOUNT"], pa.decimal128(15, 2))
texts = dict.fromkeys(["NOTEID", "OPITEMPOS"], pa.string())
client = deltaq.connect()
for name, file, key in [("items", "SalesOrderItems", ["SALESORDERID", "SALESORDERITEM"]),
                        ("orders", "SalesOrders", "SALESORDERID")]:
    table = pyarrow.csv.read_csv(
        f"{sys.argv[1]}/{file}.csv", parse_options=pyarrow.csv.ParseOptions(delimiter=";"),
        read_options=pyarrow.csv.ReadOptions(use_threads=False),  # They race over decimal commas.
        convert_options=pyarrow.csv.ConvertOptions(column_types=money | texts, decimal_point=","))
    client.define(name, table, key=key, key_figures=list(money))
    half = table.num_rows // 2
    client.push(name, table[:half] if sys.argv[2] == "first" else table[half:])
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def outside(server, new_cli):
    """Options for programs that run in an empty folder, and see nothing of the checkout."""
    cli = new_cli(server)
    return {"cwd": cli.folder, "env": {name: value for name, value in cli.env.items()
                                       if name != "PYTHONPATH"}}


def install(folder, way, extras, outside):
    """Returns the Python of a new environment. Only the package's libraries are there before."""
    repository = folder / "repository"
    project = shutil.copytree(ROOT / "client" / "python", repository / "client" / "python")
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", folder / "venv")
    python = folder / "venv" / "bin" / "python"

    def pip(command, *arguments):
        run(python, "-m", "pip", command, "--no-index", "--no-build-isolation",
            "--disable-pip-version-check", *arguments, **outside)

    if way == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir", folder, project)
        (wheel,) = folder.glob("deltaq-*-py3-none-any.whl")
        url = wheel.as_uri()
    else:
        for command in ["init"], ["add", "."], ["commit", "-m", "The package"]:
            run("git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *command,
                cwd=repository)
        url = f"git+{repository.as_uri()}#subdirectory=client/python"
    pip("install", f"deltaq[{','.join(extras)}] @ {url}")
    shutil.rmtree(repository)
    return python


@pytest.mark.parametrize("way", ["wheel", "git"])
@pytest.mark.parametrize("environment", cases(*FORMATS))
def test_the_sales_files_reach_every_target_with_exact_totals(
        client, shared_data, outside, tmp_path, environment, way):
    python = install(tmp_path, way, FORMATS[environment], outside)
    targets = {f"{name}_{kind}": (LAKES[name](str(tmp_path / f"{name}_{kind}")), kind)
               for name in FORMATS[environment] for kind in LAKES[name].kinds
               if way == "wheel" or kind == "cube"}
    for half in "first", "second":
        run(python, "-c", PUSH_SALES, shared_data / "sap-sales", half, **outside)
        for subscription, (lake, kind) in targets.items():
            client.subscribe(subscription, *TOTALS, images="full")
            command = "verify" if half == "second" and kind != "psa" else "load"
            run(python, "-m", "deltaq", command, subscription, "--into", lake.url, "--as", kind,
                **outside)
    for lake, kind in targets.values():
        assert {name: sum(lake.read(name)["NETAMOUNT"].to_pylist()) for name in TOTALS} == TOTALS
        assert not kind.startswith("dso") or lake.read("orders").num_rows == 3699


def test_the_package_has_the_version_of_the_programs():
    assert run(sys.executable, "-m", "deltaq", "--version") == run(BIN / "deltaq", "--version")


def test_the_examples_of_the_manual_work_as_it_says(outside, tmp_path):
    """The `python` and `sh` blocks run in order. A `text` block has what the one before prints."""
    python = install(tmp_path, "wheel", FORMATS["main"], outside)
    outside["env"]["PATH"] = f"{python.parent}:{BIN}:{outside['env']['PATH']}"
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```\n(?:\s*^```text\n(.*?)^```$)?",
                        (ROOT / "docs" / "python.md").read_text(), re.MULTILINE | re.DOTALL)
    assert len(blocks) > 5
    script = ["import subprocess"]
    for language, code, _ in blocks:
        script.append(code if language == "python"
                      else f"subprocess.check_call(['bash', '-eo', 'pipefail', '-c', {code!r}])")
        script.append("print('--- end of block ---')")
    printed = run(python, "-u", "-c", "\n".join(script), **outside).split("--- end of block ---\n")
    assert printed[:-1] == [expected for _, _, expected in blocks]
