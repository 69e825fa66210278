"""Call a vendor's library in a child process with a timeout, since a faulty GPU can hang or crash it."""

import contextlib
import ctypes
import json
import os
import posixpath
import re
import select
import signal
import threading
import time
import warnings
from typing import Callable, List, Optional, Tuple

from .host import ROCM, ROCM_CORE_FOLDER, VISIBILITY_VARIABLES, core_release
from .section import Section

MAX_CALL_SECONDS = 20.0
MAX_OUTPUT_BYTES = 4 * 1024 * 1024
DONE = b'["done", "", ""]\n'


class Report:
    """The child's end of the pipe. Each value is sent at once, and so outlives a later crash."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def value(self, call: str, value: object) -> None:
        """Report a value that goes into the section."""
        self.send("files", call, str(value))

    def volatile(self, call: str, value: object) -> None:
        """Report a value that goes into the readings."""
        self.send("readings", call, str(value))

    def failed(self, call: str, why: str) -> None:
        """Report that a call failed."""
        self.send("unread", call, "error: " + why)

    def send(self, where: str, call: str, text: str) -> None:
        os.write(self._descriptor, json.dumps([where, call, text]).encode() + b"\n")


class CallError(Exception):
    """A call has failed that the later calls depend on."""


Query = Callable[[ctypes.CDLL, Report], None]


def call_library(
    section: Section, key: str, file_names: List[str], query: Query, seconds: Optional[float] = None
) -> None:
    """Load a vendor's library in a child process, run `query` on it, and store the answers in the section.

    `key` is the library's short name, such as "nvml", under which the inventory may give its path. Otherwise
    `file_names` are searched for. A hang or a crash is recorded in the section.
    """
    given = section.job.options.libraries.get(key)
    if not given and section.root.swapped:
        section.absent_because = "libraries are not loaded under a swapped root"
        return
    prefixes = [] if given or key == "nvml" else _rocm_prefixes(section)
    in_rocm = [f"{prefix}/lib/{name}" for prefix in prefixes for name in file_names]
    # Use only part of the remaining time, so that a hang leaves time for the later sections.
    left = section.job.deadline - time.monotonic()
    seconds = min(seconds, left * 0.75) if seconds else min(MAX_CALL_SECONDS, left / 2)
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Forking beside threads is safe for what the child does.
        pid = os.fork()
    if pid == 0:
        try:
            _run_in_child([given] if given else in_rocm + file_names, query, Report(writer), seconds)
        finally:
            os._exit(0)
    os.close(writer)
    try:
        _read_reports(section, reader, pid, seconds)
    finally:
        os.close(reader)


def _rocm_prefixes(section: Section) -> List[str]:
    """Return the folders in which ROCm may be installed, the preferred one first."""
    prefixes = [os.environ.get("PAPI_ROCM_ROOT"), os.environ.get("ROCM_PATH"), ROCM]
    # Without the package amdrocm-core, no link in /opt/rocm leads to a release.
    names = [name for name in section.names(ROCM) or [] if re.fullmatch(ROCM_CORE_FOLDER, name)]
    prefixes += [f"{ROCM}/{name}" for name in sorted(names, key=core_release, reverse=True)]
    return [prefix for prefix in prefixes if prefix]


def _run_in_child(paths: List[str], query: Query, report: Report, seconds: float) -> None:
    """Load the library and run `query`, with its output silenced and all GPUs visible."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(int(seconds) + 2)  # The alarm ends the child even if the probe is killed first.
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):  # The library's output must not get into the probe's.
        os.dup2(null, descriptor)
    for name in VISIBILITY_VARIABLES:  # These variables would hide GPUs from the library.
        os.environ.pop(name, None)
    try:
        library = _load(paths)
        if library:
            query(library, report)
        else:
            report.send("absent", "", posixpath.basename(paths[-1]) + " is not installed")
    except (CallError, AttributeError) as error:  # AttributeError means a missing function.
        report.failed("/", str(error))
    report.send("done", "", "")


def _load(paths: List[str]) -> Optional[ctypes.CDLL]:
    """Load the first of these libraries that exists, or return None if none does."""
    for path in paths:
        try:
            return ctypes.CDLL(path)
        except OSError as error:
            # Any other error means that the library exists, but is broken or lacks a dependency.
            if not str(error).startswith(path + ": cannot open shared object file: No such"):
                raise CallError(str(error)) from error
    return None


def _read_reports(section: Section, reader: int, pid: int, seconds: float) -> None:
    """Fill the section with the child's reports. If the child hangs or crashes, record that too."""
    output, is_closed = _read_pipe(section, reader, seconds)
    for line in output.split(b"\n")[:-1]:
        where, call, text = json.loads(line.decode())
        if where == "absent":
            section.absent_because = text
        elif where != "done":
            getattr(section, where)[call] = text
    if output.endswith(DONE):
        # The child takes a while to release the GPUs, so reap it in the background.
        threading.Thread(target=os.waitpid, args=(pid, 0), daemon=True).start()
    elif is_closed:
        section.unread["/"] = f"error: the library {_reap(pid)}"
    else:
        os.kill(pid, signal.SIGKILL)
        _reap(pid)
        section.unread["/"] = "timeout: the library did not answer"


def _read_pipe(section: Section, reader: int, seconds: float) -> Tuple[bytes, bool]:
    """Return what the child writes until it is done or the time is up, and whether it closed the pipe."""
    deadline = time.monotonic() + seconds
    output = b""
    while time.monotonic() < deadline and len(output) < MAX_OUTPUT_BYTES and not output.endswith(DONE):
        section.still_waiting()
        if select.select([reader], [], [], 0.05)[0]:
            chunk = os.read(reader, 65536)
            if not chunk:
                return output, True
            output += chunk
    return output, False


def _reap(pid: int) -> str:
    """Wait for the child, and return how it ended.

    The wait is short, as one stuck in the kernel never ends.
    """
    for _ in range(20):
        with contextlib.suppress(ChildProcessError):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended and os.WIFSIGNALED(status):
                return f"crashed with signal {os.WTERMSIG(status)}"
            if ended:
                break
        time.sleep(0.005)
    return "ended its process"
