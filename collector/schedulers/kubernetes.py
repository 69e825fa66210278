"""Parse the JSON of `kubectl get nodes -o json`."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from math import ceil
from typing import Any

from collector.errors import InputError
from collector.normalize.values import integer
from collector.schedulers.node import Node
from collector.schema import ABSENT, Absent, Scheduler
from collector.schema.subjects.scheduler import DOWN, DRAINED, IN_SERVICE

NAME = "Kubernetes"
MARK = r'"kind"\s*:\s*"(Node|NodeList|List)"'
#: Whole GPUs, MIG devices and AMD's partitions. Those that are time-sliced may end in `.shared`.
_GPU = r"nvidia\.com/(gpu|mig-[\w.+-]+?)(\.shared)?|amd\.com/(gpu|[a-z]px_nps\d)"
_KEPT_RESOURCES = re.compile(rf"cpu|memory|{_GPU}")
_GKE_REPLICAS = "cloud.google.com/gke-max-shared-clients-per-gpu"
_KEPT_LABELS = re.compile(rf"nvidia\.com/.*\.(replicas|product)|{_GKE_REPLICAS}|.*/gke-gpu-partition-size")
#: HAMi lists its GPUs here: each as `UUID,REPLICAS,...:`, and in later releases as an object of JSON.
_HAMI_ANNOTATIONS = ("hami.io/node-nvidia-register", "4pd.io/node-nvidia-register")
_HAMI_REPLICAS = re.compile(r'(?:GPU-[\w-]+,|"count" *: *)([0-9]{1,6})')
_LABELS = ("topology.kubernetes.io/region", "topology.kubernetes.io/zone", "node.kubernetes.io/instance-type")
_ROLE = "node-role.kubernetes.io/"
_UNITS = {"": Decimal(1), "m": Decimal("0.001")} | {
    unit: Decimal(base) ** power
    for base, units in [(1000, "kMGTP"), (1024, ("Ki", "Mi", "Gi", "Ti", "Pi"))]
    for power, unit in enumerate(units, 1)
}


def nodes(document: Any) -> Iterator[Node]:
    """Yield the nodes of a list, or the one node that the document is. Roles become groups."""
    items = [document] if document["kind"] == "Node" else document["items"]
    for node in items:
        if node.get("kind", "Node") != "Node":
            raise InputError("this is not a list of nodes; use `kubectl get nodes -o json`")
        name, labels = node["metadata"]["name"], node["metadata"].get("labels") or {}
        status = node.get("status") or {}
        addresses = {
            address["type"]: str(address["address"]) for address in reversed(status.get("addresses") or [])
        }
        yield Node(
            str(name),
            _kept_values(node),
            addresses.get("InternalIP"),
            [key.removeprefix(_ROLE) for key in labels if key.startswith(_ROLE)],
            {key.partition("/")[2]: str(labels[key]) for key in _LABELS if key in labels},
        )


def _kept_values(node: Any) -> dict[str, str]:
    """Pick the values that inv stores from a Kubernetes node: its name, its state, some labels and resources.

    The result is flat, with keys such as "capacity/cpu".
    """
    metadata, spec, status = node["metadata"], node.get("spec") or {}, node.get("status") or {}
    values = {"name": metadata["name"], "unschedulable": bool(spec.get("unschedulable"))}
    for condition in status.get("conditions") or ():
        if condition["type"] == "Ready":
            values["Ready"] = condition["status"]
    for folder, entries, kept_keys in [
        ("labels", metadata.get("labels"), _KEPT_LABELS),
        ("capacity", status.get("capacity"), _KEPT_RESOURCES),
        ("allocatable", status.get("allocatable"), _KEPT_RESOURCES),
    ]:
        values |= {
            f"{folder}/{key}": value for key, value in (entries or {}).items() if kept_keys.fullmatch(key)
        }
    values |= _hami_values(metadata.get("annotations") or {})
    return {key: str(value) for key, value in values.items()}


def _hami_values(annotations: Mapping[str, str]) -> dict[str, int]:
    """Return how many GPUs HAMi has registered, and how often it offers each."""
    register = next((annotations[key] for key in _HAMI_ANNOTATIONS if key in annotations), "")
    replicas = [int(count) for count in _HAMI_REPLICAS.findall(register)]
    return {"hami/gpus": len(replicas), "hami/replicas": max(replicas)} if replicas else {}


def record(values: Mapping[str, str]) -> Scheduler:
    """Parse a Kubernetes node's stored values into a record of its state, GPUs, CPUs and memory."""
    state, reason = _state(values)
    offered, capacity = _gpus(values, "allocatable"), _gpus(values, "capacity")
    replicas = {resource: _replicas(values, resource) for resource, count in capacity.items() if count}
    # NVIDIA's plugin withdraws only one replica of a GPU that it calls unhealthy.
    withheld = {resource: max(count - offered.get(resource, 0), 0) for resource, count in capacity.items()}
    lists_gpus = bool(capacity or offered)  # With Dynamic Resource Allocation (DRA), a node lists none.
    return Scheduler(
        name=NAME.lower(),
        node=values.get("name"),
        state=state,
        reason=reason,
        gpus=_device_count(offered, replicas) if lists_gpus else None,
        gpus_withheld=_device_count(withheld, replicas),
        sliced=_mentions_mig(values),
        replicas=None if None in replicas.values() else max(filter(None, replicas.values()), default=1),
        cpus=_quantity(values.get("capacity/cpu")),
        memory_bytes=_quantity(values.get("capacity/memory")),
    )


def _state(values: Mapping[str, str]) -> tuple[str, str | Absent]:
    """Return a node's state and the reason for it. Taints are ignored, as most GPU nodes have one."""
    if values.get("unschedulable") == "True":
        return DRAINED, "cordoned"
    if values.get("Ready", "True") != "True":
        return DOWN, "not ready"
    return IN_SERVICE, ABSENT


def _device_count(counts: Mapping[str, int], replicas: Mapping[str, int | None]) -> int:
    """Return the fewest devices that can give these counts, when each device is offered `replicas` times."""
    return sum(ceil(count / (replicas.get(resource) or 1)) for resource, count in counts.items())


def _mentions_mig(values: Mapping[str, str]) -> bool:
    """Return whether any of a node's resources or labels is about MIG devices."""
    texts = (f"{key} {value}" for key, value in values.items() if key != "name")
    return any(re.search(r"(?i)mig-|partition-size", text) for text in texts)


def _gpus(values: Mapping[str, str], folder: str) -> dict[str, int]:
    """Return the count of each GPU resource, under "capacity" or "allocatable"."""
    keys = (key for key in values if re.fullmatch(f"{folder}/({_GPU})", key))
    return {key.partition("/")[2]: _quantity(values[key]) or 0 for key in keys}


def _replicas(values: Mapping[str, str], resource: str) -> int | None:
    """Return how many pods can share each device of a resource, such as "nvidia.com/gpu", or None if unknown.

    Only NVIDIA's GPUs are shared, by its device plugin or by HAMi.
    """
    if not resource.startswith("nvidia.com/"):
        return 1
    # The annotation stays when HAMi is removed. The capacity is then that of whole GPUs again.
    hami_gpus = integer(values.get("hami/gpus"))
    capacity = _quantity(values[f"capacity/{resource}"]) or 0
    if hami_gpus and resource == "nvidia.com/gpu" and capacity > hami_gpus:
        return integer(values.get("hami/replicas")) or None
    label = f"labels/{resource.removesuffix('.shared')}.replicas"
    return integer(values.get(label) or values.get(f"labels/{_GKE_REPLICAS}")) or None


def _quantity(text: str | None) -> int | None:
    """Parse a Kubernetes quantity, such as "8", "7500m" or "64Gi", into a whole number."""
    parts = re.fullmatch(r"([0-9]{1,19}(?:\.[0-9]{1,9})?)([a-zA-Z]*)", text or "")
    value = int(Decimal(parts[1]) * _UNITS[parts[2]]) if parts and parts[2] in _UNITS else None
    return value if value is not None and value < 1 << 63 else None
