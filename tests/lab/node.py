"""The rest of a simulated machine: NICs, disks, DIMMs, kernel settings and software."""

import struct

from tests.lab import pci
from tests.lab.pci import link

MODULES = {"amd": "amdgpu", "nvidia": "nvidia"}
DMI = "/sys/devices/virtual/dmi/id"
PORT_COUNTERS = (
    *("link_downed", "link_error_recovery", "symbol_error", "port_rcv_errors"),
    *("local_link_integrity_errors", "excessive_buffer_overrun_errors"),
)


def add(files, machine, boot):
    """Add the files of all but the GPUs. `boot` draws the order in which the kernel finds devices."""
    for number, nic in enumerate(
        boot.sample(machine.nics, len(machine.nics)) if machine.boots else machine.nics
    ):
        _nic(files, machine, nic, number, boot)
    for number, disk in enumerate(boot.sample(machine.disks, len(machine.disks))):
        _disk(files, machine, disk, number)
    _containers(files, machine)
    _smbios(files, machine)
    _edac(files, machine)
    _settings(files, machine)
    _software(files, machine)


def _nic(files, machine, nic, number, boot):
    """Add an adapter, with its RDMA device and its interface."""
    # It shares a switch with the GPU whose bus is just below its own.
    beside = [gpu.bridges[:1] for gpu in machine.gpus if gpu.bridged and gpu.bus + 1 == nic.bus]
    path = [*beside[0], nic.address] if beside else [nic.address]
    folder = pci.device(files, path, "15b3", nic.device_id, "020700", nic.driver, nic.numa_node)
    pci.trained(files, folder, nic.width, speed=nic.speed, responding=nic.responding, aer=nic.aer)
    files[f"{folder}/config"] = pci.card_config(machine.as_root, nic.responding, 512, nic.max_read_request)
    if nic.driver != "mlx5_core":
        return
    guid = ":".join(f"{nic.guid:016x}"[start : start + 4] for start in range(0, 16, 4))
    rdma = {
        "fw_ver": nic.firmware,
        "board_id": "MT_0000000838",
        "hca_type": "MT4129",
        "node_guid": guid,
        "ports/1/state": "4: ACTIVE" if nic.up else "1: DOWN",
        "ports/1/rate": f"{nic.rate} Gb/sec ({nic.lanes}X NDR)" if nic.up else "10 Gb/sec (4X SDR)",
        "ports/1/phys_state": "5: LinkUp" if nic.up else "2: Polling",
        **{f"ports/1/counters/{name}": nic.counters.get(name, 0) for name in PORT_COUNTERS},
        "ports/1/counters/port_rcv_data": machine.moments << 30,
        "ports/1/link_layer": "InfiniBand",
        "ports/1/gids/0": f"fe80:0000:0000:0000:{guid}",
    }
    _class_entry(files, "infiniband", folder, f"mlx5_{number}", rdma)
    queue_pair = f"00:00:{boot.randrange(256):02x}:{boot.randrange(256):02x}:fe:80" + ":00" * 6
    address = ":".join([queue_pair, *(f"{byte:02x}" for byte in nic.guid.to_bytes(8))])
    interface = {"type": 32, "mtu": nic.mtu, "address": address, "operstate": "up" if nic.up else "down"}
    if not nic.in_container:
        _class_entry(files, "net", folder, f"ib{number}", interface)


def _class_entry(files, kind, parent, name, attributes):
    """Add a device's folder below `parent`, and the link to it in /sys/class or /sys/block."""
    folder = f"{parent}/{kind}/{name}"
    link(files, f"/sys/block/{name}" if kind == "block" else f"/sys/class/{kind}/{name}", folder)
    files |= {f"{folder}/{file}": value for file, value in attributes.items()}


def _disk(files, machine, disk, number):
    """Add an NVMe or a SATA drive."""
    if disk.bus:
        folder = pci.device(files, [disk.address], "144d", "a80a", "010802", disk.driver)
        pci.trained(files, folder, disk.width, most=4, speed=16.0, fastest=16.0)
        files[f"{folder}/config"] = pci.card_config(machine.as_root, read_request=512)
        controller = {
            "model": f"{disk.model:40}",
            "serial": f"{disk.serial:20}",
            "firmware_rev": disk.firmware,
        }
        controller |= {"state": disk.state or "live", f"nvme{number}n1/size": 7_501_476_528}
        if disk.driver == "nvme":
            _class_entry(files, "nvme", folder, f"nvme{number}", controller)
        return
    parent = (
        f"/sys/devices/pci0000:00/0000:00:17.0/ata{number}/host{number}/target{number}:0:0/{number}:0:0:0"
    )
    swapped = bytes(f"{disk.firmware:8}".encode()[index ^ 1] for index in range(8))
    block = {
        "size": 937_703_088,
        "queue/rotational": 0,
        "device/vendor": "ATA     ",
        "device/model": disk.model,
        "device/rev": disk.firmware[-4:],
        "device/state": disk.state or "running",
        "device/vpd_pg80": b"\0\x80\0\x14" + f"{disk.serial:>20}".encode(),
        "device/vpd_pg89": bytes(80) + f"{disk.serial:>20}".encode() + bytes(6) + swapped + bytes(458),
    }
    _class_entry(files, "block", parent, f"sd{chr(ord('a') + number)}", block)


def _containers(files, machine):
    """Add the devices that come and go with jobs: veths, loop devices and virtual functions."""
    for number in range(machine.veths):
        name = f"veth{machine.moments:03x}{number:04x}"
        _class_entry(files, "net", "/sys/devices/virtual", name, {"type": 1, "operstate": "up"})
    for number in range(1 + machine.loops):
        _class_entry(files, "block", "/sys/devices/virtual", f"loop{number}", {"size": machine.moments})
    for number in range(machine.virtual_functions):
        nic = machine.nics[0]
        address = f"0000:{nic.bus:02x}:{1 + number // 8:02x}.{number % 8}"
        in_guest = (number + machine.moments) % 2
        folder = pci.device(
            files, [address], "15b3", "101e", "020700", "vfio-pci" if in_guest else "mlx5_core"
        )
        files[f"{folder}/physfn"] = pci.Link(f"../{nic.address}")
        if not in_guest:
            _class_entry(files, "net", folder, f"vf{number}", {"type": 1, "operstate": "up", "mtu": 1500})
            _class_entry(files, "infiniband", folder, f"mlx5_{100 + number}", {"fw_ver": nic.firmware})
        physical = f"/sys/devices/pci0000:{nic.bus:02x}/{nic.address}"
        representor = {"type": 1, "operstate": "up", "phys_port_name": f"pf0vf{number}"}
        _class_entry(files, "net", physical, f"eth{number}", representor)


def _smbios(files, machine):
    """Add the serials, DIMMs and slots, which only root can read."""
    secret = {f"{DMI}/product_serial": f"SYS{machine.serial}", f"{DMI}/board_serial": f"MB{machine.serial}"}
    for number, (slot, dimm) in enumerate(machine.dimms.items()):
        secret[f"/sys/firmware/dmi/entries/17-{number}/raw"] = memory_device(slot, "BANK 0", dimm)
    for number, gpu in enumerate(machine.gpus[:1]):
        fixed = struct.pack("<BBHB8xHBB", 9, 0x11, 0x900, 1, gpu.domain, gpu.bus, 0)
        secret[f"/sys/firmware/dmi/entries/9-{number}/raw"] = fixed + b"OAM 0\0\0"
        files["/sys/bus/pci/slots/7/address"] = gpu.address[:-2]
    # Tests may run as root, whom nothing stops but a link to itself.
    files |= secret if machine.as_root else {path: pci.Link(path.rpartition("/")[2]) for path in secret}


def _edac(files, machine):
    """Add the counts of memory errors."""
    controller = "/sys/devices/system/edac/mc/mc0"
    for number, (slot, dimm) in enumerate(machine.dimms.items()):
        if dimm:
            corrected, uncorrected = machine.memory_errors.get(slot, (0, 0))
            counts = {"label": slot, "ce_count": corrected, "ue_count": uncorrected}
            files |= {f"{controller}/dimm{number}/dimm_{name}": value for name, value in counts.items()}
    for position, kind in enumerate(["ce", "ue"]):
        files[f"{controller}/{kind}_count"] = sum(each[position] for each in machine.memory_errors.values())
        files[f"{controller}/{kind}_noinfo_count"] = 0
    files[f"{controller}/seconds_since_reset"] = machine.moments


def memory_device(slot, bank, dimm):
    """Return a slot's SMBIOS structure of type 17, as of release 2.7. `dimm` is None if it is empty."""
    mebibytes, speed = (dimm.gib << 10, dimm.speed) if dimm else (0, 0)
    size = min(mebibytes, 0x7FFF)
    fixed = struct.pack(
        "<BBH8xH2xBBB2xHBBBBBIH", 17, 0x22, 0x1100, size, 1, 2, 0x22, 4800, 3, 4, 0, 5, 2, mebibytes, speed
    )
    strings = [slot, bank, *(["Samsung", dimm.serial, dimm.part_number] if dimm else ["NO DIMM"] * 3)]
    return fixed + "\0".join(strings).encode() + b"\0\0"


def _settings(files, machine):
    """Add the kernel's command line, settings and modules, and the firmware's versions."""
    line = f"BOOT_IMAGE=/vmlinuz-{machine.kernel} root=UUID={machine.serial}-0000 {machine.cmdline}"
    passthrough = "iommu=pt" in machine.cmdline
    files |= {
        "/proc/cmdline": line,
        "/proc/sys/kernel/numa_balancing": machine.numa_balancing,
        f"{DMI}/board_name": "Simulated board",
        f"{DMI}/bios_date": f"0{machine.bios[-1]}/15/2024",
        "/sys/devices/platform/ipmi_bmc.0/firmware_revision": machine.bmc,
        "/sys/devices/system/cpu/smt/active": 1,
        "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor": machine.governor,
        "/sys/class/iommu/ivhd0": pci.Link("../../devices/virtual/iommu/ivhd0"),
        "/sys/kernel/iommu_groups/0/type": "identity" if passthrough else "DMA-FQ",
        "/sys/kernel/mm/transparent_hugepage/enabled": "always [madvise] never",
        # Jobs take surplus pages, and give them back.
        "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages": machine.huge_pages,
        "/sys/kernel/mm/hugepages/hugepages-2048kB/surplus_hugepages": machine.surplus_pages,
    }
    for module, parameters in machine.modules.items():
        files[f"/sys/module/{module}/initstate"] = "live"
        files |= {f"/sys/module/{module}/parameters/{name}": value for name, value in parameters.items()}


def _software(files, machine):
    """Add the installed packages, and the GPU driver's module on the disk."""
    packages = {"bash": "5.1-6", "mlnx-ofed-kernel-dkms": machine.ofed}
    files["/usr/bin/ofed_info"] = (
        f'if [ "X$1" == "X-s" ]; then echo MLNX_OFED_LINUX-{machine.ofed}:; exit 0; fi'
    )
    if machine.rocm:
        packages |= {
            f"{name}{machine.rocm.partition('-')[0]}": machine.rocm for name in ("rocm-core", "rccl")
        }
    version = machine.driver_on_disk or machine.driver_version
    if version:
        module = MODULES[machine.gpus[0].vendor if machine.gpus else "amd"]
        files[f"/lib/modules/{machine.kernel}/modules.dep"] = f"updates/dkms/{module}.ko: kernel/drm.ko"
        files[f"/lib/modules/{machine.kernel}/updates/dkms/{module}.ko"] = kernel_module(version)
        if module == "nvidia":
            packages[f"nvidia-driver-{version[:3]}"] = f"{version}-0ubuntu1"
            manager = machine.fabric_manager or version
            packages[f"nvidia-fabricmanager-{manager[:3]}"] = f"{manager}-1"
        else:
            packages["amdgpu-dkms"] = f"1:{version}"
    files["/var/lib/dpkg/status"] = "\n".join(
        f"Package: {name}\nStatus: install ok installed\nVersion: {version}\n"
        "Description: simulated\n Version: 0\n"
        for name, version in (packages | machine.packages).items()
    )


def kernel_module(version):
    """Return the smallest ELF file that has a .modinfo section with this version."""
    names, info = b"\0.modinfo\0.shstrtab\0", f"license=GPL\0srcversion=ABC\0version={version}\0".encode()
    sections = [(0, 0, 0), (1, 64 + len(names), len(info)), (10, 64, len(names))]
    header = b"\x7fELF\2\1\1".ljust(40, b"\0") + struct.pack("<Q10xHHH", 64 + len(names + info), 64, 3, 2)
    return header + names + info + b"".join(struct.pack("<I20xQQ24x", *section) for section in sections)
