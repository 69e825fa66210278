"""GPU kernel modules and their versions."""

from collector.capture import Evidence
from collector.facts import ABSENT, Absent
from collector.normalize.values import listing, search, text
from collector.probe.drivers import GPU_MODULES, MODULES, NVIDIA_VERSION
from collector.records import Host

IN_KERNEL = "in-kernel"


def host(evidence: Evidence) -> Host:
    if MODULES not in evidence.dirs:
        return Host()
    return Host(gpu_modules=" ".join(loaded(evidence)) or ABSENT)


def loaded(evidence: Evidence) -> list[str]:
    return sorted(listing(evidence, MODULES, GPU_MODULES))


def version(evidence: Evidence, driver: str | Absent | None) -> str | None:
    path = f"{MODULES}/{driver}/version"
    if driver == "nvidia":
        banner = evidence.files.get(NVIDIA_VERSION)
        return text(evidence, path) or search(r"^NVRM version:.*?\s(\d+(?:\.\d+)+)(?:\s|$)", banner)
    if path in evidence.files or evidence.failed(path):
        return text(evidence, path)
    # Only a driver built outside the kernel's tree has a version file.
    return IN_KERNEL if driver in evidence.dirs.get(MODULES, ()) else None
