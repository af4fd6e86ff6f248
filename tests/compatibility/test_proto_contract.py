"""The proto files keep every promise of proto/baseline.txt."""

import shutil
import subprocess
import sys

import pytest

from harness.paths import ROOT


def check(root, *flags):
    return subprocess.run([sys.executable, ROOT / "scripts" / "proto_contract.py", root, *flags],
                          capture_output=True, text=True)


def edited(tmp_path, file, old, new):
    root = shutil.copytree(ROOT / "proto", tmp_path / "proto")
    path = root / "deltaq" / "v1" / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    return root


def test_the_proto_files_are_compatible_with_their_baseline():
    done = check(ROOT / "proto")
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
])
def test_an_incompatible_change_fails_and_is_not_recorded(tmp_path, file, old, new, named):
    done = check(edited(tmp_path, file, old, new), "--record")
    assert done.returncode == 1
    assert "Incompatible" in done.stderr and named in done.stderr


def test_an_addition_passes_and_can_be_recorded(tmp_path):
    root = edited(tmp_path, "records.proto", "string mode = 1;", "string mode = 1; bool x = 99;")
    assert check(root, "--record").returncode == 0
    assert "field deltaq.v1.Row.x = 99: bool" in (root / "baseline.txt").read_text()


def test_an_addition_fails_the_check_until_it_is_recorded(tmp_path):
    root = edited(tmp_path, "records.proto", "string mode = 1;", "string mode = 1; bool x = 99;")
    done = check(root)
    assert done.returncode == 1
    assert "Row.x = 99" in done.stderr and "./dev proto-baseline" in done.stderr
    check(root, "--record")
    assert check(root).returncode == 0
