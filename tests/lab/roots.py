"""Write a simulated machine as the files that its kernel would show."""

import os
import posixpath
import random
import shutil
from pathlib import Path

from tests.lab import amd

VENDOR_IDS = {"amd": "1002", "nvidia": "10de"}
DRIVERS = {"amd": "amdgpu", "nvidia": "nvidia"}


class Link(str):
    """The target of a symlink."""


def write(machine, root):
    root = Path(root)
    shutil.rmtree(root, ignore_errors=True)
    files = _files(machine)
    for folder in {posixpath.dirname(path) for path in files}:
        os.makedirs(f"{root}{folder}", exist_ok=True)
    for path, content in files.items():
        file = Path(f"{root}{path}")
        if isinstance(content, Link):
            file.symlink_to(content)
        else:
            file.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())
    for path in machine.unreadable | machine.hanging:
        file = Path(f"{root}{path}")
        if file.is_dir() and not file.is_symlink():
            shutil.rmtree(file)
        else:
            file.unlink()
        # Root ignores permissions, but not a link to itself. Opening a pipe waits for a writer.
        if path in machine.hanging:
            os.mkfifo(file)
        else:
            file.symlink_to(file.name)
    return root


def _files(machine):
    boot = random.Random(f"{machine.name} boot {machine.boots}")
    moment = random.Random(f"{machine.name} moment {machine.moments}")
    files = _host(machine, boot, moment)
    _pci_device(files, ["0000:00:00.0"], "1022", "14a4", "060000", None)
    _pci_device(files, ["0000:00:1c.0"], "1a03", "2000", "030000", "ast")
    for bus in machine.nics:
        _pci_device(files, [f"0000:{bus:02x}:00.0"], "15b3", "1021", "020700", "mlx5_core")
    for number in range(machine.virtual_functions):
        address = f"0000:11:{1 + number // 8:02x}.{number % 8}"
        folder = _pci_device(files, [address], "15b3", "101e", "020700", "vfio-pci")
        files[f"{folder}/physfn"] = Link("../0000:11:00.0")

    driven = [gpu for gpu in machine.gpus if gpu.bound and machine.driver_loaded]
    if machine.boots:
        boot.shuffle(driven)
    for gpu in machine.gpus:
        folder = _gpu_on_bus(files, gpu, DRIVERS[gpu.vendor] if gpu in driven else None)
        if gpu in driven:
            card = driven.index(gpu) + machine.boots % 2
            files[f"{folder}/drm/card{card}/dev"] = f"226:{card}"
            if gpu.vendor == "amd":
                files |= {f"{folder}/{name}": text for name, text in amd.device(gpu, card, moment).items()}
            else:
                files[f"/proc/driver/nvidia/gpus/{gpu.address}/information"] = _information(gpu, card, moment)
    if driven:
        module = f"/sys/module/{DRIVERS[driven[0].vendor]}"
        files[f"{module}/initstate"] = "live"
        if machine.driver_version:
            files[f"{module}/version"] = machine.driver_version
        if driven[0].vendor == "amd":
            files |= amd.topology(machine, driven, boot, moment)
    return files


def _host(machine, boot, moment):
    memory = machine.memory_kib - 4 * boot.randrange(1, 300)
    sockets, per_socket = machine.sockets, machine.threads_per_socket
    threads = sockets * per_socket
    files = {
        "/etc/os-release": Link("../usr/lib/os-release"),
        "/usr/lib/os-release": f'PRETTY_NAME="{machine.distro}"',
        "/proc/sys/kernel/hostname": machine.name,
        "/proc/sys/kernel/osrelease": machine.kernel,
        "/proc/uptime": f"{moment.uniform(60, 9e6):.2f} {moment.uniform(60, 9e7):.2f}",
        "/proc/meminfo": f"MemTotal:       {memory} kB\nMemFree:        {moment.randrange(memory)} kB",
        "/proc/cpuinfo": "\n".join(
            f"processor\t: {cpu}\nmodel name\t: {machine.cpu_model}\ncpu family\t: 25\n"
            f"apicid\t\t: {cpu // per_socket * amd.APIC_IDS + cpu % per_socket}\n"
            f"cpu MHz\t\t: {moment.uniform(1500, 3750):.3f}\nbogomips\t: {boot.uniform(6190, 6210):.2f}\n"
            for cpu in range(threads)
        ),
        "/sys/class/dmi/id": Link("../../devices/virtual/dmi/id"),
        "/sys/devices/virtual/dmi/id/bios_vendor": machine.bios_vendor,
        "/sys/devices/virtual/dmi/id/bios_version": machine.bios,
        "/sys/devices/virtual/dmi/id/sys_vendor": "Simulated",
        "/sys/devices/virtual/dmi/id/product_name": machine.product,
        "/sys/devices/system/cpu/online": f"0-{threads - 1}",
        "/sys/devices/system/node/online": f"0-{sockets - 1}",
        "/sys/module/ext4/initstate": "live",
    }
    for cpu in range(threads):
        topology = f"/sys/devices/system/cpu/cpu{cpu}/topology"
        files[f"{topology}/physical_package_id"] = cpu // per_socket
        files[f"{topology}/thread_siblings_list"] = f"{cpu & ~1}-{cpu | 1}"
    for node in range(sockets):
        folder, share = f"/sys/devices/system/node/node{node}", memory // sockets
        files[f"{folder}/cpulist"] = f"{node * per_socket}-{(node + 1) * per_socket - 1}"
        files[f"{folder}/meminfo"] = (
            f"Node {node} MemTotal: {share} kB\nNode {node} MemFree: {moment.randrange(share)} kB"
        )
    if machine.rocm:
        release = machine.rocm.partition("-")[0]
        files["/opt/rocm"] = Link("/etc/alternatives/rocm")
        files["/etc/alternatives/rocm"] = Link(f"/opt/rocm-{release}")
        files[f"/opt/rocm-{release}/.info/version"] = machine.rocm
    return files


def _pci_device(files, path, vendor, device, pci_class, driver, numa_node=0):
    """Add the device at the end of `path`, below the bridges before it, and return its folder."""
    folder = f"/sys/devices/pci{path[0][:7]}/{'/'.join(path)}"
    files[f"/sys/bus/pci/devices/{path[-1]}"] = Link(posixpath.relpath(folder, "/sys/bus/pci/devices"))
    attributes = {
        "vendor": f"0x{vendor}",
        "device": f"0x{device}",
        "class": f"0x{pci_class}",
        "revision": "0x00",
        "subsystem_vendor": f"0x{vendor}",
        "subsystem_device": f"0x{device}",
        "numa_node": numa_node,
        "uevent": (f"DRIVER={driver}\n" if driver else "")
        + f"PCI_CLASS={int(pci_class, 16):X}\nPCI_ID={vendor.upper()}:{device.upper()}",
    }
    if driver:
        attributes["driver"] = Link(posixpath.relpath(f"/sys/bus/pci/drivers/{driver}", folder))
    files |= {f"{folder}/{name}": value for name, value in attributes.items()}
    return folder


def _gpu_on_bus(files, gpu, driver):
    path = [f"0000:{gpu.bus - 2:02x}:01.1", f"0000:{gpu.bus - 1:02x}:00.0", gpu.address]
    if not gpu.bridged:
        del path[:2]
    for depth, width in enumerate([gpu.slot_width, 16][: len(path) - 1], 1):
        bridge = _pci_device(files, path[:depth], "1022", f"150{depth}", "060400", "pcieport", gpu.numa_node)
        files[f"{bridge}/current_link_width"] = width
    pci_class = "120000" if gpu.vendor == "amd" else "030200"
    folder = _pci_device(files, path, VENDOR_IDS[gpu.vendor], gpu.device_id, pci_class, driver, gpu.numa_node)
    files[f"{folder}/current_link_width"] = 16 if gpu.responding else 63
    files[f"{folder}/config"] = bytes(64) if gpu.responding else b"\xff" * 64
    files[f"{folder}/power/runtime_status"] = "suspended" if gpu.asleep else "active"
    return folder


def _information(gpu, minor, moment):
    digits = f"{gpu.unique_id:016x}"
    return (
        f"Model: \t\t {gpu.model}\nIRQ:   \t\t {moment.randrange(16, 900)}\n"
        f"GPU UUID: \t GPU-{digits[:8]}-{digits[8:12]}-{digits[12:]}-0000-000000000000\n"
        f"Video BIOS: \t {gpu.vbios}\nBus Location: \t {gpu.address}\nDevice Minor: \t {minor}"
    )
