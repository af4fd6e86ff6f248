"""One run of the checker: servers behind their relays, and the clients in threads."""

import collections
import contextlib
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness.cli import Cli
from harness.waiting import wait_until
from history import consumers, producers
from history.events import HEADERS, ITEMS, STOCK, History, Outcome
from history.judge import judge
from history.relay import Relay
from history.route import Route

SEED = os.environ.get("DELTAQ_SEED", "1")

# With small steps, a LUW of a hundred records is work that a kill can interrupt.
CONFIG = "[limits]\nstep_bytes = 2048\nmax_full_requests = 10000\n"

DEFINITION = """
name = "{}"
process = "{}"
keep_state = {}
retention = "0s"
fields = [{{name = "LUW", type = "int", key = {}}}, {{name = "ID", type = "int", key = true}},
          {{name = "QTY", type = "int", key_figure = true}}, {{name = "PADDING", type = "text"}}]
"""
DEFINITIONS = [DEFINITION.format(HEADERS, "NEWD", "false", "true"),
               DEFINITION.format(ITEMS, "NEWD", "false", "true"),
               DEFINITION.format(STOCK, "ADDD", "true", "false")]

# A run that lacks one of these has shown too little, and goes on.
NEEDED = ["replies dropped", "connections doubled", "LUWs acknowledged to Push",
          "LUWs acknowledged to named Push", "LUWs acknowledged to PushBatches",
          "LUWs acknowledged to Upload", "streamed LUWs acknowledged to deltaq push",
          "second answers to deltaq push", "requests read by deltas", "requests read by states",
          "runs in which loader loaded", "records cleaned up"]


class Run:
    """Starts the servers. The clients work until the `with` block ends, and are judged then."""

    def __init__(self, servers, folder):
        self.history = History()
        self.count = self.history.count
        self.random = self.random_for("faults")
        self.servers = servers
        self.outages = collections.defaultdict(list)
        self._folder = folder
        self._stopping = threading.Event()
        self._abandoned = threading.Event()
        self._closing = contextlib.ExitStack()
        self._threads = []

    @staticmethod
    def random_for(name):
        return random.Random(f"{SEED} {name}")

    def new_route(self):
        route = Route([relay.address for relay in self.relays.values()], self._abandoned)
        return self._closing.enter_context(contextlib.closing(route))

    def __enter__(self):
        with self._closing:
            self._start_servers()
            self._start_clients()
            self._closing = self._closing.pop_all()
        return self

    def _start_servers(self):
        self.relays = {}
        for number, server in enumerate(self.servers):
            relay = Relay(server.address, self.random_for(f"relay {number}"), self.count)
            self._closing.callback(relay.close)
            relay.calm = True
            self.relays[server] = relay
            server.config = CONFIG
            server.flags += ["--advertise", relay.address]
            server.start()
        self.deltaq = Cli(",".join(relay.address for relay in self.relays.values()), self._folder)
        for definition in DEFINITIONS:
            self.deltaq("source", "apply", "-", stdin=definition)

    def _start_clients(self):
        self._route = self.new_route()
        self._probe = producers.Program(self, "the probe")
        self._consumers = (consumers.Deltas(self, "deltas"), consumers.States(self, "states"),
                           consumers.Loader(self, "loader"))
        # Each with the longest pause between two of its steps, in seconds.
        steps = [(producers.Numbered(self, "Push").step, 0.03),
                 (producers.Named(self, "named Push").step, 0.05),
                 (producers.Batching(self, "PushBatches").step, 0.1),
                 (producers.Streaming(self, "Upload").step, 0.3),
                 (producers.Program(self, "deltaq push").step, 0.05),
                 *zip([consumer.step for consumer in self._consumers], [0.05, 1, 0.1]),
                 (self._clean_up, 1)]
        pool = self._closing.enter_context(ThreadPoolExecutor(len(steps)))
        self._closing.callback(self._abandon)
        self._began = time.monotonic()
        self._set_calm(False)
        self._threads = [pool.submit(self._repeat, step, pause, self.random_for(number))
                         for number, (step, pause) in enumerate(steps)]

    def _repeat(self, step, pause, choices):
        while not self._stopping.wait(choices.uniform(0, pause)):
            step()

    def _clean_up(self):
        self.count("records cleaned up", self._route.call("Purge").removed.records)

    def _set_calm(self, calm):
        for relay in self.relays.values():
            relay.calm = calm

    def _abandon(self):
        self._stopping.set()
        self._abandoned.set()
        self.deltaq.close()

    def wait_until(self, condition, what):
        """Fails as soon as a client does."""
        def checked():
            for thread in self._threads:
                if thread.done():
                    thread.result()
            return condition()
        return wait_until(checked, what)

    def await_progress(self, luws=1):
        goal = self.history.floor + luws
        self.wait_until(lambda: self.history.floor >= goal, "LUWs to be acknowledged")

    @contextlib.contextmanager
    def outage(self, name):
        """Times the fault in the block, until a `deltaq push` that begins after it succeeds."""
        began = time.monotonic()
        yield
        self.wait_until(lambda: self._probe.push(self._probe.begin(faulty=False)).position,
                        "service to return")
        self.outages[name].append(time.monotonic() - began)
        self.count(name)

    def __exit__(self, error, *_):
        with self._closing:
            try:
                if not error:
                    self._conclude()
            finally:
                self._report()

    def _conclude(self):
        for needed in NEEDED:
            self.wait_until(lambda: self.history.counts[needed], needed)
        self._stopping.set()
        self._set_calm(True)
        for thread in self._threads:
            thread.result()
        # A LUW that was given up may still be on its way.
        while (head := self._route.call("DescribeSource", source=HEADERS).head) > self.history.head:
            self.history.head = head
            for consumer in self._consumers:
                consumer.drain()
        findings = judge(self.history)
        assert not findings, "\n".join([f"{len(findings)} findings:", *findings[:20]])

    def _report(self):
        pushes = list(self.history.pushes.values())
        outcomes = collections.Counter(push.outcome for push in pushes)
        stored = [push for push in pushes if push.outcome is Outcome.ACKNOWLEDGED]
        lines = {"seed": SEED, "seconds": round(time.monotonic() - self._began),
                 **{f"LUWs {outcome.value}": outcomes[outcome] for outcome in Outcome},
                 "LUWs unknown and stored": max(self.history.head - len(stored), 0),
                 "records acknowledged":
                     sum(len(records) for push in stored for records in push.records.values()),
                 **dict(sorted(self.history.counts.items()))}
        for name, seconds in self.outages.items():
            lines[f"seconds to service after {name}"] = f"{min(seconds):.1f} to {max(seconds):.1f}"
        print("", *(f"{name}: {value}" for name, value in lines.items()), sep="\n")
