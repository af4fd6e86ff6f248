"""Calls with retries, to whichever server owns the source system."""

import contextlib
import functools
import random
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import grpc

from deltaq._wire import Message, pb, response_class
from deltaq.errors import Error, InvalidRecord, Unavailable

T = TypeVar("T")

# The server works but has stored nothing, so the retry goes to the same one.
BACK_PRESSURE = ("OVERLOADED", "DISK_FULL")
# A small push can queue behind the commit of a large snapshot.
_TIMEOUT_SECONDS = 600
# An address that has never answered is more likely wrong than down.
_FIRST_CONTACT_SECONDS = 2


class Stopped(Exception):
    """The caller's stop event was set."""


class NotOwner(Unavailable):
    """`owner` is the server to call instead. It is empty while there is none."""

    owner = ""


class Endpoint:
    """The channel to one server. It closes when the last call has let go of it."""

    def __init__(self, address: str, credentials: Any, token: str | None, is_cluster: bool) -> None:
        options = {
            "grpc.max_receive_message_length": -1,
            "grpc.enable_retries": 0,
            # A read then needs no hand-over from another thread.
            "SingleThreadedUnaryStream": 1,
            # Otherwise a new channel would inherit the back-off of the old one.
            "grpc.use_local_subchannel_pool": 1,
            # Despite its name, this is the time allowed for a handshake.
            "grpc.min_reconnect_backoff_ms": 3000,
            "grpc.keepalive_time_ms": 2000,
            "grpc.http2.max_pings_without_data": 0,
            "grpc.enable_http_proxy": int(not address.startswith(("127.", "localhost:", "[::1]:"))),
        }
        # Where another server can take over, a silent one is left sooner. Releases of gRPC differ
        # in which of the two settings they heed.
        for timeout in "grpc.keepalive_timeout_ms", "grpc.http2.ping_timeout_ms":
            options[timeout] = 3000 if is_cluster else 20_000
        target = f"dns:///{address}"
        channel = (grpc.secure_channel(target, credentials, list(options.items())) if credentials
                   else grpc.insecure_channel(target, list(options.items())))
        self.address = address
        self.accepts_arrow = False
        self._channel = channel
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._methods: dict[str, Any] = {}
        weakref.finalize(self, channel.close)

    def call(self, rpc: str, request: Message, timeout: float = _TIMEOUT_SECONDS) -> Message:
        return self._method("unary_unary", rpc)(request, timeout=timeout)

    def call_and_wait(self, rpc: str, request: Message, stop: threading.Event | None) -> Message:
        """Makes a call that may take any time."""
        with contextlib.ExitStack() as cleanup:
            answer = self._method("unary_unary", rpc).func.future(request, metadata=self._metadata)
            cleanup.callback(answer.cancel)
            while not (stop and stop.is_set()):
                with contextlib.suppress(grpc.FutureTimeoutError):
                    return answer.result(timeout=0.2)
        raise Stopped

    def send_stream(self, rpc: str, requests: Any) -> Message:
        return self._method("stream_unary", rpc)(requests)

    def receive_stream(self, rpc: str, request: Message) -> Any:
        return self._method("unary_stream", rpc)(request)

    def _method(self, shape: str, rpc: str) -> Any:
        if rpc not in self._methods:
            method = getattr(self._channel, shape)(
                f"/deltaq.v1.{rpc}", request_serializer=_serialized,
                response_deserializer=response_class(rpc).FromString)
            self._methods[rpc] = functools.partial(method, metadata=self._metadata)
        return self._methods[rpc]


class Connection:
    """The servers of one client. Thread-safe."""

    def __init__(self, servers: Sequence[str], system: str, token: str | None, credentials: Any,
                 retry_for: float) -> None:
        self.system = system
        self.retry_for = retry_for
        self.addresses = list(servers)
        self.has_reached_server = False
        self._token = token
        self._credentials = credentials
        self._lock = threading.Lock()
        self._index = 0
        self._endpoint: Endpoint | None = None

    def close(self) -> None:
        with self._lock:
            self._endpoint = None

    def endpoint(self) -> Endpoint:
        with self._lock:
            if self._endpoint is None:
                self._endpoint = Endpoint(self.addresses[self._index], self._credentials,
                                          self._token, len(self.addresses) > 1)
            return self._endpoint

    def move_on(self, failed: Endpoint, error: Error) -> None:
        """Turns to the owner that the error names, or else to the next server."""
        with self._lock:
            if self._endpoint is not failed:
                return
            self._endpoint = None
            if isinstance(error, NotOwner) and error.owner:
                if error.owner not in self.addresses:
                    self.addresses.append(error.owner)
                self._index = self.addresses.index(error.owner)
            else:
                self._index = (self._index + 1) % len(self.addresses)

    def call(self, rpc: str, request: Message) -> Message:
        """Makes a call that is safe to repeat, in this client's source system."""
        request.system = self.system
        return self.retry(lambda endpoint: endpoint.call(rpc, request))

    def retry(self, attempt: Callable[[Endpoint], T]) -> T:
        retry = Retry(self)
        while True:
            endpoint = self.endpoint()
            try:
                answer = attempt(endpoint)
            except grpc.RpcError as failure:
                retry.pause_or_raise(endpoint, failure)
            else:
                self.has_reached_server = True
                return answer


class Retry:
    """Decides what follows each failure of one call."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._failures = 0
        self._first_failure = 0.0

    def reset(self) -> None:
        """Notes that the call has made progress."""
        self._connection.has_reached_server = True
        self._failures = 0

    def pause_or_raise(self, endpoint: Endpoint, failure: Any) -> None:
        connection = self._connection
        error = error_of(failure, endpoint.address)
        connection.has_reached_server |= error.reason != "UNREACHABLE"
        if not isinstance(error, Unavailable):
            raise error from None
        if error.reason not in BACK_PRESSURE:
            connection.move_on(endpoint, error)
        self._failures += 1
        if self._failures == 1:
            self._first_failure = time.monotonic()
        allowed = (connection.retry_for if connection.has_reached_server
                   else min(connection.retry_for, _FIRST_CONTACT_SECONDS))
        left = self._first_failure + allowed - time.monotonic()
        # However short the time, every address is tried once.
        if left <= 0 and self._failures >= len(connection.addresses):
            raise error from None
        # A change of owner needs no pause, so the first retry has none.
        if self._failures > 1:
            time.sleep(max(0, min(left, back_off(self._failures, longest=0.5))))


def back_off(failures: int, longest: float) -> float:
    """Returns seconds that double with each failure, spread so that clients do not collide."""
    return min(longest, 0.004 * 2.0 ** min(failures, 16)) * random.SystemRandom().uniform(0.5, 1)


def error_of(failure: Any, address: str) -> Error:
    """Returns the exception for a failed call."""
    code = failure.code()
    trailer = dict(failure.trailing_metadata() or ()).get("deltaq-error-bin")
    if trailer is None:
        # gRPC also uses the last two for a server that stops or dies within a call.
        if (code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
                or failure.details().startswith("Stream removed")):
            return Unavailable(f"cannot reach {address}: {failure.details()}", "UNREACHABLE")
        if code == grpc.StatusCode.UNIMPLEMENTED:
            return server_is_too_old()
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
            return Error(f"{failure.details()}; see the server's max_record_bytes",
                         "LIMIT_EXCEEDED")
        return Error(f"{address}: {failure.details()}", code.name)

    refusal = pb.Error.FromString(trailer)
    if refusal.reason == "NOT_OWNER":
        error = NotOwner(refusal.message, refusal.reason)
        error.owner = refusal.owner
        return error
    kind = (Unavailable if code == grpc.StatusCode.UNAVAILABLE
            else InvalidRecord if refusal.reason == "INVALID_RECORD" else Error)
    return kind(refusal.message, refusal.reason, source=refusal.source or None,
                record=refusal.record or None, field=refusal.field or None)


def server_is_too_old() -> Error:
    return Error("the server is older than this package; upgrade it", "UNSUPPORTED")


def _serialized(message: Message) -> bytes:
    """Takes a message, or the parts of its encoding."""
    return b"".join(message) if isinstance(message, list) else bytes(message.SerializeToString())
