"""A MariaDB server from Debian's package, on loopback."""

import getpass
import itertools
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.ports import free_port
from harness.waiting import PATIENCE, wait_until


class Mariadb:
    """Keeps its port and data across restarts. Its user, root, needs no password."""

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="deltaq-mariadb-"))
        (self.folder / "data").mkdir()
        self.process = None
        self._numbers = itertools.count(1)

    def start(self):
        """Does nothing if the server runs."""
        if self.process is None:
            # Without grant tables it needs no installation step. The lax mode and the odd zone
            # are what a client must not depend on.
            with open(self.folder / "log", "a") as log:
                self.process = subprocess.Popen(
                    ["/usr/sbin/mariadbd", "--no-defaults", f"--user={getpass.getuser()}",
                     f"--datadir={self.folder}/data", f"--socket={self.folder}/socket",
                     f"--tmpdir={self.folder}", "--bind-address=127.0.0.1", f"--port={self.port}",
                     "--skip-grant-tables", "--innodb-log-file-size=8M", "--sql-mode=",
                     "--default-time-zone=+05:00"],
                    stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            wait_until(lambda: self.process.poll() is not None or
                       self._client("SELECT 1").returncode == 0, "MariaDB")
            assert self.process.poll() is None, (self.folder / "log").read_text()
        return self

    def stop(self):
        if self.process is not None:
            self.process.terminate()
            self.process.wait(PATIENCE)
            self.process = None

    def restart(self):
        self.stop()
        self.start()

    def create_database(self):
        name = f"test_{next(self._numbers)}"
        self.start().sql(f"CREATE DATABASE {name}")
        return name

    def url(self, database):
        return (f"odbc:Driver=MariaDB Unicode;Server=127.0.0.1;Port={self.port};User=root;"
                f"Database={database}")

    def sql(self, statement, database=None):
        """Returns rows of text, with None for null. Names may stand in double quotes."""
        done = self._client(f"SET sql_mode = 'ANSI_QUOTES,STRICT_ALL_TABLES'; {statement}",
                            *filter(None, [database]))
        assert done.returncode == 0, done.stderr
        return [tuple(None if cell == "NULL" else cell for cell in line.split("\t"))
                for line in done.stdout.splitlines()]

    def close(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        shutil.rmtree(self.folder)

    def _client(self, statement, *args):
        return subprocess.run(
            ["mariadb", "--no-defaults", "--host=127.0.0.1", f"--port={self.port}", "--user=root",
             "--default-character-set=utf8mb4", "--batch", "--skip-column-names", *args],
            input=statement, capture_output=True, encoding="utf-8")
