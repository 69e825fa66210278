"""Parse the saved output of `amd-smi static` into values that are spelled as the probe spells them.

The evidence has a file for each device, under amd-smi's number for it. Its lines are `path/of/names: value`.
A device is a GPU, or one partition of a GPU. N/A is unknown: amd-smi prints it for all that it may not read.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from collector.capture import NOT_COLLECTED, Evidence
from collector.normalize import gpu_models
from collector.normalize.amd.amdgpu import serial_and_uuid
from collector.normalize.drivers import IN_KERNEL
from collector.normalize.values import clean, identifier, integer, meaningful, search
from collector.probe.pci import ADDRESS
from collector.schema import ABSENT, Absent, Fallback, Gpu, Host, Record
from collector.sources.source import Sections, Source

SECTION = "amd-smi"

#: The paths that give each value. Their names differ between releases.
PATHS = {
    "pci_address": "bus/bdf",
    "vendor": "asic/vendor_id",
    "device_id": "asic/device_id",
    "revision": "asic/rev_id",
    "subsystem_vendor": "asic/subvendor_id",
    "subsystem_id": "asic/subsystem_id",
    "market_name": "asic/market_name",
    "uuid": "asic/asic_serial",
    "module_id": "asic/oam_id",
    "compute_units": "asic/num_(of_)?compute_units",
    "arch": "asic/target_graphics_version",
    "vbios": "(vbios|ifwi)/part_number",
    "ifwi": "ifwi/version",
    "power_cap_watts": "limit/(socket_power|current_power|ppt0/socket_power_limit)",
    "driver": "driver/(driver_)?name",
    "driver_version": "driver/(driver_)?version",
    "model": "board/product_name",
    "part_number": "board/model_number",
    "serial": "board/product_serial",
    "memory_unrepairable": "ras/bad_page_threshold_exceeded",
    "compute_partition": "partition/(compute|accelerator)_partition",
    "memory_partition": "partition/memory_partition",
    "partition_id": "partition/partition_id",
    "numa_node": "numa/affinity",
    "memory_bytes": "vram/(vram_)?size(_mb)?",
}
is_read = re.compile("|".join(PATHS.values())).fullmatch

#: For `inv explain`: the names in `PATHS` that a field is read from, where they differ from its own name.
_READ_FROM = {
    "vendor_id": ("vendor",),
    "model": ("model", "market_name", "device_id"),
    "profiler_model": ("device_id",),
    "arch": ("arch", "device_id"),
    "subsystem_id": ("subsystem_vendor", "subsystem_id"),
    "driver_state": ("driver",),
    "gpu_count": ("pci_address",),
}
#: Some releases print 65535 for a GPU that has no OAM id.
_NO_OAM_ID = 0xFFFF


class Device:
    """One file of the evidence, which describes a GPU or one partition of a GPU."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self._lines = text.splitlines()
        self.address = search(rf"^({ADDRESS})$", (self.text("pci_address") or "").lower())

    def lines(self, name: str) -> list[str]:
        """Return the lines that give the value `name` of `PATHS`."""
        return [line for line in self._lines if re.match(f"({PATHS[name]}): ", line)]

    def raw(self, name: str) -> str:
        """Return a value as it is written, or "" if it has no line."""
        lines = self.lines(name)
        return lines[0].partition(": ")[2] if lines else ""

    def text(self, name: str) -> str | None:
        return meaningful(clean(self.raw(name)))

    def number(self, name: str, unit: str = "") -> int | None:
        """Return a whole number, if it has this unit or none."""
        return integer(search(rf"^(\d+)(?:\.0*)?(?: ?{unit})?$", self.raw(name)))

    def hex_id(self, name: str, width: int = 4) -> str | None:
        """Return an id such as 0x74a1 as `width` bare hex digits."""
        digits = search(rf"^0x([0-9a-f]{{1,{width}}})$", self.raw(name).lower())
        return digits and digits.zfill(width)


def gpus(evidence: Evidence) -> dict[str, list[Device]]:
    """Return the devices of each GPU, by its address.

    The GPU itself is first, then its further partitions.
    """
    devices = [Device(path, text) for path, text in evidence.files.items()]
    by_address: dict[str, list[Device]] = {}
    for device in sorted(devices, key=lambda device: (device.address or "", len(device.path), device.path)):
        if not device.address:
            continue
        # A partition has the address of its GPU, or its own number in the place of the PCI function.
        first_function = device.address.rpartition(".")[0] + ".0"
        if device.address in by_address:
            by_address[device.address].append(device)
        elif device.address == first_function or _is_whole_gpu(device, by_address.get(first_function)):
            by_address[device.address] = [device]
        elif first_function in by_address:
            by_address[first_function].append(device)
    return by_address


def _is_whole_gpu(device: Device, first_function: list[Device] | None) -> bool:
    """Return whether a device at a PCI function above 0 is a GPU, and not a partition.

    It can be a GPU in a virtual machine. `first_function` has the devices at function 0, if there are any.
    """
    if device.text("compute_partition") == "SPX" or device.number("partition_id") == 0:
        return True
    serial = identifier(device.text("serial"))
    return bool(serial and first_function and serial != first_function[0].text("serial"))


def _records(sections: Sections) -> Iterator[Record]:
    """Yield a Host with the count of GPUs, and a record for each GPU."""
    evidence = sections[SECTION]
    by_address = gpus(evidence)
    yield Host(gpu_count=len(by_address) if _lists_all(evidence, by_address) else None)
    for address, (device, *partitions) in by_address.items():
        gpu = _gpu(address, device)
        if partitions or gpu.compute_partition not in (None, "SPX"):
            # Depending on the release, these values describe the GPU or only its first partition.
            gpu = replace(gpu, compute_units=None, memory_bytes=None, uuid=None)
        yield gpu


def _lists_all(evidence: Evidence, by_address: dict[str, list[Device]]) -> bool:
    """Return whether the output seems to have all GPUs. It has no total, and `--gpu` can choose some."""
    listed_paths = {device.path for devices in by_address.values() for device in devices}
    consecutive_paths = {f"{SECTION}/{number}" for number in range(len(evidence.files))}
    return len(by_address) > 1 and listed_paths == consecutive_paths


def _gpu(address: str, device: Device) -> Gpu:
    """Return the record of the GPU that a device describes."""
    serial, uuid = serial_and_uuid(device.text("serial"), device.text("uuid"))
    oam_id = device.number("module_id")
    memory_mib = device.number("memory_bytes", "MB")
    is_bound = device.text("driver") == "amdgpu"
    gpu = Gpu(
        pci_address=address,
        vendor="amd",
        vendor_id="1002",
        device_id=identifier(device.hex_id("device_id")),
        revision=device.hex_id("revision", 2),
        subsystem_id=_subsystem_id(device),
        serial=serial,
        uuid=uuid,
        part_number=device.text("part_number"),
        module_id=oam_id if oam_id is not None and oam_id < _NO_OAM_ID else None,
        vbios=device.text("vbios"),
        # With a driver that does not give the build, this line has the VBIOS's dotted version.
        ifwi=search(r"^(\w+)$", identifier(device.text("ifwi"))),
        driver="amdgpu" if is_bound else None,
        driver_state="bound" if is_bound else None,
        driver_version=_driver_version(device),
        compute_units=device.number("compute_units") or None,
        memory_bytes=memory_mib << 20 if memory_mib else None,
        power_cap_watts=device.number("power_cap_watts", "W") or None,
        compute_partition=search(r"^([A-Z]PX)$", device.text("compute_partition")),
        memory_partition=search(r"^(NPS\d)$", device.text("memory_partition")),
        numa_node=_numa_node(device),
        memory_unrepairable={"true": True, "false": False}.get(device.raw("memory_unrepairable").lower()),
    )
    return _with_names(gpu, device)


def _with_names(gpu: Gpu, device: Device) -> Gpu:
    """Return the GPU with its model and instruction set, taken from its device id where that is known."""
    gpu = replace(gpu, arch=search(r"^(gfx(?:9|1\d)\d[0-9a-f])$", device.text("arch")))
    by_id = gpu_models.gpu(NOT_COLLECTED, gpu)
    market_name = device.text("market_name")
    model = by_id.model or (market_name and Fallback(market_name))
    # The product name comes from the board only if its EEPROM was read. Otherwise it is from pci.ids.
    if gpu.part_number and device.text("model"):
        model = device.text("model")
    return replace(gpu, model=model, arch=by_id.arch or gpu.arch, profiler_model=by_id.profiler_model)


def _subsystem_id(device: Device) -> str | None:
    vendor, board = identifier(device.hex_id("subsystem_vendor")), device.hex_id("subsystem_id")
    return f"{vendor}:{board}" if vendor and board else None


def _driver_version(device: Device) -> str | None:
    """Return the driver's version. For an in-kernel driver, newer releases print /proc/version instead."""
    if device.raw("driver_version").startswith("Linux"):
        return IN_KERNEL
    return search(r"^(\d+\.\d+\S*)$", device.text("driver_version"))


def _numa_node(device: Device) -> int | Absent | None:
    return ABSENT if device.raw("numa_node") in ("-1", "NONE") else device.number("numa_node")


def _lines(sections: Sections, record: Record, attribute: str) -> Iterator[tuple[str, str]]:
    """Yield the paths and lines that one value was read from, for `inv explain`."""
    names = [name for name in _READ_FROM.get(attribute, (attribute,)) if name in PATHS]
    for address, (device, *_) in gpus(sections[SECTION]).items():
        is_this_gpu = isinstance(record, Gpu) and record.ref.component == address
        if is_this_gpu or (isinstance(record, Host) and attribute == "gpu_count"):
            lines = [line for name in names for line in device.lines(name)]
            if lines:
                yield device.path, "\n".join(lines)


AMD_SMI = Source(name=SECTION, parse=_records, covers={"gpu", "host.gpu_count"}, find_lines=_lines)
