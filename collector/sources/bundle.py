"""A partial copy of a root, such as an sos report or NVIDIA's bug report, with the output of its tools."""

from collections.abc import Iterator
from dataclasses import replace

from collector import normalize
from collector.capture import NOT_COLLECTED
from collector.normalize.drivers import IN_KERNEL
from collector.normalize.values import merge
from collector.probe.drivers import MODULES
from collector.probe.pci import DEVICES
from collector.schema import (
    ABSENT,
    HOST,
    Card,
    Disk,
    Gpu,
    Host,
    Module,
    Nic,
    Port,
    Record,
    host_of,
    records_of,
)
from collector.schema.records import Snapshot
from collector.sources.probe import PROBE
from collector.sources.source import Sections
from collector.sources.tools import dmidecode, lspci, nvidia_smi, nvlink_status

TOOLS = (lspci, dmidecode, nvidia_smi, nvlink_status)
#: These fields list or count what a folder holds, of which a bundle may have any part.
LISTS = ("gpu_modules", "rdma_modules", "rocm_installed", "disk_count")
#: These fields are absent if a file is missing.
INSTALLED = ("rocm_version", "ofed_version", "cuda_toolkit")


def _what_was_copied(sections: Sections) -> Iterator[Record]:
    """The probe's records, without the values that it concluded from a missing file."""
    facts = normalize.derive(sections)
    versions = {
        **sections.get("drivers", NOT_COLLECTED).files,
        **sections.get("modules", NOT_COLLECTED).files,
    }

    def is_guessed(version: object, module: object) -> bool:
        return version == IN_KERNEL and f"{MODULES}/{str(module).replace('-', '_')}/version" not in versions

    for record in facts.values():
        if isinstance(record, Host):
            record = replace(record, **dict.fromkeys(_unknown_of_host(facts, sections)))
        if isinstance(record, Module) and is_guessed(record.value, record.name):
            record = replace(record, value=None)
        if isinstance(record, Card) and is_guessed(record.driver_version, record.driver):
            record = replace(record, driver_version=None)
        if isinstance(record, Disk) and not record.is_placed():
            record = replace(record, paths=None)
        yield record


def _unknown_of_host(facts: Snapshot, sections: Sections) -> list[str]:
    host, bus = host_of(facts), sections.get("pci", NOT_COLLECTED)
    names = ["kernel_log", *LISTS, *(name for name in INSTALLED if getattr(host, name) is ABSENT)]
    if host.iommu == "off":
        names.append("iommu")
    # The bus has only links, and a bundle may lack the folders that they lead to.
    copied = {path.split("/")[5] for path in bus.files if path.startswith(DEVICES + "/")}
    if not copied.issuperset(bus.dirs.get(DEVICES, ())):
        names += ["pci_devices", "gpu_count"]
    if host.pci_devices is None or "pci_devices" in names:
        names += ["nic_count", *(["kfd_agents"] if host.kfd_agents is ABSENT else [])]
    return names


def _of_files_and_bus(sections: Sections) -> list[Record]:
    """Where the bundle lacks a part of sysfs, the output of dmidecode or lspci stands in for it."""
    files, bus = dict(sections), sections.get(lspci.SECTION)
    in_dmi = dmidecode.as_sysfs(sections.get(dmidecode.SECTION, NOT_COLLECTED))
    for name in ("dmi", "smbios") if in_dmi else ():
        files[name] = replace(files[name], status="ok", files={**in_dmi, **files[name].files})
    if not bus or any(path.endswith("/vendor") for path in files["pci"].files):
        return list(_what_was_copied(files))
    # The probe saw no cards, so the sections in which it found nothing say nothing of them.
    files |= {name: NOT_COLLECTED for name in files if files[name].status == "absent" and name != "cpu"}
    found = list(lspci.without_guesses(bus, _what_was_copied(files | lspci.as_sysfs(bus))))
    # An interface that was copied without its link may belong to any of lspci's adapters.
    unplaced = {each.component for each in found if isinstance(each, Nic) and not each.is_placed()}
    return [
        replace(each, nic_count=None) if isinstance(each, Host) else each
        for each in found
        if not (isinstance(each, Nic | Port) and each.component in unplaced)
    ]


def _records(sections: Sections) -> list[Record]:
    output = {tool: sections.get(tool.SECTION, NOT_COLLECTED) for tool in TOOLS}
    facts = {record.ref: record for record in _of_files_and_bus(sections)}
    dimms = [] if host_of(facts).dimm_count else dmidecode.dimms(output[dmidecode])
    for record in (*dimms, *nvidia_smi.records(output[nvidia_smi])):
        facts[record.ref] = merge(facts[record.ref], record) if record.ref in facts else record
    gpus = records_of(Gpu, facts)
    for gpu in gpus:
        facts[gpu.ref] = replace(gpu, nvlinks=nvlink_status.links_up(output[nvlink_status], gpu))
    if host_of(facts).gpu_count is not None:  # lspci may show a GPU that nvidia-smi did not count.
        facts[HOST] = replace(host_of(facts), gpu_count=len(gpus))
    return list(facts.values())


def _lines(sections: Sections, record: Record, attribute: str) -> Iterator[tuple[str, str]]:
    for tool in TOOLS:
        yield from tool.lines(sections.get(tool.SECTION, NOT_COLLECTED), record, attribute)


#: A partial copy, such as a support bundle, may have been taken long ago or from a host that is down.
#: It says nothing of what it lacks.
BUNDLE = replace(PROBE, name="bundle", parse=_records, sets_status=False, find_lines=_lines)
