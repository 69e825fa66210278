"""What the kernel means by its lines about PCIe, memory, adapters, disks and itself."""

from functools import partial

from collector.events.catalogue.xids import OFF_BUS
from collector.events.meaning import REBOOT, REPLACE, RESET, Meaning, Role

#: The firmware's own report of an error, by its severity.
_FIRMWARE = r"\{\d+\}\[Hardware Error\]: event severity: "

_pcie = partial(Meaning, "pcie", after=OFF_BUS)
_link_lost = partial(_pcie, after=(*OFF_BUS, "pcie fatal"))
_AER = rf"PCIe Bus Error: severity=.*%s|{_FIRMWARE}%s.*PCIe error"
_PCIE = {
    _AER % ("Correct", "corrected"): _pcie("corrected", "corrected PCIe errors").info(Role.CORRECTED),
    _AER % ("Non-Fatal", "recoverable"): _pcie("nonfatal", "uncorrected PCIe error, not fatal"),
    _AER % ("Fatal", "fatal"): _pcie("fatal", "fatal PCIe error").critical(RESET),
    r"AER: [Dd]evice recovery successful": _pcie("recovered", "a link was reset", after=("pcie",)).recovery(),
    r"DPC: containment": _link_lost("contained", "a PCIe link was taken down after an error"),
    r"pciehp: .*(Link Down|not present)": _link_lost("link-down", "a PCIe slot lost its card or its link"),
}

_memory = partial(Meaning, "memory")
_EDAC = r"^EDAC MC\d+: \d+ %s .*?\bon (?P<device>.+?)( \(|$)"
# A machine check names no DIMM, and EDAC often reports the same error with one.
_MCE = _memory("mce", "uncorrected machine check", after=("memory uncorrected",)).critical(REBOOT)
_MENDED = _memory("mce-corrected", "corrected machine check", after=("memory corrected",)).info(
    Role.CORRECTED
)
_BAD_PAGE = _memory("bad-page", "bad memory was set aside", after=("memory",))
_MEMORY = {
    _EDAC % "CE": _memory("corrected", "corrected memory errors").info(Role.CORRECTED),
    _EDAC % "UE": _memory("uncorrected", "uncorrected memory error").critical(REBOOT),
    rf"^mce: .*Machine check events logged|MC\d+_STATUS\[\S*\|CE\||{_FIRMWARE}corrected": _MENDED,
    r"^\[Hardware Error\]: Corrected error": _MENDED._replace(counts=False),
    rf"^mce: .*(Machine Check Exception|Uncorrected)|MC\d+_STATUS\[\S*\|UE\||{_FIRMWARE}fatal": _MCE,
    rf"^Memory failure|^\[Hardware Error\]: Deferred error|{_FIRMWARE}recoverable": _BAD_PAGE,
}

_nic = partial(Meaning, "nic")
_NIC_FATAL = _nic("fatal", "the adapter's firmware stopped answering").critical(RESET)
_TX_TIMEOUT = _nic("tx-timeout", "the adapter stopped sending", host_wide=True, after=("nic fatal",))
_NICS = {
    r"^mlx5.*(Will cause a leak|health compromised|unrecoverable)": _NIC_FATAL,
    r"^mlx5.*health recovery succeeded": _nic("recovered", "the adapter was reset").recovery(),
    r"^mlx5.*High Temperature": _nic("hot", "a cable's module is too hot"),
    r"^mlx5.*TX timeout|NETDEV WATCHDOG": _TX_TIMEOUT,
    # Sound servers log these three: at each boot, for each unused port, and when a monitor reads a counter.
    r"^mlx5.*insufficient power": _nic("slot-power", "a slot offers too little power", host_wide=True).info(),
    r"^mlx5.*Cable unplugged": _nic("unplugged", "a port has no cable").info(),
    r"^mlx5.*ACCESS_REG": _nic("access-reg", "a register could not be read", host_wide=True).info(),
}

_disk = partial(Meaning, "disk")
_after_drive = partial(_disk, after=("disk disabled", "disk timeout", "pcie fatal", "pcie link-down"))
_DISK = r"(?P<device>nvme\d+|sd[a-z]+)"
_DISABLED = _disk("disabled", "the kernel gave the drive up").critical(REBOOT)
_READ_ONLY = _disk("read-only", "a filesystem became read-only", after=("disk",)).critical(REBOOT)
_IO_ERROR = _after_drive("io-error", "reads or writes failed")
_DISKS = {
    rf"^nvme {_DISK}: (Disabling|Removing after|Device not ready)": _DISABLED,
    rf"^nvme {_DISK}: .*(timeout, reset|controller is down)": _disk(
        "timeout", "the drive hung, and was reset"
    ),
    rf"^md/raid\S+ Disk failure on ({_DISK})?": _after_drive("raid", "RAID dropped the drive").critical(
        REPLACE
    ),
    r"Remounting filesystem read-only": _READ_ONLY,
    rf"(^block|I/O error,? (on )?dev\w*|medium error, dev) {_DISK}": _IO_ERROR,
}

_kernel = partial(Meaning, "kernel", after=OFF_BUS)
_KERNEL = {
    r"^Kernel panic": _kernel("panic", "the kernel panicked", after=("memory", "pcie fatal")).critical(
        REBOOT
    ),
    r"hard LOCKUP": _kernel("hard-lockup", "a CPU stopped answering").critical(REBOOT),
    r"soft lockup|rcu_\w+ .*detected stall": _kernel("soft-lockup", "a CPU was stuck in the kernel"),
    # A slow file server does this to every node.
    r"^INFO: task ": _kernel("hung-task", "a process waited for minutes", after=()).info(Role.JOB),
}

PATTERNS = _PCIE | _MEMORY | _NICS | _DISKS | _KERNEL
