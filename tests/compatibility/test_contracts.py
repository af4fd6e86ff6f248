"""The gRPC, Python, JSON and OData interfaces keep every promise of their baseline.txt."""

import shutil
import subprocess
import sys

import pytest

from harness.paths import ROOT


FOLDERS = {"proto": "proto", "python": "client/python", "http": "server/http/gateway",
           "odata": "server/http/odata"}


def check(interface, root, *flags):
    return subprocess.run(
        [sys.executable, ROOT / "scripts/contracts/check.py", interface, root, *flags],
        capture_output=True, text=True)


def edited(tmp_path, interface, file, old, new):
    root = shutil.copytree(ROOT / FOLDERS[interface], tmp_path / interface)
    [path] = root.rglob(file)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    return root


@pytest.mark.parametrize("interface", FOLDERS)
def test_an_interface_is_compatible_with_its_baseline(interface):
    done = check(interface, ROOT / FOLDERS[interface])
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("file, old, new, named", [
    ("records.proto", "string mode = 1;", "", "Row.mode"),
    ("records.proto", "string mode = 1;", "string image = 1;", "Row.mode"),
    ("records.proto", "string mode = 1;", "string mode = 9;", "Row.mode"),
    ("records.proto", "string mode = 1;", "bytes mode = 1;", "Row.mode"),
    ("records.proto", "string mode = 1;", "repeated string mode = 1;", "Row.mode"),
    ("records.proto", "string mode = 1;", "oneof o { string mode = 1; }", "Row.mode"),
    ("records.proto", "ENCODING_COLUMNS = 2;", "ENCODING_COLUMNS = 99;", "ENCODING_COLUMNS"),
    ("consumer.proto", "optional uint64 through", "uint64 through", "OpenRequest.through"),
    ("consumer.proto", "(stream ReadResponse)", "(ReadResponse)", "Consumer.Read"),
    ("consumer.proto", "rpc Reset(", "rpc Restart(", "Consumer.Reset"),
    ("client.py", "def head(", "def newest(", "Client.head"),
    ("client.py", "def head(self, source", "def head(self, name", "source of deltaq.Client.head"),
    ("client.py", "def head(self, source: str", "def head(self, source: str, x", "Client.head"),
    ("client.py", "wait: Duration = 0", "wait: Duration = 9", "wait of deltaq.Client.pull"),
    ("errors.py", "Unavailable(Error)", "Unavailable(OSError)", "deltaq.Unavailable"),
    ("targets/__init__.py", '"Total", ', "", "targets.Total"),
    ("openapi.json", "/reset", "/restart", "/reset"),
    ("openapi.json", '"max_records"', '"limit"', "max_records"),
    ("openapi.json", '"duplicate"', '"repeated"', "duplicate"),
    ("openapi.json", '"init-no-data", ', "", "init-no-data"),
])
def test_an_incompatible_change_fails_and_is_not_recorded(tmp_path, file, old, new, named):
    interface = {"proto": "proto", "py": "python", "json": "http"}[file.rpartition(".")[2]]
    done = check(interface, edited(tmp_path, interface, file, old, new), "--record")
    assert done.returncode == 1
    assert "Incompatible" in done.stderr and named in done.stderr


@pytest.mark.parametrize("old, new, named", [
    ('"decimal(15,2)"', '"decimal(15,3)"', "Property AMOUNT Scale"),
    ('"2026-03-01",', '"2026-03-02",', "init d results DAY"),
])
def test_another_answer_of_the_odata_service_fails(tmp_path, old, new, named):
    done = check("odata", edited(tmp_path, "odata", "example.json", old, new), "--record")
    assert done.returncode == 1
    assert "Incompatible" in done.stderr and named in done.stderr


@pytest.mark.parametrize("interface, file, old, new, fact", [
    ("proto", "records.proto", "string mode = 1;", "string mode = 1; bool x = 99;",
     "field deltaq.v1.Row.x = 99: bool"),
    ("python", "client.py", "def head(self, source: str", "def head(self, source: str, x=1",
     "parameter x of deltaq.Client.head, at 2, default 1"),
    ("http", "openapi.json", '"init-no-data", ', '"x", "init-no-data", ', 'enum: "x"'),
])
def test_an_addition_fails_the_check_until_it_is_recorded(tmp_path, interface, file, old, new,
                                                          fact):
    root = edited(tmp_path, interface, file, old, new)
    done = check(interface, root)
    assert done.returncode == 1
    assert fact in done.stderr and "./dev baseline" in done.stderr
    assert check(interface, root, "--record").returncode == 0
    assert fact in (root / "baseline.txt").read_text()
    assert check(interface, root).returncode == 0
