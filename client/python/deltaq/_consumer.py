"""The calls on one subscription that come before a read."""

import secrets
import threading
import time
from collections.abc import Sequence

from deltaq._connection import Connection, Endpoint
from deltaq._wire import Message, pb
from deltaq.errors import Error
from deltaq.request import Checkpoint

# A longer wait is made of several calls.
_LONGEST_WAIT_SECONDS = 600
# With this wait, a call comes back at once, but a subscription on hold is no error.
_SHORTEST_WAIT_SECONDS = 1e-6


class Consumer:
    def __init__(self, connection: Connection, subscription: str) -> None:
        self.connection = connection
        self.subscription = subscription

    def describe(self) -> Message:
        return self._call("DescribeSubscription", pb.DescribeSubscriptionRequest())

    def settle(self, checkpoint: Checkpoint | None, seen: Message,
               replace_unknown_history: bool = False) -> Message:
        """`seen` is the subscription's status from before the checkpoint was read.

        The call then rewinds only if no rival has confirmed a request since.
        """
        request = pb.SettleRequest(checkpoint=self.to_wire(checkpoint),
                                   replace_unknown_history=replace_unknown_history)
        request.confirm_time.CopyFrom(seen.confirm_time)
        return self._call("Settle", request)

    def open(self, request: Message, wait: float = 0, stop: threading.Event | None = None
             ) -> Message | None:
        """Takes an OpenRequest. Returns None if there is nothing new after `wait` seconds."""
        request.system = self.connection.system
        request.subscription = self.subscription
        request.call_id = secrets.token_hex(16)
        deadline = time.monotonic() + wait
        # Only an answer shows that a server is back, and restarts the time allowed for retries.
        # So a retry does not wait for records.
        is_retry = False

        def attempt(endpoint: Endpoint) -> Message:
            nonlocal is_retry
            longest = _SHORTEST_WAIT_SECONDS if is_retry else _LONGEST_WAIT_SECONDS
            is_retry = True
            seconds = max(0, min(deadline - time.monotonic(), longest))
            request.wait.FromNanoseconds(round(seconds * 1e9))
            return endpoint.call_and_wait("Consumer/Open", request, stop)

        while True:
            is_retry = False
            answer = self.connection.retry(attempt)
            if answer.HasField("request"):
                return answer.request
            # If the time is up during a hold, a last call without a wait gets the error.
            if time.monotonic() >= deadline and not answer.awaits_snapshot:
                return None

    def rewind(self, checkpoint: Checkpoint) -> None:
        self._call("Rewind", pb.RewindRequest(checkpoint=self.to_wire(checkpoint)))

    def reset(self) -> None:
        self._call("Reset", pb.ResetRequest())

    def reload(self, sources: Sequence[str]) -> None:
        self._call("Reload", pb.ReloadRequest(sources=sources))

    def to_wire(self, checkpoint: Checkpoint | None) -> Message | None:
        return checkpoint and pb.Checkpoint(subscription=self.subscription, **vars(checkpoint))

    def check_fields(self, names: Sequence[str], views: Sequence[Message]) -> None:
        """Refuses a name that no DataSource of the subscription has."""
        known = {field.name.casefold() for view in views for field in view.fields}
        for name in names:
            if name.casefold() not in known:
                raise Error(f"subscription {self.subscription} has no field {name}", field=name)

    def _call(self, method: str, request: Message) -> Message:
        request.subscription = self.subscription
        return self.connection.call(f"Consumer/{method}", request)
