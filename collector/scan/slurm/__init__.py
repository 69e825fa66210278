"""Probe hosts with srun. Idle nodes share a job; any other gets its own, so that it holds none back."""

import queue
from collections import deque
from collections.abc import Generator, Iterable, Mapping, Sequence
from datetime import UTC, datetime

from collector.inventory.model import Target
from collector.scan.fanout import Result
from collector.scan.slurm.sinfo import Node, obstacle_of
from collector.scan.slurm.srun import GRACE_SECONDS, Allocation, Job, has_room

#: Every node of a job is sent the held digests of all of them.
MAX_NODES_IN_JOB = 128
MAX_JOBS = 64


def fan_out(
    targets: Iterable[Target],
    held: Mapping[str, Mapping[str, str]],
    workers: int,
    cluster: Mapping[str, Node],
    opt_in: Sequence[str] = (),
) -> Generator[Result, None, None]:
    """Yield each host's result as it arrives. `held` has the digests that each host need not send."""
    alike: dict[object, list[Target]] = {}
    for target in targets:
        if obstacle := obstacle_of(cluster.get(target.name)):
            yield Result(target.name, datetime.now(UTC), obstacle)
        else:
            node = cluster[target.name]
            kind = node.partition, has_room(node), target.python, target.timeout
            alike.setdefault(kind if node.state == "idle" else target.name, []).append(target)
    size = min(workers, MAX_NODES_IN_JOB)
    waiting = deque(
        (
            group[start : start + size],
            Allocation.WHOLE if cluster[group[0].name].state == "idle" else Allocation.SHARE,
        )
        for group in alike.values()
        for start in range(0, len(group), size)
    )
    running: set[Job] = set()
    events: queue.SimpleQueue[Result | Job] = queue.SimpleQueue()
    try:
        while waiting or running:
            while (
                waiting
                and len(running) < MAX_JOBS
                and sum(len(job.targets) for job in running) + len(waiting[0][0]) <= workers
            ):
                batch, allocation = waiting.popleft()
                digests = {target.name: held[target.name] for target in batch}
                job = Job(batch, cluster[batch[0].name], allocation, digests, opt_in, events.put)
                running.add(job)
                job.thread.start()
            event = events.get()
            if isinstance(event, Result):
                yield event
                continue
            running.remove(event)
            # Refused: one node was taken meanwhile, or the site limits a job's size.
            allocation = Allocation.SHARE if event.was_refused else Allocation.AGAIN
            waiting.extend(([target], allocation) for target in event.let_down())
            yield from event.failures()
    finally:
        for job in running:
            job.stop()
        for job in running:
            if job.thread.is_alive():
                job.thread.join(2 * GRACE_SECONDS)
