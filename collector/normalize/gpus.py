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

BRIDGE_CLASSES = (pci.HOST_BRIDGE_CLASS, pci.PCI_BRIDGE_CLASS)
VENDOR_DRIVERS = {"amd": ["amdgpu"], "nvidia": ["nvidia"], "intel": ["i915", "xe"]}


def derive(evidence: Mapping[str, Evidence], cards: Cards, topology: kfd.Topology) -> tuple[list[Gpu], Host]:
    """Return the GPUs that the bus or a driver lists, and a Host with the counts of devices."""
    bus = cards.bus
    from_nvidia = procfs.gpus(evidence["nvidia"])
    on_bus = {device.pci_address: pci.is_gpu(device) for device in bus.physical()}
    addresses = {address for address, is_gpu in on_bus.items() if is_gpu} | {*topology.gpus, *from_nvidia}
    gpus = [
        _gpu(evidence, cards, topology, from_nvidia.get(address), address) for address in sorted(addresses)
    ]
    gpus = _with_driver_states(gpus, evidence["drivers"], topology)
    if bus.listed:
        all_found = all(is_gpu is not None or address in addresses for address, is_gpu in on_bus.items())
    else:
        all_found = not bus.failed and _drivers_list_all_gpus(topology, evidence["nvidia"])
    return gpus, _device_counts(gpus, all_found, bus, topology)


def _drivers_list_all_gpus(topology: kfd.Topology, nvidia: Evidence) -> bool:
    """Return whether a driver lists GPUs, and no failed read could hide one."""
    if topology.failed or topology.unreadable or nvidia.failed(GPUS):
        return False
    return topology.listed or GPUS in nvidia.dirs


def _device_counts(gpus: list[Gpu], all_found: bool, bus: pci.Bus, topology: kfd.Topology) -> Host:
    """Return the numbers of GPUs, PCI devices and KFD agents. Each is None unless it is certain."""
    agents: int | Absent | None = None
    if topology.complete:
        agents = len(topology.logical_ids)
    elif all_found and not (topology.listed or topology.failed or any(gpu.vendor == "amd" for gpu in gpus)):
        agents = ABSENT
    return Host(
        gpu_count=len(gpus) if all_found else None,
        pci_devices=len(bus.physical()) if bus.listed and not bus.doubtful else None,
        kfd_agents=agents,
    )


def _with_driver_states(gpus: list[Gpu], modules: Evidence, topology: kfd.Topology) -> list[Gpu]:
    loaded = {*drivers.loaded(modules), *(gpu.driver for gpu in gpus)}
    return [replace(gpu, driver_state=_driver_state(gpu, loaded, topology)) for gpu in gpus]


def _driver_state(gpu: Gpu, loaded: Collection[object], topology: kfd.Topology) -> str | None:
    """Return whether a GPU's driver has taken it over: "bound", "unbound" or "missing from KFD".

    `loaded` has the loaded drivers. While the vendor's driver is not loaded, return None. A GPU that fails to
    bind afterwards then shows as a change.
    """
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
    """Return one GPU, merged from the bus, its driver, its vendor's library and the tables of models."""
    bus = cards.bus
    from_pci = _from_pci(evidence, cards, address)
    from_drivers = _from_amd_drivers(evidence, bus, topology, address)
    if from_nvidia:
        from_drivers = merge(from_drivers, from_nvidia)
    # If no device on the bus has a driver, this may be a copy of sysfs without its symbolic links.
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


def _from_pci(evidence: Mapping[str, Evidence], cards: Cards, address: str) -> Gpu:
    """Return the fields of a GPU that come from the PCI bus."""
    device = cards.bus.devices.get(address, PciDevice(pci_address=address))
    gpu = Gpu(
        pci_address=address, vendor=pci.GPU_VENDORS.get(device.vendor_id or ""), pci_class=device.pci_class
    )
    gpu = merge(gpu, replace(cards.at(address), driver_version=None, pcie_speed=None))
    gpu = replace(gpu, pcie_own_width=cards.own_width(address) if gpu.pcie_width else None)
    if _has_left_the_bus(evidence["pci"], cards.bus, address):
        gpu = replace(gpu, responding=False)
    if amdgpu.may_be_idle_width(evidence["amdgpu.power"], address, gpu.pcie_width):
        gpu = replace(gpu, pcie_width=None, pcie_own_width=None)
    return gpu


def _from_amd_drivers(
    evidence: Mapping[str, Evidence], bus: pci.Bus, topology: kfd.Topology, address: str
) -> Gpu:
    """Return the fields of a GPU that come from amdgpu and KFD."""
    from_amdgpu = amdgpu.gpu(evidence["amdgpu"], evidence["amdgpu.power"], address)
    from_kfd = kfd_gpu.gpu(topology, from_amdgpu)
    # KFD's memory size differs from amdgpu's, on an APU by far, so it must not replace a failed read.
    if bus.failed or not amdgpu.has_no_memory_size(evidence["amdgpu"], address):
        from_kfd = replace(from_kfd, memory_bytes=None)
    return merge(from_amdgpu, from_kfd)


def _has_left_the_bus(evidence: Evidence, bus: pci.Bus, address: str) -> bool:
    """Return whether a GPU that its driver still lists is no longer on the bus, as after a link failure.

    A bus without any bridge is a partial copy or a sandbox's, and may lack any device.
    """
    if not bus.listed or address in evidence.dirs[DEVICES]:
        return False
    return any((device.pci_class or "").startswith(BRIDGE_CLASSES) for device in bus.physical())


def firmware(evidence: Mapping[str, Evidence], gpu: Gpu) -> list[Firmware]:
    """Return the firmware versions of a GPU."""
    if gpu.vendor != "nvidia":
        return amdgpu.firmware(evidence["amdgpu"], gpu.pci_address)
    gsp = procfs.gsp_firmware(evidence["nvidia"], gpu.pci_address)
    return nvml.firmware(evidence["nvml"], gpu.pci_address, gsp)


def reboot_pending(gpus: list[Gpu], nvml_mismatch: bool | None) -> bool | None:
    """Return whether the installed GPU driver differs from the loaded one, or None if that is unknown."""
    comparable = [
        gpu
        for gpu in gpus
        if gpu.driver in ("amdgpu", "nvidia") and gpu.driver_version and gpu.driver_on_disk
    ]
    if nvml_mismatch or not comparable:
        return nvml_mismatch
    return any(gpu.driver_version != gpu.driver_on_disk for gpu in comparable)
