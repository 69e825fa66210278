"""Run the probe on this machine, in a child, so that a hung read cannot hold the collector."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable

from collector.transport.attempt import Attempt, no_answer, read_answer

# `module load rocm` sets these. A scan by hand must see what cron sees, as it would over SSH.
SHELL_VARIABLES = ("ROCM_PATH", "ROCM_VER")


def run(script: Callable[[], str], attempt: Attempt) -> bytes:
    attempt.stage = "running the probe"
    child = subprocess.Popen(
        [sys.executable, "-IBS", "-"],
        env={name: value for name, value in os.environ.items() if name not in SHELL_VARIABLES},
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,  # Or Ctrl-C would reach it, and be stored as the host's failure.
    )
    stdin, stdout, stderr = child.stdin, child.stdout, child.stderr
    assert stdin and stdout and stderr
    try:
        with stdout, stderr, attempt.interrupted_by(child.kill):
            with contextlib.suppress(BrokenPipeError), stdin:
                stdin.write(script().encode())
            answer = read_answer(stdout.read)
            if answer is None:
                errors = stderr.read()
                raise no_answer(child.wait(), errors)
            return answer
    finally:
        child.kill()
        # A child stuck in the kernel cannot be killed, so nothing may wait for it.
        threading.Thread(target=child.wait, daemon=True).start()
