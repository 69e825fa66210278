"""Evidence in, records out: pure functions, one module a subject."""

from collections import defaultdict
from collections.abc import Mapping

from collector.capture import NOT_COLLECTED, Evidence
from collector.facts import HOST, Record, Ref, Snapshot
from collector.normalize import amdgpu, cpu, drivers, gpus, kfd, memory, pci, rocm, system
from collector.normalize.values import merge

#: Raise this with every change to what any capture means. Archives then derive their history
#: again, so that a better parser never shows as drift.
VERSION = 1


def derive(sections: Mapping[str, Evidence]) -> Snapshot:
    """A host's facts from one capture."""
    evidence = defaultdict(lambda: NOT_COLLECTED, sections)
    bus = pci.read_bus(evidence["pci"])
    topology = kfd.read_topology(evidence["kfd"], evidence["kfd.links"], bus)
    devices, counts = gpus.derive(evidence, bus, topology)
    host = merge(
        system.host(evidence["system"], evidence["dmi"]),
        cpu.host(evidence["cpu"]),
        memory.host(evidence["memory"]),
        rocm.host(evidence["rocm"]),
        drivers.host(evidence["drivers"]),
        counts,
    )
    records: list[Record] = [
        host,
        *devices,
        *amdgpu.firmware(evidence["amdgpu"], [gpu.pci_address for gpu in devices]),
        *kfd.links(topology),
        *kfd.agents(topology),
        *memory.numa_nodes(evidence["memory"]),
        *pci.devices(bus, [gpu.pci_address for gpu in devices]),
    ]
    return {record.ref: record for record in records}


def with_readings(snapshot: Snapshot, readings: Mapping[str, str]) -> Snapshot:
    """Add the passing readings of a capture to its host's facts."""
    evidence = Evidence("ok", files=readings)
    passing: dict[Ref, Record] = {HOST: system.readings(evidence)}
    for ref in snapshot:
        if ref.subject == "gpu":
            passing[ref] = amdgpu.readings(evidence, ref.component)
    return {ref: merge(record, passing.get(ref, record)) for ref, record in snapshot.items()}
