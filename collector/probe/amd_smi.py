"""Ask AMD SMI for the PCI id of each device, in its order. Names and types are those of amdsmi.h."""

import ctypes
from ctypes import byref, c_char_p, c_uint32, c_uint64, c_void_p
from typing import List

from .section import Section
from .vendor_library import CallError, Report, call_library

PCI_ID = "amdsmi_get_gpu_bdf_id"
COUNT = "amdsmi_get_processor_handles"
INIT_AMD_GPUS = 2

# The major version is 24 in ROCm 6.1, and 27 in ROCm 10.0. The unversioned name may come only with headers.
FILE_NAMES = [f"libamd_smi.so.{major}" for major in range(32, 23, -1)] + ["libamd_smi.so"]


def devices(section: Section) -> None:
    """Fill the section `amd_smi`."""
    call_library(section, "amd_smi", FILE_NAMES, _query)
    section.readings.update(section.files)  # RDC's counters need the device numbering of this same run.


def _query(smi: ctypes.CDLL, report: Report) -> None:
    """Report the number of processors, and the PCI id of each. This runs in a child process."""
    _require(smi, "amdsmi_init", c_uint64(INIT_AMD_GPUS))
    # A socket is a GPU, and its processors are its partitions.
    processors = []
    for socket in _handles(smi, "amdsmi_get_socket_handles"):
        processors += _handles(smi, COUNT, socket)
    report.value(COUNT, len(processors))
    for index, processor in enumerate(processors):
        pci_id = c_uint64()
        try:
            _require(smi, PCI_ID, processor, byref(pci_id))
            report.value(f"{PCI_ID}/{index}", f"{pci_id.value:016x}")
        except CallError as error:
            report.failed(f"{PCI_ID}/{index}", str(error))
    smi.amdsmi_shut_down()


def _handles(smi: ctypes.CDLL, function: str, *owner: c_void_p) -> List[c_void_p]:
    """Call a function that lists handles: once for their number, and once for the handles."""
    count = c_uint32()
    _require(smi, function, *owner, byref(count), None)
    handles = (c_void_p * count.value)()
    _require(smi, function, *owner, byref(count), handles)
    return [c_void_p(handle) for handle in handles[: count.value]]


def _require(smi: ctypes.CDLL, function: str, *arguments: object) -> None:
    """Call a function of the library. Raise CallError if it fails."""
    status = getattr(smi, function)(*arguments)
    if status:
        raise CallError(f"{function}: {_error_message(smi, status)}")


def _error_message(smi: ctypes.CDLL, status: int) -> str:
    text = c_char_p()
    smi.amdsmi_status_code_to_string(status, byref(text))
    return (text.value or b"").decode("utf-8", "replace") or f"status {status}"
