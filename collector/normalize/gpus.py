"""Find the GPUs in whichever evidence there is, and make one record of each."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from collector.capture import Evidence
from collector.normalize import drivers, gpu_models, intel, pci
from collector.normalize.amd import amdgpu, kfd, kfd_gpu
from collector.normalize.cards import Cards
from collector.normalize.nvidia import nvml, procfs
from collector.normalize.values import merge
from collector.probe.nvidia import GPUS
from collector.probe.pci import DEVICES
from collector.schema import ABSENT, Absent, Firmware, Gpu, Host, PciDevice

BRIDGE_CLASSES = ("0600", "0604")
VENDOR_DRIVERS = {"amd": ["amdgpu"], "nvidia": ["nvidia"], "intel": ["i915", "xe"]}


def derive(evidence: Mapping[str, Evidence], cards: Cards, topology: kfd.Topology) -> tuple[list[Gpu], Host]:
    """The GPUs, and the host's counts of devices."""
    bus = cards.bus
    from_nvidia = procfs.gpus(evidence["nvidia"])
    on_bus = {device.pci_address: pci.is_gpu(device) for device in bus.physical()}
    addresses = {address for address, is_gpu in on_bus.items() if is_gpu} | {*topology.gpus, *from_nvidia}
    gpus = [
        _gpu(evidence, cards, topology, from_nvidia.get(address), address) for address in sorted(addresses)
    ]
    loaded = {*drivers.loaded(evidence["drivers"]), *(gpu.driver for gpu in gpus)}
    gpus = [replace(gpu, driver_state=_driver_state(gpu, loaded, topology)) for gpu in gpus]

    if bus.listed:
        all_found = all(is_gpu is not None or address in addresses for address, is_gpu in on_bus.items())
    else:
        failed = bus.failed or topology.failed or topology.unreadable or evidence["nvidia"].failed(GPUS)
        all_found = not failed and (topology.listed or GPUS in evidence["nvidia"].dirs)

    agents: int | Absent | None = None
    if topology.complete:
        agents = len(topology.logical_ids)
    elif all_found and not (topology.listed or topology.failed or any(gpu.vendor == "amd" for gpu in gpus)):
        agents = ABSENT
    return gpus, Host(
        gpu_count=len(gpus) if all_found else None,
        pci_devices=len(on_bus) if bus.listed and not bus.doubtful else None,
        kfd_agents=agents,
    )


def _driver_state(gpu: Gpu, loaded: Collection[object], topology: kfd.Topology) -> str | None:
    """None while the driver is not loaded, so that a GPU that fails to bind afterwards is a change."""
    if gpu.driver is ABSENT:
        return "unbound" if any(name in loaded for name in VENDOR_DRIVERS.get(gpu.vendor or "", ())) else None
    has_kfd = topology.listed or topology.failed
    if gpu.driver == "amdgpu" and has_kfd and gpu.pci_address not in topology.gpus:
        return "missing from KFD" if topology.complete else None
    return "bound" if gpu.driver else None


def _gpu(
    evidence: Mapping[str, Evidence],
    cards: Cards,
    topology: kfd.Topology,
    from_nvidia: Gpu | None,
    address: str,
) -> Gpu:
    bus = cards.bus
    device = bus.devices.get(address, PciDevice(pci_address=address))
    from_pci = Gpu(
        pci_address=address, vendor=pci.GPU_VENDORS.get(device.vendor_id or ""), pci_class=device.pci_class
    )
    from_pci = merge(from_pci, replace(cards.at(address), driver_version=None, pcie_speed=None))
    from_pci = replace(from_pci, pcie_own_width=cards.own_width(address) if from_pci.pcie_width else None)
    from_amdgpu = amdgpu.gpu(evidence["amdgpu"], evidence["amdgpu.power"], address)
    from_kfd = kfd_gpu.gpu(topology, from_amdgpu)
    # KFD's memory size differs from amdgpu's, on an APU by far, so it must not replace a failed read.
    if bus.failed or not amdgpu.has_no_memory_size(evidence["amdgpu"], address):
        from_kfd = replace(from_kfd, memory_bytes=None)
    if _has_left_the_bus(evidence["pci"], bus, address):
        from_pci = replace(from_pci, responding=False)
    if amdgpu.may_be_idle_width(evidence["amdgpu.power"], address, from_pci.pcie_width):
        from_pci = replace(from_pci, pcie_width=None, pcie_own_width=None)
    from_drivers = merge(from_amdgpu, from_kfd, *([from_nvidia] if from_nvidia else []))
    # A bus on which nothing has a driver may be a copy of sysfs without its links.
    if from_drivers.driver and not any(isinstance(device.driver, str) for device in bus.devices.values()):
        from_pci = replace(from_pci, driver=None)
    gpu = merge(from_pci, from_drivers)
    if gpu.vendor == "nvidia":
        gpu = merge(gpu, nvml.gpu(evidence["nvml"], address))
    else:
        gpu = merge(gpu, amdgpu.errors(evidence["amdgpu.errors"], address))
        gpu = merge(gpu, intel.gpu(evidence["intel"], address))
    return replace(
        merge(gpu, gpu_models.gpu(evidence["names"], gpu)),
        driver_version=drivers.version(evidence["drivers"], gpu.driver, evidence["system"]),
        driver_on_disk=drivers.on_disk(evidence["modules.disk"], gpu.vendor),
        driver_flavor=drivers.flavor(evidence["drivers"]) if gpu.driver == "nvidia" else None,
    )


def _has_left_the_bus(evidence: Evidence, bus: pci.Bus, address: str) -> bool:
    """A driver can go on listing a GPU that the kernel has removed, as after its link went down.

    A bus without any bridge is a partial copy or a sandbox's, and may lack any device.
    """
    if not bus.listed or address in evidence.dirs[DEVICES]:
        return False
    return any((each.pci_class or "").startswith(BRIDGE_CLASSES) for each in bus.physical())


def firmware(evidence: Mapping[str, Evidence], gpu: Gpu) -> list[Firmware]:
    if gpu.vendor != "nvidia":
        return amdgpu.firmware(evidence["amdgpu"], gpu.pci_address)
    gsp = procfs.gsp_firmware(evidence["nvidia"], gpu.pci_address)
    return nvml.firmware(evidence["nvml"], gpu.pci_address, gsp)


def reboot_pending(gpus: list[Gpu], nvml_mismatch: bool | None) -> bool | None:
    own = (gpu for gpu in gpus if gpu.driver in ("amdgpu", "nvidia"))
    signs = [
        gpu.driver_version != gpu.driver_on_disk for gpu in own if gpu.driver_version and gpu.driver_on_disk
    ]
    return nvml_mismatch or (any(signs) if signs else nvml_mismatch)
