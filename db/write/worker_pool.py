"""Spread pure work over this machine's cores, which threads cannot use.

The helpers are plain children that read and write pickles. Those of multiprocessing will not do: a fork
is unsafe among a scan's threads, and a spawned one imports whatever the current folder has.
"""

import atexit
import contextlib
import gc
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

#: Less work than this is done sooner than a process starts.
MIN_ITEMS = 16
#: Beyond this, the one process that reads and writes the archive is the limit.
MAX_PROCESSES = 6

_helpers: list[subprocess.Popen[bytes]] = []
_turn = threading.Lock()


def spread(work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
    """The same as `work(items)`, for a function that treats each item by itself."""
    if len(items) >= MIN_ITEMS and _processes() > 1:
        size = math.ceil(len(items) / _processes())
        # A helper was killed or met an error, or this user may have no more processes. That only costs time.
        with _turn, contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            return _by_helpers(work, [items[start : start + size] for start in range(0, len(items), size)])
    return work(items)


def _processes() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, MAX_PROCESSES)


def _by_helpers(work: Callable[[Sequence[T]], list[R]], shares: Sequence[Sequence[T]]) -> list[R]:
    try:
        while len(_helpers) < len(shares):
            _helpers.append(_start())
        answers = []
        for helper, share in zip(_helpers, shares, strict=False):
            assert helper.stdin and helper.stdout
            helper.stdin.write(pickle.dumps((work, share)))
            helper.stdin.flush()
            answers.append(helper.stdout)
        return [result for answer in answers for result in pickle.load(answer)]
    except BaseException:
        dismiss()  # Or an answer that is still to come would be taken for the next one.
        raise


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-c", "from db.write.worker_pool import serve; serve()"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is for the parent, which still has hosts to store.
    )


def serve() -> None:
    """A helper's life. It ends with its input, and so with its parent, however that ends."""
    gc.set_threshold(200_000)  # Records make many objects and little garbage.
    with contextlib.suppress(EOFError):
        while True:
            work, share = pickle.load(sys.stdin.buffer)
            sys.stdout.buffer.write(pickle.dumps(work(share)))
            sys.stdout.buffer.flush()


@atexit.register
def dismiss() -> None:
    while _helpers:
        with contextlib.suppress(BrokenPipeError), _helpers.pop() as helper:
            helper.kill()
