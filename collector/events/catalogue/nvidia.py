"""The meanings of NVIDIA's driver lines, other than Xids. The texts come from the open kernel modules."""

from functools import partial

from collector.events.catalogue.xids import OFF_BUS
from collector.events.meaning import REBOOT, RESET, Meaning, Role

#: The codes of the faults that are over once the driver has started the GPU after all.
NOT_STARTED = ("init-failed", "refused", "no-power", "other-driver")

_gpu = partial(Meaning, "xid")
# The BIOS or the installation is usually at fault, so replacing the GPU would not help.
_not_started = partial(_gpu, after=OFF_BUS, blames_part=False)
# One attempt can fail on a healthy GPU, for example when the host is short of memory.
_INIT_FAILED = _not_started("init-failed", "the GPU did not start", critical_if_repeated=True)
_REFUSED = _not_started("refused", "the driver refused the GPU").critical(REBOOT)
_NO_ADDRESS = _not_started("refused", "the GPU's memory got no PCI address", counts=False)
_NO_POWER = _not_started("no-power", "the GPU lacks auxiliary power; check its cables").critical(REBOOT)
_OTHER_DRIVER = _not_started("other-driver", "nouveau took the GPU before NVIDIA's driver").critical(REBOOT)
_NO_WAKE = _gpu(
    "resume-failed", "the GPU did not wake from sleep", after=OFF_BUS, blames_part=False
).critical(REBOOT)

# These lines name no GPU. If an Xid comes with them, the Xid counts as the cause.
_symptom = partial(_gpu, after=("xid", "sxid"), blames_part=False)
_NEEDS_RESET = _symptom("reset-required", "a GPU refuses new jobs until it is reset").critical(RESET)
_NEEDS_REBOOT = _symptom("reboot-required", "no new job can start until a reboot").critical(REBOOT)
_LOST = _symptom("gpu-lost", "the driver has lost a GPU", counts=False).critical(REBOOT)
_NO_PEERS = _symptom("nvlink-discovery", "the driver cannot find its NVLinks", critical_if_repeated=True)
# A container with its own libraries also causes this line. The rule library-mismatch checks the host's
# libraries.
_MISMATCH = _gpu("api-mismatch", "a program's libraries do not match the driver").info(Role.JOB)

_GPUS = {
    r"NVRM: GPU at |GPU serial number is": _gpu(None, "").info(Role.NAME),
    r"NVRM: .*fallen off the bus": _gpu("off-bus", "the GPU fell off the bus").critical(REBOOT),
    r"NVRM:? .*RmInitAdapter failed": _INIT_FAILED,
    r"^nvidia[: ].*probe .*failed with error": _REFUSED,
    r"NVRM: BAR0 is ": _NO_ADDRESS.critical(REBOOT),
    # Some releases go on without the other regions, which a virtual function of a GH200 does not have.
    r"NVRM: BAR\d is ": _NO_ADDRESS,
    r"NVRM:? .*necessary power cables": _NO_POWER,
    r"NVRM: .*already bound to nouveau": _OTHER_DRIVER,
    r"^nvidia .*(PM: failed to|change power state)": _NO_WAKE,
    r"NVRM:? .*\[NV_ERR_RESET_REQUIRED\]": _NEEDS_RESET,
    r"NVRM:? .*\[NV_ERR_GPU_IS_LOST\]": _LOST,
    r"NVRM:? .*requiring os reboot": _NEEDS_REBOOT,
    r"NVRM:? .*postRxDetLinkMask failed": _NO_PEERS,
    r"NVRM:? .*Failed to update Rx Detect Link mask": _NO_PEERS._replace(counts=False),
    r"NVRM: API mismatch": _MISMATCH,
}

_sxid = partial(Meaning, "sxid", after=(*OFF_BUS, "xid 74"), host_wide=True)
_CORRECTED = _sxid(None, "corrected NVSwitch errors").info(Role.CORRECTED)
#: NVIDIA's Fabric Manager guide lists these as corrected by the hardware: single-bit errors and resent
#: packets.
_CORRECTED_CODES = "11012|1102[123]|1202[13]|15008|15011|19049|1905[579]|1906[258]|19071|20001|2400[123]"


def _sxid_pattern(in_fabric_manager: str, in_kernel: str, codes: str = r"\d{1,9}") -> str:
    """Return the pattern of an SXid, given the words for its severity in the two logs that report it."""
    return rf"(SXid \(\S+\):|NVSwitch {in_fabric_manager} error) (?P<code>{codes})(, {in_kernel}| on)"


_SWITCHES = {
    _sxid_pattern("fatal", "Fatal"): _sxid(None, "fatal NVSwitch error").critical(REBOOT),
    _sxid_pattern("non-fatal", "Non-fatal", "22013"): _sxid(None, "a notice, which needs no action").info(),
    _sxid_pattern("non-fatal", "Non-fatal", _CORRECTED_CODES): _CORRECTED,
    _sxid_pattern("non-fatal", "Non-fatal"): _sxid(None, "NVSwitch error, not fatal"),
    _sxid_pattern("corrected", "Correctable"): _CORRECTED,
    r"^nvidia-nvswitch[: ].*probe .*failed with error": _sxid(
        "refused", "the driver refused an NVSwitch", blames_part=False
    ).critical(REBOOT),
}

PATTERNS = _GPUS | _SWITCHES
