"""Ask NVML about a GPU's health. Names and numbers are those of nvml.h."""

import ctypes
import time
from ctypes import byref, c_char, c_longlong, c_ubyte, c_uint, c_ulonglong
from typing import Any, Iterable, List, Sequence, Tuple

from .nvidia import HW_POWER_BRAKE, HW_SLOWDOWN, HW_THERMAL
from .nvml_caller import (
    INVALID_ARGUMENT,
    NO_FUNCTION,
    SUCCESS,
    UNSUPPORTED,
    WRONG_VERSION,
    Caller,
    Text,
    versioned,
)

#: Pages retired for single-bit and double-bit errors, and pending; the two flags that drivers had
#: before the recovery action; and that action.
GPU_FIELDS = (29, 30, 31, 226, 227, 230)
#: An NVLink's replays, recoveries and CRC errors; from Blackwell on, its recoveries and symbol errors.
LINK_FIELDS = (161, 162, 163, 213, 214, 215, 221)
#: These types of a field's value are 32 bits wide. The others have 64.
NARROW_TYPES = (1, 5)
SETTLE_SECONDS = 0.1


class FieldValue(ctypes.Structure):
    _fields_ = (
        ("fieldId", c_uint),
        ("scopeId", c_uint),
        ("times", c_longlong * 2),
        ("valueType", c_uint),
        ("nvmlReturn", c_uint),
        ("value", c_ulonglong),
    )

    def number(self) -> int:
        return int(self.value % 2**32 if self.valueType in NARROW_TYPES else self.value)


_FABRIC: List[Tuple[str, Any]] = [
    ("clusterUuid", c_ubyte * 16),
    ("status", c_uint),
    ("cliqueId", c_uint),
    ("state", c_ubyte),
]


class Fabric1(ctypes.Structure):
    _fields_ = tuple(_FABRIC)


class Fabric2(ctypes.Structure):
    _fields_ = (("version", c_uint), *_FABRIC, ("healthMask", c_uint))


class Fabric3(ctypes.Structure):
    _fields_ = (*Fabric2._fields_, ("healthSummary", c_ubyte))


class Repairs(ctypes.Structure):
    _fields_ = (("version", c_uint), ("channel", c_uint), ("tpc", c_uint))


class SramErrors(ctypes.Structure):
    _fields_ = (("version", c_uint), ("counts", c_ulonglong * 11), ("bThresholdExceeded", c_uint))


class Platform(ctypes.Structure):
    _fields_ = (
        ("version", c_uint),
        ("ibGuid", c_ubyte * 16),
        ("chassisSerialNumber", c_char * 16),
        ("slotNumber", c_ubyte),
        ("trayIndex", c_ubyte),
        ("rest", c_ubyte * 3),
    )


def query(gpu: Caller, links: Sequence[int]) -> None:
    """Report all of a GPU's health values. `links` are the numbers of its NVLinks."""
    _field_values(gpu, links)
    _slowdown(gpu)
    _fabric(gpu)
    repairs, sram, platform = versioned(Repairs, 1), versioned(SramErrors, 1), versioned(Platform, 2)
    status = gpu.call("nvmlDeviceGetRepairStatus", byref(repairs))
    gpu.keep("nvmlDeviceGetRepairStatus", status, f"{repairs.channel} {repairs.tpc}")
    gpu.query("nvmlDeviceGetUnrepairableMemoryFlag_v1", (), [c_uint])
    status = gpu.call("nvmlDeviceGetSramEccErrorStatus", byref(sram))
    gpu.keep("nvmlDeviceGetSramEccErrorStatus", status, sram.bThresholdExceeded)
    status = gpu.call("nvmlDeviceGetPlatformInfo", byref(platform))
    chassis = platform.chassisSerialNumber.decode("ascii", "replace")
    gpu.keep("nvmlDeviceGetPlatformInfo", status, f"{platform.slotNumber} {platform.trayIndex} {chassis}")
    # Validating takes 70 ms, during which jobs cannot allocate memory. So do it only if the InfoROM's version
    # cannot be read.
    if not gpu.query("nvmlDeviceGetInforomImageVersion", (), [Text]):
        gpu.keep("nvmlDeviceValidateInforom", gpu.call("nvmlDeviceValidateInforom"), "ok")


def _field_values(gpu: Caller, links: Sequence[int]) -> None:
    """Ask NVML for the health fields of a GPU and of each of its NVLinks in one call, and report them.

    A field of the GPU is reported under its id. A field of the links is reported under links/ID, with one
    number for each link.
    """
    requests = [FieldValue(field, 0) for field in GPU_FIELDS]
    requests += [FieldValue(field, link) for field in LINK_FIELDS for link in links]
    values = (FieldValue * len(requests))(*requests)
    status = gpu.call("nvmlDeviceGetFieldValues", len(values), values)
    for field in GPU_FIELDS:
        _keep_field(gpu, f"nvmlDeviceGetFieldValues/{field}", status, field, values)
    for field in LINK_FIELDS:
        _keep_field(gpu, f"nvmlDeviceGetFieldValues/links/{field}", status, field, values)


def _keep_field(gpu: Caller, key: str, status: int, field: int, values: Iterable[FieldValue]) -> None:
    """Report those of `values` that belong to one field. `status` is that of the whole call."""
    # A release of NVML that does not know a field calls it an invalid argument.
    supported = [
        value
        for value in values
        if value.fieldId == field and value.nvmlReturn not in (UNSUPPORTED, INVALID_ARGUMENT)
    ]
    field_status = max((value.nvmlReturn for value in supported), default=UNSUPPORTED)
    gpu.keep(key, status or field_status, " ".join(str(value.number()) for value in supported))


def _slowdown(gpu: Caller) -> None:
    """Report only the hardware's own reasons for slow clocks. The others come and go with jobs."""
    name, older_name = "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"
    function = name if hasattr(gpu.library, name) else older_name
    reasons, lasting = c_ulonglong(), HW_SLOWDOWN | HW_THERMAL | HW_POWER_BRAKE
    status = gpu.call(function, byref(reasons))
    lasting &= reasons.value
    if lasting and status == SUCCESS:  # A slowdown also shows for a moment while clocks change.
        time.sleep(SETTLE_SECONDS)
        status = gpu.call(function, byref(reasons))
    gpu.keep(name, status, lasting & reasons.value)


def _fabric(gpu: Caller) -> None:
    """Report a GPU's state in its NVLink fabric, with its status, clique, health and cluster.

    The newest version of the call that this NVML supports is used.
    """
    for info in (versioned(Fabric3, 3), versioned(Fabric2, 2), Fabric1()):
        function = "nvmlDeviceGetGpuFabricInfoV" if hasattr(info, "version") else "nvmlDeviceGetGpuFabricInfo"
        status = gpu.call(function, byref(info))
        if status not in (NO_FUNCTION, WRONG_VERSION):
            break
    health = getattr(info, "healthMask", 0), getattr(info, "healthSummary", 0)
    values = (info.state, info.status, info.cliqueId, *health, bytes(info.clusterUuid).hex())
    gpu.keep("nvmlDeviceGetGpuFabricInfo", status, " ".join(map(str, values)))
