"""A jump host, whose few connections the hosts behind it share."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator

import paramiko

from collector.errors import HostError
from collector.scan.attempt import Attempt

MAX_CONNECTIONS = 4
HOSTS_PER_CONNECTION = 16
KEEPALIVE_SECONDS = 15

#: A transient failure is cached this long: every host gets it, and no new connection is tried.
FAILURE_CACHE_SECONDS = 0.3


class JumpHost:
    """A small pool of connections to one jump host."""

    def __init__(self, name: str, connect: Callable[[Attempt], paramiko.Transport]) -> None:
        """Start an empty pool of connections. `connect` logs in to the jump host when another is needed."""
        self.name, self._connect = name, connect
        self._users: Counter[paramiko.Transport] = Counter()
        self._counting = threading.Lock()
        self._opening = threading.Lock()  # Logins are serial, so that any MaxStartups is enough.
        self._failure: HostError | None = None
        self._failed_at = 0.0

    @contextlib.contextmanager
    def connection(self, attempt: Attempt) -> Iterator[paramiko.Transport]:
        """Lend a connection to the jump host for the length of the block, and open one if needed."""
        transport = self._take(may_overload=False) or self._open(attempt)
        try:
            yield transport
        finally:
            with self._counting:
                self._users[transport] -= 1

    def _take(self, may_overload: bool) -> paramiko.Transport | None:
        """Return the least busy open connection to the jump host, and count one more user of it.

        Return None if a new connection should be opened: none is open, or all are full and more are allowed.
        With `may_overload`, a full connection is returned anyway.
        """
        with self._counting:
            alive = [transport for transport in self._users if transport.is_active()]
            if not alive:
                return None
            least_used = min(alive, key=self._users.__getitem__)
            is_full = self._users[least_used] >= HOSTS_PER_CONNECTION
            if is_full and len(alive) < MAX_CONNECTIONS and not may_overload:
                return None
            self._users[least_used] += 1
            return least_used

    def _open(self, attempt: Attempt) -> paramiko.Transport:
        """Open a new connection. If that fails, share one that is already full, or else raise the failure."""
        attempt.enter(f"waiting for {self.name}")
        if not self._opening.acquire(timeout=attempt.remaining()):
            raise attempt.timed_out()
        try:
            # Another thread may have opened a connection while this one waited.
            transport = self._take(may_overload=False)
            if transport is None and self._may_log_in():
                transport = self._log_in(attempt)
            transport = transport or self._take(may_overload=True)
            if transport:
                return transport
            assert self._failure is not None
            raise HostError(self._failure.reason, self._failure.detail, self._failure.transient)
        finally:
            self._opening.release()

    def _may_log_in(self) -> bool:
        """Return whether to try a new login. After a denial, a thousand more tries would lock the account."""
        if self._failure is None:
            return True
        return self._failure.transient and time.monotonic() - self._failed_at > FAILURE_CACHE_SECONDS

    def _log_in(self, attempt: Attempt) -> paramiko.Transport | None:
        """Return a new connection with one user. If the login fails, record the failure and return None."""
        try:
            transport = self._connect(attempt)
        except HostError as error:
            timed_out = time.monotonic() >= attempt.deadline
            detail = f"at the jump host {self.name}: {error.detail.replace('HOSTS', self.name)}"
            self._failure = HostError(error.reason, detail, error.transient or timed_out)
            self._failed_at = time.monotonic()
            return None
        transport.set_keepalive(KEEPALIVE_SECONDS)
        with self._counting:
            self._users[transport] = 1
        return transport

    def close(self) -> None:
        with self._counting:
            for transport in self._users:
                transport.close()
