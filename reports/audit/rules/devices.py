"""Rules for any kind of device: it is gone, it is dead, or it is in two places."""

from collections import defaultdict
from collections.abc import Iterator

from collector import hostsets
from collector.schema import ABSENT, DEVICE_SUBJECTS, Board, Card, Device, Dimm, Disk, Gpu, Nic
from collector.schema.subjects.card import LENDING_DRIVERS
from reports.audit.findings import CRITICAL, WARNING, Fault, Need, Rule
from reports.audit.fleet_state import FleetState, Member
from reports.audit.rules.declare import rule
from reports.audit.rules.gpu import is_on_board_of_eight

CARDS = [subject for subject in DEVICE_SUBJECTS if issubclass(subject, Card)]
INTEL_IGPU = "0000:00:02.0"
_RESEAT = (
    "Drain the node, and look in the BMC's log. Power-cycle it; if the part stays away, have"
    " it reseated or replaced."
)


@rule(
    "missing-device",
    CRITICAL,
    _RESEAT + " If it is meant, expect the count, such as host.dimm_count.",
    needs=[
        Need("host.gpu_count", "GPUs: the PCI bus was not read whole"),
        Need("host.dimm_count", "DIMMs: needs root", lambda host, _: not host.virtual),
    ],
    among_peers=[subject.subject for subject in DEVICE_SUBJECTS],
    finds_differences=True,
)
def missing_device(member: Member) -> Iterator[Fault]:
    """The host has fewer GPUs, NICs, disks, DIMMs, NVSwitches or power supplies than it had or than its
    peers have, or five to seven GPUs on a board for eight.
    """
    for subject in (each for each in DEVICE_SUBJECTS if each is not Board):
        devices = member.all(subject)
        # Fewer DIMMs that hold more are an upgrade.
        if subject is Dimm and member.past.has_gained(member.host, "memory_bytes"):
            continue
        if lost := member.past.lost_devices(subject, devices):
            yield lost
        elif subject is Gpu and member.host.gpu_count is not None:
            # A sick GPU may give another name, or none.
            ids = {gpu.device_id for gpu in member.all(Gpu) if is_on_board_of_eight(gpu, member)}
            count = sum(gpu.device_id in (*ids, None) for gpu in member.all(Gpu)) if ids else 0
            if 5 <= count <= 7:
                gone = sorted(set(range(1, 9)) - {gpu.module_id for gpu in member.all(Gpu)})
                which = f", without module {', '.join(map(str, gone))}" if len(gone) == 8 - count else ""
                yield Fault("gpu", count, 8, detail="on a board for eight" + which)


EXPECTED_DEVICE = Rule(
    "expected-device-missing",
    CRITICAL,
    "The host has fewer of them than the inventory expects.",
    _RESEAT,
    finds_differences=True,
)


@rule(
    "off-bus",
    CRITICAL,
    "Drain the node and power-cycle it. If it happens again, have the card or its riser replaced.",
    fatal=1,
)
def off_bus(member: Member) -> Iterator[Fault]:
    """A card is still listed, but no longer answers."""
    for card in (card for subject in CARDS for card in member.all(subject) if card.responding is False):
        yield Fault.on(card, "responding", expected=True)


@rule(
    "no-driver",
    CRITICAL,
    "Look in dmesg for why the driver failed, and check that it is built for this kernel.",
    needs=[Need("gpu.driver", "GPU drivers: their links in sysfs were not read")],
    explains=["host.kfd_agents", "host.*_modules"],
    fatal=2,
)
def no_driver(member: Member) -> Iterator[Fault]:
    """A GPU is on the bus with no driver bound; or a NIC or NVMe drive is, though it had one or its twin
    has.
    """
    for gpu in member.all(Gpu):
        # A server's integrated graphics often go without one.
        if gpu.driver is ABSENT and (gpu.vendor, gpu.pci_address) != ("intel", INTEL_IGPU):
            usual = {"amd": "amdgpu", "nvidia": "nvidia"}.get(gpu.vendor or "", "i915 or xe")
            yield Fault.on(gpu, "driver", expected=usual)
    cards: list[Nic | Disk] = [*member.all(Nic), *member.all(Disk)]
    for card in (card for card in cards if card.driver is ABSENT):
        # Only a driver gives it a name, such as mlx5_0. A copy of sysfs can have that, and lack the link.
        if card.name and (card.ref, "name") not in member.state.known[member.name].stale:
            continue
        had = member.past.previous(card, "driver")
        # A card that a guest has given back is often left without a driver.
        if had in LENDING_DRIVERS:
            continue
        model = card.vendor_id, card.device_id
        twins = (each for each in cards if (each.vendor_id, each.device_id) == model and each.has_driver())
        if driver := had or next(filter(None, (each.driver for each in twins)), None):
            yield Fault.on(card, "driver", expected=driver, was=bool(had))


@rule(
    "duplicate-serial",
    WARNING,
    "Two names may lead to one machine: check their addresses, and `inv hosts --retire` one."
    " Else tell the vendor.",
    tells_only_value=True,
)
def duplicate_serial(member: Member) -> Iterator[Fault]:
    """One GPU, NIC or NVMe drive seems to be in two places.

    DIMMs are left out, since their 32-bit serials collide by chance in a large fleet.
    """
    # Two names for one machine are one finding each, and not one for each part.
    yield from member.state.once(_duplicates).get(member.name, {}).values()


def _duplicates(state: FleetState) -> dict[str, dict[str, Fault]]:
    """By host, and then by the other hosts that have the same part."""
    places: dict[tuple[str, str], list[tuple[str, Device]]] = defaultdict(list)
    # A host that is down may have given its parts to another.
    for member in (member for member in state.members if not member.is_last_known):
        devices: list[Device] = [*member.all(Gpu), *member.all(Nic), *member.all(Disk)]
        for device in (device for device in devices if device.is_placed()):
            name = next((name for name in device.ids if name != "mac" and getattr(device, name)), None)
            if name and (device.ref, name) not in state.known[member.name].stale:
                places[device.field_name(name), getattr(device, name)].append((member.name, device))

    faults: dict[str, dict[str, Fault]] = defaultdict(dict)
    for (field, serial), found in (each for each in places.items() if len(each[1]) > 1):
        hosts = {host for host, _ in found}
        # The dies of one board share its serial, and a cloud may give all its disks one.
        uuids = [device.uuid for _, device in found if isinstance(device, Gpu) and device.uuid]
        is_twice = (
            len(hosts) == 2 if field == "disk.serial" else len(hosts) > 1 or len(set(uuids)) < len(uuids)
        )
        for host, device in found if is_twice else ():
            others = hostsets.fold(hosts - {host})
            where = f"also in {others}" if others else "twice in this host"
            faults[host].setdefault(others, Fault(field, serial, "one place", (device.ref.component,), where))
    return faults
