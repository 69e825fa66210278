"""Run every section under a watchdog, and answer with a capture."""

import os
import posixpath
import sys
import threading
import time
from typing import Callable, Dict, List, Optional, Sequence

from . import amdgpu, drivers, host, kfd, names, nvidia, pci
from .root import TOP_FOLDERS, Root
from .section import Job, Section
from .wire import CAPTURE_FORMAT, canonical, digest, frame

Collect = Callable[[Section], None]

#: In running order: `pci` before those that use its GPUs, and those that can hang last.
SECTIONS: Dict[str, Collect] = {
    "system": host.system,
    "cpu": host.cpu,
    "memory": host.memory,
    "dmi": host.dmi,
    "visibility": host.visibility,
    "drivers": drivers.modules,
    "pci": pci.devices,
    "names": names.models,
    "kfd": kfd.nodes,
    "kfd.links": kfd.links,
    "kfd.caches": kfd.caches,
    "amdgpu": amdgpu.devices,
    "rocm": host.rocm,
    "nvidia": nvidia.devices,
    "pci.links": pci.links,
    "amdgpu.power": amdgpu.power,
}

#: Sections that open the GPUs, and so run only on request. RDC numbers GPUs as ROCm SMI does.
EXTRAS = {"runtime": ("rocm_smi", "hsa"), "counters": ("rocm_smi", "rdc")}
LIBRARIES = ("rocm_smi", "hsa", "rdc")

DEFAULT_SECONDS = 45.0
MAX_READ_SECONDS = 5.0
MAX_STUCK_READS = 3


class NotARootError(Exception):
    pass


def take_capture(
    root: Root,
    seconds: float = DEFAULT_SECONDS,
    held: Optional[Dict[str, str]] = None,
    extras: Sequence[str] = (),
    libraries: Optional[Dict[str, str]] = None,
) -> Dict[str, object]:
    """Read a host. A section whose digest is `held` already is answered by that digest alone."""
    try:
        if not TOP_FOLDERS.intersection(root.listdir("/")):
            raise NotARootError("not a filesystem root: it has no proc, sys or etc")
    except OSError as error:
        raise NotARootError(error.strerror) from error
    job = Job(root, seconds, libraries or {})
    patience = min(MAX_READ_SECONDS, seconds / 5)
    sections, readings = {}, {}
    for name, collect in dict(SECTIONS, **_extra_sections(extras)).items():
        section = _run_section(collect, job, patience)
        body = section.body()
        body_digest = digest(canonical(body))
        unchanged = held is not None and held.get(name) == body_digest
        sections[name] = dict({} if unchanged else body, digest=body_digest)
        readings.update(section.readings)
    return {
        "inv_capture": CAPTURE_FORMAT,
        "taken_at": round(time.time(), 6),
        "sections": sections,
        "readings": readings,
    }


def _extra_sections(extras: Sequence[str]) -> Dict[str, Collect]:
    if not extras:
        return {}
    from . import hsa, rdc, rocm_smi  # ctypes is slow to import.

    collectors = {"rocm_smi": rocm_smi.devices, "hsa": hsa.agents, "rdc": rdc.counters}
    return {name: collectors[name] for name in LIBRARIES if any(name in EXTRAS[extra] for extra in extras)}


def _run_section(collect: Collect, job: Job, patience: float) -> Section:
    """A hung read cannot be cancelled. Leave its thread behind, and start again without its folder."""
    stuck: List[str] = []
    section = Section(job)
    while len(stuck) < MAX_STUCK_READS and time.monotonic() < job.deadline:
        section = Section(job, stuck)
        worker = threading.Thread(target=_fill, args=(collect, section), daemon=True)
        worker.start()
        while worker.is_alive():
            path, began = section.last_attempt
            wait = min(began + patience, job.deadline) - time.monotonic()
            if wait <= 0:
                stuck.append(posixpath.dirname(path))
                break
            worker.join(wait)
        else:
            return section
    section.unread["/"] = "timeout: the section did not finish"
    return section


def _fill(collect: Collect, section: Section) -> None:
    try:
        collect(section)
    except Exception as error:  # noqa: BLE001 - one section's fault must not cost the others
        section.unread["/"] = f"error: {error!r}"


def main(
    root: str,
    seconds: float,
    held: Dict[str, str],
    extras: List[str],
    libraries: Dict[str, str],
    framed: bool,
) -> None:
    """Print a capture, as JSON or in a frame, and end the process."""
    try:
        capture = take_capture(Root(root), seconds, held, extras, libraries)
    except NotARootError as error:
        sys.exit(f"{root}: {error}")
    sys.stdout.buffer.write(frame(capture) if framed else canonical(capture) + b"\n")
    sys.stdout.buffer.flush()
    os._exit(0)  # Nothing needs tidying, and a thread may be stuck in a read.
