"""Fleet-wide summaries, for the audit rules that need to know about other hosts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from collector.schema import Device, Disk, Firmware, Gpu, Nic, Value
from reports import phrases
from reports.audit.host.records import HostRecords


class Holders:
    """The devices that have one and the same id, and their hosts.

    A vendor's placeholder can be the id of a part in every host. So what concerns all holders is worked out
    once here, and not again for each host.
    """

    def __init__(self, hosts_and_devices: Sequence[tuple[str, Device]]) -> None:
        self.hosts = frozenset(name for name, _ in hosts_and_devices)
        self.devices = [device for _, device in hosts_and_devices]

    @cached_property
    def named_hosts(self) -> str:
        """The hosts, in a few words."""
        return phrases.hosts(self.hosts)


class FleetSummary:
    """Summaries of all hosts. Each is computed when a rule first asks for it."""

    def __init__(self, hosts: Sequence[HostRecords] = ()) -> None:
        self._hosts = hosts

    @cached_property
    def gpu_values(self) -> Counter[tuple[str, Value]]:
        """By field and value, the number of GPUs with each VBIOS, firmware version and partition mode."""
        counts: Counter[tuple[str, Value]] = Counter()
        for host in self._hosts:
            for gpu in host.all(Gpu):
                counts["gpu.vbios", gpu.vbios] += 1
                counts["gpu.compute_partition", gpu.compute_partition] += 1
            for block in host.all(Firmware):
                counts[block.field_name("version"), block.version] += 1
        return counts

    @cached_property
    def hosts_by_serial(self) -> dict[str, str]:
        """The name of each host, by its system's serial in lower case."""
        names = {}
        for host in self._hosts:
            if serial := host.system.system_serial:
                names[serial.lower()] = host.name
        return names

    @cached_property
    def repeated_ids(self) -> dict[tuple[str, str], Holders]:
        """The ids, such as serial numbers, that more than one device in the fleet has.

        The key is (field, id), and the value has those devices and their hosts.
        """
        devices_by_id = defaultdict(list)
        for host in self._hosts:
            if host.is_last_known:
                continue  # A host that is down may have given its parts to another.
            for device_id, device in unique_ids(host):
                devices_by_id[device_id].append((host.name, device))
        return {
            device_id: Holders(devices) for device_id, devices in devices_by_id.items() if len(devices) > 1
        }


def unique_ids(host: HostRecords) -> list[tuple[tuple[str, str], Device]]:
    """Return ((field, value), device) for the best id of each GPU, NIC and NVMe drive of a host.

    DIMMs are left out, since their 32-bit serials collide by chance in a large fleet.
    """
    ids = []
    devices: list[Device] = [*host.all(Gpu), *host.all(Nic), *host.all(Disk)]
    for device in devices:
        names = [name for name in device.ids if name != "mac" and getattr(device, name)]
        if names and device.is_placed() and not host.is_stale(device, names[0]):
            device_id = device.field_name(names[0]), getattr(device, names[0])
            ids.append((device_id, device))
    return ids
