"""Values and changes in words, for the terminal and the page."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from collector import hostsets
from collector.schema import ABSENT, SUBJECTS, Value, fields
from reports.changes import Fold
from reports.changes.gaps import AfterGap
from reports.changes.parts import Arrival
from reports.rows import Cell
from reports.selection import when

NOUNS = {subject.subject: subject.noun for subject in SUBJECTS if subject.noun}
MAX_DEVICES_NAMED = 2
MAX_NAMED = 3
#: In a note or in the mail, a longer node set is replaced by a count and a few names.
MAX_NODESET = 60
#: Two nightly scans are a day apart, even if it is a little under 24 hours.
HOURS_OF_A_NIGHT = 20


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, in the plural if need be: "1 GPU", "2 switches"."""
    return f"1 {noun}" if number == 1 else f"{number} {plural(noun)}"


def plural(noun: str) -> str:
    if noun == "leaf":
        return "leaves"
    return f"{noun}es" if noun.endswith("ch") else f"{noun}s"


def some(texts: Sequence[str], separator: str = ", ") -> str:
    """Join the first few texts and count the rest: "a, b, c, and 4 more"."""
    shown = list(texts[:MAX_NAMED])
    if len(texts) > MAX_NAMED:
        shown.append(f"and {len(texts) - MAX_NAMED} more")
    return separator.join(shown)


def hosts(names: Collection[str]) -> str:
    """Return the hosts as a node set if that is short, and else as a count with a few names."""
    nodeset = hostsets.fold(names)
    if len(nodeset) <= MAX_NODESET or len(names) <= MAX_NAMED:
        return nodeset
    first_names = sorted(names, key=hostsets.natural_order)[:MAX_NAMED]
    return f"{counted(len(names), 'host')}, such as {', '.join(first_names)}"


def duration(span: timedelta) -> str:
    """Say how long something lasted, in hours or in days."""
    hours = round(span / timedelta(hours=1))
    if hours < 1:
        return "less than an hour"
    return counted(hours, "hour") if hours < HOURS_OF_A_NIGHT else counted(round(hours / 24), "day")


def noun(subject: str) -> str:
    """Return the word that people use for a subject, such as "GPU" for `gpu`."""
    return NOUNS.get(subject, subject)


def value(field: str, raw: Value, missing: str = "unknown") -> str:
    """Format a field's value with its unit. An absent value is "none", and an unknown one is `missing`."""
    if raw is None or raw is ABSENT:
        return "none" if raw is ABSENT else missing
    if isinstance(raw, bool):
        return "yes" if raw else "no"
    if isinstance(raw, str):
        return raw
    declared = fields.lookup(field)
    unit = declared.fact.unit if declared else None
    if unit == "bytes" and isinstance(raw, int):
        return f"{raw / 2**30:.2f} GiB"
    number = str(raw).removesuffix(".0") if isinstance(raw, float) else str(raw)
    return f"{number} {unit}" if unit else number


def values(field: str, raws: Sequence[Value], missing: str = "unknown") -> list[str]:
    """Format several values. Different numbers that would round to the same text are written in full."""
    texts = [value(field, raw, missing) for raw in raws]
    meanings = Counter(text for text, _ in set(zip(texts, raws, strict=True)))
    return [
        str(raw) if meanings[text] > 1 and isinstance(raw, int | float) else text
        for text, raw in zip(texts, raws, strict=True)
    ]


def pair(field: str, a: Value, b: Value, missing: str = "unknown") -> tuple[str, str]:
    """Format two values of one field so that they look different if they are different."""
    first, second = values(field, [a, b], missing)
    return first, second


def devices(fold: Fold) -> str:
    """Name the devices in a group of equal changes if they are few, and else count them, as in "8 GPUs"."""
    changed_devices = fold.devices
    components = sorted({component for _, component in changed_devices})
    subject = fold.field.partition(".")[0]
    number = len({(member.host, member.change.component, member.change.part) for member in fold.members})
    if subject == "port" and len(components) > MAX_DEVICES_NAMED:
        return counted(number, subject)
    if subject in ("link", "agent", "bank", "cache", "kfd_link") and fold.kind == "changed":
        return counted(number, noun(subject)) + (f" of {components[0]}" if len(components) == 1 else "")
    if len(components) <= MAX_DEVICES_NAMED:
        return ", ".join(components)
    return counted(len(changed_devices), noun(subject))


def change(fold: Fold) -> str:
    """Describe a group of equal changes, such as "550.90 -> 560.35  (8 GPUs)"."""
    old, new = pair(fold.field, fold.old, fold.new, "none")
    texts = {"changed": f"{old} -> {new}", "added": f"added: {new}", "removed": f"removed: {old}"}
    text = texts.get(fold.kind, f"{fold.kind}: {old} -> {new}")
    remarks = [devices(fold), _earliest_time(fold)]
    if fold.waived:
        remarks.append(f"waived: {fold.waived}")
    remark = "; ".join(filter(None, remarks))
    return f"{text}  ({remark})" if remark else text


def _earliest_time(fold: Fold) -> str:
    """Return "some time after TIME" if these changes may have happened long before they were seen.

    That is so if the value had not been read for unusually long. Otherwise return an empty string.
    """
    late_changes = [member for member in fold.members if isinstance(member, AfterGap)]
    starts = [member.last_seen_old for member in late_changes if member.last_seen_old]
    if not starts:
        return ""
    text = f"some time after {when.local(min(starts))}"
    late_hosts = hostsets.fold({member.host for member in late_changes})
    return text if late_hosts == fold.hosts else f"on {late_hosts} {text}"


def days(fold: Fold) -> str:
    """Return the day, or the range of days, on which the changes were first seen."""
    days = sorted({when.local_day(member.first_seen) for member in fold.members if member.first_seen})
    return days[0] if len(days) == 1 else f"{days[0]}..{days[-1]}"


def earlier_slots(part: Arrival) -> str:
    """Say in which hosts and slots a part had been before it arrived."""
    if not part.earlier:
        return f"{part.id} had not been seen before, on any host"
    stays = [
        f"{stay['host']} {stay['component']} ({_day(stay['first_seen'])}..{_day(stay['last_seen'])})"
        for stay in part.earlier[-MAX_NAMED:]
    ]
    rest = len(part.earlier) - len(stays)
    return f"{part.id} had been in {', '.join(stays)}" + (f" and {rest} more" if rest else "")


def _day(instant: Cell) -> str:
    assert isinstance(instant, datetime)
    return when.local_day(instant)
