"""What the GPUs' drivers mean by their lines, other than Xids."""

from functools import partial

from collector.events.catalogue.xids import OFF_BUS
from collector.events.meaning import REBOOT, REPLACE, RESET, Meaning, Role

_nvidia, _amd = partial(Meaning, "xid"), partial(Meaning, "amdgpu")
_sxid = partial(Meaning, "sxid", None, after=(*OFF_BUS, "xid 74"), host_wide=True)
_SXID = r"(SXid \(\S+\):|NVSwitch %s error) (?P<code>\d{1,9})(, %s| on)"
_ERRORS = r"amdgpu .*?\b(?:(?P<total>[1-9]\d{0,14})|new) %s hardware errors detected in (?!total)"
# One reset takes a whole hive.
_of_hive = partial(_amd, after=("amdgpu",), host_wide=True)
_reset = partial(_of_hive, "reset", "the GPUs were reset", resetting=True)
_FATAL = _amd("fatal", "fatal GPU error", after=("amdgpu uncorrected",), host_wide=True).critical(RESET)
_RESET_FAILED = _of_hive("reset-failed", "a reset failed").critical(REBOOT)
_BAD_PAGES = _amd("bad-pages", "the GPU has too many bad pages").critical(REPLACE)
_INIT_FAILED = _amd("init-failed", "the driver gave the GPU up").critical(REBOOT)

PATTERNS = {
    r"NVRM: GPU at |GPU serial number is": _nvidia(None, "").info(Role.NAME),
    r"NVRM: .*fallen off the bus": _nvidia("off-bus", "the GPU fell off the bus").critical(REBOOT),
    r"NVRM: .*RmInitAdapter failed": _nvidia("init-failed", "the GPU did not start", after=OFF_BUS),
    _SXID % ("fatal", "Fatal"): _sxid("fatal NVSwitch error").critical(REBOOT),
    _SXID % ("non-fatal", "Non-fatal"): _sxid("NVSwitch error, not fatal"),
    _SXID % ("corrected", "Correctable"): _sxid("corrected NVSwitch errors").info(Role.CORRECTED),
    _ERRORS % "correctable": _amd("corrected", "corrected GPU errors").info(Role.CORRECTED),
    _ERRORS % "uncorrectable": _amd("uncorrected", "uncorrected GPU error").critical(RESET),
    _ERRORS % "deferred": _amd("deferred", "bad GPU memory, not yet used"),
    r"amdgpu.*uncorrectable hardware error ?\(": _FATAL,
    r"amdgpu.*Poison is created": _amd("poison-created", "bad GPU memory, not yet used"),
    r"amdgpu.*[Pp]oison (is )?consum": _amd("poison-consumed", "a job used bad GPU memory").critical(RESET),
    r"amdgpu.*(bad pages ?\S+ reach|RAS records:\d+ exceed threshold)": _BAD_PAGES,
    r"amdgpu.*device lost from bus": _amd("off-bus", "the GPU fell off the bus").critical(REBOOT),
    r"amdgpu.*GPU reset end with ret = -": _RESET_FAILED,
    r"amdgpu.*(GPU|ASIC) reset ?(\(\d+\))? failed": _RESET_FAILED._replace(counts=False),
    r"amdgpu.*GPU reset ?(\(\d+\))? succeeded": _reset(counts=False, recovered=True),
    r"amdgpu.*GPU reset begin": _reset(),
    # The driver also resets a sound GPU as it loads, if a guest or an earlier kernel has used it.
    r"amdgpu.*MODE\d reset": _reset(counts=False).info(),
    r"amdgpu.*(ring \S+|qcm fence wait loop) timeout": _amd("hang", "the GPU hung, often by a job's fault"),
    r"amdgpu.*(page fault|sq_intr)": _amd("page-fault", "a job's GPU code faulted").info(Role.JOB),
    r"amdgpu.*Fatal error during GPU init": _INIT_FAILED,
    r"amdgpu.*hw_init of IP block.*failed": _INIT_FAILED._replace(counts=False),
    r"amdgpu.*GPU is throttled": _amd("throttled", "the GPU is too hot, and has slowed down"),
}
