"""Ask NVML about each NVIDIA GPU. Names and numbers are those of nvml.h.

A value is kept as nvml/ADDRESS/FUNCTION, followed by the call's numbers if it takes any.
"""

import ctypes
import threading
from ctypes import byref, c_char, c_char_p, c_int, c_uint, c_ulonglong, c_void_p
from functools import partial
from typing import Any, List, Tuple

from . import nvml_health
from .nvidia import GPUS, NVML
from .nvml_caller import (
    INVALID_ARGUMENT,
    NO_FUNCTION,
    NOT_FOUND,
    SUCCESS,
    UNSUPPORTED,
    Caller,
    Text,
    versioned,
)
from .pci import is_asleep
from .section import Section
from .vendor_library import CallError, Report, call_library

GRAPHICS_CLOCK, MEMORY_CLOCK = 0, 2
CORRECTED, UNCORRECTED = 0, 1
VOLATILE, AGGREGATE = 0, 1
MAX_LINKS = 64

# Without persistence mode, each GPU takes up to three seconds to start.
SECONDS_TO_START, SECONDS_PER_GPU = 5.0, 3.0


class Memory(ctypes.Structure):
    _fields_ = (("version", c_uint), ("total", c_ulonglong), ("rest", c_ulonglong * 3))


class PciInfo(ctypes.Structure):
    _fields_ = (("legacy", c_char * 16), ("numbers", c_uint * 5), ("busId", c_char * 32))


class Attributes(ctypes.Structure):
    _fields_ = (
        ("engines", c_uint * 6),
        ("slices", c_uint),
        ("computeSlices", c_uint),
        ("memory", c_ulonglong),
    )


#: Each entry has a function's name after nvmlDeviceGet, its numeric arguments, and its output types.
CALLS: List[Any] = [
    ("Name", (), [Text]),
    ("UUID", (), [Text]),
    ("Serial", (), [Text]),
    ("VbiosVersion", (), [Text]),
    ("BoardPartNumber", (), [Text]),
    ("Architecture", (), [c_uint]),
    ("CudaComputeCapability", (), [c_int, c_int]),
    ("NumGpuCores", (), [c_uint]),
    *(("InforomVersion", (part,), [Text]) for part in range(3)),
    ("GspFirmwareVersion", (), [Text]),
    *(("MaxClockInfo", (clock,), [c_uint]) for clock in (GRAPHICS_CLOCK, MEMORY_CLOCK)),
    *(("ApplicationsClock", (clock,), [c_uint]) for clock in (GRAPHICS_CLOCK, MEMORY_CLOCK)),
    ("PowerManagementLimit", (), [c_uint]),
    ("PersistenceMode", (), [c_int]),
    ("ComputeMode", (), [c_int]),
    ("EccMode", (), [c_int, c_int]),
    *(("TotalEccErrors", (kind, AGGREGATE), [c_ulonglong]) for kind in (CORRECTED, UNCORRECTED)),
    ("TotalEccErrors", (UNCORRECTED, VOLATILE), [c_ulonglong]),
    ("RemappedRows", (), [c_uint] * 4),
    ("PcieReplayCounter", (), [c_uint]),
    ("ModuleId", (), [c_uint]),
    ("MinorNumber", (), [c_uint]),
]


def devices(section: Section) -> None:
    """Ask NVIDIA's NVML library about each GPU, and store its answers.

    Sleeping GPUs are skipped, not woken.
    """
    addresses = section.names(GPUS) or []
    awake = [address for address in addresses if not is_asleep(section, address)]
    for address in sorted(set(addresses) - set(awake)):
        section.skip(f"{NVML}/{address}", "asleep")
    if awake:
        seconds = SECONDS_TO_START + SECONDS_PER_GPU * len(awake)
        call_library(section, "nvml", ["libnvidia-ml.so.1"], partial(_query, awake), seconds)


def _query(addresses: List[str], library: ctypes.CDLL, report: Report) -> None:
    """Start NVML, and report its versions and each GPU's values. This runs in a child process."""
    library.nvmlErrorString.restype = c_char_p
    system = Caller(library, report, NVML)
    status = library.nvmlInit_v2()
    report.value(f"{NVML}/nvmlInit_v2", status)
    # This works even if NVML and the driver differ in version.
    system.query("nvmlSystemGetNVMLVersion", (), [Text])
    if status:
        raise CallError("nvmlInit_v2: " + system.error_message(status))
    system.query("nvmlSystemGetCudaDriverVersion_v2", (), [c_int])
    # Each GPU has its own thread, so that one that hangs does not block the queries of the others.
    threads = [threading.Thread(target=_gpu, args=(library, report, address)) for address in addresses]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    # nvmlShutdown is not needed, because the process ends here.


def _gpu(library: ctypes.CDLL, report: Report, address: str) -> None:
    """Report all the values of one GPU."""
    handle = c_void_p()
    gpu = Caller(library, report, f"{NVML}/{address}", handle)
    status = library.nvmlDeviceGetHandleByPciBusId_v2(address.encode(), byref(handle))
    if not gpu.keep("nvmlDeviceGetHandleByPciBusId_v2", status, "ok"):
        return
    for name, numbers, kinds in CALLS:
        gpu.query("nvmlDeviceGet" + name, numbers, kinds)
    for clock in (GRAPHICS_CLOCK, MEMORY_CLOCK):
        gpu.query("nvmlDeviceGetClockInfo", [clock], [c_uint], volatile=True)
    _memory(gpu)
    if (gpu.query("nvmlDeviceGetMigMode", (), [c_uint, c_uint]) or "").startswith("1"):
        _mig_devices(gpu)
    nvml_health.query(gpu, _links(gpu))


def _memory(gpu: Caller) -> None:
    """Report a GPU's total memory, using the older call if NVML lacks the newer one."""
    memory, older = versioned(Memory, 2), (c_ulonglong * 3)()
    status = gpu.call("nvmlDeviceGetMemoryInfo_v2", byref(memory))
    if status == NO_FUNCTION:
        status, memory.total = gpu.call("nvmlDeviceGetMemoryInfo", older), older[0]
    gpu.keep("nvmlDeviceGetMemoryInfo", status, memory.total)


def _mig_devices(gpu: Caller) -> None:
    """Report a line for each MIG device: its GPU slices, compute slices, MiB and name."""
    count, lines = c_uint(), []
    status = gpu.call("nvmlDeviceGetMaxMigDeviceCount", byref(count))
    for index in range(min(count.value, 64)):
        handle, attributes, name = c_void_p(), Attributes(), Text()
        handle_status = gpu.call("nvmlDeviceGetMigDeviceHandleByIndex", index, byref(handle))
        if handle_status != NOT_FOUND:
            mig = Caller(gpu.library, gpu.report, gpu.folder, handle)
            status = status or handle_status or mig.call("nvmlDeviceGetAttributes_v2", byref(attributes))
            status = status or mig.call("nvmlDeviceGetName", name, len(name))
            text = name.value.decode("utf-8", "replace")
            lines.append(f"{attributes.slices} {attributes.computeSlices} {attributes.memory} {text}\n")
    gpu.keep("nvmlDeviceGetMigDeviceHandleByIndex", status, "".join(sorted(lines)))


def _links(gpu: Caller) -> List[int]:
    """Report a line for each NVLink: its number, whether it is up, and its remote type and address.

    Return the links' numbers.
    """
    lines, status = {}, UNSUPPORTED
    for link in range(MAX_LINKS):
        active = c_int()
        answer = gpu.call("nvmlDeviceGetNvLinkState", link, byref(active))
        if answer == INVALID_ARGUMENT:  # The GPU has no more links.
            break
        if answer == UNSUPPORTED:
            continue
        status, remote_end = answer, "- -"
        if active.value and status == SUCCESS:
            status, remote_end = _remote_end(gpu, link)
        if status != SUCCESS:
            break
        lines[link] = f"{link} {active.value} {remote_end}\n"
    gpu.keep("nvmlDeviceGetNvLinkState", status, "".join(lines.values()))
    return list(lines)


def _remote_end(gpu: Caller, link: int) -> Tuple[int, str]:
    """Return NVML's status, and "TYPE ADDRESS" of the device at a link's far end, with - if unknown."""
    # A switch that is in another tray, or hidden from a guest, has no address. That is not an error.
    harmless = (SUCCESS, UNSUPPORTED, NO_FUNCTION)
    kind, remote = c_int(), PciInfo()
    status = gpu.call("nvmlDeviceGetNvLinkRemoteDeviceType", link, byref(kind))
    if status not in harmless:
        return status, ""
    kind_text = str(kind.value) if status == SUCCESS else "-"
    status = gpu.call("nvmlDeviceGetNvLinkRemotePciInfo_v2", link, byref(remote))
    if status not in harmless:
        return status, ""
    address = remote.busId.decode("ascii", "replace") if status == SUCCESS else ""
    return SUCCESS, f"{kind_text} {address or '-'}"
