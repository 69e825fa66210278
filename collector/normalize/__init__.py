"""Turn evidence into records, with pure functions and one module for each subject."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from collector.capture import NOT_COLLECTED, Evidence
from collector.errors import InputError
from collector.normalize import (
    attachments,
    cards,
    cpu,
    drivers,
    edac,
    extra,
    gpus,
    guest,
    memory,
    modules,
    network,
    pci,
    platform,
    ports,
    smart,
    smbios,
    software,
    storage,
    system,
)
from collector.normalize.amd import agents, amdgpu, kfd, kfd_detail, rdc, rocm, runtime, smi, xgmi
from collector.normalize.nvidia import nvlink, nvml
from collector.normalize.values import merge
from collector.probe import kernel_log
from collector.probe.kfd import NODES
from collector.probe.link_path import real_hops
from collector.probe.network import INTERFACES, RDMA
from collector.probe.nvidia import GPUS
from collector.probe.platform import SMBIOS
from collector.probe.storage import BLOCK, NVME
from collector.schema import Agent, Card, Disk, Gpu, Host, PciDevice, Port, Record, Ref, Snapshot

#: Raise this with every change to what any capture or log line means. Archives then derive their history
#: again, so that a better parser never shows as drift.
VERSION = 8

MAX_DEVICES = 1024
DEVICE_CLASSES = {
    "storage controllers": ("01",),
    "network adapters": ("02", "0c06"),
    "GPUs, accelerators and NVSwitches": ("03", "0680", "12"),
}
DEVICE_FOLDERS = [
    ("KFD agents", "kfd", NODES),
    ("NVIDIA GPUs", "nvidia", GPUS),
    ("network interfaces", "net", INTERFACES),
    ("RDMA devices", "rdma", RDMA),
    ("NVMe drives", "nvme", NVME),
    ("disks", "disks", BLOCK),
    ("DIMMs and slots", "smbios", SMBIOS),
]


def derive(sections: Mapping[str, Evidence]) -> Snapshot:
    """Parse one capture of the probe into a snapshot: the records of the host, its GPUs, NICs and so on."""
    evidence = defaultdict(lambda: NOT_COLLECTED, sections)
    on_bus = cards.Cards(evidence, attachments.marked(pci.read_bus(evidence["pci"]), evidence))
    _check_size(evidence, on_bus)
    partial_hosts: list[Record] = []
    records = []
    for record in [
        *_gpu_records(evidence, sections, on_bus),
        *_hardware_records(evidence, on_bus),
        *_software_records(evidence),
    ]:
        if isinstance(record, Host):
            partial_hosts.append(record)
        else:
            records.append(_with_health(record, evidence))
    gpu_addresses = [record.pci_address for record in records if isinstance(record, Gpu)]
    card_addresses = [
        record.ref.component for record in records if isinstance(record, Card) and record.is_placed()
    ]
    pci_devices = pci.devices(on_bus.bus, gpu_addresses, card_addresses)
    return {record.ref: record for record in (merge(*partial_hosts), *records, *pci_devices)}


def _check_size(evidence: Mapping[str, Evidence], on_bus: cards.Cards) -> None:
    """Raise InputError if a host has too many devices of one kind.

    The time to compare two snapshots grows with the square of these counts.
    """
    counts = {noun: len(on_bus.with_class(*classes)) for noun, classes in DEVICE_CLASSES.items()}
    counts |= {noun: len(evidence[name].dirs.get(folder, ())) for noun, name, folder in DEVICE_FOLDERS}
    for noun, count in counts.items():
        if count > MAX_DEVICES:
            raise InputError(f"it has {count:,} {noun}, and the limit is {MAX_DEVICES:,}")


def _with_health(record: Record, evidence: Mapping[str, Evidence]) -> Record:
    """Return a port, disk or GPU with its health fields added, and any other record unchanged."""
    if isinstance(record, Port):
        return ports.add_to(record, evidence)
    if isinstance(record, Disk):
        return smart.add_to(record, evidence["nvme.errors"])
    if isinstance(record, Gpu):
        return amdgpu.with_link_states(record, evidence["amdgpu.xgmi"])
    return record


# Each function below returns records, including partial Host records that `derive` merges.


def _gpu_records(
    evidence: Mapping[str, Evidence], sections: Mapping[str, Evidence], on_bus: cards.Cards
) -> list[Record]:
    """Return the records of GPUs and of all that belongs to them: firmware, links, switches and agents."""
    topology = kfd.read_topology(evidence["kfd"], evidence["kfd.links"], evidence["kfd.caches"], on_bus.bus)
    devices, counts = gpus.derive(evidence, on_bus, topology)
    links = xgmi.links(topology)
    devices, hives = xgmi.add_hives(topology, links, devices)
    switches = on_bus.nvswitches()
    devices, nvlinks = nvlink.derive(evidence["nvml"], devices, [switch.pci_address for switch in switches])
    kfd_agents = agents.derive(topology, devices, evidence["cpu"])
    details, detail_counts = kfd_detail.derive(topology)
    by_nvml = nvml.host(evidence["nvml"])
    return [
        counts,
        hives,
        detail_counts,
        runtime.host(sections),
        replace(by_nvml, reboot_pending=gpus.reboot_pending(devices, by_nvml.nvml_mismatch)),
        *devices,
        *(block for gpu in devices for block in gpus.firmware(evidence, gpu)),
        *links,
        *nvlinks,
        *switches,
        *on_bus.accelerators(),
        *runtime.add_to(kfd_agents, evidence["hsa"], smi.pci_ids(evidence["amd_smi"], evidence["rocm_smi"])),
        *runtime.pools(kfd_agents, evidence["hsa"]),
        *details,
    ]


def _hardware_records(evidence: Mapping[str, Evidence], on_bus: cards.Cards) -> list[Record]:
    """Return the records of the board, CPUs, memory, network adapters and disks."""
    return [
        system.host(evidence["system"], evidence["dmi"]),
        platform.serials(evidence["smbios"]),
        platform.bmc(evidence["bmc"]),
        cpu.host(evidence["cpu"]),
        guest.host(evidence["cpu"], evidence["dmi"]),
        *memory.derive(evidence, on_bus.bus),
        *smbios.dimms(evidence["smbios"]),
        *edac.derive(evidence["edac.errors"]),
        *network.derive(evidence["net"], evidence["rdma"], on_bus),
        *storage.derive(evidence["nvme"], evidence["disks"], on_bus),
    ]


def _software_records(evidence: Mapping[str, Evidence]) -> list[Record]:
    """Return the records of settings, kernel modules, packages and the site's extra fields."""
    return [
        system.visibility(evidence["visibility"]),
        system.log_state(evidence[kernel_log.LINES]),
        platform.settings(evidence["settings"]),
        platform.iommu(evidence["iommu"]),
        *platform.command_line(evidence["cmdline"]),
        drivers.host(evidence["drivers"]),
        *modules.derive(evidence["modules"], evidence["system"]),
        rocm.host(evidence["rocm"]),
        software.releases(evidence["releases"]),
        *software.packages(evidence["packages"]),
        *extra.derive(evidence["extra.files"], evidence["extra.commands"]),
    ]


def with_readings(snapshot: Snapshot, readings: Mapping[str, str]) -> Snapshot:
    """Return the snapshot with the values added that change by themselves, such as uptime and GPU clocks."""
    evidence = Evidence("ok", files=readings)
    counters = rdc.counters(evidence, snapshot)

    def volatile_fields(record: Record) -> list[Record]:
        """Return partial records with the volatile fields of one record."""
        partial_records: list[Record] = [counters[record.ref]] if record.ref in counters else []
        if isinstance(record, Host):
            partial_records.append(system.readings(evidence))
        elif isinstance(record, Gpu):
            partial_records += [source.readings(evidence, record.pci_address) for source in (amdgpu, nvml)]
            path = (record.pcie_path or "").split()
            hops = real_hops(path, lambda hop: cards.ids_of(snapshot.get(Ref(PciDevice.subject, hop))))
            partial_records.append(Card(pcie_speed=cards.slowest(evidence, hops)))
        elif isinstance(record, Agent):
            partial_records.append(agents.readings(evidence, record))
        return partial_records

    return {ref: merge(record, *volatile_fields(record)) for ref, record in snapshot.items()}
