"""Parse the JSON of `scontrol show nodes --json` and slurmrestd, and of `sinfo --json` up to Slurm 22.05."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from collector.errors import InputError
from collector.normalize.values import integer
from collector.schedulers.node import Node
from collector.schema import ABSENT, Scheduler
from collector.schema.subjects.scheduler import DOWN, DRAINED, DRAINING, IN_SERVICE
from collector.text import one_line

NAME = "Slurm"
MARK = r'"nodes"\s*:\s*\[\s*[{\]]|"sinfo"\s*:\s*\['
_KEPT = ("name", "state", "state_flags", "reason", "gres", "cpus", "real_memory")
#: Slurm expects no answer from a node that it has powered down, until that has booted again.
_POWER_SAVING = ("POWERING_DOWN", "POWERED_DOWN", "POWERING_UP")
#: Slurm's default for `node_reg_mem_percent` on a node with `State=CLOUD`.
_CLOUD_MEMORY_PERCENT = 90


def nodes(document: Any) -> Iterator[Node]:
    """Yield the nodes in Slurm's JSON. Their partitions become groups."""
    if "sinfo" in document:
        raise InputError("this output of sinfo has only totals; use `scontrol show nodes --json`")
    if not document["nodes"] and document.get("errors"):
        error = document["errors"][0]
        raise InputError(f"Slurm answered with an error: {error.get('description') or error.get('error')}")
    for node in document["nodes"]:
        values = {key: text for key in _KEPT if (text := _text(node.get(key))) is not None}
        address = _text(node.get("address") or node.get("hostname"))
        partitions = (_text(node.get("partitions")) or "").split(",")
        yield Node(values["name"], values, address, partitions, exists="FUTURE" not in _flags(values))


def _text(value: Any) -> str | None:
    """Return one of Slurm's values as text, or None if it is not set. A list is joined by commas."""
    if isinstance(value, dict):  # A number that may be unset.
        value = value["number"] if value.get("set") else None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, list):
        return ",".join(value)
    return None if value is None else str(value)


def _flags(values: Mapping[str, str]) -> set[str]:
    """Return the words of a node's state, such as IDLE and DRAIN."""
    return set(re.findall(r"\w+", f"{values.get('state', '')} {values.get('state_flags', '')}".upper()))


def record(values: Mapping[str, str]) -> Scheduler:
    """Return the Scheduler record of a node, from the values that `nodes` has kept."""
    gres, megabytes = values.get("gres"), integer(values.get("real_memory"))
    return Scheduler(
        name=NAME.lower(),
        node=values.get("name"),
        state=_state(_flags(values)),
        reason=one_line(" ".join(values.get("reason", "").split()), 256) or ABSENT,
        gpus=None if gres is None else _gpus(gres),
        sliced=None if gres is None else bool(re.search(r"\dg\.\d+gb", gres)),
        replicas=1,  # Slurm shares GPUs as mps and shard, which are not counted.
        cpus=integer(values.get("cpus")),
        memory_bytes=megabytes and megabytes << 20,
        least_memory_percent=_CLOUD_MEMORY_PERCENT if "CLOUD" in _flags(values) else 100,
    )


def _state(flags: set[str]) -> str | None:
    """Return inv's state for Slurm's flags. A node that is reserved or saving power is still in service."""
    if flags & {"DRAIN", "FAIL"}:
        return DRAINING if flags & {"ALLOCATED", "MIXED", "COMPLETING"} else DRAINED
    if flags & {"DOWN", "FUTURE", "INVALID_REG"}:
        return DOWN
    if "NOT_RESPONDING" in flags and flags.isdisjoint(_POWER_SAVING):
        return DOWN
    return IN_SERVICE if flags else None


def _gpus(gres: str) -> int:
    """Count the GPUs in a Gres value: `gpu:h100:4(S:0,1),gpu:t4,mps:400` has five."""
    entries = (entry.strip().lower().split(":") for entry in re.sub(r"\([^)]*\)", "", gres).split(","))
    counts = (integer(entry[-1]) for entry in entries if entry[0] == "gpu")
    return sum(1 if count is None else count for count in counts)
