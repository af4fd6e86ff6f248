"""A stock client's way to the owner, as docs/api.md describes it."""

import itertools
import threading
import time
from concurrent.futures import Future

import grpc

from harness.stubs import Stubs
from harness.waiting import PATIENCE
from harness.wire import Wire

# Leaves a silent server, as the SDK does.
OPTIONS = [("grpc.keepalive_time_ms", 2000), ("grpc.keepalive_timeout_ms", 3000),
           ("grpc.http2.max_pings_without_data", 0), ("grpc.min_reconnect_backoff_ms", 3000),
           ("grpc.enable_retries", 0)]
DEADLINE_SECONDS = 20


def watched(action, wire):
    """Raises TimeoutError if a call outlasts its own deadline, as python3-grpcio's can."""
    outcome = Future()

    def run():
        try:
            outcome.set_result(action(wire))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(DEADLINE_SECONDS + 10)


class GivenUp(Exception):
    """The call may have taken effect, or may yet."""


class Refused(Exception):
    def __init__(self, reason, message):
        super().__init__(f"{reason}: {message}")
        self.reason = reason


class Route:
    """For one thread. It gives up once the event `abandoned` is set."""

    def __init__(self, addresses, abandoned):
        self._addresses = itertools.cycle(addresses)
        self._abandoned = abandoned
        self._connect()

    def _connect(self, address=None):
        self._wire = Wire(Stubs(address or next(self._addresses), options=OPTIONS))
        self._wire.options["timeout"] = DEADLINE_SECONDS

    def close(self):
        self._wire.stubs.channel.close()

    def call(self, name, /, **fields):
        return self.retry(lambda wire: wire.call(name, **fields))

    def retry(self, action, patient=True):
        """Returns what `action` makes of a Wire."""
        deadline = time.monotonic() + 2 * PATIENCE
        for failures in itertools.count(1):
            try:
                return watched(action, self._wire)
            except TimeoutError:
                # Closing the channel would wait for that call too.
                assert time.monotonic() < deadline, "calls outlast their deadline"
                self._connect()
            except grpc.RpcError as error:
                trailers = dict(error.trailing_metadata() or ())
                if "deltaq-reason" in trailers and error.code() != grpc.StatusCode.UNAVAILABLE:
                    raise Refused(trailers["deltaq-reason"], error.details()) from None
                assert time.monotonic() < deadline, f"service has not returned: {error}"
                self.close()
                self._connect(trailers.get("deltaq-owner"))
            if self._abandoned.wait(min(0.02 * failures, 0.3)) or not patient:
                raise GivenUp
