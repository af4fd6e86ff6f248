"""Filling a server's disk."""

import random

import grpc

from harness.stubs import reason_of
from harness.wire import luw

# It does not compress.
NOTE = random.Random(1).randbytes(50_000).hex()


def try_push(wire, key):
    """Returns the error, or None. The LUW is named, and so safe to try again."""
    named = luw([key], note=NOTE)
    named.name = str(key)
    try:
        wire.call("Push", luw=named)
    except grpc.RpcError as error:
        assert error.code() == grpc.StatusCode.UNAVAILABLE, error
        return error
    return None


def fill(wire, first=0):
    """Pushes keys from `first` until the disk is full. Returns the refused key and its error."""
    for key in range(first, first + 2000):
        while (error := try_push(wire, key)) and reason_of(error) == "OVERLOADED":
            pass
        if error:
            assert reason_of(error) == "DISK_FULL", error
            return key, error
    raise AssertionError("the disk never filled")
