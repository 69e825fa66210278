"""Choose the kernel's lines that may be about hardware, and store a flood of them in little space.

The collector reads saved logs with this too, so a line is stored alike however it arrives.
"""

import re
from typing import Any, Dict, List, Optional, Set, Tuple

MAX_TEXT = 400
#: One boot's log may have this many kinds of line. Lines of further kinds are only counted.
MAX_SHAPES = 512
#: A shape with more runs than this gets longer runs.
MAX_RUNS = 64
#: A run lasts at most 2**29 microseconds, or 9 minutes. So it hides no pause that would end an incident.
MAX_SHIFT = 29
#: Only this many of iSCSI's disks are named, so that they leave room for faults.
MAX_VOLUMES = 128

ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}"
_WANTED = re.compile(
    r"NVRM: (Xid|GPU at|The NVIDIA GPU|GPU \S+ (GPU has fallen|GPU serial|is already bound to nouv))"
    r"|NVRM: (This PCI I/O|API mismatch|Ignoring probe for VF)"
    # Older releases of NVIDIA's open modules have no colon before the name of a function.
    r"|NVRM:? .*(RmInitAdapter failed|necessary power cables|requiring os reboot"
    r"|\[NV_ERR_(RESET_REQUIRED|GPU_IS_LOST)\]|postRxDetLinkMask failed|Failed to update Rx Detect)"
    r"|(nvidia|nvidia-nvswitch|amdgpu)(: probe of \S+| \S+ probe with driver \S+) failed with error"
    r"|(nvidia|amdgpu) \S+ (PM: failed to (resume|restore)|.* change power state from .*inaccessible)"
    r"|(nvidia|amdgpu|vfio-pci) \S+ not ready \d+ms after .*giving up"
    r"|nvidia-nvswitch\d*: SXid(?!.*, (Severity|Data) )|detected NVSwitch"
    r"|(amdgpu|\[drm).*(hardware error|[Pp]oison|bad pages|GPU reset|MODE\d reset|timeout|page fault|sq_intr"
    r"|Fatal error|(_init|resume) of IP block|_ip_resume failed|throttled|lost from bus|RAS records"
    r"|(ASIC|mode1) reset failed|[Rr]ecovery [Ff]ailed|unrecoverable state|shutdown due to GPU"
    r"|ib ring test failed|not done with your previous command|SMU: No response)"
    r"|kfd kfd: .*NOT added due to errors"
    r"|EDAC MC\d+: \d+ [CU]E |mce: (\[Hardware|Uncorrected)|Memory failure: \S+ recovery"
    r"|\[Hardware Error\]: \S|\{\d+\}\[Hardware Error\]: event severity"
    r"|mlx5_core .*(timeout|health|unrecoverable|insufficient power|High [Tt]emp|Cable (unpl|err)|ACCESS_REG)"
    r"|(\S+ \S+ \S+: )?NETDEV WATCHDOG"
    r"|nvme nvme\d+: .*(timeout,|Disabling|Removing after|controller is down|not ready|new ctrl)"
    r"|scsi host\d+: iSCSI|sd \S+ \[sd[a-z]+\] Attached SCSI disk"
    r"| ?(connection\d+:\d+: (detected conn error|ping timeout)|session\d+: session recovery timed out)"
    r"|block nvme\S+ no available path|Buffer I/O error on dev\w* (nvme|sd)|md/raid\S+ Disk failure"
    r"|(blk_update_request: |print_req_error: )?(I/O|critical medium) error, dev (nvme|sd)"
    r"|\S+ \((nvme|sd|md|dm-)\w+\): (Remounting filesystem read-only|.*([Ss]hutting|been shut) down)"
    r"|\S+ " + ADDRESS + r"\.\d: (AER: )?"
    r"(PCIe Bus Error|aer_(status|uncor)|DPC: containment|[Dd]evice recovery"
    r"|pciehp: .*(Link Down|not present))"
    r"|(NMI )?(watchdog: )?(BUG: soft lockup|(CPU\d+: )?Watchdog detected hard LOCKUP)|Kernel panic"
    r"|(rcu: )?INFO: (rcu_\w+ .*detected stall|task .* blocked for more)"
    r"|BUG: (kernel NULL pointer|unable to handle)|Unable to handle kernel|kernel BUG at "
    r"|(Oops|Internal error|general protection fault|invalid opcode|divide error|stack segment).* \[#\d+\]"
)
#: These lines continue the one before them, and mean nothing alone.
_CONTINUES = re.compile(
    r"NVRM: (\(PCI ID|fallen off|GPU Board Serial|BAR\d is )"
    r"|(\{\d+\})?\[Hardware Error\]: +(section_type|device_id)"
)
_BEGINS = re.compile(r"NVRM: (GPU at|The NVIDIA GPU|This PCI I/O)|(\{\d+\})?\[Hardware Error\]: event")

#: The names and ids of processes and volumes. A process's name has at most 15 characters, of any kind.
_XID_PROCESS = re.compile(r"pid=[^,]*(, name=(.{0,15}, |.*?, |.*)|, |$)")
_PROCESS = re.compile(
    r"\(pid \d+\):?|(?<=s! )\[.*|(?<=INFO: task ).*(?=blocked for more)"
    r"|(?<=API mismatch):.*|(?<=new ctrl):.*"
    r"|(,? for process|,? in process|\b[Pp]rocess |\bpid[ =:]|\bcomm[ =:]).*"
)

#: Lines have one shape if they differ only in digits, other than those that name a device or a fault.
_NAMES = re.compile(
    ADDRESS
    + r"(?:\.\d)?|\): \d+,|to 0x\d\b|Nonfatal|[CU]E [^(]*|nvme\d+|sd[a-z]+|fatal error \d+|Bank \d+: \w"
    + r"|BAR\d"
)
#: Xids and the driver's failed checks have so many wordings that they would use up MAX_SHAPES. So their free
#: text is not part of their shape.
_WORDY = re.compile(r"NVRM:? (Xid|.*(\[NV_ERR_\w+\]))")
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789abcdef")
#: Some lines stand for several errors.
_WEIGHT = re.compile(r"(?:EDAC MC\d+:|amdgpu .*?)\D(\d{1,12}) (?:[CU]E|new) ")


def is_wanted(text: str) -> bool:
    """Return whether a line may be about hardware, or continues such a line."""
    return bool(_WANTED.match(text) or _CONTINUES.match(text))


def shape(text: str) -> str:
    """Return a key that is the same for lines that differ only in unimportant numbers."""
    wordy = _WORDY.match(text)
    words = (wordy.group(2) or "Xid") if wordy else text.translate(_WITHOUT_DIGITS)
    return " ".join(_NAMES.findall(text) + words.split())


def _without_process(text: str) -> str:
    """Return a line without the name and id of any process, which may be private."""
    if text.startswith("NVRM: Xid"):
        return _XID_PROCESS.sub("", text, count=1)
    return _PROCESS.sub("", text)


class _Sieve:
    """Drops lines that only an earlier line shows to be of no interest. It drops that earlier line too."""

    def __init__(self) -> None:
        self._iscsi_hosts: Set[str] = set()
        self._volumes: Set[str] = set()
        self._virtual_function: Optional[str] = None

    def keeps(self, text: str) -> bool:
        """Return whether a kernel log line is worth keeping. Call this for the lines in their order.

        A line on an attached disk is kept only for an iSCSI volume. Lines on a virtual function that NVIDIA's
        driver skips on purpose are dropped. Earlier lines show which disks and functions those are.
        """
        host = re.match(r"scsi host(\d+): iSCSI", text)
        if host:
            self._iscsi_hosts.add(host.group(1))
            return False
        disk = re.match(r"sd (\d+):\S+ \[(\w+)\] Attached", text)
        if disk:
            if disk.group(1) not in self._iscsi_hosts:
                return False
            if len(self._volumes) < MAX_VOLUMES:
                self._volumes.add(disk.group(2))
            return disk.group(2) in self._volumes
        # NVIDIA's driver leaves a virtual function to a guest, and the kernel calls that a failed probe.
        function = re.match(r"NVRM: Ignoring probe for VF (\S+)", text)
        if function:
            self._virtual_function = function.group(1)
            return False
        return not (self._virtual_function and text.startswith("nvidia") and self._virtual_function in text)


#: Positions in a run, which is the list [start, end, count, wall, uptime, text].
_START, _END, _COUNT, _WALL = 0, 1, 2, 3


class Tally:
    """The lines of one boot, as runs of lines of one shape. Times are in microseconds.

    A run is one line until its shape has `MAX_RUNS` of them. Then runs grow to the lines within a window of
    time. Windows are aligned powers of two, so two readings of one log give runs that nest.
    """

    def __init__(self) -> None:
        """Start with no lines.

        Repeats of one message are counted together, so that a flood needs little space.
        """
        self.left_out = 0
        #: For each shape, the log2 of the length of its windows, and its run in each window.
        self._shifts: Dict[str, int] = {}
        self._runs: Dict[str, Dict[int, List[Any]]] = {}
        self._pending: Optional[Tuple[Optional[int], Optional[int], str, int]] = None
        #: A cache of each text's shape, and of the number of errors that the text stands for.
        self._known: Dict[str, Tuple[str, int]] = {}
        self._sieve = _Sieve()

    def add(self, wall: Optional[int], uptime: Optional[int], text: str, times: int = 1) -> None:
        """Record a kernel log line, if it may be about hardware.

        A line that continues the last one is joined to it.

        `wall` is its time of day and `uptime` its time since the boot, and one of them may be None. `times`
        is how often it was logged.
        """
        if _CONTINUES.match(text):
            if self._pending and _BEGINS.match(self._pending[2]):
                wall, uptime, start, times = self._pending
                self._pending = wall, uptime, f"{start} {text}"[: 2 * MAX_TEXT], times
        elif _WANTED.match(text) and self._sieve.keeps(text):
            self.flush()
            self._pending = wall, uptime, text, times

    def flush(self) -> None:
        """Count the last log line, which `add` held back in case the next line continues it.

        Repeats of a message are counted in windows of time. If a message has too many windows, their length
        is doubled. If there are too many different messages, the line is left out.
        """
        if self._pending is None:
            return
        (wall, uptime, text, times), self._pending = self._pending, None
        text = _without_process(text[: 2 * MAX_TEXT])
        if text not in self._known:
            if len(self._known) > 10000:
                self._known.clear()
            weight = _WEIGHT.match(text)
            self._known[text] = shape(text[:MAX_TEXT]), int(weight.group(1)) if weight else 1
        key, count = self._known[text]
        if key not in self._runs and len(self._runs) >= MAX_SHAPES:
            self.left_out += 1
            return
        clock = (wall if uptime is None else uptime) or 0
        runs, shift = self._runs.setdefault(key, {}), self._shifts.get(key, 0)
        _add_run(runs, [clock, clock, count * times, wall, uptime, text], shift)
        while len(runs) > MAX_RUNS and shift < MAX_SHIFT:
            shift = self._shifts[key] = shift + 1
            narrow, runs = runs, {}
            for run in narrow.values():
                _add_run(runs, run, shift)
            self._runs[key] = runs

    def text(self) -> str:
        """Return the collected log as text, with one line for each message or series of its repeats.

        A line is WALL UPTIME SPAN COUNT TEXT, with - for an unknown time.
        """
        self.flush()
        runs = sorted(
            (run for shape_runs in self._runs.values() for run in shape_runs.values()),
            key=lambda run: run[_START],
        )
        return "".join(
            f"{_or_dash(wall)} {_or_dash(uptime)} {end - start} {count} {' '.join(text.split())[:MAX_TEXT]}\n"
            for start, end, count, wall, uptime, text in runs
        )


def _or_dash(time: Optional[int]) -> str:
    return "-" if time is None else str(time)


def _add_run(runs: Dict[int, List[Any]], run: List[Any], shift: int) -> None:
    """Add a series of repeats of one log message to `runs`, which has one series for each window of time.

    A window is 2**`shift` microseconds long. If the window already has a series, the two are merged.
    """
    stored = runs.setdefault(run[_START] >> shift, run)
    if stored is run:
        return
    stored[_END] = max(stored[_END], run[_END])
    stored[_COUNT] += run[_COUNT]
    if run[_START] < stored[_START]:
        # A run has the times and the text of its first line.
        stored[_START] = run[_START]
        stored[_WALL:] = run[_WALL:]
