"""Read the kernel modules of GPUs and RDMA: their versions and parameters, and the GPU drivers on disk."""

import re
import struct
from typing import Optional

from .drivers import GPU_MODULES, MODULES
from .masking import mask
from .section import Section

#: A host that lacks one of these modules lacks a feature. Other RDMA modules load when first needed.
RDMA_MODULES = (
    "nvidia_peermem|nv_peer_mem|nvidia_fs|gdrdrv|mlx[45]_ib|bnxt_re|irdma|ionic_rdma|efa|hfi1|ib_ipoib"
)
WANTED = GPU_MODULES + "|" + RDMA_MODULES + "|nvidia_(uvm|drm|modeset)|amd_?ttm|ttm|mlx[45]_core|ib_core"
NVIDIA_PARAMETERS = "/proc/driver/nvidia/params"
ON_DISK = "modinfo"
MODINFO_SECONDS = 10.0


def loaded(section: Section) -> None:
    """Read the version and the parameters of each wanted module that is loaded."""
    for module in section.listdir(MODULES, WANTED):
        section.read(f"{MODULES}/{module}/version")
        folder = f"{MODULES}/{module}/parameters"
        for name in section.listdir(folder, r"\w+"):
            value = section.read_if_known(f"{folder}/{name}")  # Some are for root only, or for writing.
            if value is not None:
                section.files[f"{folder}/{name}"] = mask(name, value)
    section.read(NVIDIA_PARAMETERS)


def on_disk(section: Section) -> None:
    """Find the version of each GPU driver that the running kernel would load next."""
    vendors = {ids.get("vendor") for ids in section.job.gpus.values()}
    wanted = [module for vendor, module in (("1002", "amdgpu"), ("10de", "nvidia")) if vendor in vendors]
    release = (section.peek("/proc/sys/kernel/osrelease") or "").strip()
    folder = f"/lib/modules/{release}"
    index = "\n" + (section.peek(folder + "/modules.dep") or "") if wanted and release else ""
    for module in wanted:
        # Debian calls NVIDIA's module nvidia-current.
        entry = re.search(rf"\n((?:\S*/)?{module}(?:-current(?:-open)?)?\.ko(?:\.\w+)?):", index)
        if entry:
            key = f"{ON_DISK}/{module}"
            path = section.links[key] = re.sub("^(?!/)", folder + "/", entry.group(1))
            section.keep(key, _version(section, key, path))


def _version(section: Section, key: str, path: str) -> Optional[str]:
    """Return a module file's version. It is empty if the module has none, like the kernel's own amdgpu."""
    if not path.endswith(".ko"):
        from . import command  # subprocess is slow to import.

        return command.run(section, key, ["modinfo", "-F", "version", path], MODINFO_SECONDS)
    try:
        entries = _modinfo(section, path).split(b"\0")
    except (struct.error, IndexError, ValueError, OverflowError):
        section.unread.setdefault(path, "error: not a kernel module")
        return None
    return "".join(entry[8:].decode("ascii", "replace") for entry in entries if entry.startswith(b"version="))


def _modinfo(section: Section, path: str) -> bytes:
    """Return the `.modinfo` section of a 64-bit ELF file, without reading all its tens of MB."""

    def part(offset: int, size: int) -> bytes:
        return section.peek_part(path, offset, min(size, 1 << 23)) or b""

    header = part(0, 64)
    order = "<" if header[5] == 1 else ">"
    table, count, names_index = struct.unpack(order + "40xQ12xHH", header)
    entries = list(struct.iter_unpack(order + "I20xQQ24x", part(table, count * 64)))
    _, names_offset, names_size = entries[names_index]
    names = part(names_offset, names_size)
    (modinfo_entry,) = [entry for entry in entries if names.startswith(b".modinfo\0", entry[0])]
    _, offset, size = modinfo_entry
    return part(offset, size)
