"""Single devices of any maker, as files for `Machine.files`."""

import uuid

from collector import capture
from collector.normalize import derive
from collector.schema import records_of
from tests.lab import machines, pci, roots

VMBUS = "/sys/devices/LNXSYSTM:00/LNXSYBUS:00/ACPI0004:00/VMBUS:00"


def empty_host(name="node", vendor="Simulated", product="Server"):
    """Return a machine with no GPU, NIC or disk."""
    machine = machines.cpu_only(name)
    machine.nics, machine.disks, machine.product = [], [], product
    machine.files = {
        "/sys/devices/virtual/dmi/id/sys_vendor": vendor,
        "/sys/class/net/lo": pci.Link("../../devices/virtual/net/lo"),
        "/sys/devices/virtual/net/lo/type": 772,
    }
    return machine


def found(machine, subject):
    """Probe a machine, and return its records of one subject."""
    return records_of(subject, derive(capture.from_document(roots.capture(machine)).evidence()))


def function(address, ids, pci_class, driver, on_vmbus=False):
    """Return the files of a PCI function, and its folder. `ids` is VENDOR:DEVICE."""
    files = {}
    folder = pci.device(files, [address], *ids.split(":"), pci_class, driver)
    if not on_vmbus:
        return files, folder
    moved = f"{VMBUS}/{uuid.uuid5(uuid.NAMESPACE_OID, address)}/pci{address[:7]}/{address}"
    files = {path.replace(folder, moved): text for path, text in files.items()}
    pci.link(files, f"/sys/bus/pci/devices/{address}", moved)
    return files, moved


def entry(listed_in, folder, attributes):
    """Return the files of a device's folder, and the link to it in the folder `listed_in`."""
    files = {f"{folder}/{name}": text for name, text in attributes.items()}
    pci.link(files, f"{listed_in}/{folder.rpartition('/')[2]}", folder)
    return files


def interface(parent, name, mac):
    """Return the files of an Ethernet interface below the folder `parent`."""
    attributes = {"type": 1, "mtu": 1500, "address": mac, "addr_assign_type": 0, "operstate": "up"}
    return entry("/sys/class/net", f"{parent}/net/{name}", attributes)


def ethernet(address, ids, name, mac, on_vmbus=False):
    """Return the files of an Ethernet adapter. Without a `name`, it has no interface."""
    files, folder = function(address, ids, "020000", "net", on_vmbus)
    is_virtio = ids.startswith("1af4")
    return files | (interface(f"{folder}/virtio1" if is_virtio else folder, name, mac) if name else {})


def nvme(address, ids, name, model, serial, on_vmbus=False):
    """Return the files of an NVMe drive."""
    files, folder = function(address, ids, "010802", "nvme", on_vmbus)
    attributes = {"model": model, "serial": serial, "state": "live", f"{name}n1/size": 1 << 30}
    return files | entry("/sys/class/nvme", f"{folder}/nvme/{name}", attributes)


def scsi(name, serial, adapter=1, lun=0, wwid=None, model="SEAGATE ST18000NM004J", state="running", sas=True):
    """Return the files of a SCSI disk and its adapter."""
    files, folder = function(f"0000:{0x40 + adapter:02x}:00.0", "1000:00e6", "010700", "mpt3sas")
    target = ord(name[-1])
    port = f"/port-{adapter}:{target}/end_device-{adapter}:{target}" if sas else ""
    parent = f"{folder}/host{adapter}{port}/target{adapter}:0:{target}/{adapter}:0:{target}:{lun}"
    attributes = {
        "size": 1 << 30,
        "queue/rotational": 1,
        "device/vendor": model.partition(" ")[0],
        "device/model": model.partition(" ")[2],
        "device/state": state,
        "device/vpd_pg80": b"\0\x80\0" + bytes([len(serial)]) + serial.encode(),
    }
    return files | entry(
        "/sys/block", f"{parent}/block/{name}", attributes | ({"device/wwid": wwid} if wwid else {})
    )
