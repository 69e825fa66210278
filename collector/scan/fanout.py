"""Run the transports' tasks side by side, each within its own deadline."""

import pkgutil
import queue
import resource
import threading
import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Mapping
from datetime import UTC, datetime

from collector.capture import Observation
from collector.inventory.model import Target
from collector.probe.options import Options
from collector.scan import BESIDE, TRANSPORTS
from collector.scan.attempt import Attempt
from collector.scan.transport import ScanSettings, Task, Transport

#: A task opens at most this many files at a time. The reserve is for the archive and other files.
FILES_PER_TASK, RESERVED_FILES = 8, 32
#: A task of another source has one connection, and mostly waits. This many run for each worker.
OTHERS_PER_WORKER = 4


class FanOut:
    def __init__(self, settings: ScanSettings, via: str | None = None) -> None:
        """`via` names a transport for all hosts, in place of each host's own."""
        self._settings, self._transports = settings, dict[str, Transport]()
        self._via = self._transport(via) if via else None

    def _transport(self, name: str) -> Transport:
        if (path := TRANSPORTS[name]) not in self._transports:
            self._transports[path] = pkgutil.resolve_name(path)(self._settings)
        return self._transports[path]

    def scan(
        self, targets: Iterable[Target], held: Mapping[str, Mapping[str, str]], log_cursors: Mapping[str, str]
    ) -> Generator[Observation, None, None]:
        """Yield each host's observation as it arrives. `held` has the section digests already stored."""

        def options(target: Target) -> Options:
            return target.options()._replace(
                held=dict(held[target.name]),
                log_cursor=log_cursors.get(target.name, ""),
                opt_in=list(self._settings.opt_in),
            )

        groups = defaultdict(list)
        for target in targets:
            groups[self._via or self._transport(target.transport)].append(target)
            for name in (name for setting, name in BESIDE.items() if getattr(target, setting)):
                groups[self._transport(name)].append(target)
        try:
            plans = [each for transport, own in groups.items() for each in transport.plan(own, options)]
            yield from (each for each in plans if isinstance(each, Observation))
            yield from _run([each for each in plans if isinstance(each, Task)], self._settings.workers)
        finally:
            for transport in groups:
                transport.close()


def _run(tasks: Iterable[Task], workers: int) -> Generator[Observation, None, None]:
    """Run the tasks in threads. The calling thread enforces the deadlines.

    A task can block where nothing can interrupt it, as in a DNS lookup. Its thread is then abandoned.
    """
    # Running out of file descriptors would be stored, and mailed, as the hosts' failures.
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    waiting: dict[str, deque[Task]] = defaultdict(deque)
    for task in tasks:
        waiting[task.source].append(task)
    max_tasks, max_others = workers, workers * OTHERS_PER_WORKER if any(waiting.keys()) else 0
    if files != resource.RLIM_INFINITY:
        max_others = min(max_others, max(1, files // 4))
        max_tasks = max(1, (files - RESERVED_FILES - max_others) // FILES_PER_TASK)
    running: dict[Attempt, set[str]] = {}  # The values are the hosts that have not answered yet.
    source_of: dict[Attempt, str] = {}
    events: queue.SimpleQueue[tuple[Attempt, Observation | Task | None]] = queue.SimpleQueue()

    def work(task: Task, attempt: Attempt) -> None:
        try:
            for event in task.run(attempt):
                events.put((attempt, event))
        finally:
            events.put((attempt, None))

    def has_room(task: Task) -> bool:
        alike = [names for attempt, names in running.items() if source_of[attempt] == task.source]
        if task.source:
            return len(alike) < max_others
        hosts = sum(len(names) or 1 for names in alike) + len(task.targets)
        return hosts <= workers and len(alike) < min(max_tasks, task.max_running)

    try:
        while any(waiting.values()) or running:
            for own in waiting.values():
                while own and has_room(own[0]):
                    task = own.popleft()
                    running[attempt := Attempt(task.seconds)] = {target.name for target in task.targets}
                    source_of[attempt] = task.source
                    threading.Thread(target=work, args=(task, attempt), daemon=True).start()
            soonest = min(running, key=lambda attempt: attempt.deadline)
            try:
                attempt, event = events.get(timeout=max(0, soonest.deadline - time.monotonic()))
            except queue.Empty:
                error, now = soonest.timed_out(), datetime.now(UTC)
                soonest.cancel()
                yield from (
                    Observation(host, now, error, source_of[soonest]) for host in running.pop(soonest)
                )
                continue
            if event is None or attempt not in running:
                running.pop(attempt, None)
            elif isinstance(event, Task):
                running[attempt] -= {target.name for target in event.targets}
                waiting[event.source].append(event)
            else:
                running[attempt].remove(event.host)
                yield event
    finally:
        for attempt in running:
            attempt.cancel()
