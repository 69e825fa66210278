"""Run every section under a watchdog, and answer with a capture."""

import os
import posixpath
import sys
import threading
import time
from typing import Any, Callable, Dict, List

from . import (
    amdgpu,
    drivers,
    edac,
    extra,
    gpu_metrics,
    gpu_models,
    host,
    intel,
    kernel_log,
    kfd,
    lldp,
    modules,
    network,
    nvidia,
    pci,
    pcie,
    platform,
    ports,
    smart,
    software,
    storage,
)
from .options import Options
from .root import TOP_FOLDERS, Root
from .section import Job, Section
from .wire import CAPTURE_FORMAT, canonical, digest, frame

Collect = Callable[[Section], None]
LOG = kernel_log.LINES


def _nvml(section: Section) -> None:
    """Ask NVIDIA's NVML library about the GPUs, unless the inventory turns that off or there are none."""
    if not section.job.options.nvml:
        section.absent_because = "the inventory turns it off"
    elif not section.names(nvidia.GPUS):  # NVML would load the kernel module.
        section.absent_because = "NVIDIA's driver is not loaded, or has no GPU"
    else:
        from . import nvml  # ctypes is slow to import.

        nvml.devices(section)


#: Sections run in this order: `pci` before those that use its devices, and those that can hang last.
SECTIONS: Dict[str, Collect] = {
    "system": host.system,
    "cpu": host.cpu,
    "memory": host.memory,
    "dmi": host.dmi,
    "smbios": platform.smbios,
    "cmdline": platform.command_line,
    "settings": platform.settings,
    "iommu": platform.iommu,
    "visibility": host.visibility,
    "pci": pci.devices,
    "pci.slots": pcie.slots,
    "pci.errors": pcie.errors,
    "edac.errors": edac.errors,
    "drivers": drivers.modules,
    "modules": modules.loaded,
    "names": gpu_models.models,
    "kfd": kfd.nodes,
    "kfd.links": kfd.links,
    "kfd.caches": kfd.caches,
    "amdgpu": amdgpu.devices,
    "rocm": host.rocm,
    "releases": software.releases,
    "nvme": storage.nvme,
    "disks": storage.scsi,
    "rdma": network.rdma,
    "net": network.interfaces,
    "net.errors": ports.carrier,
    "nvidia": nvidia.devices,
    "pci.links": pcie.links,
    "pci.acs": pcie.access_control,
    "pci.control": pcie.device_control,
    "rdma.ports": ports.states,
    "amdgpu.power": amdgpu.power,
    "amdgpu.errors": amdgpu.errors,
    "amdgpu.xgmi": gpu_metrics.xgmi_links,
    "intel": intel.devices,
    "modules.disk": modules.on_disk,
    "packages": software.packages,
    "rdma.errors": ports.errors,
    "nvme.errors": smart.drives,
    "bmc": platform.bmc,
    "lldp": lldp.neighbours,
    "extra.files": extra.files,
    LOG: kernel_log.lines,
    "nvml": _nvml,
    "extra.commands": extra.commands,
}

#: Sections that open AMD's GPUs, and so run only on request. RDC numbers GPUs as HSA or an SMI does.
OPT_IN = {"runtime": ("amd_smi", "rocm_smi", "hsa"), "counters": ("amd_smi", "rocm_smi", "hsa", "rdc")}
LIBRARIES = ("nvml", "amd_smi", "rocm_smi", "hsa", "rdc")

#: With sudo, the sections in ALWAYS_AS_ROOT are always read again as root. `rocm` never is, because it
#: depends on the login's variables, which sudo drops.
ALWAYS_AS_ROOT = ("smbios", "pci.acs", "pci.control", "nvme.errors", "lldp")
NEVER_AS_ROOT = ("rocm",)

MAX_READ_SECONDS = 5.0
MAX_STUCK_READS = 3


class NotARootError(Exception):
    pass


def take_capture(root: Root, options: Options = Options(), library: str = "") -> Dict[str, object]:  # noqa: B008
    """Read a host, and return its capture as a JSON document.

    `library` is the probe's own source, which it needs to start itself under sudo.
    """
    _check_is_root(root)
    job = Job(root, options)
    bodies: Dict[str, Dict[str, Any]] = {}
    readings: Dict[str, str] = {}

    def add(name: str, collect: Collect) -> None:
        section = _run_section(collect, job)
        bodies[name] = section.body()
        readings.update(section.readings)

    for name, collect in dict(SECTIONS, **_opted_in(options)).items():
        is_wanted = options.only is None or name == "pci" or name in options.only
        is_left_to_sudo = options.sudo and name == LOG  # The log can be long, so it is read only once.
        if is_wanted and not is_left_to_sudo:
            add(name, collect)
    if options.sudo:
        add("sudo", lambda section: _complete_as_root(section, bodies, readings, library))
        if LOG not in bodies:
            add(LOG, kernel_log.lines)
    sections = {}
    for name, body in bodies.items():
        key = digest(canonical(body))
        sections[name] = None if options.stored_digests.get(name) == key else dict(body, digest=key)
    return {
        "inv_capture": CAPTURE_FORMAT,
        "taken_at": round(time.time(), 6),
        "sections": sections,
        "readings": readings,
    }


def _check_is_root(root: Root) -> None:
    """Raise NotARootError unless the folder can be read and looks like a filesystem root."""
    try:
        if not TOP_FOLDERS.intersection(root.listdir("/")):
            raise NotARootError("not a filesystem root: it has no proc, sys or etc")
    except OSError as error:
        raise NotARootError(error.strerror) from error


def _complete_as_root(
    section: Section, bodies: Dict[str, Dict[str, Any]], readings: Dict[str, str], library: str
) -> None:
    """Run the probe again under sudo, and add to `bodies` and `readings` what only root could read."""
    from . import sudo  # subprocess is slow to import.

    wanted = [name for name, body in bodies.items() if _needs_root(name, body)]
    capture = sudo.read_as_root(section, [*wanted, LOG], library)
    if not capture:
        return
    for name in wanted:
        bodies[name] = sudo.complete(Section(section.job), bodies[name], capture["sections"][name])
    log = capture["sections"][LOG]
    if log["files"].get(kernel_log.STATE) not in (None, kernel_log.UNREADABLE):
        bodies[LOG] = {key: value for key, value in log.items() if key != "digest"}
    for path, text in capture.get("readings", {}).items():
        readings.setdefault(path, text)


def _needs_root(name: str, body: Dict[str, Any]) -> bool:
    """Return whether a section should be read again as root."""
    denied = any(why.startswith("denied") for why in body["unread"].values())
    return name in ALWAYS_AS_ROOT or (denied and name not in NEVER_AS_ROOT)


def _opted_in(options: Options) -> Dict[str, Collect]:
    """Return the sections that run only on request, and that these options ask for."""
    if options.walk:
        from . import ibnetdiscover

        return {ibnetdiscover.PROGRAM: ibnetdiscover.walk}
    if not options.opt_in:
        return {}
    from . import amd_smi, hsa, rdc, rocm_smi  # ctypes is slow to import.

    collectors = {
        "amd_smi": amd_smi.devices,
        "rocm_smi": rocm_smi.devices,
        "hsa": hsa.agents,
        "rdc": rdc.counters,
    }
    wanted = {name for choice in options.opt_in for name in OPT_IN[choice]}
    return {name: collect for name, collect in collectors.items() if name in wanted}


def _run_section(collect: Collect, job: Job) -> Section:
    """Run the function that reads one section, such as the PCI devices, and return the filled section.

    It runs in a thread. If a read hangs, the thread is abandoned, and the function starts again without that
    file's folder.
    """
    read_timeout = min(MAX_READ_SECONDS, job.options.seconds / 5)
    stuck: List[str] = []
    section = Section(job)
    while len(stuck) < MAX_STUCK_READS and time.monotonic() < job.deadline:
        section = Section(job, stuck)
        worker = threading.Thread(target=_fill, args=(collect, section), daemon=True)
        worker.start()
        while worker.is_alive():
            path, began = section.last_attempt
            wait = min(began + read_timeout, job.deadline) - time.monotonic()
            if wait <= 0:
                stuck.append(posixpath.dirname(path))
                break
            worker.join(wait)
        else:
            return section
    section.unread["/"] = "timeout: the section did not finish"
    return section


def _fill(collect: Collect, section: Section) -> None:
    """Run a section's function. An exception is recorded in the section, and not raised."""
    try:
        collect(section)
    except Exception as error:  # noqa: BLE001 - one section's fault must not stop the others
        section.unread["/"] = f"error: {error!r}"


def main(options: Options, library: str) -> None:
    """Print a capture, as JSON or in a frame, and end the process."""
    try:
        capture = take_capture(Root(options.root), options, library)
    except NotARootError as error:
        sys.exit(f"{options.root}: {error}")
    sys.stdout.buffer.write(frame(capture) if options.framed else canonical(capture) + b"\n")
    sys.stdout.buffer.flush()
    os._exit(0)  # Skip the interpreter's cleanup, since a thread may be stuck in a read.
