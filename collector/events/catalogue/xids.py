"""What NVIDIA's Xids mean. The actions follow NVIDIA's catalogue for Ampere and later."""

import re
from typing import Any

from collector.events.meaning import REBOOT, REPLACE, RESET, Meaning, Role

#: A GPU that falls off the bus takes its links down, and the driver then reports errors on every other GPU.
OFF_BUS = ("xid 79", "xid off-bus", "amdgpu off-bus")


def _xid(summary: str, **traits: Any) -> Meaning:
    return Meaning("xid", None, summary, **traits)


def _job(summary: str, **traits: Any) -> Meaning:
    """Return the meaning of an Xid that a job caused, and that needs no action."""
    return _xid(summary, **traits).info(Role.JOB)


_ENGINES = [*range(39, 42), 60, 68, 70, 71, 72, 75, 76, 77, *range(82, 87), 88, 89, *range(96, 106)]
_TABLE: list[tuple[tuple[int, ...], Meaning]] = [
    ((13,), _job("a job's GPU code faulted")),
    ((31,), _job("a job used a bad GPU address")),
    ((8, 11, 25, 32, 69, 80), _job("a job's commands to the GPU were bad, or hung")),
    ((*_ENGINES, *range(126, 136), 139), _job("a job failed in a copy, video or image engine")),
    ((43,), _job("a job was stopped after a fault", after=("xid",))),
    ((45,), _job("a job's work was cleaned up", after=("xid", "sxid"))),
    (
        (14, 37, 38, 44, 66, 67, 93, 106, 107, 108, 121, 137, 141, 152, 153, 157, 160, 161, 162),
        _xid("a notice from the driver, which needs no action").info(),
    ),
    ((63,), _xid("bad memory is marked, and will be taken out of use at the next reset")),
    ((92,), _xid("many single-bit memory errors")),
    ((94,), _xid("a memory error that affected only one job")),
    ((171, 172), _xid("the location of a double-bit memory error")),
    ((78,), _xid("a virtual GPU did not start")),
    ((163,), _xid("power smoothing is off, often after the GPU was too hot")),
    ((164, 165), _xid("the circuit for power smoothing is wearing out")),
    ((166, 170), _xid("an error on an encrypted NVLink")),
    ((168,), _xid("the GPU started with less memory, since some is bad")),
    ((176,), _xid("many corrected PCIe errors")),
    ((48,), _xid("double-bit memory error").critical(RESET)),
    ((95, 140), _xid("a memory error that was not contained").critical(RESET)),
    ((64,), _xid("bad memory could not be taken out of use").critical(REPLACE)),
    ((46, 158, 167), _xid("the GPU stopped answering in time").critical(RESET)),
    ((109,), _xid("the GPU hung while changing jobs", blames_part=False).critical(RESET)),
    ((62, 169), _xid("a microcontroller in the GPU halted").critical(RESET)),
    ((110,), _xid("security fault").critical(RESET)),
    ((136,), _xid("a link did not train").critical(RESET)),
    ((143,), _xid("the GPU did not start").critical(RESET)),
    ((156,), _xid("a part of the GPU awaits retirement").critical(RESET)),
    ((119,), _xid("the GPU's firmware (GSP) timed out", blames_part=False).critical(RESET)),
    ((120,), _xid("the GPU's firmware (GSP) failed", blames_part=False).critical(RESET)),
    ((74, 155, *range(144, 151)), _xid("fatal NVLink error", after=OFF_BUS).critical(RESET)),
    ((175,), _xid("the GPU's memory system stopped answering", blames_part=False).critical(RESET)),
    # NVIDIA asks for the reset if unified memory is in use, as it is in every CUDA job.
    ((159,), _xid("an error on the link to the CPU (C2C)", blames_part=False).critical(RESET)),
    ((182,), _xid("a reset of the GPU failed").critical(RESET)),
    ((173,), _xid("the link to the CPU (C2C) failed").critical(REBOOT)),
    (
        (151,),
        _xid("the keys for confidential computing were not renewed", blames_part=False).critical(REBOOT),
    ),
    ((79,), _xid("the GPU fell off the bus").critical(REBOOT)),
    ((54,), _xid("the GPU lacks auxiliary power; check its cables").critical(REBOOT)),
]
_BY_CODE = {code: meaning for codes, meaning in _TABLE for code in codes}
_UNKNOWN = _xid("an Xid that inv does not know")
_NONFATAL = _xid("NVLink error, not fatal", after=(*OFF_BUS, "xid 149")).info(Role.CORRECTED)

#: Xid 154 gives the recovery action that the driver asks for. Match its number, because its words differ
#: between releases.
_VERDICT = _xid("the driver asks for a reset", after=OFF_BUS, blames_part=False).critical(RESET)
_VERDICTS = {
    0: _xid("the driver no longer asks for a reset").recovery(),
    2: _VERDICT._replace(summary="the driver asks for a reboot", action=REBOOT),
    5: _xid("the driver asks that the IMEX domain be recovered", after=OFF_BUS),
}


#: With this Xid, the driver says which recovery action a GPU needs.
_RECOVERY_ACTION_XID = 154
#: The line of one of these NVLink errors says whether it is fatal.
_NVLINK_XIDS = range(144, 151)


def meaning(code: int, text: str) -> Meaning:
    """Return the meaning of an Xid. For some codes, it depends on the text of the line."""
    xid_meaning = _BY_CODE.get(code, _UNKNOWN)
    if code == _RECOVERY_ACTION_XID:
        verdict = re.search(r"\bto 0x([0-9a-f]{1,8})", text)
        xid_meaning = _VERDICTS.get(int(verdict[1], 16), _VERDICT) if verdict else _VERDICT
    elif code in _NVLINK_XIDS and re.search(r"\bNonfatal\b", text):
        xid_meaning = _NONFATAL
    return xid_meaning._replace(code=str(code))
