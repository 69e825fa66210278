"""Node lists as Slurm and Kubernetes print them, for simulated machines."""

import json

from tests.site import night


def slurm_node(machine, state=("IDLE",), **more):
    """Return a machine's entry in Slurm's list. `more` adds or replaces keys."""
    return {
        "name": machine.name,
        "address": machine.name,
        "state": list(state),
        "reason": "",
        "partitions": ["main"],
        "gres": f"gpu:big:{len(machine.gpus)}(S:0,1),shard:64" if machine.gpus else "",
        "cpus": machine.sockets * machine.threads_per_socket,
        "real_memory": machine.memory_kib // 1024 - 1024,
        "cpu_load": 30,
    } | more


def slurm(*nodes):
    """Return Slurm's JSON list of these nodes."""
    return json.dumps({"nodes": nodes, "meta": {"plugin": {"type": "openapi/slurmctld"}}}, indent=2)


def kubernetes_node(machine, gpus, labels=(), allocatable=None, ready="True", **spec):
    """Return a machine's entry in Kubernetes's list. `gpus` has a count for each resource's name."""
    own = {"cpu": str(machine.sockets * machine.threads_per_socket), "memory": f"{machine.memory_kib}Ki"}
    return {
        "kind": "Node",
        "metadata": {"name": machine.name, "labels": dict(labels)},
        "spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}], **spec},
        "status": {
            "capacity": own | {name: str(count) for name, count in gpus.items()},
            "allocatable": own | {name: str(count) for name, count in (allocatable or gpus).items()},
            "conditions": [{"type": "Ready", "status": ready}],
        },
    }


def kubernetes(*nodes):
    """Return Kubernetes's JSON list of these nodes."""
    return json.dumps({"apiVersion": "v1", "items": nodes, "kind": "List"}, indent=4)


def ingest(site, text):
    """Store a list as of the last night."""
    (site.folder / "nodes.json").write_text(text)
    return site.json("ingest", "nodes.json", "--at", night(site.nights))
