"""The deltaq program."""

import json
import os
import subprocess

from harness.paths import BIN
from harness.waiting import PATIENCE


class Cli:
    """Runs deltaq in `folder`, against the servers at `address`."""

    def __init__(self, address, folder):
        self.folder = folder
        self.programs = BIN
        self.env = {name: value for name, value in os.environ.items()
                    if not name.startswith("DELTAQ_")} | {"DELTAQ_SERVER": address}
        self._spawned = []

    def __call__(self, *args, status=0, stdin="", env=None, timeout=PATIENCE):
        """Returns the finished process, with its output as text and its line ends untouched.

        `status` is the exit status to expect, or None for any. `stdin` is text or bytes.
        """
        done = subprocess.run(
            self._command(args), input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True, cwd=self.folder, env=self.env | (env or {}), timeout=timeout)
        done.stdout = done.stdout.decode(errors="surrogateescape")
        done.stderr = done.stderr.decode(errors="replace")
        assert status in (None, done.returncode), \
            f"deltaq {' '.join(map(str, args))} exited with {done.returncode}:\n{done.stderr}"
        return done

    def json(self, *args, **kwargs):
        """Adds --json, and parses the output."""
        return json.loads(self(*args, "--json", **kwargs).stdout)

    def spawn(self, *args, env=None, **popen_arguments):
        """Starts deltaq without waiting for it. It is killed when the test ends."""
        process = subprocess.Popen(
            self._command(args), cwd=self.folder, env=self.env | (env or {}),
            **{"stdin": subprocess.DEVNULL, "text": True, **popen_arguments})
        self._spawned.append(process)
        return process

    def close(self):
        for process in self._spawned:
            process.kill()
            process.wait()

    def _command(self, args):
        return [self.programs / "deltaq", *map(str, args)]
