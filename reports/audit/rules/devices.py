"""Rules for any kind of device: it is gone, it is dead, or it is in two places."""

from collections.abc import Iterator, Sequence

from collector import hostsets
from collector.schema import ABSENT, DEVICE_SUBJECTS, Board, Card, Dimm, Disk, Gpu, Nic
from collector.schema.subjects.card import LENDING_DRIVERS
from reports import phrases
from reports.audit.faults import Fault
from reports.audit.findings import ACK_INTENDED, CRITICAL, WARNING, Need, Rule
from reports.audit.host import HostView
from reports.audit.host.fleet_summary import Holders, unique_ids
from reports.audit.rules.declare import rule
from reports.audit.rules.gpu import is_on_board_of_eight

CARDS = [subject for subject in DEVICE_SUBJECTS if issubclass(subject, Card)]
#: The PCI address of Intel's integrated graphics.
INTEL_IGPU = "0000:00:02.0"
_RESEAT = (
    "Drain the node, and look in the BMC's log. Power-cycle the node. If the part is still missing, reseat or"
    " replace it."
)


@rule(
    "missing-device",
    CRITICAL,
    f"{_RESEAT} If the part was removed on purpose, {ACK_INTENDED}.",
    needs=[
        Need("host.gpu_count", "GPUs: only part of the PCI bus was read"),
        Need("host.dimm_count", "DIMMs: needs root", lambda system, _: not system.virtual),
    ],
    among_peers=[subject.subject for subject in DEVICE_SUBJECTS],
    may_be_intended=True,
    finds_differences=True,
)
def missing_device(host: HostView) -> Iterator[Fault]:
    """The host has fewer GPUs, NICs, disks, DIMMs, NVSwitches or power supplies than it had, or than most
    peers of its build have; or it has five to seven GPUs on a board for eight.
    """
    for subject in DEVICE_SUBJECTS:
        if subject is Board:
            continue
        if subject is Dimm and host.past.has_gained(host.system, "memory_bytes"):
            continue  # Fewer DIMMs that hold more memory are an upgrade.
        loss = host.past.lost_devices(subject, host.all(subject))
        if loss:
            yield loss
        elif subject is Gpu and host.system.gpu_count is not None:
            yield from _incomplete_board(host)


def _incomplete_board(host: HostView) -> Iterator[Fault]:
    """Yield a fault if a board for eight GPUs has five to seven."""
    gpus = host.all(Gpu)
    module_models = {gpu.device_id for gpu in gpus if is_on_board_of_eight(gpu, host)}
    if not module_models:
        return
    # Count by device id, since a faulty GPU may give another name. It may also give no id at all.
    count = len([gpu for gpu in gpus if gpu.device_id in (*module_models, None)])
    if 5 <= count <= 7:
        detail = "on a board for eight"
        missing_ids = _missing_module_ids(gpus)
        if len(missing_ids) == 8 - count:
            detail += f", without module {', '.join(map(str, missing_ids))}"
        yield Fault("gpu", count, 8, detail=detail)


def _missing_module_ids(gpus: Sequence[Gpu]) -> list[int]:
    """Return the module ids that a board for eight lacks. AMD counts them from 0, and NVIDIA from 1."""
    first = 0 if any(gpu.vendor == "amd" and gpu.module_id is not None for gpu in gpus) else 1
    taken = {gpu.module_id for gpu in gpus}
    return [module_id for module_id in range(first, first + 8) if module_id not in taken]


FEWER_DEVICES = Rule(
    missing_device.name,
    WARNING,
    "The host has fewer GPUs, NICs, disks or DIMMs than some peers, but it may have been bought that way.",
    "Compare the host with its purchase order. `inv diff` with a peer shows all that differs. If the host"
    f" was bought that way, {ACK_INTENDED}."
    " Or choose which hosts are compared, with `peers:` in the inventory.",
    may_be_intended=True,
    finds_differences=True,
)
EXPECTED_DEVICE = Rule(
    "expected-device-missing",
    CRITICAL,
    "The host has fewer GPUs, NICs, disks, DIMMs or power supplies than the inventory expects.",
    _RESEAT,
    is_relative=True,
    may_be_intended=True,
    finds_differences=True,
)


@rule(
    "off-bus",
    CRITICAL,
    "Drain the node and power-cycle it. If it happens again, have the card or its riser replaced.",
    fatal=1,
    sentences={"responding": "the card is listed on the PCI bus, but does not answer"},
)
def off_bus(host: HostView) -> Iterator[Fault]:
    """A card is still listed on the PCI bus, but no longer answers."""
    for subject in CARDS:
        for card in host.all(subject):
            if card.responding is False:
                yield Fault.on(card, "responding", expected=True)


@rule(
    "no-driver",
    CRITICAL,
    "Look in dmesg for why the driver failed, and check that it is built for this kernel.",
    needs=[Need("gpu.driver", "GPU drivers: their links in sysfs were not read")],
    explains=["host.kfd_agents", "host.*_modules"],
    fatal=2,
    may_be_intended=True,
    sentences={"driver": "the card has no driver; it needs {expected}"},
)
def no_driver(host: HostView) -> Iterator[Fault]:
    """A GPU has no driver bound. Or a NIC or NVMe drive has none, though it had one or an equal card has."""
    for gpu in host.all(Gpu):
        # A server's integrated graphics often go without one.
        if gpu.driver is ABSENT and (gpu.vendor, gpu.pci_address) != ("intel", INTEL_IGPU):
            usual = {"amd": "amdgpu", "nvidia": "nvidia"}.get(gpu.vendor or "", "i915 or xe")
            yield Fault.on(gpu, "driver", expected=usual)
    cards: list[Nic | Disk] = [*host.all(Nic), *host.all(Disk)]
    for card in cards:
        if card.driver is not ABSENT:
            continue
        # Only a driver gives a card a name such as mlx5_0. A copy of sysfs can have the name, and lack the
        # link to the driver.
        if card.name and not host.is_stale(card, "name"):
            continue
        former_driver = host.past.previous(card, "driver")
        # A card that a guest has given back is often left without a driver.
        if former_driver in LENDING_DRIVERS:
            continue
        model = card.vendor_id, card.device_id
        twins = [other for other in cards if (other.vendor_id, other.device_id) == model]
        twin_drivers = [twin.driver for twin in twins if twin.has_driver() and twin.driver]
        if driver := former_driver or next(iter(twin_drivers), None):
            yield Fault.on(card, "driver", expected=driver, was=bool(former_driver))


@rule(
    "duplicate-serial",
    WARNING,
    "Check whether two host names lead to the same machine. If so, retire one with `inv hosts --retire`."
    " If not, report the duplicate serial to the vendor.",
    tells_only_value=True,
    is_relative=True,
)
def duplicate_serial(host: HostView) -> Iterator[Fault]:
    """One GPU, NIC or NVMe drive seems to be in two places."""
    reported_details = set()
    for (field, serial), device in unique_ids(host):
        holders = host.fleet.repeated_ids.get((field, serial))
        if not holders or not _is_one_part_twice(field, holders):
            continue
        detail = _describe_other_holders(host.name, holders)
        # If one machine has two names, report one finding for each name, and not one for each part.
        if detail not in reported_details:
            reported_details.add(detail)
            yield Fault(field, serial, "one place", (device.ref.component,), detail)


def _is_one_part_twice(field: str, holders: Holders) -> bool:
    """Return whether devices with the same id, such as a serial number, must be one part seen twice.

    `field` is the id's field, and `holders` has those devices and their hosts.
    """
    if field == "disk.serial":
        return len(holders.hosts) == 2  # A cloud may give all its disks one serial.
    if len(holders.hosts) > 1:
        return True
    # The dies of one board share its serial, but each has a UUID of its own.
    uuids = [device.uuid for device in holders.devices if isinstance(device, Gpu) and device.uuid]
    return len(set(uuids)) < len(uuids)


def _describe_other_holders(host_name: str, holders: Holders) -> str:
    """Say where else the id of one of a host's parts appears, such as "also in gpu017"."""
    if len(holders.hosts) > phrases.MAX_NAMED:
        return f"the same id is in {holders.named_hosts}"
    other_hosts = holders.hosts - {host_name}
    return f"also in {hostsets.fold(other_hosts)}" if other_hosts else "twice in this host"
