"""A SQLite file that other programs use too."""

import contextlib
import sqlite3

from harness.waiting import PATIENCE


def sqlite_runner(path):
    """Returns a function that runs and commits one statement, and returns its rows."""
    def run(statement):
        db = sqlite3.connect(path, timeout=PATIENCE, isolation_level=None)
        with contextlib.closing(db):
            return db.execute(statement).fetchall()

    return run
