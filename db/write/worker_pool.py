"""Spread pure work over this machine's cores. With two cores, storing a rollout takes 60% of the time.

The workers are plain child processes that read and write pickles. A fork is unsafe among a scan's threads.
multiprocessing and loky are unsafe too, since their processes run any pickle.py in the current folder.
"""

import atexit
import contextlib
import gc
import logging
import math
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

#: Fewer items than this take less time than starting a process does.
MIN_ITEMS = 16
#: More workers would only wait for the one process that reads and writes the archive.
MAX_PROCESSES = 6

_workers: list[subprocess.Popen[bytes]] = []
_lock = threading.Lock()

_log = logging.getLogger(__name__)


def spread(work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
    """Return `work(items)`, computed on several cores. `work` must treat each item by itself."""
    if len(items) < MIN_ITEMS or _processes() == 1:
        return work(items)
    size = math.ceil(len(items) / _processes())
    shares = [items[start : start + size] for start in range(0, len(items), size)]
    try:
        with _lock:
            return _by_workers(work, shares)
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        _log.warning(
            "a worker process died or could not start (%r), so this process does its work, more slowly."
            " Nothing is lost. If this happens again, check the machine's free memory and process limits",
            error,
        )
        return work(items)


def _processes() -> int:
    """Return how many workers to use: one for each core that this process may run on, up to a limit."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, MAX_PROCESSES)


def _by_workers(work: Callable[[Sequence[T]], list[R]], shares: Sequence[Sequence[T]]) -> list[R]:
    """Run `work` on each list of items in a separate worker process, and return all results in order."""
    try:
        while len(_workers) < len(shares):
            _workers.append(_start())
        answers = []
        for process, share in zip(_workers, shares, strict=False):
            assert process.stdin and process.stdout
            process.stdin.write(pickle.dumps((work, share)))
            process.stdin.flush()
            answers.append(process.stdout)
        return [result for answer in answers for result in pickle.load(answer)]
    except BaseException:
        stop()  # Otherwise an answer that is still to come would be taken for the next one.
        raise


def _start() -> subprocess.Popen[bytes]:
    """Start a worker process, which reads its work from stdin and writes the results to stdout."""
    return subprocess.Popen(
        [sys.executable, "-P", "-c", "from db.write.worker_pool import serve; serve()"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is for the parent, which still has hosts to store.
    )


def serve() -> None:
    """Run as a worker: do each share of work that arrives on stdin.

    It ends when its input closes, and so even if its parent is killed.
    """
    gc.set_threshold(200_000)  # Records make many objects and little garbage.
    with contextlib.suppress(EOFError):
        while True:
            work, share = pickle.load(sys.stdin.buffer)
            sys.stdout.buffer.write(pickle.dumps(work(share)))
            sys.stdout.buffer.flush()


@atexit.register
def stop() -> None:
    """End all workers."""
    while _workers:
        with contextlib.suppress(BrokenPipeError), _workers.pop() as process:
            process.kill()
