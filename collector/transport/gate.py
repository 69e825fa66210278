"""Keep the logins to one server under its MaxStartups, past which sshd drops connections."""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Iterator

from collector.transport.attempt import Attempt

MAX_LOGINS = 8  # sshd's default is 10.

#: A login that takes longer is stuck, most likely beyond a proxy, and no longer holds the others up.
LEASE_SECONDS = 10.0


class Gates:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside: dict[Hashable, dict[object, float]] = {}

    @contextlib.contextmanager
    def turn(self, server: Hashable, attempt: Attempt) -> Iterator[Callable[[], None]]:
        """Gives a call that ends the turn early."""
        ticket, lease = object(), min(LEASE_SECONDS, attempt.seconds / 4)
        attempt.enter("waiting its turn to log in")
        with self._changed:
            inside = self._inside.setdefault(server, {})
            while len(ends := [end for end in inside.values() if end > time.monotonic()]) >= MAX_LOGINS:
                self._changed.wait(min(min(ends) - time.monotonic(), attempt.remaining()))
            inside[ticket] = time.monotonic() + lease

        def leave() -> None:
            with self._changed:
                inside.pop(ticket, None)
                self._changed.notify_all()

        try:
            yield leave
        finally:
            leave()
