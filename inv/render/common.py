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
from reports.phrases import change, counted, days, noun, values
from reports.selection import when
from reports.selection.state import HostState


def print_changes(found: Iterable[HostChange], dated: bool) -> None:
    """Print one line for each set of equal changes: `gpu[001-064]  gpu.vbios  A -> B  (512 GPUs)`."""
    folds = changes.fold(found)
    output.print_lines(
        [days(fold) if dated else "", fold.hosts, fold.field, colours.by_change(change(fold), fold.kind)]
        for fold in folds
    )


def print_notes(found: Iterable[Note]) -> None:
    output.print_lines([note.host or "", notes.describe(note)] for note in found)


def print_count(count: Count) -> None:
    names = [field.name for field in count.fields]
    columns = [values(name, [tally.values[i] for tally in count.tallies]) for i, name in enumerate(names)]
    counted_as = "count" if count.subject is Host else counted(2, noun(count.subject.subject))[2:]
    output.print_columns(
        (
            [*texts, str(tally.devices), hostsets.fold(tally.hosts), hostsets.fold(tally.stale)]
            for *texts, tally in zip(*columns, count.tallies, strict=True)
        ),
        [*names, counted_as, "hosts", "stale" if any(tally.stale for tally in count.tallies) else ""],
    )


def outages(host: HostState) -> list[str]:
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
            f"{host.name}: some values were not read this time, and are the last known, from {since} or later"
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
