"""Parse the installed packages, and the releases of OFED and of the CUDA toolkit."""

import re

from collector.capture import Evidence
from collector.normalize.values import clean, first_path, listing, search
from collector.probe.software import CUDA_VERSIONS, DPKG_STATUS, OFED_INFO, RPM
from collector.schema import ABSENT, Absent, Host, Package

NAME = r"[\w.+-]{1,128}"
# A half-installed package counts as installed, and one that left only its configuration does not.
DPKG_ENTRY = re.compile(r"^Status: \S+ \S+ (?!not-installed|config-files)\S+\nVersion: (\S+)", re.MULTILINE)


def packages(evidence: Evidence) -> list[Package | Host]:
    """Return a record for each package that the probe kept, and a Host with their count."""
    folder = DPKG_STATUS if DPKG_STATUS in evidence.dirs else RPM
    installed = []
    for name in listing(evidence, folder, NAME):
        entries = evidence.files.get(f"{folder}/{name}", "")
        # A package can have a version for each architecture, or for each kernel.
        versions = DPKG_ENTRY.findall(entries) if folder == DPKG_STATUS else entries.split()
        if versions:
            installed.append(Package(name=name, value=clean(" ".join(sorted(set(versions))))))
    return [*installed, Host(package_count=len(installed) if folder in evidence.dirs else None)]


def releases(evidence: Evidence) -> Host:
    """Return the versions of OFED and of the CUDA toolkit."""

    def version(pattern: str, *paths: str) -> str | Absent | None:
        """Return the version in the first of these files that exists, or ABSENT if none does."""
        path = first_path(evidence, *paths)
        if path is None:  # A copy of sysfs alone says nothing of software.
            return ABSENT if "bin" in evidence.dirs.get("/usr", ()) else None
        return search(pattern, evidence.files.get(path))

    return Host(
        ofed_version=version(r"OFED[A-Za-z_-]*-(\d[\w.-]*)", OFED_INFO),
        cuda_toolkit=version(
            r'(?:"cuda"\s*:\s*\{[^}]*"version"\s*:\s*"|^CUDA Version )([\d.]+)', *CUDA_VERSIONS
        ),
    )
