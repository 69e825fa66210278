"""Evidence in, records out: pure functions, one module a subject."""

from collections import defaultdict
from collections.abc import Mapping

from collector.capture import NOT_COLLECTED, PROFILE_SECTION, Evidence
from collector.facts import Record, Snapshot
from collector.normalize import (
    agents,
    amdgpu,
    cpu,
    drivers,
    gpus,
    kfd,
    kfd_detail,
    memory,
    pci,
    rdc,
    rocm,
    runtime,
    sysinfo,
    system,
    xgmi,
)
from collector.normalize.values import merge
from collector.records import Agent, Gpu, Host

#: Raise this with every change to what any capture means. Archives then derive their history
#: again, so that a better parser never shows as drift.
VERSION = 1


def derive(sections: Mapping[str, Evidence]) -> Snapshot:
    """A host's facts from one capture."""
    if PROFILE_SECTION in sections:
        return {record.ref: record for record in sysinfo.records(sections[PROFILE_SECTION])}
    evidence = defaultdict(lambda: NOT_COLLECTED, sections)
    bus = pci.read_bus(evidence["pci"])
    topology = kfd.read_topology(evidence["kfd"], evidence["kfd.links"], evidence["kfd.caches"], bus)
    devices, counts = gpus.derive(evidence, bus, topology)
    links = xgmi.links(topology)
    devices, hives = xgmi.add_hives(topology, links, devices)
    details, detail_counts = kfd_detail.derive(topology)
    addresses = [gpu.pci_address for gpu in devices]
    host = merge(
        system.host(evidence["system"], evidence["dmi"]),
        system.visibility(evidence["visibility"]),
        cpu.host(evidence["cpu"]),
        memory.host(evidence["memory"]),
        rocm.host(evidence["rocm"]),
        drivers.host(evidence["drivers"]),
        hives,
        runtime.host(sections),
        counts,
        detail_counts,
    )
    records: list[Record] = [
        host,
        *devices,
        *amdgpu.firmware(evidence["amdgpu"], addresses),
        *links,
        *runtime.add_to(
            agents.derive(topology, devices, evidence["cpu"]), evidence["hsa"], evidence["rocm_smi"]
        ),
        *details,
        *memory.numa_nodes(evidence["memory"]),
        *pci.devices(bus, addresses),
    ]
    return {record.ref: record for record in records}


def with_readings(snapshot: Snapshot, readings: Mapping[str, str]) -> Snapshot:
    """Add the passing readings of a capture to its host's facts."""
    evidence = Evidence("ok", files=readings)
    counters = rdc.counters(evidence, snapshot)

    def passing(record: Record) -> list[Record]:
        found: list[Record] = [counters[record.ref]] if record.ref in counters else []
        if isinstance(record, Host):
            found.append(system.readings(evidence))
        elif isinstance(record, Gpu):
            found.append(amdgpu.readings(evidence, record.pci_address))
        elif isinstance(record, Agent):
            found.append(agents.readings(evidence, record))
        return found

    return {ref: merge(record, *passing(record)) for ref, record in snapshot.items()}
