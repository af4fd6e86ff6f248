"""PostgreSQL's pgbench, whose transactions keep four sums equal."""

import subprocess

from harness.postgres import POSTGRES_BIN

TABLES = ["pgbench_accounts", "pgbench_tellers", "pgbench_branches", "pgbench_history"]

# One statement, so it sees one moment.
SUMS = """SELECT (SELECT COALESCE(sum(abalance), 0) FROM pgbench_accounts),
                 (SELECT COALESCE(sum(tbalance), 0) FROM pgbench_tellers),
                 (SELECT COALESCE(sum(bbalance), 0) FROM pgbench_branches),
                 (SELECT COALESCE(sum(delta), 0) FROM pgbench_history)"""


def command(database, *args):
    return [POSTGRES_BIN / "pgbench", *map(str, args), database.url]


def initialize(database, scale, steps="dtgvp"):
    """Makes 100,000 accounts for each unit of scale. The history has no key."""
    subprocess.run(command(database, "--initialize", "--scale", scale, "--init-steps", steps),
                   check=True, capture_output=True)
    database.sql("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")


def start(database, *args):
    return subprocess.Popen(command(database, "--no-vacuum", "--protocol=prepared", *args),
                            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
