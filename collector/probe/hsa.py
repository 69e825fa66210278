"""What the HSA runtime says of each agent. Names and numbers are those of hsa.h and hsa_ext_amd.h."""

import ctypes
from ctypes import byref, c_char, c_char_p, c_int, c_size_t, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, List

from .section import Section
from .vendor_library import CallError, Report, call_library

GET_INFO = "hsa_agent_get_info"
DEVICE_TYPE_GPU = 1
POOL_SEGMENT, POOL_SIZE, SEGMENT_GROUP = 0, 2, 3

ATTRIBUTES = [
    ("HSA_AGENT_INFO_DEVICE", 17, c_int),
    ("HSA_AMD_AGENT_INFO_DRIVER_NODE_ID", 0xA004, c_uint32),
    ("HSA_AGENT_INFO_NAME", 0, c_char * 64),
]
GPU_ATTRIBUTES = [
    ("HSA_AMD_AGENT_INFO_BDFID", 0xA006, c_uint32),
    ("HSA_AMD_AGENT_INFO_DOMAIN", 0xA00F, c_uint32),
    ("HSA_AGENT_INFO_WAVEFRONT_SIZE", 6, c_uint32),
    ("HSA_AGENT_INFO_WORKGROUP_MAX_DIM", 7, c_uint16 * 3),
    ("HSA_AGENT_INFO_WORKGROUP_MAX_SIZE", 8, c_uint32),
    ("HSA_AGENT_INFO_GRID_MAX_DIM", 9, c_uint32 * 3),
    ("HSA_AGENT_INFO_GRID_MAX_SIZE", 10, c_uint32),
    ("HSA_AGENT_INFO_QUEUE_MAX_SIZE", 14, c_uint32),
    ("HSA_AGENT_INFO_VERSION_MAJOR", 21, c_uint16),
    ("HSA_AGENT_INFO_VERSION_MINOR", 22, c_uint16),
    ("HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT", 0xA002, c_uint32),
    ("HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU", 0xA00A, c_uint32),
    ("HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU", 0xA00B, c_uint32),
]

# An agent and a pool are each a struct of one uint64_t, which is passed as that number is.
Visitor = ctypes.CFUNCTYPE(c_int, c_uint64, c_void_p)


def agents(section: Section) -> None:
    call_library(section, "hsa", ["libhsa-runtime64.so.1", "libhsa-runtime64.so"], _query)


def _query(hsa: ctypes.CDLL, report: Report) -> None:
    _require(hsa, "hsa_init", hsa.hsa_init())
    handles = _iterate(hsa, "hsa_iterate_agents")
    report.value("hsa_iterate_agents", len(handles))
    for index, handle in enumerate(handles):
        report.volatile(f"hsa_iterate_agents/{index}", handle)  # A handle is an address, new in each process.
        values = [_attribute(hsa, report, index, handle, *attribute) for attribute in ATTRIBUTES]
        if values[0] == DEVICE_TYPE_GPU:
            for attribute in GPU_ATTRIBUTES:
                _attribute(hsa, report, index, handle, *attribute)
            _group_pool(hsa, report, index, handle)
    hsa.hsa_shut_down()


def _attribute(
    hsa: ctypes.CDLL, report: Report, index: int, agent: int, name: str, number: int, kind: Any
) -> object:
    buffer = kind()
    status = hsa.hsa_agent_get_info(c_uint64(agent), number, byref(buffer))
    if status:
        report.failed(f"{GET_INFO}/{index}/{name}", _error_message(hsa, status))
        return None
    value = getattr(buffer, "value", None)
    if isinstance(value, bytes):
        value = value.decode("utf-8", "backslashreplace")
    report.value(f"{GET_INFO}/{index}/{name}", " ".join(map(str, buffer)) if value is None else value)
    return value


def _group_pool(hsa: ctypes.CDLL, report: Report, index: int, agent: int) -> None:
    call = f"hsa_amd_memory_pool_get_info/{index}/HSA_AMD_SEGMENT_GROUP"
    try:
        for pool in map(c_uint64, _iterate(hsa, "hsa_amd_agent_iterate_memory_pools", c_uint64(agent))):
            segment, size = c_int(), c_size_t()
            _require(hsa, "its segment", hsa.hsa_amd_memory_pool_get_info(pool, POOL_SEGMENT, byref(segment)))
            if segment.value == SEGMENT_GROUP:
                _require(hsa, "its size", hsa.hsa_amd_memory_pool_get_info(pool, POOL_SIZE, byref(size)))
                report.value(call, size.value)
    except CallError as error:
        report.failed(call, str(error))


def _iterate(hsa: ctypes.CDLL, function: str, *arguments: object) -> List[int]:
    handles = []

    def visit(handle: int, _: object) -> int:
        handles.append(handle)
        return 0

    _require(hsa, function, getattr(hsa, function)(*arguments, Visitor(visit), None))
    return handles


def _require(hsa: ctypes.CDLL, what: str, status: int) -> None:
    if status:
        raise CallError(f"{what}: {_error_message(hsa, status)}")


def _error_message(hsa: ctypes.CDLL, status: int) -> str:
    text = c_char_p()
    hsa.hsa_status_string(status, byref(text))
    return (text.value or b"").decode("utf-8", "replace").partition(":")[0] or f"status {status:#x}"
