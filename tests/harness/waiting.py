"""Waiting for conditions, so that no test depends on the machine's speed."""

import os
import time

# Seconds. Only a failing test ever waits this long.
PATIENCE = int(os.environ.get("DELTAQ_PATIENCE", 90))


def wait_until(condition, what=None, timeout=PATIENCE):
    """Calls `condition` until it returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return result
