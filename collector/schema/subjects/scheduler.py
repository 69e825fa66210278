"""What Slurm or Kubernetes reports about a node. All fields are readings, so their changes are not drift."""

from typing import ClassVar

from collector.schema.facts import Absent, reading
from collector.schema.records import Record, Ref, Snapshot, record

IN_SERVICE, DRAINING, DRAINED, DOWN = "in service", "draining", "drained", "down"


@record
class Scheduler(Record):
    subject: ClassVar = "scheduler"
    table: ClassVar = "schedulers"
    quiet: ClassVar = True
    among_peers: ClassVar = False

    name: str | None = reading("slurm or kubernetes", "*/name", choices=("slurm", "kubernetes"))
    node: str | None = reading("The scheduler's name for the host", "*/name")
    state: str | None = reading(
        f"{IN_SERVICE} if it takes jobs, busy or not; else {DRAINING}, {DRAINED} or {DOWN}",
        "slurm/state*; kubernetes/unschedulable; kubernetes/Ready",
        choices=(IN_SERVICE, DRAINING, DRAINED, DOWN),
    )
    reason: str | Absent | None = reading(
        "Why the node takes no jobs", "slurm/reason; kubernetes/unschedulable; kubernetes/Ready"
    )
    gpus: int | None = reading(
        "GPUs, partitions and MIG devices that the scheduler offers",
        "slurm/gres; kubernetes/allocatable/*; kubernetes/labels/*",
        formula="a device that is shared counts once",
    )
    gpus_withheld: int | None = reading(
        "GPUs that Kubernetes knows of, but does not offer",
        "kubernetes/capacity/*; kubernetes/allocatable/*",
        formula="capacity less allocatable; one replica counts as its device",
    )
    sliced: bool | None = reading(
        "Whether the scheduler lists MIG devices",
        "slurm/gres; kubernetes/capacity/*; kubernetes/labels/*",
        detail=True,
    )
    replicas: int | None = reading(
        "How many times each GPU is offered, under time-slicing",
        "slurm/gres; kubernetes/capacity/*; kubernetes/labels/*; kubernetes/hami/*",
        detail=True,
    )
    cpus: int | None = reading("CPUs that the scheduler counts", "slurm/cpus; kubernetes/capacity/cpu")
    memory_bytes: int | None = reading(
        "Memory that the scheduler counts", "slurm/real_memory; kubernetes/capacity/memory", unit="bytes"
    )
    least_memory_percent: int | None = reading(
        "The share of its configured memory that Slurm requires a node to have",
        "slurm/state*",
        formula="90 for a cloud node, else 100",
        unit="%",
        detail=True,
    )

    @property
    def takes_jobs(self) -> bool | None:
        return None if self.state is None else self.state == IN_SERVICE


def scheduler_of(facts: Snapshot) -> Scheduler:
    """Return a snapshot's Scheduler record, or an empty one."""
    return scheduler if isinstance(scheduler := facts.get(Ref(Scheduler.subject)), Scheduler) else Scheduler()
