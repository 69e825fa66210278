"""Assign RDC's counters to the GPU or the partition that they were sampled on."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from collector.capture import Evidence
from collector.normalize.amd import smi
from collector.normalize.amd.runtime import hsa_gpus
from collector.normalize.values import decimal, integer, text
from collector.probe.rdc import COUNTERS, DEVICES, FIELD_ID, LATER_FIELDS, TOOLS_LIBRARY, VALUE
from collector.schema import Agent, ComputeSpecs, Gpu, Ref, Snapshot, records_of


def counters(readings: Evidence, snapshot: Snapshot) -> dict[Ref, ComputeSpecs]:
    """Return RDC's counters, by the GPU or agent that they belong to."""
    indexes = readings.files.get(DEVICES, "").split()
    if not indexes:
        return {}
    agents = records_of(Agent, snapshot)
    is_newer_rdc = any(integer(text(readings, f"{FIELD_ID}/{name}")) for name in LATER_FIELDS)
    owners = (
        _in_smi_order(readings, agents, len(indexes)) if is_newer_rdc else _in_hsa_order(readings, agents)
    )
    gpus = [gpu.ref for gpu in records_of(Gpu, snapshot) if gpu.vendor == "amd"]
    if not owners and len(indexes) == len(gpus) == 1:
        owners = gpus
    # An older RDC gives 0 for most counters unless HSA has loaded the profiler as a tool.
    zero_is_real = is_newer_rdc or bool(text(readings, TOOLS_LIBRARY))
    return {
        ref: _sample(readings, index, zero_is_real)
        for ref, index in zip(owners, indexes, strict=False)
        if ref
    }


def _in_hsa_order(readings: Evidence, agents: Sequence[Agent]) -> Sequence[Ref | None]:
    """For an older release of RDC, return which GPU or partition each of its device numbers means.

    Such a release takes the counters for its device N from the Nth GPU that HSA lists, whatever it lists as
    device N itself.
    """
    partition_counts = Counter(agent.component for agent in agents)

    def owner(agent: Agent) -> Ref:
        return agent.ref if partition_counts[agent.component] > 1 else Ref("gpu", agent.component)

    return [owner(agent) if agent else None for agent in hsa_gpus(readings, agents)]


def _in_smi_order(readings: Evidence, agents: Sequence[Agent], count: int) -> Sequence[Ref | None]:
    """For a newer release of RDC, return which GPU or partition each of its `count` device numbers means.

    Such a release lists either the GPUs or their partitions, in the order of the SMI libraries. Return an
    empty list if the devices cannot be matched.
    """
    places = smi.places(smi.pci_ids(readings, readings), agents)
    if None in places:
        return []
    addresses = list(dict.fromkeys(place.component for place in places if place))
    if count == len(addresses):
        return [Ref("gpu", address) for address in addresses]
    by_gpu = sorted(filter(None, places), key=lambda place: addresses.index(place.component))
    partitions = [Ref("agent", place.component, str(place.partition)) for place in by_gpu]
    return partitions if count == len(places) else []


def _sample(readings: Evidence, index: str, zero_is_real: bool) -> ComputeSpecs:
    """Return the profiling counters that RDC sampled on the device with this index.

    A counter may have several names in RDC, and the first that has a value is used. A 0 counts as a value
    only if `zero_is_real`.
    """
    values: dict[str, Any] = {}
    for counter, names in COUNTERS.items():
        candidates = (decimal(text(readings, f"{VALUE}/{index}/RDC_FI_PROF_{name}")) for name in names)
        values[counter] = next(
            (value for value in candidates if value or (value == 0 and zero_is_real)), None
        )
    return ComputeSpecs(rdc_index=integer(index), **values)
