"""Text that several commands share: changes, failures, and warnings that facts are stale."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping

from collector import hostsets
from collector.schema import Host
from db.queries.changes import HostChange
from db.queries.notes import Note
from inv.render import colours, output
from reports import changes
from reports.events import notes
from reports.lookups.count import Count
from reports.phrases import change, days, noun, plural, values
from reports.selection import when
from reports.selection.state import HostState


def print_changes(host_changes: Iterable[HostChange], dated: bool) -> None:
    """Print one line for each set of equal changes: `gpu[001-064]  gpu.vbios  A -> B  (512 GPUs)`.

    With `dated`, each line starts with the days on which they were seen.
    """
    folds = changes.fold(host_changes)
    output.print_lines(
        [days(fold) if dated else "", fold.hosts, fold.field, colours.by_change(change(fold), fold.kind)]
        for fold in folds
    )


def print_notes(listed_notes: Iterable[Note]) -> None:
    output.print_lines([note.host or "", notes.describe(note)] for note in listed_notes)


def print_count(count: Count) -> None:
    """Print a row for each combination of values, with its count and its hosts."""
    names = [field.name for field in count.fields]
    counted_as = "count" if count.subject is Host else plural(noun(count.subject.subject))
    has_stale = any(tally.stale for tally in count.tallies)
    header = [*names, counted_as, "hosts", "stale" if has_stale else ""]

    # A column is formatted as a whole, so that different values never look the same.
    value_columns = []
    for index, name in enumerate(names):
        value_columns.append(values(name, [tally.values[index] for tally in count.tallies]))
    rows = []
    for *texts, tally in zip(*value_columns, count.tallies, strict=True):
        rows.append([*texts, str(tally.devices), hostsets.fold(tally.hosts), hostsets.fold(tally.stale)])
    output.print_columns(rows, header)


def outages(host: HostState) -> list[str]:
    """Return a warning for each that failed its last read: the host, its BMC and its scheduler."""
    lines = []
    if host.last.failure:
        lines.append(
            f"{host.name} was last seen on {when.local(host.seen.at)}; since then: {host.last.detail}"
        )
    for track, detail in host.track_failures.items():
        seen = (
            f"was last read on {when.local(host.track_times[track])}"
            if track in host.track_times
            else "was never read"
        )
        lines.append(f"{host.name}: its {track} {seen}: {detail}")
    return lines


def caveats(host: HostState) -> list[str]:
    """Return a warning for each reason why a host's facts may be older than they seem."""
    lines = outages(host)
    if host.known.stale:
        since = when.local(min(host.known.stale.values()))
        lines.append(
            f"{host.name}: some values were not read this time, so inv shows older ones,"
            f" from {since} or later"
        )
    return lines


def failures(details: Mapping[str, str | None]) -> list[str]:
    """Return one line for each error message, with the hosts that failed with it."""
    hosts = defaultdict(list)
    for host, detail in details.items():
        hosts[detail].append(host)
    folded = {hostsets.fold(names): str(detail) for detail, names in hosts.items()}
    return sorted(
        f"{names}: {detail.replace('scan HOSTS', f'scan {shlex.quote(names)}')}"
        for names, detail in folded.items()
    )
