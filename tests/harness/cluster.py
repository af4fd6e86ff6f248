"""Several servers on one store."""

import grpc

from harness.stubs import Stubs
from harness.waiting import wait_until
from harness.wire import Wire


def placement(server):
    """The source systems of each live server, by address, as `server` sees them."""
    stubs = Stubs(server.address)
    with stubs.channel:
        described = Wire(stubs).call("DescribeServer")
    return {each.address: list(each.systems) for each in described.servers}


def owner_among(servers, system="default"):
    """Waits until one of the servers says that it owns the system, and returns it."""
    def claimant():
        return next((each for each in servers if system in placement(each).get(each.address, ())),
                    None)
    return wait_until(claimant, f"an owner of {system}")


def patiently(call, *args, **kwargs):
    """Repeats a call for as long as it is UNAVAILABLE."""
    def attempt():
        try:
            return [call(*args, **kwargs)]
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.UNAVAILABLE, error
    return wait_until(attempt, "service")[0]


def without(servers, server):
    return [each for each in servers if each is not server]
