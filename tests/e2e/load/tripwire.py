"""Relays a program's connections, and kills it at a chosen message."""

import contextlib
import selectors
import socket


class Tripwire:
    def __init__(self):
        self._selector = selectors.DefaultSelector()
        self._destinations = {}
        self._peers = {}

    def relay(self, port):
        """Returns a port on loopback that leads to `port`."""
        listener = socket.create_server(("127.0.0.1", 0))
        self._destinations[listener] = port
        self._selector.register(listener, selectors.EVENT_READ)
        return listener.getsockname()[1]

    def watch(self, process, trips):
        """Returns once the process has ended.

        `trips` is asked before each of its messages. If it says yes, that message is lost with it.
        """
        while process.poll() is None:
            for key, _ in self._selector.select(0.01)[:1]:
                if key.fileobj in self._destinations:
                    self._accept(key.fileobj)
                elif key.data and trips():
                    process.kill()
                    process.wait()
                else:
                    self._pass_on(key.fileobj)
        while self._peers:
            self._hang_up(next(iter(self._peers)))

    def close(self):
        for listener in self._destinations:
            listener.close()
        self._selector.close()

    def _accept(self, listener):
        near, _ = listener.accept()
        far = socket.create_connection(("127.0.0.1", self._destinations[listener]))
        for end, peer in (near, far), (far, near):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._peers[end] = peer
            self._selector.register(end, selectors.EVENT_READ, data=end is near)

    def _pass_on(self, end):
        with contextlib.suppress(ConnectionError):
            if data := end.recv(1 << 16):
                self._peers[end].sendall(data)
                return
        self._hang_up(end)

    def _hang_up(self, end):
        for each in end, self._peers[end]:
            del self._peers[each]
            self._selector.unregister(each)
            each.close()
