"""Parse the GPU kernel modules and their versions."""

import re

from collector.capture import Evidence
from collector.normalize.system import kernel
from collector.normalize.values import clean, listing, search, text
from collector.probe.drivers import GPU_MODULES, MODULES, NVIDIA_VERSION
from collector.probe.modules import ON_DISK
from collector.schema import ABSENT, Absent, Host

IN_KERNEL = "in-kernel"
#: The start of a kernel's release, as in 6.8.0-45-generic. A driver's own version has no such suffix.
KERNEL_RELEASE = re.compile(r"\d+\.\d+\.\d+[-+]")


def host(evidence: Evidence) -> Host:
    """Return the list of GPU kernel modules that are loaded."""
    if MODULES not in evidence.dirs:
        return Host()
    return Host(gpu_modules=" ".join(loaded(evidence)) or ABSENT)


def loaded(evidence: Evidence) -> list[str]:
    return sorted(listing(evidence, MODULES, GPU_MODULES))


def version(evidence: Evidence, driver: str | Absent | None, system: Evidence) -> str | None:
    """Return the version of a loaded driver, or "in-kernel" if it is part of the kernel."""
    module = driver.replace("-", "_") if isinstance(driver, str) else ""
    path = f"{MODULES}/{module}/version"
    if module.endswith(("vfio_pci", "pci_stub", "pciback")):
        return None  # These only hold a device for a virtual machine, and have no version worth comparing.
    if driver == "nvidia":
        banner = evidence.files.get(NVIDIA_VERSION)
        return text(evidence, path) or search(r"^NVRM version:.*?\s(\d+(?:\.\d+)+)(?:\s|$)", banner)
    if path in evidence.files or evidence.failed(path):
        module_version, release = text(evidence, path), kernel(system)
        # Some in-kernel drivers give the kernel's release, which cannot be recognised if that is unknown.
        if module_version and KERNEL_RELEASE.match(module_version) and release is None:
            return None
        return IN_KERNEL if module_version and module_version == release else module_version
    # Otherwise only a driver built outside the kernel's tree has a version file.
    return IN_KERNEL if module in evidence.dirs.get(MODULES, ()) else None


def flavor(evidence: Evidence) -> str | None:
    """Return "open" or "proprietary" for NVIDIA's loaded driver."""
    banner = search(r"^NVRM version:(.*Kernel Module.*)", evidence.files.get(NVIDIA_VERSION))
    return banner and ("open" if "Open Kernel Module" in banner else "proprietary")


def on_disk(evidence: Evidence, vendor: str | None) -> str | None:
    """Return the version of the vendor's driver that is installed, and that the next boot will load."""
    raw = evidence.files.get(f"{ON_DISK}/{'amdgpu' if vendor == 'amd' else vendor}")
    return None if raw is None else clean(raw) or IN_KERNEL
