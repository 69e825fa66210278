"""Find which ROCm releases are installed, and which is the default."""

from collector.capture import Evidence
from collector.normalize.values import clean, first_path, listing, text
from collector.probe.host import ROCM, ROCM_CORE_FOLDER, ROCM_FOLDER, ROCM_VERSION_FILES, core_release
from collector.schema import ABSENT, Absent, Host


def host(evidence: Evidence) -> Host:
    """Return the default ROCm version and the list of installed versions."""
    # A root with neither /etc nor /opt is a copy of sysfs alone, and says nothing of software.
    if not evidence.dirs.get("/"):
        return Host()
    default = _version(evidence, default_folder(evidence))
    if default is ABSENT:
        default = text(evidence, "$ROCM_VER") or ABSENT
    folders = [f"/opt/{name}" for name in listing(evidence, "/opt", ROCM_FOLDER)] + _core_folders(evidence)
    versions = [_version(evidence, folder) for folder in folders]
    versions.append(default)
    if None in versions or evidence.failed("/opt") or evidence.failed(ROCM):
        return Host(rocm_version=default)
    installed = sorted({version for version in versions if isinstance(version, str)})
    return Host(rocm_version=default, rocm_installed=clean(" ".join(installed)) or ABSENT)


def default_folder(evidence: Evidence) -> str:
    """Return the folder of the default release."""
    prefix = evidence.files.get("$ROCM_PATH") or ROCM
    folders = [prefix, f"{prefix}/core"]
    if prefix.rstrip("/") == ROCM:
        # Only the package amdrocm-core makes the link `core`. It would lead to the highest release.
        folders += reversed(_core_folders(evidence))
    return next((folder for folder in folders if _version(evidence, folder) is not ABSENT), prefix)


def _core_folders(evidence: Evidence) -> list[str]:
    """Return the folders of the releases from 7.14 on, the lowest release first."""
    names = sorted(listing(evidence, ROCM, ROCM_CORE_FOLDER), key=core_release)
    return [f"{ROCM}/{name}" for name in names]


def _version(evidence: Evidence, folder: str) -> str | Absent | None:
    """Return the version of the release in a folder: ABSENT if there is none, None if it is unreadable."""
    path = first_path(evidence, *(f"{folder}/.info/{name}" for name in ROCM_VERSION_FILES))
    return text(evidence, path) if path else ABSENT
