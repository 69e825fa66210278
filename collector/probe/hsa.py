"""Ask the HSA runtime about each agent. Names and numbers are those of hsa.h and hsa_ext_amd.h."""

import ctypes
from ctypes import byref, c_char, c_char_p, c_int, c_size_t, c_uint16, c_uint32, c_uint64, c_void_p
from functools import partial
from typing import Any, Dict, List, Sequence, Tuple

from .section import Section
from .vendor_library import CallError, Report, call_library

AGENTS, GET_INFO = "hsa_iterate_agents", "hsa_agent_get_info"
POOLS, POOL_INFO = "hsa_amd_agent_iterate_memory_pools", "hsa_amd_memory_pool_get_info"
DEVICE_TYPE_CPU, DEVICE_TYPE_GPU = 0, 1
SEGMENT_GLOBAL, SEGMENT_GROUP = 0, 3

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
CPU_ATTRIBUTES = [("HSA_AGENT_INFO_NODE", 16, c_uint32)]
ATTRIBUTES_BY_TYPE: Dict[int, Sequence[Tuple[str, int, Any]]] = {
    DEVICE_TYPE_CPU: CPU_ATTRIBUTES,
    DEVICE_TYPE_GPU: GPU_ATTRIBUTES,
}
POOL_SEGMENT = ("HSA_AMD_MEMORY_POOL_INFO_SEGMENT", 0, c_int)
POOL_FLAGS = ("HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS", 1, c_uint32)
POOL_SIZE = ("HSA_AMD_MEMORY_POOL_INFO_SIZE", 2, c_size_t)

#: The calls that end like this say which agent is at each position.
ORDER_CALLS = (AGENTS, "_DEVICE", "_DRIVER_NODE_ID", "_BDFID", "_DOMAIN")

# An agent and a pool are each a struct of one uint64_t, which is passed as that number is.
Visitor = ctypes.CFUNCTYPE(c_int, c_uint64, c_void_p)


def agents(section: Section) -> None:
    """Ask the HSA runtime library about each CPU and GPU, and store its answers in the section."""
    call_library(section, "hsa", ["libhsa-runtime64.so.1", "libhsa-runtime64.so"], _query)
    # RDC's counters need the order of the agents in this same run.
    section.readings.update(
        (call, text) for call, text in section.files.items() if call.endswith(ORDER_CALLS)
    )


def _query(hsa: ctypes.CDLL, report: Report) -> None:
    """Report the attributes and the memory pools of each agent. This runs in a child process."""
    _require(hsa, "hsa_init", hsa.hsa_init())
    handles = _iterate(hsa, AGENTS)
    report.value(AGENTS, len(handles))
    for index, handle in enumerate(handles):
        report.volatile(f"{AGENTS}/{index}", handle)  # A handle is an address, new in each process.
        values = [
            _attribute(hsa, report, GET_INFO, str(index), handle, *attribute) for attribute in ATTRIBUTES
        ]
        for attribute in ATTRIBUTES_BY_TYPE.get(values[0], ()):
            _attribute(hsa, report, GET_INFO, str(index), handle, *attribute)
        _pools(hsa, report, index, handle)
    hsa.hsa_shut_down()


def _attribute(
    hsa: ctypes.CDLL,
    report: Report,
    function: str,
    position: str,
    handle: int,
    name: str,
    number: int,
    kind: Any,
) -> Any:
    """Ask `function` for one attribute of an agent or pool. Report it, and return it or None on failure.

    `name`, `number` and `kind` are the attribute's name, its number in the header, and its C type.
    """
    call, buffer = f"{function}/{position}/{name}", kind()
    status = getattr(hsa, function)(c_uint64(handle), number, byref(buffer))
    if status:
        report.failed(call, _error_message(hsa, status))
        return None
    value = getattr(buffer, "value", None)
    if isinstance(value, bytes):
        value = value.decode("utf-8", "backslashreplace")
    report.value(call, " ".join(map(str, buffer)) if value is None else value)
    return value


def _pools(hsa: ctypes.CDLL, report: Report, index: int, agent: int) -> None:
    """Report the segment, size and flags of each memory pool of an agent."""
    try:
        pools = _iterate(hsa, POOLS, c_uint64(agent))
    except CallError as error:
        report.failed(f"{POOLS}/{index}", str(error))
        return
    report.value(f"{POOLS}/{index}", len(pools))
    for number, pool in enumerate(pools):
        read = partial(_attribute, hsa, report, POOL_INFO, f"{index}/{number}", pool)
        segment, size = read(*POOL_SEGMENT), read(*POOL_SIZE)
        if segment == SEGMENT_GLOBAL:  # The flags of any other segment are undefined.
            read(*POOL_FLAGS)
        elif segment == SEGMENT_GROUP and size is not None:
            report.value(f"{POOL_INFO}/{index}/HSA_AMD_SEGMENT_GROUP", size)


def _iterate(hsa: ctypes.CDLL, function: str, *arguments: object) -> List[int]:
    """Call one of HSA's iterating functions, and return the handles that it visits."""
    handles = []

    def visit(handle: int, _: object) -> int:
        handles.append(handle)
        return 0

    _require(hsa, function, getattr(hsa, function)(*arguments, Visitor(visit), None))
    return handles


def _require(hsa: ctypes.CDLL, function: str, status: int) -> None:
    if status:
        raise CallError(f"{function}: {_error_message(hsa, status)}")


def _error_message(hsa: ctypes.CDLL, status: int) -> str:
    text = c_char_p()
    hsa.hsa_status_string(status, byref(text))
    return (text.value or b"").decode("utf-8", "replace").partition(":")[0] or f"status {status:#x}"
