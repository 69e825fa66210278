"""One task's deadline and current stage. Another thread can cancel the attempt at its deadline."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from collector.errors import HostError, Reason


class Attempt:
    """The deadline and the current stage of one running task."""

    def __init__(self, seconds: float) -> None:
        """Start an attempt to reach a host, which must end within `seconds`."""
        self.seconds = seconds
        self.deadline = time.monotonic() + seconds
        self.enter("starting")
        self._lock = threading.Lock()
        self._cancelled = threading.Event()
        self._interrupts: list[Callable[[], object]] = []

    def enter(self, stage: str, if_stuck: Reason = Reason.TIMEOUT) -> None:
        """Set the current stage, worded to follow "timed out while", and the reason for a timeout in it."""
        self.stage, self._if_stuck = stage, if_stuck

    def remaining(self) -> float:
        """Return the seconds until the deadline.

        Raise HostError if it has passed, or the task is cancelled.
        """
        left = self.deadline - time.monotonic()
        if left <= 0 or self._cancelled.is_set():
            raise self.timed_out()
        return left

    def timed_out(self) -> HostError:
        """Return the error for a timeout in the current stage."""
        return HostError(self._if_stuck, f"timed out after {self.seconds:g} s while {self.stage}")

    def pause(self, seconds: float) -> bool:
        """Sleep, and return True. Return False if cancelled, or at once if too little time would be left."""
        return time.monotonic() + 2 * seconds < self.deadline and not self._cancelled.wait(seconds)

    @contextlib.contextmanager
    def interrupted_by(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Register the function that `cancel` calls to interrupt a blocking call inside the block."""
        with self._lock:
            self._interrupts.append(interrupt)
        try:
            self.remaining()
            yield
        finally:
            with self._lock:
                self._interrupts.remove(interrupt)

    def cancel(self) -> None:
        """Mark the attempt as cancelled, and interrupt any call that it is blocked in."""
        with self._lock:
            self._cancelled.set()
            for interrupt in self._interrupts:
                with contextlib.suppress(OSError, EOFError, ValueError, RuntimeError):
                    interrupt()
