"""Print changes, differences, counts and failures."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping

from collector import hostsets
from collector.records import Host
from db.changes import HostChange
from inv import output
from reports import changes, when
from reports.count import Count
from reports.diff import Diff
from reports.phrases import change, counted, days, devices, noun, pair, value
from reports.state import HostState

MAX_FIELDS_NAMED = 6


def print_changes(found: Iterable[HostChange], dated: bool) -> None:
    """One line for changes that are alike: `gpu[001-064]  gpu.vbios  A -> B  (512 GPUs)`."""
    rows = [
        [days(fold) if dated else "", fold.hosts, fold.field, change(fold)] for fold in changes.fold(found)
    ]
    output.print_columns(rows, wrap=False)  # A change stays one line, to be pasted or searched for.


def print_diff(diff: Diff, a: str, b: str) -> None:
    rows = []
    for fold in changes.fold(diff.changes):
        missing = "none" if fold.kind == "changed" else "not set" if "." in fold.field else "missing"
        old, new = pair(fold.field, fold.old, fold.new, missing)
        field = f"{fold.field} {fold.kind}" if fold.kind in ("replaced", "moved") else fold.field
        rows.append([field, devices(fold), old, new])
    if rows:
        output.print_columns(rows, ["", "", a, b])
    tally = counted(len(rows), "difference") if rows else "no differences"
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
        [*names, "count" if count.subject is Host else counted(2, noun(count.subject.subject))[2:], "hosts"],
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
    folded = {hostsets.fold(names): str(detail) for detail, names in hosts.items()}
    return sorted(
        f"{names}: {detail.replace('scan HOSTS', f'scan {shlex.quote(names)}')}"
        for names, detail in folded.items()
    )
