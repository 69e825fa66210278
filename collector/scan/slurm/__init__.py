"""Probe hosts with srun. Idle nodes share a job. Each other node gets its own job, so it delays nobody."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial

from collector.capture import Observation
from collector.inventory.model import Target
from collector.probe.options import Options
from collector.scan.attempt import Attempt
from collector.scan.slurm import sinfo
from collector.scan.slurm.srun import GRACE_SECONDS, Allocation, Job, has_enough_memory
from collector.scan.transport import ScanSettings, Task, Transport

#: Jobs are kept small, because each node receives the stored section digests of all the job's nodes.
MAX_NODES_IN_JOB = 128
MAX_JOBS = 64


class Slurm(Transport):
    def __init__(self, settings: ScanSettings) -> None:
        self._job_size = min(settings.workers, MAX_NODES_IN_JOB)
        self._nodes, self._jobs = sinfo.nodes(), list[Job]()

    def plan(
        self, targets: Sequence[Target], options: Callable[[Target], Options]
    ) -> Iterator[Observation | Task]:
        """Yield a failure for each node that cannot run a job, and tasks for the others.

        Idle nodes with the same partition and settings share a job.
        """
        self._options = options
        groups = defaultdict(list)
        for target in targets:
            if error := sinfo.why_unavailable(self._nodes.get(target.name)):
                yield Observation(target.name, datetime.now(UTC), error)
            else:
                node = self._nodes[target.name]
                job_settings = node.partition, has_enough_memory(node), target.python, target.timeout
                groups[job_settings if node.state == "idle" else target.name].append(target)
        for group in groups.values():
            allocation = Allocation.WHOLE if self._nodes[group[0].name].state == "idle" else Allocation.SHARE
            for start in range(0, len(group), self._job_size):
                yield self._task(group[start : start + self._job_size], allocation)

    def _task(self, targets: Sequence[Target], allocation: Allocation) -> Task:
        """Return a task that runs one srun on these nodes."""
        job = Job(targets, self._nodes[targets[0].name], allocation, self._options)
        self._jobs.append(job)
        # The job enforces its own timeout. The task's longer one covers an srun that cannot be killed.
        return Task(targets, partial(self._run, job), targets[0].timeout + 10 * GRACE_SECONDS, MAX_JOBS)

    def _run(self, job: Job, attempt: Attempt) -> Iterator[Observation | Task]:
        """Run a job.

        Yield its observations, a new task for each node to retry, and the other nodes' failures.
        """
        yield from job.run(attempt)
        # A job is refused if one node was taken meanwhile, or if the site limits a job's size.
        allocation = Allocation.SHARE if job.was_refused else Allocation.AGAIN
        yield from (self._task([target], allocation) for target in job.to_retry())
        yield from job.failures()

    def close(self) -> None:
        """Wait briefly for each srun to end, so that its job is cancelled before inv exits."""
        for job in self._jobs:
            job.is_idle.wait(2 * GRACE_SECONDS)
