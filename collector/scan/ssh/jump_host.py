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
    def __init__(self, name: str, connect: Callable[[Attempt], paramiko.Transport]) -> None:
        self.name, self._connect = name, connect
        self._users: Counter[paramiko.Transport] = Counter()
        self._counting = threading.Lock()
        self._opening = threading.Lock()  # Logins are serial, so that any MaxStartups is enough.
        self._failure: HostError | None = None
        self._failed_at = 0.0

    @contextlib.contextmanager
    def connection(self, attempt: Attempt) -> Iterator[paramiko.Transport]:
        transport = self._take(may_overload=False) or self._open(attempt)
        try:
            yield transport
        finally:
            with self._counting:
                self._users[transport] -= 1

    def _take(self, may_overload: bool) -> paramiko.Transport | None:
        with self._counting:
            alive = [transport for transport in self._users if transport.is_active()]
            best = min(alive, key=self._users.__getitem__, default=None)
            if best and (
                may_overload or len(alive) >= MAX_CONNECTIONS or self._users[best] < HOSTS_PER_CONNECTION
            ):
                self._users[best] += 1
                return best
            return None

    def _open(self, attempt: Attempt) -> paramiko.Transport:
        attempt.enter(f"waiting for {self.name}")
        if not self._opening.acquire(timeout=attempt.remaining()):
            raise attempt.timed_out()
        try:
            if transport := self._take(may_overload=False):
                return transport
            # A login that was denied is never tried again: a thousand hosts would lock the account.
            if self._failure is None or (
                self._failure.transient and time.monotonic() - self._failed_at > FAILURE_CACHE_SECONDS
            ):
                try:
                    transport = self._connect(attempt)
                except HostError as error:
                    timed_out = time.monotonic() >= attempt.deadline
                    detail = f"at the jump host {self.name}: {error.detail.replace('HOSTS', self.name)}"
                    self._failure = HostError(error.reason, detail, error.transient or timed_out)
                    self._failed_at = time.monotonic()
                else:
                    transport.set_keepalive(KEEPALIVE_SECONDS)
                    with self._counting:
                        self._users[transport] = 1
                    return transport
            if transport := self._take(may_overload=True):
                return transport
            raise HostError(self._failure.reason, self._failure.detail, self._failure.transient)
        finally:
            self._opening.release()

    def close(self) -> None:
        with self._counting:
            for transport in self._users:
                transport.close()
