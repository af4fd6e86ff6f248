"""Loopback ports that stay free while their server is down."""

import random
import socket

_reservations = {}


def free_port():
    """Returns a port that no other test process gets until it is released, or this one ends.

    It lies below the range of outgoing connections, which could otherwise take it during a restart.
    """
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0deltaq-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            reservation.close()
            continue
        _reservations[port] = reservation
        return port


def release_port(port):
    """Each reservation takes a descriptor, of which a user's shell allows only 1,024."""
    _reservations.pop(port).close()
