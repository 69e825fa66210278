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


def _copied_records(sections: Sections) -> Iterator[Record]:
    """Parse the files of a bundle as the probe's, and yield the records without the values that may be wrong.

    On a live host, a missing file can mean that something is not installed. In a bundle, the file may just
    not have been copied.
    """
    facts = normalize.derive(sections)
    versions = {
        **sections.get("drivers", NOT_COLLECTED).files,
        **sections.get("modules", NOT_COLLECTED).files,
    }

    def is_guessed(version: object, module: object) -> bool:
        """Return whether a driver is "in-kernel" only because the bundle has no file with its version."""
        return version == IN_KERNEL and f"{MODULES}/{str(module).replace('-', '_')}/version" not in versions

    for record in facts.values():
        if isinstance(record, Host):
            record = replace(record, **dict.fromkeys(_untrusted_host_fields(facts, sections)))
        if isinstance(record, Module) and is_guessed(record.value, record.name):
            record = replace(record, value=None)
        if isinstance(record, Card) and is_guessed(record.driver_version, record.driver):
            record = replace(record, driver_version=None)
        if isinstance(record, Disk) and not record.is_placed():
            record = replace(record, paths=None)
        yield record


def _untrusted_host_fields(facts: Snapshot, sections: Sections) -> list[str]:
    """Return the names of the Host fields that cannot be trusted, because the bundle may lack their files."""
    host, bus = host_of(facts), sections.get("pci", NOT_COLLECTED)
    names = ["kernel_log", *LISTS, *(name for name in INSTALLED if getattr(host, name) is ABSENT)]
    if host.iommu == "off":
        names.append("iommu")
    # The bus has only links, and a bundle may lack the folders that they lead to.
    prefix = DEVICES + "/"
    copied = {path.removeprefix(prefix).partition("/")[0] for path in bus.files if path.startswith(prefix)}
    if not copied.issuperset(bus.dirs.get(DEVICES, ())):
        names += ["pci_devices", "gpu_count"]
    if host.pci_devices is None or "pci_devices" in names:
        names.append("nic_count")
        if host.kfd_agents is ABSENT:
            names.append("kfd_agents")
    return names


def _records_from_sysfs(sections: Sections) -> list[Record]:
    """Parse a bundle's copy of sysfs into records.

    Where it lacks files, use the output of dmidecode and lspci.
    """
    completed = dict(sections)
    if dmi_files := dmidecode.as_sysfs(sections.get(dmidecode.SECTION, NOT_COLLECTED)):
        for name in ("dmi", "smbios"):
            completed[name] = replace(
                sections[name], status="ok", files={**dmi_files, **sections[name].files}
            )
    bus = sections.get(lspci.SECTION)
    if not bus or any(path.endswith("/vendor") for path in sections["pci"].files):
        return list(_copied_records(completed))
    # The probe saw no cards, so a section in which it found nothing does not show that a card lacks anything.
    for name, section in completed.items():
        if section.status == "absent" and name != "cpu":
            completed[name] = NOT_COLLECTED
    records = lspci.without_guesses(bus, _copied_records(completed | lspci.as_sysfs(bus)))
    return _without_nics_lacking_address(list(records))


def _without_nics_lacking_address(records: list[Record]) -> list[Record]:
    """Return the records without NICs that have no PCI address, and with the count of NICs unknown.

    An interface that was copied without its symlink may belong to any of the adapters that lspci lists.
    """
    dropped = {record.component for record in records if isinstance(record, Nic) and not record.is_placed()}
    return [
        replace(record, nic_count=None) if isinstance(record, Host) else record
        for record in records
        if not (isinstance(record, Nic | Port) and record.component in dropped)
    ]


def _records(sections: Sections) -> list[Record]:
    """Return a bundle's records: those from its files, completed by the output of its tools."""
    output = {tool: sections.get(tool.SECTION, NOT_COLLECTED) for tool in TOOLS}
    facts = {record.ref: record for record in _records_from_sysfs(sections)}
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
    """Yield the paths and lines of the tools' output that one value was read from, for `inv explain`."""
    for tool in TOOLS:
        yield from tool.lines(sections.get(tool.SECTION, NOT_COLLECTED), record, attribute)


#: A bundle does not set a host's status, since it may be old or come from a host that is down. Whatever it
#: lacks is unknown.
BUNDLE = replace(PROBE, name="bundle", parse=_records, sets_status=False, find_lines=_lines)
