"""The meanings of the kernel's lines about PCIe, memory, adapters, disks and the kernel itself."""

from functools import partial

from collector.events.catalogue.xids import OFF_BUS
from collector.events.meaning import REBOOT, REPLACE, RESET, Meaning, Role
from collector.probe.log_lines import ADDRESS

#: These match the firmware's own report of an error. A report from the previous boot has no number in braces.
_LAST_BOOT = r"^\[Hardware Error\]: event severity: fatal"
_FIRMWARE = r"\{\d+\}\[Hardware Error\]: event severity: "

_pcie = partial(Meaning, "pcie", after=OFF_BUS)
_link_lost = partial(_pcie, after=(*OFF_BUS, "pcie fatal"))
_AER = rf"PCIe Bus Error: severity=.*%s|{_FIRMWARE}%s.*PCIe error"
_CORRECTED = _pcie("corrected", "corrected PCIe errors").info(Role.CORRECTED)
_NONFATAL = _pcie("nonfatal", "uncorrected PCIe error, not fatal")
_PCIE = {
    _AER % ("Correct", "corrected"): _CORRECTED,
    _AER % ("Non-Fatal", "recoverable"): _NONFATAL,
    # These repeat the firmware's report, which the kernel prints only twice in five seconds.
    r"aer_status": _CORRECTED._replace(counts=False, after=(*OFF_BUS, "pcie fatal", "pcie nonfatal")),
    r"aer_uncor_severity": _NONFATAL._replace(counts=False),
    _AER % ("Fatal", "fatal"): _pcie("fatal", "fatal PCIe error").critical(RESET),
    _LAST_BOOT + ".*PCIe error": _pcie("earlier", "a fatal PCIe error ended the previous boot"),
    r"AER: [Dd]evice recovery successful": _pcie("recovered", "a link was reset", after=("pcie",)).recovery(),
    r"not ready \d+ms after .*giving up": _pcie(
        "no-answer", "the card did not come back from a reset"
    ).critical(REBOOT),
    r"DPC: containment": _link_lost("contained", "a PCIe link was taken down after an error"),
    r"pciehp: .*(Link Down|not present)": _link_lost("link-down", "a PCIe slot lost its card or its link"),
}

_memory = partial(Meaning, "memory")
_EDAC = r"^EDAC MC\d+: \d+ %s .*?\bon ((unknown|any) memory|(?P<device>.+?)( \(|$))"
#: The first digit of a bank's status has the bit for an uncorrected error.
_BANK = r"Machine Check%s: \w+ Bank \d+: [%s]"
# A machine check names no DIMM, and EDAC often reports the same error with one.
_MCE = _memory("mce", "uncorrected machine check", after=("memory uncorrected",)).critical(REBOOT)
_CORRECTED_MCE = _memory("mce-corrected", "corrected machine check", after=("memory",)).info(Role.CORRECTED)
_EARLIER = _memory(
    "earlier", "an uncorrected error is on record, often from the previous boot", after=("memory",)
)
_BAD_PAGE = _memory("bad-page", "bad memory was taken out of use", after=("memory",))
_MEMORY = {
    _EDAC % "CE": _memory("corrected", "corrected memory errors").info(Role.CORRECTED),
    _EDAC % "UE": _memory("uncorrected", "uncorrected memory error").critical(REBOOT),
    rf"{_BANK % ('( Exception)?', '89cd')}|MC\d+_STATUS\[\S*\|CE\||{_FIRMWARE}corrected": _CORRECTED_MCE,
    r"Machine check events logged|^\[Hardware Error\]: Corrected error": _CORRECTED_MCE._replace(
        counts=False
    ),
    rf"{_BANK % ('', 'abef')}|{_LAST_BOOT}": _EARLIER,
    rf"Machine Check Exception|^mce: Uncorrected|MC\d+_STATUS\[\S*\|UE\||{_FIRMWARE}fatal": _MCE,
    rf"^Memory failure|^\[Hardware Error\]: Deferred error|{_FIRMWARE}recoverable": _BAD_PAGE,
}

_nic = partial(Meaning, "nic")
_NIC_FATAL = _nic("fatal", "the adapter's firmware stopped answering").critical(RESET)
_TX_TIMEOUT = _nic("tx-timeout", "the adapter stopped sending", host_wide=True, after=("nic fatal",))
# All functions of a card share one firmware, and each of them reports its state.
_CARD = rf"^mlx5_core (?P<card>{ADDRESS}).*"
_NICS = {
    _CARD + r"(Will cause a leak|health compromised|unrecoverable|Fatal error (\d+ )?detected)": _NIC_FATAL,
    _CARD + r"health recovery succeeded": _nic("recovered", "the adapter was reset").recovery(),
    _CARD + r"High temperature": _nic("hot", "the adapter is too hot"),
    r"^mlx5.*High Temperature": _nic("hot", "a cable's module is too hot"),
    r"^mlx5.*Cable error": _nic("cable", "the adapter cannot use a cable"),
    r"^mlx5.*TX timeout detected": _TX_TIMEOUT,
    r"^mlx5.*TX timeout|NETDEV WATCHDOG": _TX_TIMEOUT._replace(counts=False),
    # Healthy servers log these three too: at each boot, for each unused port, and when a monitor reads a
    # counter.
    r"^mlx5.*insufficient power": _nic("slot-power", "a slot offers too little power", host_wide=True).info(),
    r"^mlx5.*Cable unplugged": _nic("unplugged", "a port has no cable").info(),
    r"^mlx5.*ACCESS_REG": _nic("access-reg", "a register could not be read", host_wide=True).info(),
}

_disk = partial(Meaning, "disk")
_after_drive = partial(_disk, after=("disk disabled", "disk timeout", "pcie fatal", "pcie link-down"))
_DISK = r"(?P<device>nvme\d+|sd[a-z]+)"
_DISABLED = _disk("disabled", "the kernel disabled the drive").critical(REBOOT)
_READ_ONLY = _disk("read-only", "a filesystem stopped taking writes", after=("disk",)).critical(REBOOT)
_IO_ERROR = _after_drive("io-error", "reads or writes failed")
CONNECTION_LOST = _disk("connection-lost", "an iSCSI connection was lost").info(Role.JOB)
#: `collector.events.context` gives this meaning to any line about a disk that is a network volume.
VOLUME_FAILED = _disk("network-volume", "a network volume failed, such as a pod's").info(Role.JOB)
_DISKS = {
    # The probe keeps the "Attached SCSI disk" line only for iSCSI disks.
    rf"{_DISK}(\] Attached SCSI disk|: new ctrl)": _disk(None, "").info(Role.NAME),
    r"^(connection|session)\d+": CONNECTION_LOST,
    rf"^nvme {_DISK}: (Disabling|Removing after)": _DISABLED,
    rf"^nvme {_DISK}: Device not ready; aborting (?!shutdown)": _DISABLED._replace(counts=False),
    rf"^nvme {_DISK}: .*(timeout, reset|controller is down)": _disk(
        "timeout", "the drive hung, and was reset"
    ),
    rf"^md/raid\S+ Disk failure on ({_DISK})?": _after_drive("raid", "RAID dropped the drive").critical(
        REPLACE
    ),
    r"Remounting filesystem read-only|^XFS (?!.*User initiated).*([Ss]hutting|been shut) down": _READ_ONLY,
    rf"(^block|I/O error,? (on )?dev\w*|medium error, dev) {_DISK}": _IO_ERROR,
}

_kernel = partial(Meaning, "kernel", after=OFF_BUS)
_OOPS = _kernel("oops", "the kernel hit a bug, and may hang", blames_part=False).critical(REBOOT)
_KERNEL = {
    r"^Kernel panic": _kernel("panic", "the kernel panicked", after=("memory", "pcie fatal")).critical(
        REBOOT
    ),
    r" \[#\d+\]": _OOPS,
    r"^(BUG: (kernel NULL|unable to handle)|Unable to handle kernel|kernel BUG at)": _OOPS._replace(
        counts=False
    ),
    r"hard LOCKUP": _kernel("hard-lockup", "a CPU stopped answering").critical(REBOOT),
    r"soft lockup|rcu_\w+ .*detected stall": _kernel("soft-lockup", "a CPU was stuck in the kernel"),
    # A slow file server does this to every node.
    r"^INFO: task ": _kernel("hung-task", "a process was blocked for minutes", after=()).info(Role.JOB),
}

PATTERNS = _PCIE | _MEMORY | _NICS | _DISKS | _KERNEL
