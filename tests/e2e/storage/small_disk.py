"""A real disk that fills up. ./dev torture runs this, since it needs user namespaces."""

import contextlib
from pathlib import Path

import grpc
import pytest

from filling import fill, try_push
from harness.waiting import wait_until
from harness.wire import Wire

MOUNT = 'mount -t tmpfs -o size=64m tmpfs "$0" && exec "$@"'


@pytest.fixture
def server(new_server, tmp_path):
    """On 64 MiB of its own, which go with the process."""
    disk = tmp_path / "disk"
    disk.mkdir()
    return new_server(data=disk / "data",
                      config='[rocksdb]\nreserve_bytes = "16MiB"\nmemory_bytes = "8MiB"',
                      wrapper=["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, disk]
                      ).start()


def pull_once_possible(wire):
    def pull():
        try:
            return wire.pull()
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.UNAVAILABLE, error
            return None

    return wait_until(pull, "a delta")


def test_the_queue_fills_the_disk_again_and_again(server):
    wire = Wire(server.stubs).set_up()
    first = 0
    for _ in range(3):
        refused, error = fill(wire, first + 1)
        assert "Subscription dwh holds back" in error.details()
        assert wire.pull() == [*range(first or 1, refused)]
        wait_until(lambda: not try_push(wire, refused), "room for a push")
        first = refused


def test_another_program_takes_the_last_byte(server):
    wire = Wire(server.stubs).set_up()
    for key in range(10):
        assert not try_push(wire, key)
    hog = Path(f"/proc/{server.process.pid}/root{server.data.parent}/hog")
    with contextlib.suppress(OSError):
        hog.write_bytes(bytes(64 << 20))
    assert try_push(wire, 10)

    assert pull_once_possible(wire) == [*range(10)]
    hog.unlink()
    wait_until(lambda: not try_push(wire, 10), "room for a push")
    assert wire.pull() == [10]
