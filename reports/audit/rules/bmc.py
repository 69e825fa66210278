"""Rules for what a host's BMC says, and for where it and the host disagree."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from collector.schema import ABSENT, BiosSetting, Board, Gpu, Kind, PlatformFirmware, Psu, Record, bmc_of
from reports import phrases
from reports.audit.faults import Fault
from reports.audit.findings import CRITICAL, WARNING, Need
from reports.audit.host import HostView
from reports.audit.rules.declare import rule

#: The numbered firmware images whose devices are all of one model. That is not so for a DGX's PCIe switches,
#: or for a GB200's CPLDs.
_TWINS = re.compile(r"(HGX_.*|PCIeRetimer|PSU)_\d+")


def _other_host_of_bmc(host: HostView) -> str | None:
    """Return the name of the other host whose serial this host's BMC reports, or None.

    A serial that matches no host proves nothing, since a BMC may spell it differently.
    """
    serial = (bmc_of(host.facts).system_serial or "").lower()
    is_this_host = serial == (host.system.system_serial or "").lower()
    return None if is_this_host else host.fleet.hosts_by_serial.get(serial)


@rule(
    "wrong-bmc",
    WARNING,
    "Correct the BMC's address in the inventory, or its cable. Until then, inv reads another host's BMC.",
    sentences={"system_serial": "the BMC reports serial {value}, but the host has {expected}"},
)
def wrong_bmc(host: HostView) -> Iterator[Fault]:
    """The BMC has the serial of another host."""
    if other := _other_host_of_bmc(host):
        yield Fault.on(
            bmc_of(host.facts), "system_serial", host.system.system_serial, f"that serial belongs to {other}"
        )


@rule(
    "psu-failed",
    CRITICAL,
    "Check the power supply's cable and its power feed. If both are good, replace it. Without a spare"
    " supply, the node may slow down its GPUs.",
    needs=[
        Need("bmc.psu_count", "power supplies: the BMC did not list them all"),
        Need("psu.state", "power supplies: the BMC does not give their health"),
    ],
    fatal=6,
)
def psu_failed(host: HostView) -> Iterator[Fault]:
    """The BMC says that a power supply has failed, has no power, or has been pulled."""
    for psu in host.all(Psu):
        if psu.state in ("failed", "absent"):
            yield Fault.on(psu, "state", "ok")


@rule("psu-warning", WARNING, "Look in the BMC's log, and check the power supply's cable and power feed.")
def psu_warning(host: HostView) -> Iterator[Fault]:
    """The BMC reports a warning for a power supply."""
    yield from (Fault.on(psu, "state", "ok") for psu in host.all(Psu) if psu.state == "warning")


@rule(
    "critical-part",
    CRITICAL,
    "Drain the node, and look in the BMC's log. Power-cycle the node. If the fault stays, replace the part.",
    needs=[
        Need(
            "bmc.critical_parts",
            "the health of parts: some could not be read from the BMC; see the field bmc.unread",
        )
    ],
    tells_only_value=True,
)
def critical_part(host: HostView) -> Iterator[Fault]:
    """The BMC reports critical health for a processor, DIMM, board, fan, drive, firmware image or itself."""
    bmc = bmc_of(host.facts)
    if isinstance(bmc.critical_parts, str):
        yield Fault.on(bmc, "critical_parts", ABSENT, aspects=tuple(bmc.critical_parts.split(", ")))


@rule(
    "gpu-only-in-bmc",
    CRITICAL,
    "Drain the node and power-cycle it. The GPU has power, so suspect its PCIe link, a retimer or the BIOS.",
    sentences={"gpu_count": "the host sees only {value} of the {expected} GPUs that its BMC sees"},
)
def gpu_only_in_bmc(host: HostView) -> Iterator[Fault]:
    """The BMC sees a GPU that the host does not."""
    bmc_count, host_count = bmc_of(host.facts).gpu_count, host.system.gpu_count
    if bmc_count is None or host_count is None or host_count >= bmc_count:
        return
    # A guest may be given only some of a server's GPUs. The BMC of another host counts that host's GPUs.
    if host.system.virtual or _other_host_of_bmc(host):
        return
    serials = {gpu.serial for gpu in host.all(Gpu)}
    lacking = [board for board in host.all(Board) if board.type == "GPU" and board.serial not in serials]
    detail = "by the BMC's count"
    if len(lacking) == bmc_count - host_count:
        names = [f"{board.name} {board.serial}" for board in lacking]
        detail = f"the BMC also sees {phrases.some(names)}"
    yield Fault("bmc.gpu_count", host_count, bmc_count, detail=detail, causes=("gpu",))


@rule(
    "mixed-platform-firmware",
    WARNING,
    "Flash the firmware bundle again. A replacement part often arrives with a different version.",
    may_be_intended=True,
)
def mixed_platform_firmware(host: HostView) -> Iterator[Fault]:
    """A host's power supplies of one model, or equal parts of its baseboard, differ in firmware."""
    supplies, images = defaultdict(list), defaultdict(list)
    for psu in host.all(Psu):
        if psu.firmware and psu.state != "absent":
            supplies[psu.part_number, psu.model].append(psu)
    for image in host.all(PlatformFirmware):
        if image.version and (match := _TWINS.fullmatch(image.name)):
            images[match[1]].append(image)
    if len(supplies) > 1:
        images.pop("PSU", None)  # Power supplies of different models need not have the same image.
    for twins in supplies.values():
        yield from _odd_ones(twins, "firmware", ())
    for name, twin_images in images.items():
        yield from _odd_ones(twin_images, "version", _fields_with_same_firmware(name))[:1]


def _fields_with_same_firmware(image_name: str) -> tuple[str, ...]:
    """Return the fields that show the same firmware as an image, so that a finding on them explains it."""
    if image_name == "PSU":
        return ("psu.firmware",)
    return ("gpu.vbios",) if "GPU" in image_name else ()


def _odd_ones(twins: Sequence[Record], name: str, causes: tuple[str, ...]) -> list[Fault]:
    """Return a fault for each part whose attribute `name` differs from that of most of the equal parts.

    `twins` are equal parts of one host, such as its power supplies of one model.
    """
    counts = Counter(getattr(twin, name) for twin in twins)
    usual = max(sorted(counts, reverse=True), key=counts.__getitem__)
    detail = f"{counts[usual]} of {len(twins)} equal parts have the expected value"
    return [
        Fault.on(twin, name, usual, detail, causes=causes) for twin in twins if getattr(twin, name) != usual
    ]


@rule("bios-pending", WARNING, "If the change is wanted, reboot the node. If not, cancel it in the BMC.")
def bios_pending(host: HostView) -> Iterator[Fault]:
    """A BIOS setting will change at the next reboot."""
    pending = [
        setting
        for setting in host.all(BiosSetting)
        if isinstance(setting.pending, str) and setting.fact_of("value").kind is Kind.SPEC
    ]
    if not pending:
        return
    first = min(pending, key=lambda setting: setting.name)
    names = sorted(setting.name for setting in pending)
    detail = f"pending; also pending: {phrases.some(names[1:])}" if len(names) > 1 else "pending"
    yield Fault.on(first, "pending", first.value, detail, aspects=tuple(names))
