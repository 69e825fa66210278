"""One try at one host, which another thread can end at its deadline."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from collector.errors import HostError, Reason
from collector.probe.wire import BEGIN, END

MAX_ANSWER_BYTES = 16 * 1024 * 1024
NO_PYTHON_STATUS = 127


class Attempt:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.deadline = time.monotonic() + seconds
        #: What it is doing now, worded to follow "timed out while".
        self.stage = "starting"
        self._lock = threading.Lock()
        self._cancelled = False
        self._interrupt: Callable[[], object] | None = None

    def remaining(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0 or self._cancelled:
            raise self.timed_out()
        return left

    def timed_out(self) -> HostError:
        return HostError(Reason.TIMEOUT, f"timed out after {self.seconds:g} s while {self.stage}")

    @contextlib.contextmanager
    def interrupted_by(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Name the call that wakes this attempt from whatever it waits for inside the block."""
        with self._lock:
            self._interrupt = interrupt
        try:
            self.remaining()
            yield
        finally:
            with self._lock:
                self._interrupt = None

    def cancel(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._cancelled = True
            if self._interrupt:
                self._interrupt()


def read_answer(receive: Callable[[int], bytes]) -> bytes | None:
    """Read until the frame ends, not until the stream does: a probe stuck in the kernel never exits.

    None if the stream ends with no frame at all.
    """
    output = bytearray()
    while chunk := receive(65536):
        output += chunk
        if len(output) > MAX_ANSWER_BYTES:
            raise HostError(Reason.BAD_ANSWER, f"the answer is over {MAX_ANSWER_BYTES >> 20} MiB")
        if END in output[-len(chunk) - len(END) :] and output.rfind(END) > output.rfind(BEGIN) >= 0:
            return bytes(output)
    if BEGIN in output:
        raise HostError(Reason.BAD_ANSWER, "the answer is cut off")
    return None


def no_answer(status: int, errors: bytes) -> HostError:
    """Explain a probe that ended without an answer, by its last words."""
    last_line = errors.decode("utf-8", "replace").strip().rpartition("\n")[2]
    if status == NO_PYTHON_STATUS:
        return HostError(Reason.NO_PYTHON, "no python3 on the host; the probe needs Python 3.6 or later")
    return HostError(Reason.PROBE, f"the probe gave no answer: {last_line or f'exit status {status}'}")
