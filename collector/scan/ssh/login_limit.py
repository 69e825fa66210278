"""Keep the logins to one server under its MaxStartups, past which sshd drops connections."""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Iterator

from collector.scan.attempt import Attempt

MAX_LOGINS = 8  # sshd's default is 10.

#: A login that takes longer is stuck, most likely beyond a proxy, and no longer holds the others up.
LEASE_SECONDS = 10.0


class LoginLimit:
    """Limits how many logins to each server are in progress at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        #: Each server has the expiry time of each slot in use, and a condition on which other logins wait.
        self._logins: dict[Hashable, tuple[dict[object, float], threading.Condition]] = {}

    @contextlib.contextmanager
    def slot(self, server: Hashable, attempt: Attempt) -> Iterator[Callable[[], None]]:
        """Wait until a server has few enough logins in progress, and count this one during the block.

        The block gets a function to call when its login is done, which lets the next one start early.
        """
        ticket, lease = object(), min(LEASE_SECONDS, attempt.seconds / 4)
        attempt.enter("waiting its turn to log in")
        with self._lock:
            leases, freed = self._logins.setdefault(server, ({}, threading.Condition(self._lock)))
            # A slot is free again when its login releases it, or when its lease ends.
            while len(ends := [end for end in leases.values() if end > time.monotonic()]) >= MAX_LOGINS:
                freed.wait(min(min(ends) - time.monotonic(), attempt.remaining()))
            leases[ticket] = time.monotonic() + lease

        def release() -> None:
            with self._lock:
                leases.pop(ticket, None)
                freed.notify()

        try:
            yield release
        finally:
            release()
