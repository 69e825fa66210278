"""Ask ROCm SMI for the PCI id of each device, in its order."""

import ctypes
from ctypes import byref, c_char_p, c_uint32, c_uint64

from .section import Section
from .vendor_library import CallError, Report, call_library

PCI_ID = "rsmi_dev_pci_id_get"
COUNT = "rsmi_num_monitor_devices"

# The major version rises with ROCm's. On Debian, only the headers' package has the unversioned name.
FILE_NAMES = [f"librocm_smi64.so.{major}" for major in (7, 6, 5, 1)] + ["librocm_smi64.so"]


def devices(section: Section) -> None:
    """Fill the section `rocm_smi`."""
    call_library(section, "rocm_smi", FILE_NAMES, _query)
    section.readings.update(section.files)  # RDC's counters need the device numbering of this same run.


def _query(smi: ctypes.CDLL, report: Report) -> None:
    """Report the number of devices, and the PCI id of each. This runs in a child process."""
    count = c_uint32()
    for name, argument in (("rsmi_init", c_uint64(0)), (COUNT, byref(count))):
        status = getattr(smi, name)(argument)
        if status:
            raise CallError(f"{name}: {_error_message(smi, status)}")
    report.value(COUNT, count.value)
    for index in range(count.value):
        pci_id = c_uint64()
        status = smi.rsmi_dev_pci_id_get(index, byref(pci_id))
        if status:
            report.failed(f"{PCI_ID}/{index}", _error_message(smi, status))
        else:
            report.value(f"{PCI_ID}/{index}", f"{pci_id.value:016x}")
    smi.rsmi_shut_down()


def _error_message(smi: ctypes.CDLL, status: int) -> str:
    text = c_char_p()
    smi.rsmi_status_string(status, byref(text))
    return (text.value or b"").decode("utf-8", "replace") or f"status {status}"
