"""The probe's evidence: read on a live host or under a whole root, or from a partial copy of a root."""

from collections.abc import Iterator
from dataclasses import replace

from collector import normalize
from collector.capture import NOT_COLLECTED
from collector.normalize import system
from collector.normalize.drivers import IN_KERNEL
from collector.probe.drivers import MODULES
from collector.probe.pci import DEVICES
from collector.schema import ABSENT, HOST_SUBJECTS, Card, Disk, Host, Module, Record, host_of
from collector.schema.records import Snapshot
from collector.sources.source import Sections, Source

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
    names = [*LISTS, *(name for name in INSTALLED if getattr(host, name) is ABSENT)]
    if host.iommu == "off":
        names.append("iommu")
    # The bus has only links, and a bundle may lack the folders that they lead to.
    copied = {path.split("/")[5] for path in bus.files if path.startswith(DEVICES + "/")}
    if not copied.issuperset(bus.dirs.get(DEVICES, ())):
        names += ["pci_devices", "gpu_count"]
    if host.pci_devices is None or "pci_devices" in names:
        names += ["nic_count", *(["kfd_agents"] if host.kfd_agents is ABSENT else [])]
    return names


PROBE = Source(
    name="probe",
    parse=lambda sections: normalize.derive(sections).values(),
    covers={subject.subject for subject in HOST_SUBJECTS},
    sets_status=True,
    find_hostname=lambda capture: system.hostname(capture.section("system")),
)
#: A partial copy, such as a support bundle, may have been taken long ago or from a host that is down.
#: It says nothing of what it lacks.
BUNDLE = replace(PROBE, name="bundle", parse=_what_was_copied, sets_status=False)
