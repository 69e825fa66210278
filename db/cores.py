"""Spread pure work over this machine's cores, which threads cannot use."""

import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor
from functools import cache
from typing import TypeVar

from db.bulk import batches

T = TypeVar("T")
R = TypeVar("R")

#: Less work than this is done sooner than a process starts.
MIN_ITEMS = 16
#: Beyond this, the one process that reads and writes the archive is the limit.
MAX_PROCESSES = 6


def spread(work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
    """The same as `work(items)`, for a function that treats each item by itself."""
    if len(items) >= MIN_ITEMS and _processes() > 1:
        shares = batches(items, -(-len(items) // _processes()))
        try:
            return [result for share in _pool().map(work, shares) for result in share]
        except (BrokenExecutor, OSError, NotImplementedError):
            pass  # One was killed, or this user may not have processes or semaphores. That only costs time.
    return work(items)


def _processes() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, MAX_PROCESSES)


@cache
def _pool() -> Executor:
    # Slow to import. They are not forked, since a scan has threads and holds locks.
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    return ProcessPoolExecutor(_processes(), get_context("spawn"), _serve)


def _serve() -> None:
    """A helper ends with its parent, however that ends, and leaves Ctrl-C to it."""
    from multiprocessing import parent_process

    def follow() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()
