"""Run a program, with limits on its time and on the size of its output."""

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from typing import IO, Callable, List, Optional, Tuple

from .section import Section

#: A fixed PATH finds the same programs from cron, from a login and under sudo.
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
MAX_OUTPUT_BYTES = 1024 * 1024


def run(section: Section, key: str, arguments: List[str], seconds: float) -> Optional[str]:
    """Return a program's output. If it fails, return None and store the reason under `key`."""
    if section.root.swapped:
        section.skip(key, "commands are not run under a swapped root")
        return None
    try:
        return output_of(section, arguments, seconds).decode("utf-8", "backslashreplace")
    except CommandError as error:
        section.unread[key] = str(error)
        return None


class CommandError(Exception):
    """A program failed. The message has the form of an `unread` entry: "timeout: ..." or "error: ..."."""


def output_of(
    section: Section,
    arguments: List[str],
    seconds: float,
    script: bytes = b"",
    limit: int = MAX_OUTPUT_BYTES,
    path: str = PATH,
    take: Optional[Callable[[bytes], None]] = None,
    with_errors: bool = False,
) -> bytes:
    """Run a program with `script` as its input, and return its output. Raise CommandError if it fails.

    With `with_errors`, its stderr comes before the output. With `take`, the output is passed to that function
    as it arrives, and has no limit.
    """
    deadline = min(time.monotonic() + seconds, section.job.deadline - 0.1)
    try:
        child = subprocess.Popen(
            arguments,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd="/",
            env={"PATH": path, "LC_ALL": "C", "HOME": os.environ.get("HOME", "/")},
            start_new_session=True,  # The child gets no terminal to prompt on, and one group to kill.
        )
    except OSError as error:
        raise CommandError(f"error: cannot run {arguments[0]}: {error.strerror}") from error
    assert child.stdin and child.stdout and child.stderr
    threading.Thread(target=feed, args=(child.stdin, script), daemon=True).start()
    try:
        output, errors = _read_until_exit(section, child, deadline, limit, take)
    finally:
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        child.stdout.close()
        child.stderr.close()
    if child.returncode:
        message = errors.decode("utf-8", "replace").strip().rpartition("\n")[2]
        raise CommandError("error: " + (message[:200] or f"exit status {child.returncode}"))
    return errors + b"\n" + output if with_errors else output


def _read_until_exit(
    section: Section,
    child: "subprocess.Popen[bytes]",
    deadline: float,
    limit: int,
    take: Optional[Callable[[bytes], None]],
) -> Tuple[bytes, bytes]:
    """Return a child's stdout and stderr. Raise CommandError if it passes the deadline or the limit."""
    assert child.stdout and child.stderr
    printed = {child.stdout: bytearray(), child.stderr: bytearray()}
    open_pipes = list(printed)
    while True:
        section.still_waiting()
        has_exited = child.poll() is not None
        wait = 0.02 if open_pipes else 0.001
        # After the child exits, do not wait for more: a daemon that it started may hold the pipes.
        ready = select.select(open_pipes, [], [], 0 if has_exited else wait)[0]
        for pipe in ready:
            chunk = pipe.read(65536)
            if take and pipe is child.stdout:
                take(chunk)
            else:
                printed[pipe] += chunk
            if not chunk:
                open_pipes.remove(pipe)
        if sum(map(len, printed.values())) > limit:
            raise CommandError(f"error: it printed over {limit >> 10} KiB")
        if has_exited and not ready:
            return bytes(printed[child.stdout]), bytes(printed[child.stderr])
        if time.monotonic() > deadline:
            raise CommandError("timeout: it did not end in time")


def feed(pipe: IO[bytes], data: bytes) -> None:
    """Write all of `data` to a pipe and close it. A reader that has gone is not an error."""
    with contextlib.suppress(OSError), pipe:
        while data:
            data = data[pipe.write(data) :]
