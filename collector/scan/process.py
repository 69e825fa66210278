"""A local child process that cannot prompt, and is killed when its attempt ends."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from collector.probe.command import feed
from collector.scan import remote
from collector.scan.attempt import Attempt

MAX_ERROR_BYTES = 16 * 1024


class ChildProcess:
    def __init__(
        self, arguments: Sequence[str], environment: Mapping[str, str], stdio: int = subprocess.PIPE
    ) -> None:
        """Start the child. `stdio` is its standard input and output: pipes, or a file descriptor."""
        self._process = subprocess.Popen(
            arguments,
            env={**environment, "SSH_ASKPASS_REQUIRE": "never", "DISPLAY": ""},
            bufsize=0,
            stdin=stdio,
            stdout=stdio,
            stderr=subprocess.PIPE,
            # The child gets no terminal to prompt on, and no Ctrl-C, which would look like a host's failure.
            start_new_session=True,
        )
        self._errors = b""
        self._error_reader = threading.Thread(target=self._read_errors, daemon=True)
        self._error_reader.start()

    def _read_errors(self) -> None:
        """Read the child's stderr until it closes, and keep only the last part."""
        assert self._process.stderr
        with self._process.stderr as stderr:
            while chunk := stderr.read(4096):
                self._errors = (self._errors + chunk)[-MAX_ERROR_BYTES:]

    def errors(self) -> bytes:
        """Return the last part of what the child wrote to stderr."""
        self._error_reader.join(0.5)
        return self._errors

    def communicate(
        self, script: str, attempt: Attempt, started: Callable[[], object] = lambda: None
    ) -> bytes:
        """Send the script to the child, and read its output until the probe's answer is complete."""
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        threading.Thread(target=feed, args=(stdin, script.encode()), daemon=True).start()
        with stdout, attempt.interrupted_by(self.kill):
            return remote.read(stdout.read, attempt, started)

    def status(self, attempt: Attempt) -> int:
        """Wait for the child to end, and return its exit status."""
        with attempt.interrupted_by(self.kill):
            return self._process.wait()

    def kill(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        # A child stuck in the kernel cannot be killed, so nothing may wait for it.
        threading.Thread(target=self._process.wait, daemon=True).start()
