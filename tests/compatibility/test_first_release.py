"""The first release's own tests, with its stubs and its manual, pass with this build's programs."""

import os
import subprocess
import sys

import pytest

from harness.paths import BIN, ROOT

RELEASE = "4c84385"
LEFT_OUT = [
    # It looks for this build's flags in that release's manual.
    "test_every_command_has_examples_and_is_documented_with_its_flags",
    # A proposal keeps the precision of a column, so it says timestamp(6) for timestamp.
    "test_a_query_gives_its_declared_types",
    # These expect refusals of calls that get an answer: one in HTTP/1.0 without a Host, and one
    # that comes when all connections are taken by silent clients.
    "test_only_its_own_and_configured_host_names_are_answered",
    "test_clients_that_never_finish_are_limited_and_then_dropped",
]

pytestmark = pytest.mark.skipif(
    subprocess.run(["git", "-C", ROOT, "cat-file", "-e", RELEASE], capture_output=True).returncode,
    reason="this copy of the project lacks its history")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


@pytest.mark.parametrize("file", [
    "test_cli_operations.py", "test_cli_pull.py", "test_cli_push.py", "test_cli_usage.py",
    "test_examples_and_docs.py", "test_source_infer.py", "monitor/test_monitor_http.py"])
def test_its_tests_pass(release, tmp_path, file):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--basetemp", tmp_path / "run",
         "-k", f"not ({' or '.join(LEFT_OUT)})", f"tests/e2e/{file}"],
        cwd=release, env=os.environ | {"DELTAQ_BIN": str(BIN)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_its_examples_of_the_sdk_are_those_that_this_build_compiles(release):
    """To show something new, add an example."""
    examples = [*release.glob("examples/*.cc")]
    assert examples
    for example in examples:
        assert (ROOT / "examples" / example.name).read_text() == example.read_text()
