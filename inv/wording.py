"""Values, changes and failures in words."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import timedelta

from collector import fields, hostsets
from collector.facts import ABSENT, Value
from collector.records import SUBJECTS, Host
from db.changes import HostChange
from inv import output
from reports import changes, when
from reports.changes import Fold
from reports.count import Count
from reports.diff import Diff
from reports.state import HostState

NOUNS = {subject.subject: subject.noun for subject in SUBJECTS if subject.noun}
MAX_DEVICES_NAMED = 2
MAX_FIELDS_NAMED = 6
LONG_NIGHT = timedelta(hours=36)


def noun(subject: str) -> str:
    return NOUNS.get(subject, subject)


def value(field: str, raw: Value, missing: str = "unknown") -> str:
    if raw is None or raw is ABSENT:
        return "none" if raw is ABSENT else missing
    if isinstance(raw, bool):
        return "yes" if raw else "no"
    declared = fields.lookup(field)
    unit = declared.fact.unit if declared else None
    if unit == "bytes" and isinstance(raw, int):
        return f"{raw / 2**30:.2f} GiB"
    number = str(raw).removesuffix(".0") if isinstance(raw, float) else str(raw)
    return f"{number} {unit}" if unit else number


def devices(fold: Fold) -> str:
    """Name the devices if they are few, else count them."""
    found = fold.devices
    components = sorted({component for _, component in found})
    subject = fold.field.partition(".")[0]
    number = len({(item.host, item.change.component, item.change.part) for item in fold.members})
    if subject == "port" and len(components) > MAX_DEVICES_NAMED:
        return output.counted(number, subject)
    if subject in ("link", "agent", "bank", "cache", "kfd_link") and fold.kind == "changed":
        return output.counted(number, noun(subject)) + (
            f" of {components[0]}" if len(components) == 1 else ""
        )
    if len(components) <= MAX_DEVICES_NAMED:
        return ", ".join(components)
    return output.counted(len(found), noun(subject))


def print_changes(found: Iterable[HostChange], dated: bool) -> None:
    """One line for changes that are alike: `gpu[001-064]  gpu.vbios  A -> B  (512 GPUs)`."""
    rows = []
    for fold in changes.fold(found):
        old, new = value(fold.field, fold.old, "none"), value(fold.field, fold.new, "none")
        what = {"changed": f"{old} -> {new}", "added": f"added: {new}", "removed": f"removed: {old}"}
        remarks = [devices(fold), _blind_spell(fold), f"waived: {fold.waived}" if fold.waived else ""]
        remark = "; ".join(filter(None, remarks))
        summary = what.get(fold.kind, f"{fold.kind}: {old} -> {new}") + (f"  ({remark})" if remark else "")
        rows.append([_days(fold) if dated else "", fold.hosts, fold.field, summary])
    output.print_columns(rows, wrap=False)  # A change stays one line, to be pasted or searched for.


def _blind_spell(fold: Fold) -> str:
    """Say so if it may have happened well before it was seen."""
    starts = [
        item.last_seen_old
        for item in fold.members
        if item.last_seen_old and item.first_seen and item.first_seen - item.last_seen_old > LONG_NIGHT
    ]
    return f"some time after {when.local(min(starts))}" if starts else ""


def _days(fold: Fold) -> str:
    """The days on which they were first seen."""
    days = sorted({when.local(item.first_seen)[:10] for item in fold.members if item.first_seen})
    return days[0] if len(days) == 1 else f"{days[0]}..{days[-1]}"


def print_diff(diff: Diff, a: str, b: str) -> None:
    rows = []
    for fold in changes.fold(diff.changes):
        missing = "none" if fold.kind == "changed" else "not set" if "." in fold.field else "missing"
        old, new = (value(fold.field, side, missing) for side in (fold.old, fold.new))
        if old == new:  # Rounding must not hide a difference.
            old, new = str(fold.old), str(fold.new)
        field = f"{fold.field} {fold.kind}" if fold.kind in ("replaced", "moved") else fold.field
        rows.append([field, devices(fold), old, new])
    if rows:
        output.print_columns(rows, ["", "", a, b])
    tally = output.counted(len(rows), "difference") if rows else "no differences"
    hidden = f"; --all adds {diff.hidden} (ids, readings, consequences)"
    output.note(tally + (hidden if diff.hidden else ""))
    if diff.not_compared:
        rest = len(diff.not_compared) - MAX_FIELDS_NAMED
        more = f" and {rest} more (--format json has all)" if rest > 0 else ""
        named = ", ".join(diff.not_compared[:MAX_FIELDS_NAMED])
        output.note(f"known on one side only, so not compared: {named}{more}")


def print_count(count: Count) -> None:
    names = [field.name for field in count.fields]
    output.print_columns(
        (
            [*map(value, names, tally.values), str(tally.devices), hostsets.fold(tally.hosts)]
            for tally in count.tallies
        ),
        [*names, "count" if count.subject is Host else f"{noun(count.subject.subject)}s", "hosts"],
    )


def caveats(host: HostState) -> list[str]:
    """Why a host's facts may be older than they seem."""
    lines = []
    if host.last.failure:
        lines.append(
            f"{host.name} was last seen on {when.local(host.seen.at)}; since then: {host.last.detail}"
        )
    if host.known.stale:
        since = when.local(min(host.known.stale.values()))
        lines.append(
            f"{host.name}: some values were not read this time, and are the last known, from {since} or later"
        )
    return lines


def failures(details: Mapping[str, str | None]) -> list[str]:
    """One line for all the hosts that failed in one way."""
    hosts = defaultdict(list)
    for host, detail in details.items():
        hosts[detail].append(host)
    return sorted(f"{hostsets.fold(names)}: {detail}" for detail, names in hosts.items())
