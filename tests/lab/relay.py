"""A bad network in front of a real sshd."""

import contextlib
import socket
import sys
import threading
import time


class Relay:
    """It drops the first `drops` connections, or trickles the server's bytes, or cuts them off."""

    def __init__(self, port, drops=0, trickles=False, cuts_after=sys.maxsize):
        self._server, self._drops, self._trickles, self._cuts_after = port, drops, trickles, cuts_after
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.connections = self._listener.getsockname()[1], 0
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.connections += 1
                if self.connections <= self._drops:
                    client.close()
                else:
                    threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        """Pass bytes both ways between one client and the server."""
        with client, socket.create_connection(("127.0.0.1", self._server)) as server:
            threading.Thread(target=self._copy, args=(client, server, sys.maxsize), daemon=True).start()
            self._copy(server, client, self._cuts_after, self._trickles)

    @staticmethod
    def _copy(source, sink, left, trickles=False):
        """Pass at most `left` bytes from one socket to the other, and then shut both down."""
        with contextlib.suppress(OSError):
            while data := source.recv(min(left, 1 if trickles else 65536)):
                sink.sendall(data)
                left -= len(data)
                time.sleep(0.5 * trickles)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
