"""RDC's counters, each given to the GPU or the partition that it was sampled on."""

from typing import Any

from collector.capture import Evidence
from collector.normalize.amd.runtime import smi_places
from collector.normalize.values import decimal, integer, text
from collector.probe.rdc import COUNTERS, DEVICES, VALUE
from collector.schema import Agent, ComputeSpecs, Gpu, Ref, Snapshot, records_of


def counters(readings: Evidence, snapshot: Snapshot) -> dict[Ref, ComputeSpecs]:
    indexes = readings.files.get(DEVICES, "").split()
    if not indexes:
        return {}
    owners = _owners(readings, snapshot, len(indexes))
    return {ref: _sample(readings, index) for ref, index in zip(owners, indexes, strict=False)}


def _owners(readings: Evidence, snapshot: Snapshot, count: int) -> list[Ref]:
    """RDC gives no addresses. It lists either the GPUs or their partitions, in ROCm SMI's order."""
    places = smi_places(readings, records_of(Agent, snapshot))
    if not places or None in places:
        only = [gpu.ref for gpu in records_of(Gpu, snapshot) if gpu.vendor == "amd"]
        return only if count == len(only) == 1 else []
    addresses = list(dict.fromkeys(place.component for place in places if place))
    if count == len(addresses):
        return [Ref("gpu", address) for address in addresses]
    by_gpu = sorted(filter(None, places), key=lambda place: addresses.index(place.component))
    agents = [Ref("agent", place.component, str(place.partition)) for place in by_gpu]
    return agents if count == len(places) else []


def _sample(readings: Evidence, index: str) -> ComputeSpecs:
    values: dict[str, Any] = {}
    for counter, names in COUNTERS.items():
        found = (decimal(text(readings, f"{VALUE}/{index}/RDC_FI_PROF_{name}")) for name in names)
        values[counter] = next((value for value in found if value is not None), None)
    return ComputeSpecs(rdc_index=integer(index), **values)
