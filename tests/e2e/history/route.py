"""A stock client's way to the owner, as docs/api.md describes it."""

import itertools
import time

import grpc

from harness.stubs import Stubs
from harness.waiting import PATIENCE
from harness.wire import Wire

# Leaves a silent server, as the SDK does.
OPTIONS = [("grpc.keepalive_time_ms", 2000), ("grpc.keepalive_timeout_ms", 3000),
           ("grpc.http2.max_pings_without_data", 0), ("grpc.min_reconnect_backoff_ms", 3000)]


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
        self._wire = Wire(Stubs(next(self._addresses), options=OPTIONS))

    def close(self):
        self._wire.stubs.channel.close()

    def call(self, name, /, **fields):
        return self.retry(lambda wire: wire.call(name, **fields))

    def retry(self, action, patient=True):
        """Returns what `action` makes of a Wire."""
        deadline = time.monotonic() + 2 * PATIENCE
        for failures in itertools.count(1):
            try:
                return action(self._wire)
            except grpc.RpcError as error:
                trailers = dict(error.trailing_metadata() or ())
                if "deltaq-reason" in trailers and error.code() != grpc.StatusCode.UNAVAILABLE:
                    raise Refused(trailers["deltaq-reason"], error.details()) from None
                assert time.monotonic() < deadline, f"service has not returned: {error}"
            self.close()
            self._wire = Wire(Stubs(trailers.get("deltaq-owner") or next(self._addresses),
                                    options=OPTIONS))
            if self._abandoned.wait(min(0.02 * failures, 0.3)) or not patient:
                raise GivenUp
