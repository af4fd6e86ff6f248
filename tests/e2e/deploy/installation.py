"""What a user does with an installed deltaq."""

import contextlib
import os
import shlex
import sqlite3
import subprocess
from unittest import mock

ORDERS = """
name = "orders"
process = "AIM"
keep_state = true
fields = [
  { name = "ID", type = "int", key = true },
  { name = "NETWR", type = "decimal(15,2)", key_figure = true },
]
"""

PROGRAM = """\
#include <deltaq/loader.h>
#include <deltaq/producer.h>

int main(int, char** argv) {
  const auto client = deltaq::Client::Create({.servers = {argv[1]}});
  const deltaq::Producer producer(client.value());
  deltaq::RecordBatch batch(producer.Describe("orders").value().schema);
  batch.Add(deltaq::RecordMode::kAfter, {3, deltaq::Decimal{3050, 2}});
  return producer.Push("orders", batch).ok() ? 0 : 1;
}
"""

PROJECT = """\
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)
{find_deltaq}
add_executable(push push.cc)
target_link_libraries(push PRIVATE deltaq::sdk deltaq::load)
"""

FIND_PACKAGE = "find_package(deltaq 0.1 REQUIRED)"


def fetch_content(origin):
    return (f"include(FetchContent)\nFetchContent_Declare(deltaq {origin})\n"
            "FetchContent_MakeAvailable(deltaq)")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def configure(folder, *options):
    """$CMAKE_ARGS can name another compiler, or a compiler cache."""
    run("cmake", "-G", "Ninja", "-S", folder, "-B", folder / "build", *options,
        *shlex.split(os.environ.get("CMAKE_ARGS", "")))
    return folder / "build"


def build(build_dir, *targets):
    run("ninja", "-C", build_dir, "-j", os.environ.get("DELTAQ_JOBS", str(os.cpu_count())),
        *targets)


def configure_user_project(folder, find_deltaq, *options):
    folder.mkdir()
    (folder / "push.cc").write_text(PROGRAM)
    (folder / "CMakeLists.txt").write_text(PROJECT.format(find_deltaq=find_deltaq))
    return configure(folder, *options)


@contextlib.contextmanager
def programs_from(prefix):
    with mock.patch("harness.server.BIN", prefix / "bin"):
        with mock.patch("harness.cli.BIN", prefix / "bin"):
            yield


def load_total(deltaq):
    for command in "load", "verify":
        deltaq(command, "dwh", "--into", "sqlite:dwh.db", "--as", "dso")
    with contextlib.closing(sqlite3.connect(deltaq.folder / "dwh.db")) as database:
        return database.execute("SELECT sum(NETWR) FROM orders").fetchone()[0]


def do_main_job(deltaq):
    (deltaq.folder / "orders.toml").write_text(ORDERS)
    deltaq("source", "apply", "orders.toml")
    deltaq("subscribe", "dwh", "orders")
    deltaq("push", "orders", "-", stdin="ID,NETWR\n1,10.00\n2,20.00\n")
    assert load_total(deltaq) == 30
    deltaq("push", "orders", "-", stdin="ID,NETWR\n2,25.00\n")
    assert load_total(deltaq) == 35


def push_with_user_project(build_dir, server, deltaq):
    """Follows do_main_job."""
    build(build_dir, "push")
    run(build_dir / "push", server.address)
    assert load_total(deltaq) == 65.5
