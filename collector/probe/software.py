"""Read the packages of the GPU stack, and the releases of OFED and of the CUDA toolkit."""

import re
from typing import Iterable, Tuple

from .section import Section

DPKG_STATUS = "/var/lib/dpkg/status"
RPM = "rpm -qa"
RPM_DATABASES = ("/var/lib/rpm", "/usr/lib/sysimage/rpm")
RPM_SECONDS = 15.0
OFED_INFO = "/usr/bin/ofed_info"
CUDA_VERSIONS = ("/usr/local/cuda/version.json", "/usr/local/cuda/version.txt")

#: Each pattern matches the start of the package names of one family.
FAMILIES = {
    "rocm": r"(?:lib)?(?:rocm|rccl|hip-|hsa-|(?:hip|roc)(?:blas|cc|fft|prim|prof|rand|solver|sparse|thrust))"
    r"|amdrocm|roctracer|libamdhip|hsakmt|libhsa|amd-smi|comgr|miopen|rdc(?:[\d.]*$|-)",
    "amdgpu": r"amdgpu|kmod-amdgpu|libdrm2?-amdgpu",
    "nvidia": r"cuda-(?:drivers|compat)|(?:lib|a?kmod-)?nvidia"
    r"|linux-modules-nvidia-[\da-z-]*[a-z]$|libnvsdm|nvlsm|libcuda1",
    "cuda": r"cuda(?:-|$)|libcu(?:blas|fft|rand|solver|sparse|file|dart)|libnpp|libnvjit",
    "ofed": r"(?:kmod-)?mlnx-|mlx-|doca-|ofed-|rdma-core|libibverbs|ibverbs-|librdmacm",
    "other": r"(?:lib)?(?:nccl|cudnn|cutensor|nvshmem)|datacenter-gpu-manager|gdrcopy|gdrdrv|ucx|libfabric",
}
WANTED = "(?:{})".format("|".join(FAMILIES.values()))


def packages(section: Section) -> None:
    """Keep the wanted packages from dpkg's database, or else from rpm. Each becomes a file of its own."""
    status = section.peek(DPKG_STATUS)
    if status and status.strip():
        stanzas = re.findall(rf"(?m)\nPackage: ({WANTED}.*)((?:\n.+)*)", "\n" + status)
        lines = re.compile(r"(?m)^(?:Status|Version): .*")
        entries = ((name, "\n".join(sorted(lines.findall(rest)))) for name, rest in stanzas)
        _keep(section, DPKG_STATUS, entries)
    elif not section.unread and any(map(section.names, RPM_DATABASES)):
        from . import command  # subprocess is slow to import.

        query = ["rpm", "-qa", "--nodigest", "--nosignature", "--qf", r"%{NAME} %{VERSION}-%{RELEASE}\n"]
        listed = re.findall(r"(?m)^(\S+) (\S+)$", command.run(section, RPM, query, RPM_SECONDS) or "")
        if listed:  # With a database that it cannot open, rpm may list nothing and succeed.
            _keep(section, RPM, (entry for entry in listed if re.match(WANTED, entry[0])))


def _keep(section: Section, folder: str, entries: Iterable[Tuple[str, str]]) -> None:
    """Keep each (name, text) as a file in `folder`. The texts of one name are joined."""
    names = set()
    for name, text in sorted(entries):
        names.add(name)
        section.files[f"{folder}/{name}"] = section.files.get(f"{folder}/{name}", "") + text + "\n"
    section.dirs[folder] = sorted(names)


def releases(section: Section) -> None:
    """Read the files that have the versions of OFED and of the CUDA toolkit."""
    section.listdir("/usr", "bin|local")
    section.read(OFED_INFO, r"OFED\S*-\d\S*:")  # ofed_info is a shell script that contains the release.
    section.read_first(*CUDA_VERSIONS)
