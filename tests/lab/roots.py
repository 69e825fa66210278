"""Write a simulated machine as the files that its kernel would show."""

import copy
import fnmatch
import os
import posixpath
import random
import shutil
import time
import uuid
import zlib
from pathlib import Path

from collector.ingest.memory_root import MemoryRoot, Symlink
from collector.probe.kernel_log import UPTIME
from collector.probe.options import Options
from collector.probe.run import take_capture
from tests.lab import amd, node, pci, reuse
from tests.lab.pci import Link
from tests.lab.standins import nvml

VENDOR_IDS = {"amd": "1002", "nvidia": "10de"}
DRIVERS = {"amd": "amdgpu", "nvidia": "nvidia"}

_CAPTURES = reuse.Cache(size=500)
_PLACEHOLDER_UPTIME = 123_456_789


def write(machine, root):
    """Write a machine's files to a folder, in place of what it held, and return the folder."""
    root = Path(root)
    shutil.rmtree(root, ignore_errors=True)
    files = _files(machine)
    for folder in {posixpath.dirname(path) for path in files}:
        os.makedirs(f"{root}{folder}", exist_ok=True)
    for path, content in files.items():
        if isinstance(content, Link):
            os.symlink(content, f"{root}{path}")
        else:
            with open(f"{root}{path}", "wb", buffering=0) as file:
                file.write(_bytes(content))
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


def capture(machine, nvml_folder=None):
    """Return what the probe finds on a machine, without writing its files.

    With `nvml_folder`, a stand-in for NVML is installed there, and the probe calls it.
    """
    libraries = {}
    if nvml_folder and any(gpu.vendor == "nvidia" for gpu in machine.gpus):
        libraries["nvml"] = nvml.install(Path(nvml_folder) / f"{machine.name}.so", nvml.table_of(machine))
    if not reuse.is_on():
        return _probe(machine, libraries)

    # From one night to the next, most machines differ only in their uptime. So that is filled in afterwards.
    timeless = copy.copy(machine)
    timeless.uptime = _PLACEHOLDER_UPTIME if machine.uptime else None
    document = _CAPTURES.get((timeless, list(libraries)), lambda: _probe(timeless, libraries))
    readings = document["readings"]
    if machine.uptime and UPTIME in readings:
        readings[UPTIME] = readings[UPTIME].replace(f"{_PLACEHOLDER_UPTIME:.2f}", f"{machine.uptime:.2f}")
    document["taken_at"] = round(time.time(), 6)
    return document


def _probe(machine, libraries):
    """Run the probe on a machine's files, which are held in memory."""
    members = []
    for path, content in _files(machine).items():
        member = Symlink(content) if isinstance(content, Link) else _bytes(content)
        members.append((tuple(path.split("/")[1:]), member))
    return take_capture(MemoryRoot(members), Options(libraries=libraries))


def _bytes(content):
    """Return a file's bytes. All but bytes are written as a line of text."""
    return content if isinstance(content, bytes) else f"{content}\n".encode()


def _files(machine):
    """Return the content of each of a machine's files, or a `Link`, by its path."""
    boot = random.Random(f"{machine.name} boot {machine.boots}")
    moment = random.Random(f"{machine.name} moment {machine.moments}")
    files = _host(machine, boot, moment)
    pci.device(files, ["0000:00:00.0"], "1022", "14a4", "060000", None)
    pci.device(files, ["0000:00:1c.0"], "1a03", "2000", "030000", "ast")
    node.add(files, machine, random.Random(f"{machine.name} devices {machine.boots}"))
    for bus in machine.nvswitches:
        address = f"0000:{bus:02x}:00.0"
        pci.device(files, [address], "10de", "22a3", "068000", "nvidia-nvswitch")
        files[f"/proc/driver/nvidia-nvswitch/devices/{address}/information"] = "BIOS Version: 96.10.4a.00.01"

    driven = [gpu for gpu in machine.gpus if gpu.bound and machine.driver_loaded]
    if machine.boots:
        boot.shuffle(driven)
    for gpu in machine.gpus:
        folder = _gpu_on_bus(files, machine, gpu, DRIVERS[gpu.vendor] if gpu in driven else None)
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
        else:
            banner = f"NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  {machine.driver_version}"
            files |= {"/proc/driver/nvidia/version": banner, "/proc/driver/nvidia/params": "NvLinkDisable: 0"}
    for name, content in machine.files.items():
        (path,) = fnmatch.filter(files, name) if name.startswith("*/") else (name,)
        files[path] = content
    for pattern in machine.left_out:
        for path in fnmatch.filter(files, pattern):
            del files[path]
    return files


def _host(machine, boot, moment):
    """Return the files of the system, its CPUs and its memory.

    `boot` draws the values that change with each boot, and `moment` those that change all the time.
    """
    memory = machine.memory_kib - 4 * boot.randrange(1, 300)
    uptime = moment.uniform(60, 9e6)
    sockets, per_socket = machine.sockets, machine.threads_per_socket
    threads = sockets * per_socket
    files = {
        "/etc/os-release": Link("../usr/lib/os-release"),
        "/usr/lib/os-release": f'PRETTY_NAME="{machine.distro}"',
        "/proc/sys/kernel/hostname": machine.name,
        "/proc/sys/kernel/osrelease": machine.kernel,
        "/proc/sys/kernel/random/boot_id": uuid.UUID(
            int=zlib.crc32(f"{machine.name} {machine.boots}".encode())
        ),
        "/proc/uptime": f"{machine.uptime or uptime:.2f} {moment.uniform(60, 9e7):.2f}",
        "/dev/kmsg": "\n".join(
            f"4,{number},{round(seconds * 1e6)},-;{text}"
            for number, (seconds, text) in enumerate([(0, f"Linux version {machine.kernel}"), *machine.kmsg])
        ),
        "/proc/meminfo": f"MemTotal:       {memory} kB\nMemFree:        {moment.randrange(memory)} kB",
        "/proc/cpuinfo": "\n".join(
            f"processor\t: {cpu}\nmodel name\t: {machine.cpu_model}\ncpu family\t: 25\n"
            f"microcode\t: {machine.microcode}\n"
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
    for number in range(sockets):
        folder, share = f"/sys/devices/system/node/node{number}", memory // sockets
        files[f"{folder}/cpulist"] = f"{number * per_socket}-{(number + 1) * per_socket - 1}"
        files[f"{folder}/meminfo"] = (
            f"Node {number} MemTotal: {share} kB\nNode {number} MemFree: {moment.randrange(share)} kB"
        )
    if machine.rocm:
        release = machine.rocm.partition("-")[0]
        files["/opt/rocm"] = Link("/etc/alternatives/rocm")
        files["/etc/alternatives/rocm"] = Link(f"/opt/rocm-{release}")
        files[f"/opt/rocm-{release}/.info/version"] = machine.rocm
    return files


def _gpu_on_bus(files, machine, gpu, driver):
    """Add a GPU and its bridges to the PCI tree, and return the GPU's folder."""
    path = [*gpu.bridges, gpu.address]
    # An idle NVIDIA GPU slows its link. An Instinct GPU never does.
    speed = 32.0 if machine.moments % 2 or gpu.vendor == "amd" else 2.5
    for depth, width in enumerate([gpu.slot_width, 16][: len(path) - 1], 1):
        bridge = pci.device(files, path[:depth], "1022", f"150{depth}", "060400", "pcieport", gpu.numa_node)
        pci.trained(files, bridge, width, speed=gpu.slot_speed if depth == 1 else speed)
        files[f"{bridge}/config"] = pci.bridge_config(gpu.acs and depth == 2, machine.as_root)
    pci_class = "120000" if gpu.vendor == "amd" else "030200"
    folder = pci.device(files, path, VENDOR_IDS[gpu.vendor], gpu.device_id, pci_class, driver, gpu.numa_node)
    pci.trained(files, folder, 16, speed=speed, responding=gpu.responding, aer=gpu.aer)
    files[f"{folder}/config"] = pci.card_config(machine.as_root, gpu.responding)
    files[f"{folder}/power/runtime_status"] = "suspended" if gpu.asleep else "active"
    return folder


def _information(gpu, minor, moment):
    """Return the text that NVIDIA's driver has for a GPU in procfs."""
    return (
        f"Model: \t\t {gpu.model}\nIRQ:   \t\t {moment.randrange(16, 900)}\n"
        f"GPU UUID: \t {gpu.uuid}\n"
        f"Video BIOS: \t {gpu.vbios}\nBus Location: \t {gpu.address}\nDevice Minor: \t {minor}"
    )
