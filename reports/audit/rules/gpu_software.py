"""Rules for a GPU driver that is the wrong one, or does not match its libraries, or its files on disk."""

import re
from collections.abc import Iterator

from collector.schema import Gpu, NvSwitch, Package
from reports.audit.faults import Fault
from reports.audit.findings import CRITICAL, WARNING, Need
from reports.audit.host import HostView
from reports.audit.rules.declare import rule
from reports.audit.rules.gpu import is_nvidia

#: The kernel's own drivers for NVIDIA's GPUs. CUDA works with none of them.
_KERNEL_DRIVERS = ("nouveau", "NovaCore", "nvidiafb")
#: The packages of NVIDIA's driver and tools. Firmware and the container toolkit are left out, since a host
#: can have them without the driver.
_DRIVER_PACKAGE = re.compile(r"nvidia-(driver|open|smi|(compute-)?utils)|cuda-drivers|libnvidia-(compute|ml)")

_MISMATCH = "new jobs cannot start: NVIDIA's libraries are {value}, but the loaded driver is {expected}"


def _upgraded_on_disk(host: HostView) -> list[Gpu]:
    """Return the GPUs whose driver on disk has another version than the one that is loaded."""
    gpus = (gpu for gpu in host.all(Gpu) if gpu.driver in ("amdgpu", "nvidia") and gpu.driver_version)
    return [
        gpu
        for gpu in gpus
        if gpu.driver_on_disk not in (None, gpu.driver_version)
        # An imported file may show a driver that was installed since the disk was last read.
        and host.last_read(gpu, "driver_on_disk") >= host.last_read(gpu, "driver_version")
    ]


def _first_nvidia(host: HostView) -> Gpu | None:
    """Return the host's first GPU that has NVIDIA's driver with a known version, or None."""
    return next((gpu for gpu in host.all(Gpu) if gpu.driver == "nvidia" and gpu.driver_version), None)


@rule(
    "wrong-driver",
    CRITICAL,
    "No CUDA job can use the GPU. Blacklist that driver, rebuild the initramfs, and reboot.",
    explains=["gpu.driver*", "host.*_modules"],
    fatal=2,
    may_be_intended=True,
    sentences={"driver": "CUDA cannot use the GPU: its driver is {value}, and must be {expected}"},
)
def wrong_driver(host: HostView) -> Iterator[Fault]:
    """nouveau holds a GPU on a host that has NVIDIA's driver or tools."""
    working_models = {gpu.device_id for gpu in host.all(Gpu) if gpu.driver == "nvidia"}
    for gpu in host.all(Gpu):
        if gpu.driver not in _KERNEL_DRIVERS:
            continue
        # If the GPUs that work are of another model, this one is only a card for the console.
        is_for_cuda = gpu.device_id in working_models if working_models else _has_nvidias_software(host, gpu)
        if is_for_cuda:
            yield Fault.on(gpu, "driver", expected="nvidia")


def _has_nvidias_software(host: HostView, gpu: Gpu) -> bool:
    """Return whether NVIDIA's libraries, packages or kernel module are installed."""
    has_tried_nvml = host.system.nvml_status is not None
    has_packages = any(_DRIVER_PACKAGE.match(package.name) for package in host.all(Package))
    return has_tried_nvml or has_packages or isinstance(gpu.driver_on_disk, str)


@rule(
    "library-mismatch",
    CRITICAL,
    "New jobs cannot start. Reboot the node. If that does not fix it, install the libraries that have the"
    " same version as the loaded driver.",
    explains=["host.nvml_mismatch", "host.nvml_version", "package.*nvidia*"],
    sentences={"driver_on_disk": _MISMATCH, "nvml_version": _MISMATCH},
)
def library_mismatch(host: HostView) -> Iterator[Fault]:
    """NVIDIA's libraries have another version than the loaded driver."""
    if host.system.nvml_mismatch and (first := _first_nvidia(host)):
        # Use the same field as `reboot-pending`, so that an upgrade without a reboot gives one finding.
        pending = [gpu for gpu in _upgraded_on_disk(host) if gpu.driver == "nvidia"]
        yield from (Fault.on(gpu, "driver_on_disk", expected=gpu.driver_version) for gpu in pending)
        if not pending:
            yield Fault.on(host.system, "nvml_version", expected=first.driver_version)


@rule(
    "fabric-manager-mismatch",
    CRITICAL,
    "Install the Fabric Manager of exactly the driver's version, and restart it.",
    needs=[
        Need(
            "host.package_count",
            "Fabric Manager: the packages were not read",
            lambda _, host: host.all(NvSwitch) and any(map(is_nvidia, host.all(Gpu))),
        )
    ],
    explains=["package.nvidia-fabric*"],
)
def fabric_manager_mismatch(host: HostView) -> Iterator[Fault]:
    """Fabric Manager is of another release than NVIDIA's driver."""
    if gpu := _first_nvidia(host):
        driver = gpu.driver_on_disk or gpu.driver_version
        releases = {driver, host.system.nvml_version} if host.system.nvml_mismatch else {driver}
        for package in host.all(Package):
            is_manager = re.fullmatch(r"nvidia-fabric-?manager(-\d+)?", package.name)
            installed_versions = re.findall(r"(?:^|[ :])(\d+(?:\.\d+)+)", package.value or "")
            if is_manager and releases.isdisjoint(installed_versions):
                yield Fault.on(package, "value", expected=driver)


@rule(
    "reboot-pending",
    WARNING,
    "Drain and reboot the node, to finish the upgrade.",
    sentences={"driver_on_disk": "driver {value} is installed, but {expected} is still loaded"},
)
def reboot_pending(host: HostView) -> Iterator[Fault]:
    """The GPU driver on disk is not the one that is loaded."""
    for gpu in _upgraded_on_disk(host):
        yield Fault.on(gpu, "driver_on_disk", expected=gpu.driver_version)
