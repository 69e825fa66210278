"""Which ROCm releases are installed, and which is the default."""

from collector.capture import Evidence
from collector.normalize.values import clean, first_path, listing, text
from collector.probe.host import ROCM_FOLDER, ROCM_VERSION_FILES
from collector.schema import ABSENT, Absent, Host


def host(evidence: Evidence) -> Host:
    # A root with neither /etc nor /opt is a copy of sysfs alone, and says nothing of software.
    if not evidence.dirs.get("/"):
        return Host()
    default = _version(evidence, default_folder(evidence))
    if default is ABSENT:
        default = text(evidence, "$ROCM_VER") or ABSENT
    versions = [_version(evidence, f"/opt/{name}") for name in listing(evidence, "/opt", ROCM_FOLDER)]
    versions.append(default)
    if None in versions or evidence.failed("/opt"):
        return Host(rocm_version=default)
    installed = sorted({version for version in versions if isinstance(version, str)})
    return Host(rocm_version=default, rocm_installed=clean(" ".join(installed)) or ABSENT)


def default_folder(evidence: Evidence) -> str:
    return evidence.files.get("$ROCM_PATH") or "/opt/rocm"


def _version(evidence: Evidence, folder: str) -> str | Absent | None:
    path = first_path(evidence, *(f"{folder}/.info/{name}" for name in ROCM_VERSION_FILES))
    return text(evidence, path) if path else ABSENT
