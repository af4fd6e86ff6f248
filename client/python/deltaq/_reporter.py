"""Tells the server that a loader lives, and how its loads go."""

import socket
import threading
from types import TracebackType

import grpc

from deltaq._connection import Connection, NotOwner, error_of
from deltaq._wire import pb
from deltaq.errors import Error

_HEARTBEAT_SECONDS = 3
_TIMEOUT_SECONDS = 2
# These are no failures of the job.
_TROUBLE_WITH_SERVER = ("UNREACHABLE", "NOT_OWNER", "OVERLOADED")


class JobReporter:
    """Reports from a thread of its own while it is entered. A lost report disturbs nothing.

    Args:
        interval: The seconds between runs, or None if no further run is expected.
        follows: The job runs until it is stopped, so an end without an error is on purpose.
    """

    def __init__(self, connection: Connection, subscription: str, *, interval: float | None,
                 follows: bool, command: str) -> None:
        self._connection = connection
        self._subscription = subscription
        self._interval = interval
        self._follows = follows
        self._command = command
        # None before the first outcome, and empty after a success.
        self._error: str | None = None
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._keep_reporting, daemon=True)

    def note(self, error: BaseException | None) -> None:
        if not (isinstance(error, Error) and error.reason in _TROUBLE_WITH_SERVER):
            self._error = "" if error is None else str(error) or type(error).__name__

    def __enter__(self) -> "JobReporter":
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 traceback: TracebackType | None) -> None:
        self._done.set()
        self._thread.join()
        if isinstance(error, KeyboardInterrupt) or (self._follows and error is None):
            self._send(pb.JobReport.STATE_STOPPED)
        elif not (isinstance(error, Error) and error.reason == "UNREACHABLE"):
            self.note(error)
            self._send(pb.JobReport.STATE_ENDED)

    def _keep_reporting(self) -> None:
        pause = 1
        while not self._done.wait(pause):
            self._send(pb.JobReport.STATE_RUNNING)
            pause = _HEARTBEAT_SECONDS

    def _send(self, state: int) -> None:
        error = self._error
        report = pb.JobReport(
            state=state, has_no_outcome=error is None, host=socket.gethostname(),
            error=(error or "").encode(errors="replace").decode(), command=self._command)
        report.heartbeat.FromSeconds(_HEARTBEAT_SECONDS)
        if self._interval is not None:
            report.interval.FromMilliseconds(round(self._interval * 1000))
        request = pb.ReportJobRequest(
            system=self._connection.system, report=report,
            job=pb.Job(kind=pb.Job.KIND_LOADER, name=self._subscription))
        # In a cluster, the first attempt may only find the owner.
        for _ in range(2):
            endpoint = self._connection.endpoint()
            try:
                endpoint.call("Admin/ReportJob", request, timeout=_TIMEOUT_SECONDS)
                return
            except grpc.RpcError as failure:
                refusal = error_of(failure, endpoint.address)
                if not isinstance(refusal, NotOwner) and refusal.reason != "UNREACHABLE":
                    return
                self._connection.move_on(endpoint, refusal)
