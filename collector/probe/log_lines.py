"""Choose the kernel's lines that may be about hardware, and count a storm of them in little space.

The collector reads saved logs with this too, so a line is stored alike however it arrives.
"""

import re
from typing import Any, Dict, List, Optional, Tuple

MAX_TEXT = 400
#: One boot's log may have this many kinds of line. Lines of further kinds are only counted.
MAX_SHAPES = 512
#: A shape with more runs than this gets longer runs.
MAX_RUNS = 64
#: A run lasts at most 2**29 microseconds, or 9 minutes. So it hides no pause that would end an incident.
MAX_SHIFT = 29

ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}"
_WANTED = re.compile(
    r"NVRM: (Xid|GPU at|The NVIDIA GPU|GPU \S+ (GPU has fallen|GPU serial|RmInitAdapter failed))"
    r"|nvidia-nvswitch\d*: SXid(?!.*, (Severity|Data) )|detected NVSwitch"
    r"|(amdgpu|\[drm).*(hardware error|[Pp]oison|bad pages|GPU reset|MODE\d reset|timeout|page fault|sq_intr"
    r"|Fatal error|hw_init|throttled|ASIC reset failed|lost from bus|RAS records)"
    r"|EDAC MC\d+: \d+ [CU]E |mce: (\[Hardware|Uncorrected)|Memory failure: \S+ recovery"
    r"|\[Hardware Error\]: \S|\{\d+\}\[Hardware Error\]: event severity"
    r"|mlx5_core .*(timeout|health|unrecoverable|insufficient power|High [Tt]emp|Cable (unpl|err)|ACCESS_REG)"
    r"|(\S+ \S+ \S+: )?NETDEV WATCHDOG"
    r"|nvme nvme\d+: .*(timeout,|Disabling|Removing after|controller is down|not ready)"
    r"|block nvme\S+ no available path|Buffer I/O error on dev\w* (nvme|sd)|md/raid\S+ Disk failure"
    r"|(blk_update_request: |print_req_error: )?(I/O|critical medium) error, dev (nvme|sd)"
    r"|\S+ \((nvme|sd|md|dm-)\w+\): (Remounting filesystem read-only|.*([Ss]hutting|been shut) down)"
    r"|\S+ " + ADDRESS + r"\.\d: (AER: )?"
    r"(PCIe Bus Error|aer_(status|uncor)|DPC: containment|[Dd]evice recovery"
    r"|pciehp: .*(Link Down|not present))"
    r"|(NMI )?(watchdog: )?(BUG: soft lockup|(CPU\d+: )?Watchdog detected hard LOCKUP)|Kernel panic"
    r"|(rcu: )?INFO: (rcu_\w+ .*detected stall|task .* blocked for more)"
)
#: These lines continue the one before them, and mean nothing alone.
_CONTINUES = re.compile(
    r"NVRM: (\(PCI ID|fallen off|GPU Board Serial)|(\{\d+\})?\[Hardware Error\]: +(section_type|device_id)"
)
_BEGINS = re.compile(r"NVRM: (GPU at|The NVIDIA GPU)|(\{\d+\})?\[Hardware Error\]: event")

#: The names and ids of processes. A name has at most 15 characters, which its user chooses.
_XID_PROCESS = re.compile(r"pid=[^,]*(, name=(.{0,15}, |.*?, |.*)|, |$)")
_PROCESS = re.compile(
    r"\(pid \d+\):?|(?<=s! )\[.*|(?<=INFO: task ).*(?=blocked for more)"
    r"|(,? for process|,? in process|\b[Pp]rocess |\bpid[ =:]|\bcomm[ =:]).*"
)

#: Lines have one shape if they differ only in digits, other than those that name a device or a fault.
_NAMES = re.compile(
    ADDRESS
    + r"(?:\.\d)?|\): \d+,|to 0x\d\b|Nonfatal|[CU]E [^(]*|nvme\d+|sd[a-z]+|fatal error \d+|Bank \d+: \w"
)
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789abcdef")
#: Some lines stand for several errors.
_WEIGHT = re.compile(r"(?:EDAC MC\d+:|amdgpu .*?)\D(\d{1,12}) (?:[CU]E|new) ")


def is_wanted(text: str) -> bool:
    return bool(_WANTED.match(text) or _CONTINUES.match(text))


def shape(text: str) -> str:
    # Crashing jobs word their Xids in so many ways that they could leave no room for a fault.
    words = "Xid" if text.startswith("NVRM: Xid") else text.translate(_WITHOUT_DIGITS)
    return " ".join(_NAMES.findall(text) + words.split())


def _without_process(text: str) -> str:
    if text.startswith("NVRM: Xid"):
        return _XID_PROCESS.sub("", text, count=1)
    return _PROCESS.sub("", text)


class Tally:
    """The lines of one boot, as runs of lines of one shape. Times are in microseconds.

    A run is one line until its shape has `MAX_RUNS` of them. Then runs grow to the lines within a window of
    time. Windows are aligned powers of two, so two readings of one log give runs that nest.
    """

    def __init__(self) -> None:
        self.left_out = 0
        #: For each shape: the log2 of its window, and [start, end, count, wall, uptime, text] by window.
        self._shifts: Dict[str, int] = {}
        self._runs: Dict[str, Dict[int, List[Any]]] = {}
        self._pending: Optional[Tuple[Optional[int], Optional[int], str, int]] = None
        self._known: Dict[str, Tuple[str, int]] = {}

    def add(self, wall: Optional[int], uptime: Optional[int], text: str, times: int = 1) -> None:
        """Take any line of the kernel's. It has the time of day, the time since the boot, or both."""
        if _CONTINUES.match(text):
            if self._pending and _BEGINS.match(self._pending[2]):
                wall, uptime, start, times = self._pending
                self._pending = wall, uptime, f"{start} {text}"[: 2 * MAX_TEXT], times
        elif _WANTED.match(text):
            self._flush()
            self._pending = wall, uptime, text, times

    def _flush(self) -> None:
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
        _join(runs, [clock, clock, count * times, wall, uptime, text], shift)
        while len(runs) > MAX_RUNS and shift < MAX_SHIFT:
            shift = self._shifts[key] = shift + 1
            narrow, runs = runs, {}
            for run in narrow.values():
                _join(runs, run, shift)
            self._runs[key] = runs

    def text(self) -> str:
        """A line for each run: WALL UPTIME SPAN COUNT TEXT, with - for an unknown time."""
        self._flush()
        runs = sorted((run for own in self._runs.values() for run in own.values()), key=lambda run: run[0])
        return "".join(
            f"{_or_dash(wall)} {_or_dash(uptime)} {end - start} {count} {' '.join(text.split())[:MAX_TEXT]}\n"
            for start, end, count, wall, uptime, text in runs
        )


def _or_dash(time: Optional[int]) -> str:
    return "-" if time is None else str(time)


def _join(runs: Dict[int, List[Any]], run: List[Any], shift: int) -> None:
    held = runs.setdefault(run[0] >> shift, run)
    if held is not run:
        held[1], held[2] = max(held[1], run[1]), held[2] + run[2]
        if run[0] < held[0]:
            held[0], held[3:] = run[0], run[3:]
