"""A relay to a port on loopback, in which one connection can get stuck while TCP lives on."""

import contextlib
import socket
import threading


class StallingRelay:
    """The first connection whose client sends `marker` passes nothing on from then on."""

    def __init__(self, port, marker):
        self._target = port
        self._marker = marker
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.port = self._sockets[0].getsockname()[1]
        self.stalled = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for each in self._sockets:
            with each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._sockets[0].accept()[0]
                server = socket.create_connection(("127.0.0.1", self._target))
                self._sockets += client, server
                for ends in (client, server), (server, client):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink):
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 16):
                if (place := chunk.find(self._marker)) >= 0 and not self.stalled.is_set():
                    # So the transaction has begun, and holds its locks.
                    sink.sendall(chunk[:place])
                    return self.stalled.set()
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)
