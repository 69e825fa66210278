"""What a cloud attaches is no hardware, and the hardware beside it still is."""

import json

import pytest

from collector.schema import Disk, Nic, PciDevice
from tests.lab import parts, roots
from tests.lab.parts import empty_host, ethernet, found, nvme
from tests.site import brief

EC2, METAL = ("Amazon EC2", "p5.48xlarge"), ("Amazon EC2", "g4dn.metal")
GCE, AZURE = ("Google", "Google Compute Engine"), ("Microsoft Corporation", "Virtual Machine")
QEMU, SERVER = ("QEMU", "Standard PC (Q35 + ICH9, 2009)"), ("Dell Inc.", "PowerEdge R760")
SLOT, MAC, OTHER_MAC = "0000:20:00.0", "00:0d:3a:11:22:33", "00:0d:3a:44:55:66"
SYNTHETIC = parts.interface(f"{parts.VMBUS}/000d3a11-2233-000d-3a11-2233000d3a11", "eth0", MAC)
VIRTIO = ethernet("0000:00:03.0", "1af4:1041", "eth0", MAC)
EBS = nvme(SLOT, "1d0f:8061", "nvme1", "Amazon Elastic Block Store", "vol0427a785fc485bcc2")
PERSISTENT_DISK = nvme(SLOT, "1ae0:001f", "nvme1", "nvme_card-pd", "nvme_card-pd")


def local_drive(address, serial="6ffbf936dde557a9b6e1"):
    return nvme(address, "1414:b111", "nvme1", "Microsoft NVMe Direct Disk", serial, on_vmbus=True)


# Each: the machine, what it always has, and what comes and goes.
ATTACHED = {
    "EBS": (EC2, {}, EBS),
    "EBS on bare metal": (METAL, {}, EBS),
    "ENA": (EC2, {}, ethernet(SLOT, "1d0f:ec20", "eth1", MAC)),
    "a persistent disk": (GCE, {}, PERSISTENT_DISK),
    "gVNIC": (GCE, {}, ethernet(SLOT, "1ae0:0042", "eth1", MAC)),
    "Azure's NVMe volume": (AZURE, {}, nvme(SLOT, "1414:00a9", "nvme1", "MSFT NVMe Accelerator v1.0", "SN1")),
    "a synthetic interface": (AZURE, {}, SYNTHETIC),
    "its function": (AZURE, SYNTHETIC, ethernet(SLOT, "15b3:101a", "enP1", MAC, on_vmbus=True)),
    "a function that has just come": (AZURE, SYNTHETIC, ethernet(SLOT, "15b3:1016", None, None, True)),
    "MANA": (AZURE, SYNTHETIC, ethernet(SLOT, "1414:00ba", "enP1", MAC, on_vmbus=True)),
    "virtio": (QEMU, {}, VIRTIO),
    "virtio's failover partner": (QEMU, VIRTIO, ethernet(SLOT, "8086:1889", "eth1", MAC)),
    "an emulated e1000": (QEMU, {}, ethernet(SLOT, "8086:100e", "eth1", MAC)),
    "Alibaba's volume": (
        QEMU,
        {},
        nvme(SLOT, "1ded:1004", "nvme1", "Alibaba Cloud Elastic Block Storage", "a1"),
    ),
}
HARDWARE = {
    "instance storage": (
        EC2,
        {},
        nvme(SLOT, "1d0f:cd01", "nvme1", "Amazon EC2 NVMe Instance Storage", "AWS1"),
    ),
    "EFA": (EC2, {}, ethernet(SLOT, "1d0f:efa1", None, None)),
    "a local SSD": (GCE, {}, nvme(SLOT, "1ae0:001f", "nvme1", "nvme_card", "nvme_card")),
    "Azure's local drive": (AZURE, {}, local_drive(SLOT)),
    "InfiniBand": (AZURE, SYNTHETIC, parts.function(SLOT, "15b3:101e", "020700", "mlx5_core", True)[0]),
    "RoCE on Azure": (AZURE, SYNTHETIC, ethernet(SLOT, "15b3:101e", "eth1", OTHER_MAC, on_vmbus=True)),
    "RoCE beside virtio": (QEMU, VIRTIO, ethernet(SLOT, "15b3:101e", "eth1", OTHER_MAC)),
    "a real 82574L": (SERVER, {}, ethernet(SLOT, "8086:10d3", "eth1", MAC)),
}


def host_with(dmi, files):
    machine = empty_host("node", *dmi)
    machine.files |= files
    return machine


@pytest.mark.parametrize(("dmi", "fixed", "attached"), ATTACHED.values(), ids=ATTACHED)
def test_an_attachment_leaves_no_trace(dmi, fixed, attached):
    machine = host_with(dmi, fixed | attached)
    assert found(machine, Nic | Disk) == []
    assert found(machine, PciDevice) == found(host_with(dmi, fixed), PciDevice)


@pytest.mark.parametrize("model", ["Msft Virtual Disk", "ORACLE BlockVolume", "VMware, VMware Virtual S"])
def test_a_scsi_volume_is_no_disk(model):
    machine = host_with(QEMU, parts.scsi("sda", "A1", model=model) | parts.scsi("sdb", "B2"))
    assert [disk.name for disk in found(machine, Disk)] == ["sdb"]


@pytest.mark.parametrize(("dmi", "fixed", "part"), HARDWARE.values(), ids=HARDWARE)
def test_hardware_that_is_lost_is_one_change(site, dmi, fixed, part):
    site.observe(host_with(dmi, fixed | part))
    (change,) = site.observe(host_with(dmi, fixed))
    assert (change["field"] in ("nic", "disk"), change["kind"], change["component"]) == (
        True,
        "removed",
        SLOT,
    )


@pytest.mark.parametrize(
    ("dmi", "files", "path"),
    [
        (GCE, PERSISTENT_DISK, "/sys/class/nvme/nvme1/model"),
        (GCE, HARDWARE["a local SSD"][2], "/sys/class/nvme/nvme1/model"),
        (AZURE, SYNTHETIC | ATTACHED["its function"][2], "/sys/class/net/enP1/address"),
        (AZURE, SYNTHETIC | ATTACHED["its function"][2], "/sys/class/net/eth0/address"),
        (AZURE, SYNTHETIC | HARDWARE["RoCE on Azure"][2], "/sys/class/net/eth1/address"),
        (QEMU, VIRTIO | ATTACHED["virtio's failover partner"][2], "/sys/class/net/eth1/address"),
        (QEMU, parts.scsi("sda", "A1", model="QEMU HARDDISK"), "/sys/block/sda/device/model"),
    ],
)
def test_a_failed_read_is_no_change(site, dmi, files, path):
    machine = host_with(dmi, files)
    site.observe(machine)
    for machine.unreadable in ({path}, set()):
        assert site.observe(machine) == []


def test_a_guests_drive_may_get_another_address(site):
    site.observe(host_with(AZURE, local_drive("ce65:00:00.0")))
    assert site.observe(host_with(AZURE, local_drive("1a2b:00:00.0"))) == []
    changes = site.observe(host_with(AZURE, local_drive("77f0:00:00.0", "90c1d2e3f4a5b6c7d8e9")))
    assert [change[:3] for change in brief(changes)] == [("disk", "replaced", "77f0:00:00.0")]


def test_a_capture_without_the_cpus_flags_makes_no_hardware_of_an_emulated_nic(site):
    machine = host_with(("Acme Cloud", "gpu.8x"), ATTACHED["an emulated e1000"][2])
    cpuinfo = "processor\t: 0\ncpu family\t: 25\n"
    machine.files["/proc/cpuinfo"] = cpuinfo
    older = roots.capture(machine)
    del older["sections"]["edac.errors"]
    (site.folder / "older.json").write_text(json.dumps(older))
    site.ingest(site.folder / "older.json")
    machine.files["/proc/cpuinfo"] = cpuinfo + "flags\t\t: fpu hypervisor\n"
    assert site.observe(machine) == []
