"""Read the nodes' states from sinfo, and decide which nodes can run a job."""

import os
import re
import subprocess
from typing import NamedTuple

from collector.errors import HostError, InputError, Reason
from collector.scan import remote

SINFO_SECONDS = 60

#: Slurm's other variables would change the output, or make the probe a step of the caller's own job.
KEPT_VARIABLES = re.compile(r"SLURM_(CONF|CONF_SERVER|JWT|ACCOUNT|QOS|RESERVATION)|(?!SLURM|SRUN_|SINFO_).*")


class Node(NamedTuple):
    partition: str
    #: The state as sinfo prints it, with its flag: `idle`, `mixed`, `down*`, `idle~`.
    state: str
    reason: str
    #: Whether its partition is up.
    is_open: bool
    #: Its RealMemory, which is 1 where slurm.conf does not say.
    megabytes: int


def environment() -> dict[str, str]:
    """Return the environment for sinfo and srun, without the variables that would change their behaviour."""
    return {name: value for name, value in os.environ.items() if KEPT_VARIABLES.fullmatch(name)}


def _chosen_partitions() -> list[str]:
    return [name for name in os.environ.get("SLURM_PARTITION", "").split(",") if name]


def nodes() -> dict[str, Node]:
    """Return each node by name, in the best of its partitions: one that is up, and then the default one."""
    chosen = _chosen_partitions()
    rows = [line.split("|", 5) for line in _run_sinfo().splitlines()]
    rows = [row for row in rows if len(row) == 6 and (not chosen or row[1].rstrip("*") in chosen)]
    if chosen and not rows:
        raise InputError(f"Slurm has no node in {','.join(chosen)}, which SLURM_PARTITION names")
    by_name: dict[str, Node] = {}
    for name, partition, availability, state, memory, reason in sorted(rows, key=_partition_rank):
        megabytes = int(memory) if memory.isdecimal() else 0
        by_name.setdefault(name, Node(partition.rstrip("*"), state, reason, availability == "up", megabytes))
    return by_name


def _partition_rank(row: list[str]) -> tuple[bool, bool]:
    """Return a sort key that puts first the partitions that are up, and among those the default one."""
    _, partition, availability, *_ = row
    return availability != "up", not partition.endswith("*")


def _run_sinfo() -> str:
    """Return sinfo's line for each node in each partition. Raise InputError if sinfo fails."""
    try:
        result = subprocess.run(
            ["sinfo", "--noheader", "--Node", "--all", "--format=%N|%P|%a|%T|%m|%E"],
            env=environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=SINFO_SECONDS,
        )
    except OSError as error:
        raise InputError(
            f"--via slurm needs Slurm's sinfo and srun, but sinfo cannot be run: {error.strerror}"
        ) from error
    except subprocess.TimeoutExpired as error:
        raise InputError(f"sinfo gave no answer in {SINFO_SECONDS} s") from error
    if result.returncode:
        raise InputError(f"sinfo failed: {remote.last_line(result.stderr)}")
    return result.stdout.decode("utf-8", "replace")


def why_unavailable(node: Node | None) -> HostError | None:
    """Return the reason why a node cannot run the probe's job, or None if it can."""
    if node is None:
        where = "the partition that SLURM_PARTITION names" if _chosen_partitions() else "any partition"
        return HostError(Reason.NOT_IN_SLURM, f"Slurm has no node of this name in {where}")
    detail = f"{node.state} in Slurm" + (f": {node.reason}" if node.reason not in ("", "none") else "")
    if node.state.startswith(("drain", "fail")):
        return HostError(Reason.SLURM_DRAINED, detail)
    if node.state.endswith(("~", "%", "!")):  # A job would start it, which in a cloud costs money.
        return HostError(Reason.SLURM_DOWN, "powered down by Slurm, and not woken for a scan")
    if node.state.startswith(("down", "unknown", "future", "inval")) or node.state.endswith("*"):
        return HostError(Reason.SLURM_DOWN, detail)
    if not node.is_open:
        return HostError(Reason.SLURM_DOWN, f"its partition, {node.partition}, is not up")
    if node.state.startswith("alloc"):
        return HostError(Reason.SLURM_BUSY, "busy: jobs hold all its CPUs")
    return None
