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
#: A task for another source, such as a BMC, has one connection and mostly waits. This many of them run for
#: each worker.
OTHERS_PER_WORKER = 4


class FanOut:
    """Scans many hosts at once, each with its transport."""

    def __init__(self, settings: ScanSettings, via: str | None = None) -> None:
        """Prepare a scan. `via` names a transport to use for all hosts, in place of each host's own."""
        self._settings, self._transports = settings, dict[str, Transport]()
        self._via = self._transport(via) if via else None

    def _transport(self, name: str) -> Transport:
        """Return the transport with this name, and create it on first use."""
        if (path := TRANSPORTS[name]) not in self._transports:
            self._transports[path] = pkgutil.resolve_name(path)(self._settings)
        return self._transports[path]

    def scan(
        self,
        targets: Iterable[Target],
        stored_digests: Mapping[str, Mapping[str, str]],
        log_cursors: Mapping[str, str],
    ) -> Generator[Observation, None, None]:
        """Yield each host's observation as it arrives. `stored_digests` has each host's stored sections."""

        def options(target: Target) -> Options:
            """Return the probe's options for a host, with what the archive already has from it."""
            return target.options()._replace(
                stored_digests=dict(stored_digests[target.name]),
                log_cursor=log_cursors.get(target.name, ""),
                opt_in=list(self._settings.opt_in),
            )

        targets_by_transport = self._by_transport(targets)
        try:
            planned: list[Observation | Task] = []
            for transport, transport_targets in targets_by_transport.items():
                planned += transport.plan(transport_targets, options)
            # A transport may know without trying that a host cannot be reached.
            yield from (item for item in planned if isinstance(item, Observation))
            tasks = [item for item in planned if isinstance(item, Task)]
            yield from _Runner(tasks, self._settings.workers).run()
        finally:
            for transport in targets_by_transport:
                transport.close()

    def _by_transport(self, targets: Iterable[Target]) -> dict[Transport, list[Target]]:
        """Group the targets by transport. A host that has a BMC is in two groups."""
        groups = defaultdict(list)
        for target in targets:
            groups[self._via or self._transport(target.transport)].append(target)
            for setting, name in BESIDE.items():
                if getattr(target, setting):
                    groups[self._transport(name)].append(target)
        return groups


class _Runner:
    """Runs tasks in threads. The thread that calls `run` enforces their deadlines.

    A task can block where nothing can interrupt it, as in a DNS lookup. Its thread is then abandoned.
    """

    def __init__(self, tasks: Iterable[Task], workers: int) -> None:
        """Queue the tasks by source, such as the probe or BMCs, and work out how many may run at once."""
        self._workers = workers
        #: The tasks that have not started, by source. The probe's source is "".
        self._waiting: dict[str, deque[Task]] = defaultdict(deque)
        for task in tasks:
            self._waiting[task.source].append(task)
        has_other_sources = any(self._waiting.keys())
        self._max_probe_tasks, self._max_other_tasks = _task_limits(workers, has_other_sources)
        #: For each running attempt, the hosts that have not answered yet.
        self._running: dict[Attempt, set[str]] = {}
        self._source_of: dict[Attempt, str] = {}
        #: What the threads produce: an observation, a further task, or None when a task ends.
        self._events: queue.SimpleQueue[tuple[Attempt, Observation | Task | None]] = queue.SimpleQueue()

    def run(self) -> Generator[Observation, None, None]:
        """Yield the observations as they arrive, until all tasks have ended or timed out."""
        try:
            while any(self._waiting.values()) or self._running:
                self._start_tasks()
                soonest = min(self._running, key=lambda attempt: attempt.deadline)
                try:
                    attempt, event = self._events.get(timeout=max(0, soonest.deadline - time.monotonic()))
                except queue.Empty:
                    yield from self._time_out(soonest)
                    continue
                if event is None or attempt not in self._running:
                    self._running.pop(attempt, None)
                elif isinstance(event, Task):
                    self._running[attempt] -= {target.name for target in event.targets}
                    self._waiting[event.source].append(event)
                else:
                    self._running[attempt].remove(event.host)
                    yield event
        finally:
            for attempt in self._running:
                attempt.cancel()

    def _start_tasks(self) -> None:
        """Start as many of the waiting tasks as the limits allow."""
        for tasks in self._waiting.values():
            while tasks and self._has_room(tasks[0]):
                task = tasks.popleft()
                attempt = Attempt(task.seconds)
                self._running[attempt] = {target.name for target in task.targets}
                self._source_of[attempt] = task.source
                threading.Thread(target=self._work, args=(task, attempt), daemon=True).start()

    def _has_room(self, task: Task) -> bool:
        """Return whether a task can start now, beside the running tasks of the same source."""
        running = [
            hosts for attempt, hosts in self._running.items() if self._source_of[attempt] == task.source
        ]
        if task.source:
            return len(running) < self._max_other_tasks
        host_count = sum(len(hosts) or 1 for hosts in running) + len(task.targets)
        return host_count <= self._workers and len(running) < min(self._max_probe_tasks, task.max_running)

    def _work(self, task: Task, attempt: Attempt) -> None:
        """Run a task in this thread, and pass what it produces to the thread that called `run`."""
        try:
            for event in task.run(attempt):
                self._events.put((attempt, event))
        finally:
            self._events.put((attempt, None))

    def _time_out(self, attempt: Attempt) -> list[Observation]:
        """Cancel an attempt, and return a failure for each of its hosts that has not answered."""
        error, now = attempt.timed_out(), datetime.now(UTC)
        attempt.cancel()
        return [
            Observation(host, now, error, self._source_of[attempt]) for host in self._running.pop(attempt)
        ]


def _task_limits(workers: int, has_other_sources: bool) -> tuple[int, int]:
    """Return how many tasks may run at once for the probe, and how many for each other source.

    The limits keep within the number of files that may be open. Running out of file descriptors would be
    stored, and mailed, as the hosts' failures.
    """
    max_other_tasks = workers * OTHERS_PER_WORKER if has_other_sources else 0
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return workers, max_other_tasks
    max_other_tasks = min(max_other_tasks, max(1, files // 4))
    return max(1, (files - RESERVED_FILES - max_other_tasks) // FILES_PER_TASK), max_other_tasks
