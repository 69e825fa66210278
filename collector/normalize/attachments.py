"""Recognise the volumes and interfaces that a cloud or a hypervisor attaches. They are not hardware."""

import re
from collections.abc import Mapping
from dataclasses import replace

from collector.capture import Evidence
from collector.normalize import guest
from collector.normalize.pci import Bus
from collector.normalize.values import listing, text
from collector.probe.network import INTERFACES, RDMA
from collector.probe.pci import DEVICES, NVME_CLASS, addresses_in
from collector.probe.storage import NVME
from collector.schema import PciDevice

#: These match the "vendor:device" of controllers that are always attachments, even on a cloud's bare metal.
ALWAYS_ATTACHED = re.compile(
    r"1d0f:(0061|0065|8061)"  # EBS
    r"|1d0f:(0051|[01]ec2|ec2[01])"  # ENA; EFA is efa0 and up
    r"|1ae0:0042"  # gVNIC
    r"|1414:00(a9|b9|ba|c1)"  # Azure's remote disks, and MANA
    r"|1af4:\w+|1b36:0010|15ad:\w+"  # virtio, QEMU's NVMe, and VMware's devices
)
#: In a guest, these are emulated (e1000, e1000e, RTL8139) or a cloud's interface (EC2's 82599, GCE's IDPF).
ATTACHED_IN_GUESTS = re.compile(r"8086:(100e|100f|10d3|10ed|145c)|10ec:8139")
#: With these ids, only the NVMe model tells a local SSD from a persistent disk.
DEPENDS_ON_MODEL = re.compile(r"1ae0:\w+|1ded:\w+")
#: These are the virtual functions of ConnectX-3 and later.
MELLANOX_FUNCTIONS = re.compile(r"15b3:10(04|14|16|18|1a|1c|1e)")
#: These match an NVMe model, or a SCSI disk's vendor and model.
VOLUMES = re.compile(
    r"(?i)Amazon Elastic Block Store|nvme_card-pd|Google PersistentDisk|MSFT NVMe Accelerator"
    r"|Msft Virtual Disk|ORACLE BlockVolume|Alibaba Cloud Elastic Block Storage"
    r"|QEMU |VMware,? Virtual|VBOX HARDDISK|NUTANIX VDISK|AIX VDASD"
)
#: Hyper-V names each of its devices by a GUID, and did by a number in old kernels.
ON_VMBUS = re.compile(r"(?:^|/)(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|vmbus_[\d_]+)(?:/|$)")
#: These are the interfaces of Xen, POWER's hypervisor and virtio.
PARAVIRTUAL = re.compile(r"/(?:vif-\d+|vio|virtio\d+)(?:/|$)")
ETHERNET_CLASS = "0200"
STORAGE_AND_NETWORK_CLASSES = ("01", "02")


def marked(bus: Bus, evidence: Mapping[str, Evidence]) -> Bus:
    """Return the PCI bus with the cloud's or hypervisor's virtual disks and NICs marked as "attached".

    These come and go, and must not count as hardware. If a failed read leaves a device unclear, it is marked
    as doubtful.
    """
    is_guest = guest.is_virtual(evidence["cpu"], evidence["dmi"])
    may_be_guest = guest.lacks_flags(evidence)

    def verdict_on(device: PciDevice) -> bool | None:
        """Return whether a cloud or hypervisor attached this device, or None if that is unknown."""
        verdict = _is_attached(device, evidence, is_guest)
        return None if may_be_guest and verdict != _is_attached(device, evidence, True) else verdict

    verdicts = {
        device.pci_address: verdict_on(device)
        for device in bus.physical()
        if (device.pci_class or "").startswith(STORAGE_AND_NETWORK_CLASSES)
    }
    attached = {address for address, verdict in verdicts.items() if verdict}
    doubtful = {address for address, verdict in verdicts.items() if verdict is None}
    return replace(bus, attached=attached, doubtful=bus.doubtful | doubtful, in_guest=bool(is_guest))


def is_volume(model: str | None) -> bool:
    """Return whether a disk's model is that of a cloud's or a hypervisor's volume."""
    return bool(VOLUMES.search(model or ""))


def is_synthetic(sysfs_path: str) -> bool:
    """Return whether a sysfs path belongs to a hypervisor's device that is not on any PCI bus."""
    is_of_hypervisor = bool(ON_VMBUS.search(sysfs_path) or PARAVIRTUAL.search(sysfs_path))
    return is_of_hypervisor and not addresses_in(sysfs_path)


def _is_attached(device: PciDevice, evidence: Mapping[str, Evidence], is_guest: bool | None) -> bool | None:
    """Return whether a disk or network controller is a virtual one that a cloud or hypervisor attached.

    Return None if that is unknown. `is_guest` says whether the host is a virtual machine.
    """
    ids, address = f"{device.vendor_id}:{device.device_id}", device.pci_address
    if ALWAYS_ATTACHED.fullmatch(ids) or (is_guest and ATTACHED_IN_GUESTS.fullmatch(ids)):
        return True
    if is_guest and not (device.vendor_id and device.device_id):
        return None
    if (device.pci_class or "").startswith(NVME_CLASS):
        nvme = evidence["nvme"]
        model = next((text(nvme, f"{entry}/model") for entry in _entries(nvme, NVME, address)), None)
        return None if model is None and DEPENDS_ON_MODEL.fullmatch(ids) else is_volume(model)
    on_vmbus = bool(ON_VMBUS.search(evidence["pci"].links.get(f"{DEVICES}/{address}", "")))
    if (device.pci_class or "").startswith(ETHERNET_CLASS) and (is_guest or on_vmbus):
        is_azure_function = on_vmbus and bool(MELLANOX_FUNCTIONS.fullmatch(ids))
        return _is_paired(address, is_azure_function, evidence["net"], evidence["rdma"])
    return False


def _is_paired(address: str, is_azure_function: bool, net: Evidence, rdma: Evidence) -> bool | None:
    """Return whether the NIC at a PCI address only speeds up a virtual machine's virtual network interface.

    Azure's accelerated networking is an example. Such a NIC has the same MAC address as the virtual
    interface. Return None if a failed read hides the answer.
    """
    for entry in _entries(rdma, RDMA, address):
        if text(rdma, f"{entry}/ports/1/link_layer") == "InfiniBand":
            return False
    synthetic = [
        entry
        for entry, sysfs_path in net.links.items()
        if is_synthetic(sysfs_path) or PARAVIRTUAL.search(sysfs_path)
    ]
    macs = {text(net, f"{entry}/address") for entry in _entries(net, INTERFACES, address)} - {None}
    if macs & {text(net, f"{entry}/address") for entry in synthetic}:
        return True
    if (synthetic or is_azure_function) and (net.unread or rdma.unread):
        return None
    # A function has no interface just after it has arrived, or while DPDK or a container has it.
    return is_azure_function and not macs


def _entries(evidence: Evidence, folder: str, address: str) -> list[str]:
    """Return the paths of the entries in a sysfs class folder that belong to the device at `address`."""
    entries = (f"{folder}/{name}" for name in listing(evidence, folder, r"[^/]+"))
    return [entry for entry in entries if addresses_in(evidence.links.get(entry))[-1:] == [address]]
