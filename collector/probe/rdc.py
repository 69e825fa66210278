"""Sample RDC's profiling counters, with the library running embedded. Types are those of rdc.h."""

import ctypes
import os
import re
import time
from ctypes import byref, c_char_p, c_double, c_int, c_int64, c_uint32, c_uint64, c_void_p
from typing import List, Tuple

from .section import Section
from .vendor_library import CallError, Report, call_library

DEVICES = "rdc_device_get_all"
VALUE = "rdc_field_get_latest_value"
FIELD_ID = "get_field_id_from_name"
TOOLS_LIBRARY = "$HSA_TOOLS_LIB"

#: RDC has one of these fields if it samples through rocprofiler-sdk, and matches those GPUs to SMI's.
LATER_FIELDS = ("RDC_FI_PROF_UUID", "RDC_FI_PROF_KFD_ID", "RDC_FI_KFD_ID")

#: Each counter's old and current name, after RDC_FI_PROF_. The field ids differ between releases too.
COUNTERS = {
    "cu_utilization": ("CU_UTILIZATION", "GPU_UTIL_PERCENT"),
    "cu_occupancy": ("CU_OCCUPANCY", "OCCUPANCY_PERCENT"),
    "flops_16": ("FLOPS_16", "EVAL_FLOPS_16"),
    "flops_32": ("FLOPS_32", "EVAL_FLOPS_32"),
    "flops_64": ("FLOPS_64", "EVAL_FLOPS_64"),
    "active_cycles": ("ACTIVE_CYCLES",),
    "active_waves": ("ACTIVE_WAVES",),
    "elapsed_cycles": ("ELAPSED_CYCLES",),
}

MANUAL_MODE, EMPTY_GROUP = 1, 1
INTEGER, DOUBLE = 0, 1
MAX_DEVICES = 128
SAMPLE_MICROSECONDS = 10000


class Data(ctypes.Union):
    _fields_ = (("l_int", c_int64), ("dbl", c_double), ("str", ctypes.c_char * 256))


class FieldValue(ctypes.Structure):
    _fields_ = (("field_id", c_int), ("status", c_int), ("ts", c_uint64), ("type", c_int), ("value", Data))


def counters(section: Section) -> None:
    """Fill the section `rdc`."""
    names = ["librdc_bootstrap.so.1", "librdc_bootstrap.so.0", "librdc_bootstrap.so"]
    call_library(section, "rdc", names, _query)


def _query(rdc: ctypes.CDLL, report: Report) -> None:
    """Start RDC, sample each counter on each GPU, and report the values. This runs in a child process."""
    rdc.rdc_status_string.restype = c_char_p
    session, group, count = c_void_p(), c_uint32(), c_uint32()
    indexes = (c_uint32 * MAX_DEVICES)()
    _require(rdc, "rdc_init", c_uint64(0))
    _require(rdc, "rdc_start_embedded", MANUAL_MODE, byref(session))
    _require(rdc, DEVICES, session, indexes, byref(count))
    gpus = indexes[: count.value]
    report.volatile(DEVICES, " ".join(map(str, gpus)))
    _report_release_hints(rdc, report)
    _require(rdc, "rdc_group_gpu_create", session, EMPTY_GROUP, b"inv", byref(group))
    for gpu in gpus:
        _require(rdc, "rdc_group_gpu_add", session, group, gpu)

    watched = _watch_counters(rdc, report, session, group)
    for _ in range(2):  # A rate takes two samples.
        _require(rdc, "rdc_field_update_all", session, 1)
        time.sleep(SAMPLE_MICROSECONDS / 1e6)
    for name, field, field_group in watched:
        for gpu in gpus:
            answer = FieldValue()
            status = rdc.rdc_field_get_latest_value(session, gpu, field, byref(answer))
            if not status and not answer.status and answer.type in (INTEGER, DOUBLE):
                value = answer.value.dbl if answer.type == DOUBLE else answer.value.l_int
                report.volatile(f"{VALUE}/{gpu}/{name}", value)
        rdc.rdc_field_unwatch(session, group, field_group)
    rdc.rdc_stop_embedded(session)
    rdc.rdc_shutdown()


def _report_release_hints(rdc: ctypes.CDLL, report: Report) -> None:
    """Report what the parser needs to know about how this release of RDC takes its samples."""
    for name in LATER_FIELDS:
        report.volatile(f"{FIELD_ID}/{name}", rdc.get_field_id_from_name(name.encode()))
    # Only the profiler's file name is kept, since the variable can have a user's own paths.
    tools = re.findall(r"librocprofiler64\.so[.\d]*", os.environ.get("HSA_TOOLS_LIB", ""))
    report.volatile(TOOLS_LIBRARY, " ".join(tools))


def _watch_counters(
    rdc: ctypes.CDLL, report: Report, session: c_void_p, group: c_uint32
) -> List[Tuple[str, c_int, c_uint32]]:
    """Start watching each counter that this RDC knows. Return the name, field id and field group of each."""
    watched = []
    for name in ("RDC_FI_PROF_" + name for names in COUNTERS.values() for name in names):
        field = c_int(rdc.get_field_id_from_name(name.encode()))
        if not field.value:
            continue
        # Each counter has its own field group, so that an unsupported one does not fail the others.
        field_group, interval = c_uint32(), c_uint64(SAMPLE_MICROSECONDS)
        try:
            _require(
                rdc, "rdc_group_field_create", session, 1, byref(field), name.encode(), byref(field_group)
            )
            _require(rdc, "rdc_field_watch", session, group, field_group, interval, c_double(60), 2)
            watched.append((name, field, field_group))
        except CallError as error:
            report.failed(f"rdc_field_watch/{name}", str(error))
    return watched


def _require(rdc: ctypes.CDLL, function: str, *arguments: object) -> None:
    """Call a function of the library. Raise CallError if it fails."""
    status = getattr(rdc, function)(*arguments)
    if status:
        message = (rdc.rdc_status_string(status) or b"").decode("utf-8", "replace")
        raise CallError(f"{function}: {message}")
