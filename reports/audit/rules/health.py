"""Rules that need only one host's facts. Each is a function, and `rules` has its meaning and advice."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from collector.schema import ABSENT, SUBJECTS, Card, Disk, Firmware, Gpu, Package, Record, Value
from reports.audit import rules
from reports.audit.findings import Finding, Rule
from reports.audit.fleet_state import Member, is_uniform

CARDS = [subject for subject in SUBJECTS if issubclass(subject, Card)]
#: Returns how many of the fleet's GPUs have each (field, value). It is called only if a host's GPUs differ.
Popularity = Callable[[], Counter[tuple[str, Value]]]

INTEL_IGPU = "0000:00:02.0"


def about(
    member: Member, rule: Rule, record: Record, name: str, expected: Value, detail: str | None = None
) -> Finding:
    place = (record.ref.component,) if record.ref.component else ()
    return Finding(member.name, rule, record.field_name(name), getattr(record, name), expected, place, detail)


def equal_gpus(member: Member) -> list[list[Gpu]]:
    """Group the host's working GPUs by model."""
    models = defaultdict(list)
    for gpu in member.all(Gpu):
        if gpu.responding is not False and gpu.driver is not ABSENT and gpu.driver_state in (None, "bound"):
            models[gpu.device_id].append(gpu)
    return list(models.values())


def off_bus(member: Member) -> Iterator[Finding]:
    for card in (card for subject in CARDS for card in member.all(subject) if card.responding is False):
        yield about(member, rules.OFF_BUS, card, "responding", True)


def gpu_fault(member: Member) -> Iterator[Finding]:
    for gpu in member.all(Gpu):
        if gpu.nvml_state not in (None, "ok"):
            yield about(member, rules.GPU_FAULT, gpu, "nvml_state", "ok")


def no_driver(member: Member) -> Iterator[Finding]:
    for gpu in member.all(Gpu):
        # A server's integrated graphics often have no driver.
        if gpu.driver is ABSENT and (gpu.vendor, gpu.pci_address) != ("intel", INTEL_IGPU):
            yield about(
                member,
                rules.NO_DRIVER,
                gpu,
                "driver",
                {"amd": "amdgpu", "nvidia": "nvidia"}.get(gpu.vendor or "", "i915 or xe"),
            )


def not_in_runtime(member: Member) -> Iterator[Finding]:
    for gpu in member.all(Gpu):
        if gpu.driver_state == "missing from KFD":
            yield about(member, rules.NOT_IN_RUNTIME, gpu, "driver_state", "bound")


def disk_failed(member: Member) -> Iterator[Finding]:
    for disk in (disk for disk in member.all(Disk) if disk.state == "failed"):
        yield about(member, rules.DISK_FAILED, disk, "state", "ok", disk.describe())


def narrow_link(member: Member) -> Iterator[Finding]:
    for subject in CARDS:
        cards = member.all(subject)
        for card in cards:
            # If the kernel gives no maximum width, use the widest link of the host's cards of that model.
            most = card.pcie_max_width or max(
                each.pcie_width or 0 for each in cards if each.model_key() == card.model_key()
            )
            if card.pcie_width and card.pcie_width < most:
                yield about(member, rules.NARROW_LINK, card, "pcie_width", most)


def unequal_partitions(member: Member, popularity: Popularity) -> Iterator[Finding]:
    if len({(gpu.compute_partition, gpu.partitions) for gpu in member.all(Gpu)}) < 2:
        return
    for gpus in equal_gpus(member):
        usual = _likeliest("gpu.compute_partition", [gpu.compute_partition for gpu in gpus], popularity)
        for gpu in gpus:
            most = max(
                each.partitions or 0 for each in gpus if each.compute_partition == gpu.compute_partition
            )
            if gpu.compute_partition and gpu.compute_partition != usual:
                yield about(member, rules.UNEQUAL_PARTITIONS, gpu, "compute_partition", usual)
            elif gpu.partitions and gpu.partitions < most:
                yield about(member, rules.UNEQUAL_PARTITIONS, gpu, "partitions", most)


def mixed_firmware(member: Member, popularity: Popularity) -> Iterator[Finding]:
    if is_uniform([member], Firmware) and len({gpu.vbios for gpu in member.all(Gpu)}) < 2:
        return
    boards = {gpu.pci_address: gpu.board() for gpus in equal_gpus(member) for gpu in gpus}
    versions = defaultdict(list)
    for record, name in firmware_of(member):
        if record.ref.component in boards:
            versions[boards[record.ref.component], record.field_name(name), name].append(record)
    for (_, field, name), records in versions.items():
        usual = _likeliest(field, [getattr(record, name) for record in records], popularity)
        for record in (record for record in records if getattr(record, name) != usual):
            yield about(member, rules.MIXED_FIRMWARE, record, name, usual)


def _likeliest(field: str, values: list[str | None], popularity: Popularity) -> str | None:
    """Return whichever of `values` is commonest in the fleet, even if this host has few of it."""
    known = sorted(set(filter(None, values)))
    if len(known) < 2:
        return next(iter(known), None)
    return max(known, key=lambda value: (popularity()[field, value], values.count(value)))


def count_values(members: Sequence[Member]) -> Counter[tuple[str, Value]]:
    modes = ((gpu, "compute_partition") for member in members for gpu in member.all(Gpu))
    cells = chain(modes, *map(firmware_of, members))
    return Counter((record.field_name(name), getattr(record, name)) for record, name in cells)


def firmware_of(member: Member) -> Iterator[tuple[Record, str]]:
    yield from ((gpu, "vbios") for gpu in member.all(Gpu) if gpu.vbios)
    # A firmware block that only a package's first die runs has version 0 on the other die.
    blocks = member.all(Firmware)
    yield from (
        (each, "version") for each in blocks if isinstance(each.version, str) and each.version != "0x00000000"
    )


def driver_releases(member: Member) -> Iterator[Finding]:
    """Report an upgrade without a reboot once: as a library mismatch if jobs fail, else as pending."""
    gpus = [gpu for gpu in member.all(Gpu) if gpu.driver in ("amdgpu", "nvidia") and gpu.driver_version]
    pending = [gpu for gpu in gpus if gpu.driver_on_disk not in (None, gpu.driver_version)]
    nvidia = next((gpu for gpu in gpus if gpu.driver == "nvidia"), None)
    for gpu in pending:
        broken = member.host.nvml_mismatch and gpu.driver == "nvidia"
        yield about(
            member,
            rules.LIBRARY_MISMATCH if broken else rules.REBOOT_PENDING,
            gpu,
            "driver_on_disk",
            gpu.driver_version,
        )
    if nvidia and member.host.nvml_mismatch and nvidia not in pending:
        yield about(member, rules.LIBRARY_MISMATCH, member.host, "nvml_version", nvidia.driver_version)
    if nvidia:
        releases = {nvidia.driver_on_disk or nvidia.driver_version}
        releases |= {member.host.nvml_version} if member.host.nvml_mismatch else set()
        managers = [
            each for each in member.all(Package) if re.fullmatch(r"nvidia-fabric-?manager(-\d+)?", each.name)
        ]
        for manager in managers:
            if releases.isdisjoint(re.findall(r"(?:^|[ :])(\d+(?:\.\d+)+)", manager.value or "")):
                yield about(
                    member,
                    rules.FABRIC_MANAGER,
                    manager,
                    "value",
                    nvidia.driver_on_disk or nvidia.driver_version,
                )


def mode_pending(member: Member) -> Iterator[Finding]:
    for gpu in member.all(Gpu):
        for name, now, then in (
            ("ecc_mode_pending", gpu.ecc_mode, gpu.ecc_mode_pending),
            ("mig_mode_pending", gpu.mig_mode, gpu.mig_mode_pending),
        ):
            if now != then and {now, then} == {True, False}:
                yield about(member, rules.MODE_PENDING, gpu, name, now)


def row_remapping(member: Member) -> Iterator[Finding]:
    for gpu in member.all(Gpu):
        if gpu.remap_failed is True or gpu.remap_pending is True:
            name = "remap_failed" if gpu.remap_failed is True else "remap_pending"
            yield about(member, rules.UNCORRECTED_ERRORS, gpu, name, False)


CHECKS: Sequence[Callable[[Member], Iterator[Finding]]] = (
    *(off_bus, gpu_fault, no_driver, not_in_runtime, disk_failed, narrow_link),
    *(driver_releases, mode_pending, row_remapping),
)
