"""The JSON of `kubectl get nodes -o json`."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from collector.errors import InputError
from collector.normalize.values import integer
from collector.schedulers.node import Node
from collector.schema import ABSENT, Scheduler
from collector.schema.subjects.scheduler import DOWN, DRAINED, IN_SERVICE

NAME = "Kubernetes"
MARK = r'"kind"\s*:\s*"(Node|NodeList|List)"'
#: Whole GPUs, MIG devices and AMD's partitions. Those that are time-sliced may end in `.shared`.
_GPU = r"nvidia\.com/(gpu|mig-[\w.+-]+?)(\.shared)?|amd\.com/(gpu|[a-z]px_nps\d)"
_KEPT_RESOURCES = re.compile(rf"cpu|memory|{_GPU}")
_GKE_REPLICAS = "cloud.google.com/gke-max-shared-clients-per-gpu"
_KEPT_LABELS = re.compile(rf"nvidia\.com/.*\.(replicas|product)|{_GKE_REPLICAS}|.*/gke-gpu-partition-size")
_LABELS = ("topology.kubernetes.io/region", "topology.kubernetes.io/zone", "node.kubernetes.io/instance-type")
_ROLE = "node-role.kubernetes.io/"
_UNITS = {"": Decimal(1), "m": Decimal("0.001")} | {
    unit: Decimal(base) ** power
    for base, units in [(1000, "kMGTP"), (1024, ("Ki", "Mi", "Gi", "Ti", "Pi"))]
    for power, unit in enumerate(units, 1)
}


def nodes(document: Any) -> Iterator[Node]:
    for node in [document] if document["kind"] == "Node" else document["items"]:
        if node.get("kind", "Node") != "Node":
            raise InputError("this list is not of nodes; use `kubectl get nodes -o json`")
        name, labels = node["metadata"]["name"], node["metadata"].get("labels") or {}
        status = node.get("status") or {}
        said = {"name": name, "unschedulable": bool((node.get("spec") or {}).get("unschedulable"))}
        said |= {e["type"]: e["status"] for e in status.get("conditions") or () if e["type"] == "Ready"}
        said |= {f"labels/{key}": value for key, value in labels.items() if _KEPT_LABELS.fullmatch(key)}
        said |= {
            f"{which}/{key}": value
            for which in ("capacity", "allocatable")
            for key, value in (status.get(which) or {}).items()
            if _KEPT_RESOURCES.fullmatch(key)
        }
        addresses = {each["type"]: str(each["address"]) for each in reversed(status.get("addresses") or [])}
        yield Node(
            str(name),
            {key: str(value) for key, value in said.items()},
            addresses.get("InternalIP"),
            [key.removeprefix(_ROLE) for key in labels if key.startswith(_ROLE)],
            {key.partition("/")[2]: str(labels[key]) for key in _LABELS if key in labels},
        )


def record(said: Mapping[str, str]) -> Scheduler:
    """Taints are left aside: most GPU nodes have one, which their jobs tolerate."""
    is_cordoned, is_ready = said.get("unschedulable") == "True", said.get("Ready", "True") == "True"
    offered, capacity = _gpus(said, "allocatable"), _gpus(said, "capacity")
    replicas = {resource: _replicas(said, resource) for resource, count in capacity.items() if count}

    def devices(counts: Mapping[str, int]) -> int:
        return sum(-(-count // (replicas.get(resource) or 1)) for resource, count in counts.items())

    is_mig = r"(?i)mig-|partition-size"
    return Scheduler(
        name=NAME.lower(),
        node=said.get("name"),
        state=DRAINED if is_cordoned else IN_SERVICE if is_ready else DOWN,
        reason="cordoned" if is_cordoned else ABSENT if is_ready else "not ready",
        gpus=devices(offered),
        gpus_withheld=max(devices(capacity) - devices(offered), 0),
        sliced=any(re.search(is_mig, f"{key} {value}") for key, value in said.items() if key != "name"),
        replicas=None if None in replicas.values() else max(filter(None, replicas.values()), default=1),
        cpus=_quantity(said.get("capacity/cpu")),
        memory_bytes=_quantity(said.get("capacity/memory")),
    )


def _gpus(said: Mapping[str, str], which: str) -> dict[str, int]:
    keys = (key for key in said if re.fullmatch(f"{which}/({_GPU})", key))
    return {key.partition("/")[2]: _quantity(said[key]) or 0 for key in keys}


def _replicas(said: Mapping[str, str], resource: str) -> int | None:
    """How often each device is offered. Only NVIDIA's plugin shares them, and only a label tells of it."""
    if not resource.startswith("nvidia.com/"):
        return 1
    label = f"labels/{resource.removesuffix('.shared')}.replicas"
    return integer(said.get(label) or said.get(f"labels/{_GKE_REPLICAS}")) or None


def _quantity(text: str | None) -> int | None:
    found = re.fullmatch(r"([0-9]{1,19}(?:\.[0-9]{1,9})?)([a-zA-Z]*)", text or "")
    value = int(Decimal(found[1]) * _UNITS[found[2]]) if found and found[2] in _UNITS else None
    return value if value is not None and value < 1 << 63 else None
