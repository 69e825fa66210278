"""Run a program, and say what it cost."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

INV = (sys.executable, "-m", "inv")

# As an installer would. Under PYTHONDONTWRITEBYTECODE, each run would compile them again.
for package in ("collector", "db", "migrations", "reports", "inv"):
    compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)


class Cost(NamedTuple):
    seconds: float
    #: Its own and its children's, and so not that of the lab's sshd.
    cpu_seconds: float
    peak_mb: float


def cost(command: Sequence[object], fine: Sequence[int] = (0,), **options: Any) -> Cost:
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": errors} | options
        process = subprocess.Popen(list(map(str, command)), **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in fine:
            errors.seek(0)
            sys.exit(f"{command} exited {process.returncode}: {errors.read()[-2000:].decode()}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*(sorted(column)[len(costs) // 2] for column in zip(*costs, strict=True)))
