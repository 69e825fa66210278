"""The meanings of the amdgpu driver's lines."""

from functools import partial

from collector.events.meaning import REBOOT, REPLACE, RESET, Meaning, Role

_amd = partial(Meaning, "amdgpu")
_ERRORS = r"amdgpu .*?\b(?:(?P<total>[1-9]\d{0,14})|new) %s hardware errors detected in (?!total)"
#: These faults count as the cause of a failed reset that follows them. A hang does not, because it is less
#: informative than the failed reset.
_BREAKDOWNS = tuple(
    f"amdgpu {code}" for code in ("fatal", "uncorrected", "poison-consumed", "off-bus", "resume-failed")
)

# One reset covers all the GPUs of an XGMI hive.
_reset = partial(_amd, "reset", "the GPUs were reset", after=("amdgpu",), host_wide=True, resetting=True)
_RESET_FAILED = _amd("reset-failed", "a reset failed", after=_BREAKDOWNS, host_wide=True).critical(REBOOT)
_FATAL = _amd("fatal", "fatal GPU error", after=("amdgpu uncorrected",), host_wide=True).critical(RESET)
_HANG = _amd("hang", "the GPU hung; a job is often the cause", after=(*_BREAKDOWNS, "amdgpu reset-failed"))
_BAD_PAGES = _amd("bad-pages", "the GPU has too many bad pages").critical(REPLACE)
_INIT_FAILED = _amd("init-failed", "the driver could not start the GPU").critical(REBOOT)
_NO_WAKE = _amd("resume-failed", "the GPU did not wake from sleep", blames_part=False).critical(RESET)
_NO_KFD = _amd(
    "not-in-kfd", "KFD could not add a GPU, so jobs cannot use it", after=("amdgpu",), blames_part=False
).critical(REBOOT)
_OVERHEATED = _amd("overheated", "the GPU overheated, and shut the host down").critical(REBOOT)

PATTERNS = {
    _ERRORS % "correctable": _amd("corrected", "corrected GPU errors").info(Role.CORRECTED),
    _ERRORS % "uncorrectable": _amd("uncorrected", "uncorrected GPU error").critical(RESET),
    _ERRORS % "deferred": _amd("deferred", "bad GPU memory that no job has read yet"),
    r"amdgpu.*uncorrectable hardware error ?\(": _FATAL,
    r"amdgpu.*Poison is created": _amd("poison-created", "bad GPU memory that no job has read yet"),
    r"amdgpu.*[Pp]oison (is )?consum": _amd("poison-consumed", "a job used bad GPU memory").critical(RESET),
    r"amdgpu.*(bad pages ?\S+ reach|RAS records:\d+ exceed threshold)": _BAD_PAGES,
    r"amdgpu.*device lost from bus": _amd("off-bus", "the GPU fell off the bus").critical(REBOOT),
    r"amdgpu.*(GPU reset end with ret = -|PCIe error recovery failed)": _RESET_FAILED,
    r"amdgpu.*(GPU|ASIC|GPU mode1) reset ?(\(\d+\))? failed": _RESET_FAILED._replace(counts=False),
    r"amdgpu.*GPU Recovery Failed": _RESET_FAILED._replace(counts=False),
    r"amdgpu.*GPU reset ?(\(\d+\))? succeeded": _reset(counts=False, recovered=True),
    r"amdgpu.*GPU reset begin": _reset(),
    # The driver also resets a healthy GPU as it loads, if a guest or an earlier kernel has used it.
    r"amdgpu.*MODE\d reset": _reset(counts=False).info(),
    r"amdgpu.*(ring \S+|qcm fence wait loop) timeout": _HANG,
    r"amdgpu.*might be in (an )?unrecoverable state": _HANG._replace(counts=False),
    r"amdgpu.*(page fault|sq_intr)": _amd("page-fault", "a job's GPU code faulted").info(Role.JOB),
    r"amdgpu.*Fatal error during GPU init": _INIT_FAILED,
    r"amdgpu.*(_init of IP block.*failed|probe .*failed with error)": _INIT_FAILED._replace(counts=False),
    r"amdgpu.*amdgpu_device_ip_resume failed": _NO_WAKE,
    r"amdgpu.*(resume of IP block.*failed|PM: failed to|change power state)": _NO_WAKE._replace(counts=False),
    r"^kfd .*NOT added due to errors": _NO_KFD,
    r"amdgpu.*shutdown due to GPU [HS]W CTF": _OVERHEATED,
    r"amdgpu.*GPU is throttled": _amd("throttled", "the GPU is too hot, and has slowed down"),
    r"amdgpu.*ib ring test failed": _amd("test-failed", "the GPU failed its self-test", after=("amdgpu",)),
    r"amdgpu.*(not done with your previous command|SMU: No response)": _amd(
        "smu-timeout", "the GPU's power controller (SMU) did not answer", after=("amdgpu",)
    ),
}
