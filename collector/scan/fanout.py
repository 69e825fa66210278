"""Probe many hosts at once, each within its own deadline."""

import queue
import random
import resource
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from collector import capture
from collector.capture import Capture, CaptureError
from collector.errors import HostError, Reason
from collector.inventory.model import Target
from collector.probe import sudo
from collector.scan import local
from collector.scan.attempt import Attempt
from collector.scan.script import probe_script
from collector.scan.ssh import Ssh

#: The part of a host's remaining time that its probe may use. The rest is for answering.
PROBE_SHARE = 0.75

#: The pause before the first retry, and how much longer each later one is.
FIRST_PAUSE_SECONDS, BACKOFF = 1.0, 3

#: The most that one host holds open at a time, and what is kept back for the archive and the like.
FILES_PER_HOST = 8
FILES_KEPT_BACK = 32


@dataclass(frozen=True)
class Result:
    host: str
    at: datetime
    outcome: Capture | HostError

    @property
    def sudo_refusal(self) -> str | None:
        status = self.outcome.readings.get(sudo.STATUS) if isinstance(self.outcome, Capture) else None
        return None if status == "ok" else status


def fan_out(
    targets: Iterable[Target],
    held: Mapping[str, Mapping[str, str]],
    workers: int,
    ssh: Ssh,
    opt_in: Sequence[str] = (),
) -> Generator[Result, None, None]:
    """Yield each host's result as it arrives. `held` has the digests that each host need not send.

    This thread keeps the deadlines, since a worker can be stuck where nothing wakes it, as in a DNS
    lookup. Such a worker is left behind, and its place goes to the next host.
    """
    workers = min(workers, _affordable_workers())
    waiting = deque(targets)
    running: dict[str, Attempt] = {}
    finished: queue.SimpleQueue[Result] = queue.SimpleQueue()

    def work(target: Target, digests: Mapping[str, str], attempt: Attempt) -> None:
        outcome = _probe(ssh, target, digests, opt_in, attempt)
        for retry in range(target.retries):
            # With jitter, or all that one sshd has dropped would come back at once.
            pause = FIRST_PAUSE_SECONDS * BACKOFF**retry * random.uniform(0.5, 1)
            if not (isinstance(outcome, HostError) and outcome.transient and attempt.pause(pause)):
                break
            outcome = _probe(ssh, target, digests, opt_in, attempt)
        finished.put(Result(target.name, datetime.now(UTC), outcome))

    try:
        while waiting or running:
            while waiting and len(running) < workers:
                target = waiting.popleft()
                digests = held[target.name]
                attempt = running[target.name] = Attempt(target.timeout)
                threading.Thread(target=work, args=(target, digests, attempt), daemon=True).start()
            name, soonest = min(running.items(), key=lambda item: item[1].deadline)
            try:
                result = finished.get(timeout=max(0, soonest.deadline - time.monotonic()))
            except queue.Empty:
                result = Result(name, datetime.now(UTC), soonest.timed_out())
                soonest.cancel()
            if running.pop(result.host, None):
                yield result
    finally:
        for attempt in running.values():
            attempt.cancel()
        ssh.close()


def _affordable_workers() -> int:
    """Running out of file descriptors would be stored, and mailed, as the hosts' failures."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return (
        sys.maxsize
        if limit == resource.RLIM_INFINITY
        else max(1, (limit - FILES_KEPT_BACK) // FILES_PER_HOST)
    )


def _probe(
    ssh: Ssh, target: Target, held: Mapping[str, str], opt_in: Sequence[str], attempt: Attempt
) -> Capture | HostError:
    def script() -> str:
        seconds = attempt.remaining() * PROBE_SHARE
        return probe_script(target.options()._replace(seconds=seconds, held=dict(held), opt_in=list(opt_in)))

    try:
        answer = (
            local.run(target, script, attempt)
            if target.transport == "local"
            else ssh.run(target, script, attempt)
        )
        return capture.from_answer(answer, held)
    except HostError as error:
        failure = error
    except CaptureError as error:
        failure = HostError(Reason.BAD_ANSWER, str(error))
    except Exception as error:  # noqa: BLE001 - whatever one host provokes must not cost the others
        failure = HostError(Reason.CONNECTION, f"failed while {attempt.stage}: {error!r}")
    # Whatever breaks once time is up does so because time is up.
    return attempt.timed_out() if time.monotonic() >= attempt.deadline else failure
