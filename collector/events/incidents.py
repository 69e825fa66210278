"""Group a host's lines into incidents. An incident is a burst on one device, with its consequences."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from collector.events.boots import Boots
from collector.events.catalogue import understand
from collector.events.context import BootContext
from collector.events.entries import without_withdrawn
from collector.events.lines import ROUNDING, Line
from collector.events.meaning import ACTIONS, CRITICAL, INFO, SEVERITIES, WARNING, WATCH, Meaning, Role
from collector.normalize.values import identifier

#: A burst ends after a pause of this length. Only the lines in `context.LASTING_TEXTS` affect later bursts.
PAUSE = timedelta(minutes=10)
#: A consequence begins within this time of its cause. It may be logged first.
TOGETHER = timedelta(minutes=1)
#: This many corrected errors in one burst are a warning.
MANY_CORRECTED = 10
_ID = re.compile(r"(?i:serial number)(?::| is) (\w+)|(GPU-[0-9a-f-]{36})")


class Incident(NamedTuple):
    """A burst of lines on one device, together with its consequences on any device."""

    #: `at` is the time of the line that the incident is named after. The next two are the times of its first
    #: and last lines.
    at: datetime
    began_at: datetime
    last_at: datetime
    boot_id: str | None
    component: str | None
    #: The part's serial or UUID, if the log gave it.
    logged_id: str | None
    kind: str
    code: str | None
    errors: int
    severity: str
    action: str
    summary: str
    #: What else happened with it: "Xid 94 (9 times), Xid 63".
    also: str | None
    #: The numbers of all its Xids, with blanks between them.
    xids: str | None
    #: The addresses of the devices that were reset after its last critical line.
    reset: str | None
    blames_part: bool
    text: str
    #: The id of the observation that first showed the incident with this severity.
    observation_id: int


class _Entry(NamedTuple):
    """A line together with what the catalogue says about it."""

    meaning: Meaning
    device: str | None
    total: int
    line: Line


def title(kind: str, code: str | None) -> str:
    """Return a short name for a fault, such as "Xid 79" or "pcie fatal"."""
    if code and code.isdecimal() and kind in ("xid", "sxid"):
        return f"{'SXid' if kind == 'sxid' else 'Xid'} {code}"
    return code if code and kind == "xid" else f"{kind} {code or ''}".strip()


class _Burst:
    """Lines of one kind on one device, with no long pause between them."""

    def __init__(self, entries: list[_Entry]) -> None:
        """Sum up log lines of one kind on one device: their main line, times, error count and severity."""
        self.entries = entries
        #: The entry that the burst is named after.
        self.head = min(entries, key=_precedence)
        self.began_at = entries[0].line.at
        self.last_at = max(entry.line.last_at for entry in entries)
        self.errors = self._count_own_errors()
        self.severity = self.head.meaning.severity
        self.action = max((entry.meaning.action for entry in entries), key=ACTIONS.index)
        if self._has_many_corrected_errors():
            self.severity, self.action = WARNING, WATCH
        self.consequences: list[_Burst] = []

    def _count_own_errors(self) -> int:
        """Count the errors of the log lines that have the same code as this burst's main line.

        For a job's crash, count the errors of all its lines.
        """
        meaning = self.head.meaning
        if meaning.role is Role.JOB:
            return _count_errors(self.entries)
        return _count_errors([entry for entry in self.entries if entry.meaning.code == meaning.code])

    def _has_many_corrected_errors(self) -> bool:
        """Return whether the burst has enough corrected errors, close enough together, to be a warning."""
        if self.head.meaning.role is not Role.CORRECTED or self.errors < MANY_CORRECTED:
            return False
        # Release 0.2.0 could store lines far apart as one run. Such a run has too few errors for its length.
        line_count = sum(max(entry.line.errors, 1) for entry in self.entries)
        return (self.last_at - self.began_at) / PAUSE <= line_count

    def explains(self, other: "_Burst") -> bool:
        """Return whether the catalogue allows this burst to be the cause of the other one."""
        meaning, other_meaning = self.head.meaning, other.head.meaning
        if {meaning.kind, f"{meaning.kind} {meaning.code}"}.isdisjoint(other_meaning.after):
            return False
        if self.severity != INFO:
            return True
        # A harmless burst must not hide a fault or a job's crash.
        return other.severity == INFO and other_meaning.role is not Role.JOB


def _precedence(entry: _Entry) -> tuple[object, ...]:
    """Return a sort key for log lines that puts first the line that an incident should be named after."""
    meaning = entry.meaning
    action_rank = ACTIONS.index(meaning.action) if meaning.blames_part else 0
    has_numeric_code = (meaning.code or "").isdecimal()
    return (
        -SEVERITIES.index(meaning.severity),  # The most severe line comes first.
        not meaning.counts,  # An original comes before a line that repeats it.
        bool(meaning.after),  # A cause comes before a consequence.
        -action_rank,
        not has_numeric_code,
        entry.device is None,
        entry.line.at,
    )


def _count_errors(entries: Sequence[_Entry]) -> int:
    """Return the number of errors in some entries, or the highest total that one reports if that is more."""
    counted = [entry for entry in entries if entry.meaning.counts] or entries
    return max(1, sum(entry.line.errors for entry in counted), *(entry.total for entry in counted))


def fold(lines: Iterable[Line], boots: Boots, earlier_lines: Iterable[Line] = ()) -> Iterator[Incident]:
    """Group a host's kernel log lines into incidents, and yield those.

    An incident is a burst of errors on one device, with its consequences. `earlier_lines` give no incidents,
    but can change the meaning of later lines.
    """
    contexts: dict[int, BootContext] = defaultdict(BootContext)
    _entries_by_boot(earlier_lines, boots, contexts)
    by_boot = _entries_by_boot(lines, boots, contexts)
    for entries in by_boot.values():
        for episode in _split_at_pauses(entries):
            naming_entries = [entry for entry in episode if entry.meaning.role is Role.NAME]
            for burst in _root_causes(_bursts(episode)):
                yield _incident(burst, naming_entries)


def _bursts(episode: Sequence[_Entry]) -> list[_Burst]:
    """Split nearby log lines into bursts: lines of one kind on one device, with no long pause.

    Lines that only give a device's name or serial are left out.
    """
    groups = defaultdict(list)
    for entry in _with_devices(episode):
        meaning = entry.meaning
        if meaning.role is not Role.NAME:
            # The lines of a host-wide event stay together, whichever devices logged them.
            scope = (meaning.after, meaning.severity == INFO) if meaning.host_wide else entry.device
            groups[meaning.kind, meaning.role, scope].append(entry)
    return [_Burst(entries) for group in groups.values() for entries in _split_at_pauses(group)]


def _entries_by_boot(
    lines: Iterable[Line], boots: Boots, contexts: dict[int, BootContext]
) -> dict[int, list[_Entry]]:
    """Look up the meaning of each kernel log line. Return the recognised lines by boot, in order of time.

    `contexts` remembers what each boot's lines have shown so far, and is updated.
    """
    by_boot = defaultdict(list)
    for line in sorted(without_withdrawn(lines), key=lambda line: line.at):
        if understood := understand(line.text):
            boot = boots.number(line.boot_id, line.at)
            meaning = contexts[boot].judge(understood.meaning, understood.device, line)
            by_boot[boot].append(_Entry(meaning, understood.device, understood.total, line))
    return by_boot


def _with_devices(entries: Sequence[_Entry]) -> Iterator[_Entry]:
    """Yield the entries, filling in the PCI address that older amdgpu drivers leave out of some lines."""
    for index, entry in enumerate(entries):
        if entry.device is None and entry.meaning.kind == "amdgpu":
            entry = entry._replace(device=_device_of_neighbour(entries, index))
        yield entry


def _device_of_neighbour(entries: Sequence[_Entry], index: int) -> str | None:
    """Return the device of the next or else the previous amdgpu line, if it was logged at the same time."""
    following = entries[index + 1 : index + 2]
    previous = entries[max(index - 1, 0) : index]
    for neighbour in [*following, *previous]:
        is_simultaneous = abs(neighbour.line.at - entries[index].line.at) < ROUNDING
        if neighbour.device and neighbour.meaning.kind == "amdgpu" and is_simultaneous:
            return neighbour.device
    return None


def _split_at_pauses(entries: Sequence[_Entry]) -> Iterator[list[_Entry]]:
    """Split entries, which are in order of time, wherever no line was logged for `PAUSE`."""
    start, end = 0, entries[0].line.last_at
    for index, entry in enumerate(entries):
        if entry.line.at > end + PAUSE:
            yield list(entries[start:index])
            start = index
        end = max(end, entry.line.last_at)
    yield list(entries[start:])


def _root_causes(bursts: Sequence[_Burst]) -> list[_Burst]:
    """Attach each consequence to its cause, and return the bursts that have no cause."""
    causes: list[_Burst] = []
    by_time = sorted(bursts, key=lambda burst: burst.began_at)
    starts = [burst.began_at for burst in by_time]
    # For each burst, the bursts near it in time. Each is paired with its root cause, which may be itself.
    nearby: dict[_Burst, list[tuple[_Burst, _Burst]]] = defaultdict(list)
    # Handle possible causes before their consequences.
    for burst in sorted(
        bursts, key=lambda burst: (_causal_order(burst.head.meaning), *_precedence(burst.head))
    ):
        cause = next((cause for other, cause in nearby[burst] if other.explains(burst)), None)
        (cause.consequences if cause else causes).append(burst)
        first = bisect_left(starts, burst.began_at - TOGETHER)
        for other in by_time[first : bisect_right(starts, burst.last_at + TOGETHER)]:
            nearby[other].append((burst, cause or burst))
    return causes


def _causal_order(meaning: Meaning) -> tuple[bool, int]:
    """Return a sort key that puts a cause before its consequences.

    A consequence lists all the causes of its own cause in `after`, so its list is longer. A meaning that can
    follow a whole kind, such as "xid", comes last, so that any burst of that kind can be its cause.
    """
    return any(" " not in cause for cause in meaning.after), len(meaning.after)


def _incident(burst: _Burst, naming_entries: Sequence[_Entry]) -> Incident:
    """Build the incident for a burst of log lines, including the bursts that it caused.

    `naming_entries` are nearby lines in which the driver gives a device's serial or UUID.
    """
    head, bursts = burst.head, [burst, *burst.consequences]
    entries = _all_entries(bursts)
    severity = max((member.severity for member in bursts), key=SEVERITIES.index)
    return Incident(
        at=head.line.at,
        began_at=min(member.began_at for member in bursts),
        last_at=max(member.last_at for member in bursts),
        boot_id=_boot_id(entries),
        component=head.device,
        logged_id=_logged_id(head, naming_entries),
        kind=head.meaning.kind,
        code=head.meaning.code,
        errors=burst.errors,
        severity=severity,
        action=max((member.action for member in bursts), key=ACTIONS.index),
        summary=head.meaning.summary,
        also=_describe_other_faults(head, entries),
        xids=_xids(entries),
        reset=_reset_devices(entries),
        blames_part=head.meaning.blames_part and head.meaning.severity == CRITICAL,
        text=head.line.text,
        observation_id=min(entry.line.observation_id for entry in _entries_with_severity(burst, severity)),
    )


def _all_entries(bursts: Iterable[_Burst]) -> list[_Entry]:
    return [entry for burst in bursts for entry in burst.entries]


def _entries_with_severity(burst: _Burst, severity: str) -> list[_Entry]:
    """Return the log lines that give an incident its severity, from its burst and its consequences."""
    entries = _all_entries(member for member in (burst, *burst.consequences) if member.severity == severity)
    entries = [entry for entry in entries if entry.meaning.severity == severity] or entries
    if burst.head.meaning.role is Role.CORRECTED and entries[0] in burst.entries:
        # Corrected errors become a warning at the line with which their count reaches MANY_CORRECTED.
        for index in range(min(len(entries), MANY_CORRECTED)):
            if _count_errors(entries[: index + 1]) >= MANY_CORRECTED:
                return entries[index:]
    return entries


def _describe_other_faults(head: _Entry, entries: Sequence[_Entry]) -> str | None:
    """List the faults of an incident other than the main one, `head`, as in "Xid 94 (9 times), Xid 63"."""
    counts: Counter[str] = Counter()
    for entry in entries:
        meaning = entry.meaning
        is_same_fault = (meaning.kind, meaning.code) == (head.meaning.kind, head.meaning.code)
        # The driver says twice that a GPU fell off the bus: with an Xid, and without.
        is_echo = meaning.summary == head.meaning.summary and meaning.code == "off-bus"
        if meaning.counts and not is_same_fault and not is_echo:
            counts[title(meaning.kind, meaning.code)] += entry.line.errors
    descriptions = [f"{name} ({count} times)" if count > 1 else name for name, count in counts.items()]
    return ", ".join(descriptions) or None


def _boot_id(entries: Sequence[_Entry]) -> str | None:
    return next((entry.line.boot_id for entry in entries if entry.line.boot_id), None)


def _xids(entries: Sequence[_Entry]) -> str | None:
    """Return the numbers of the entries' Xids in ascending order, separated by spaces."""
    meanings = {entry.meaning for entry in entries}
    # Xid 154 also says when the driver no longer asks for a reset, and that is no fault.
    codes = {meaning.code or "" for meaning in meanings if meaning.kind == "xid" and not meaning.recovered}
    return " ".join(sorted(filter(str.isdecimal, codes), key=int)) or None


def _logged_id(head: _Entry, naming_entries: Sequence[_Entry]) -> str | None:
    """Return the serial, or else the UUID, that the driver logged for a device around an incident.

    `head` is the incident's main log line, and `naming_entries` are the lines that give such ids.
    """
    serials, uuids = [], []
    for entry in naming_entries:
        if entry.device == head.device and abs(entry.line.at - head.line.at) < TOGETHER:
            for serial, uuid in _ID.findall(entry.line.text):
                serials.append(serial)
                uuids.append(uuid)
    return next(filter(identifier, serials + uuids), None)


def _reset_devices(entries: Sequence[_Entry]) -> str | None:
    """Return the addresses of the devices that were reset successfully after the last critical line.

    The GPUs of an XGMI hive are reset together, so one report of success counts for all of them.
    """
    recovered_at = max((entry.line.last_at for entry in entries if entry.meaning.recovered), default=None)
    if not recovered_at:
        return None
    if any(entry.meaning.severity == CRITICAL and entry.line.last_at > recovered_at for entry in entries):
        return None
    devices = {entry.device for entry in entries if entry.meaning.resetting and entry.device}
    return " ".join(sorted(devices)) or None
