"""A deltaqd process."""

import contextlib
import re
import signal
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

from harness.paths import BIN
from harness.ports import free_port, release_port
from harness.stubs import Stubs
from harness.waiting import PATIENCE, wait_until


class Server:
    """Keeps its ports, data and log across restarts.

    `store` is a PostgreSQL URL; without it, the data is in `data`. `config` is TOML text, and
    `wrapper` a command to run the server under. With `gateway`, the attribute of that name is
    the gateway's HOST:PORT. A start uses the attributes as they are by then.
    """

    def __init__(self, folder, *, flags=(), config=None, data=None, store=None, env=None,
                 wrapper=(), gateway=False):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.flags = list(flags)
        self.config = config
        self.data = data or folder / "data"
        self.store = store
        self.env = env
        self.wrapper = list(wrapper)
        self._ports = []
        self.address = self._new_address()
        self.http_address = self._new_address()
        self.gateway = self._new_address() if gateway else None
        self.programs = BIN
        self.process = None
        self._stubs = None

    @property
    def url(self):
        return f"http://{self.http_address}"

    @property
    def log(self):
        """Standard error of every run so far."""
        return (self.folder / "stderr").read_text(errors="replace")

    @property
    def output(self):
        """Standard output of the latest run."""
        return (self.folder / "stdout").read_text()

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def stubs(self):
        """Stubs for the present run, without TLS."""
        self._stubs = self._stubs or Stubs(self.address)
        return self._stubs

    def is_ready(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(urllib.error.HTTPError), opener.open(self.url + "/readyz"):
            return True
        return False

    def memory_mb(self, peak=True):
        """The resident set."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"Vm{'HWM' if peak else 'RSS'}:\s*(\d+)", status)[1]) * 1024 / 1e6

    def command(self):
        command = [*self.wrapper, self.programs / "deltaqd"]
        command += ["--store", self.store] if self.store else ["--data", self.data]
        for flag, address in ("--listen", self.address), ("--http", self.http_address):
            if flag not in self.flags:
                command += [flag, address]
        if self.gateway:
            command += ["--gateway", self.gateway]
        if self.config is not None:
            (self.folder / "deltaqd.toml").write_text(self.config)
            command += ["--config", self.folder / "deltaqd.toml"]
        return command + self.flags

    def launch(self):
        """Does not wait for the server."""
        assert not self.running
        self._stubs = None
        with open(self.folder / "stdout", "w") as out, open(self.folder / "stderr", "a") as err:
            self.process = subprocess.Popen(
                self.command(), stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=self.env)

    def try_start(self):
        """Waits until the server is ready or has exited, and returns whether it is ready."""
        self.launch()
        wait_until(lambda: self.output.endswith("\n") or not self.running, "the ready line")
        return self.output.startswith("deltaqd ready ")

    def start(self):
        assert self.try_start(), self.log
        return self

    def stop(self):
        """Sends SIGTERM, and expects a clean exit."""
        self.process.terminate()
        self.resume()
        assert self.process.wait(PATIENCE) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def restart(self, kill=False):
        if kill:
            self.kill()
        else:
            self.stop()
        return self.start()

    def close(self):
        """Stops the server if it runs, and fails if it has crashed."""
        try:
            self._end_process()
        finally:
            while self._ports:
                release_port(self._ports.pop())

    def _new_address(self):
        self._ports.append(free_port())
        return f"127.0.0.1:{self._ports[-1]}"

    def _end_process(self):
        if self.process is None:
            return
        try:
            if self.running:
                self.stop()
            assert self.process.returncode >= 0 or self.process.returncode == -signal.SIGKILL, \
                self.log
        finally:
            self.kill()
