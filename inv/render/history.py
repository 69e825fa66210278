"""The history of hosts or of a part, laid out for `inv history`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from collector import hostsets
from inv.options import Format
from inv.render import colours, output
from reports import changes, events, phrases
from reports.changes import parts
from reports.one_host.life import HostLife, Life, life_table
from reports.rows import Table
from reports.selection import when
from reports.selection.spans import Bounds, is_within

#: A time, a field or the kind of event, and what happened.
Line = tuple[datetime | None, str, str]


class _HostLine(NamedTuple):
    at: datetime
    host: str
    field: str
    text: str


def print_hosts(lives: Sequence[HostLife], span: Bounds, format: Format, whole: bool, as_one: bool) -> None:
    """Print the history of hosts.

    `whole` asks for outages, incidents and notes besides the changes. JSON always has them.

    `as_one` is for a host that was named alone. Its text then has exact times and no host name, and its JSON
    is one document.
    """
    if format is Format.JSON:
        documents = [life.document() for life in lives]
        output.print_json(documents[0] if as_one else {"hosts": documents})
        return
    if format is Format.CSV:
        output.print_table(life_table(lives, whole), format)
        return

    lines = []
    for life in lives:
        for at, field, text in _lines(life, span, whole):
            if at and is_within(at, span):
                lines.append(_HostLine(at, life.history.host, field, text))
    lines.sort(key=attrgetter("at"))
    if as_one:
        output.print_lines([when.local(line.at), line.field, line.text] for line in lines)
    else:
        output.print_lines(_folded_by_day(lines))
    if not any(life.history.changes for life in lives):
        output.note("no changes")


def _folded_by_day(lines: Sequence[_HostLine]) -> Iterator[list[str]]:
    """Yield one row for all hosts that have the same line on one day.

    The minute is left out, since a scan reaches each host at a different time.
    """
    hosts_by_line = defaultdict(set)
    for at, host, field, text in lines:
        hosts_by_line[when.local_day(at), field, text].add(host)
    for (day, field, text), hosts in hosts_by_line.items():
        if len(hosts) > 1 and text.endswith(")"):
            text += " on each"  # The devices in the brackets are those of one host.
        yield [day, hostsets.fold(hosts), field, text]


def _lines(life: HostLife, span: Bounds, with_other_lines: bool) -> Iterator[Line]:
    """Yield the lines of one host's history. `with_other_lines` adds its outages, incidents and notes.

    The order matters for lines that have the same time, since sorting keeps it.
    """
    history = life.history
    if with_other_lines:
        for outage in history.outages:
            yield outage.back_at, "", "back again"
    yield history.first_seen, "", "first seen"
    for at, host_changes in groupby(history.changes, key=attrgetter("first_seen")):
        for fold in changes.fold(host_changes):
            yield at, fold.field, colours.by_change(phrases.change(fold), fold.kind)
    for arrival in history.arrivals:
        yield arrival.first_seen, arrival.subject, phrases.earlier_slots(arrival)
    if with_other_lines:
        yield from _outage_lines(life, span)
        yield from _incident_and_note_lines(life)
    for name, at in history.former_names.items():
        yield at, "", f"was {name}, and is now {history.host}"
    yield history.last_seen, "", "last seen"
    yield history.retired_at, "", "retired"


def _outage_lines(life: HostLife, span: Bounds) -> Iterator[Line]:
    """Yield a line for the start of each outage.

    An outage that began before the span is shown at the start of the span.
    """
    since, _ = span
    for outage in life.history.outages:
        tries = "1 try" if outage.tries == 1 else f"{outage.tries} tries"
        start = max(outage.first_failed, since or outage.first_failed)
        if start != outage.first_failed:
            tries += f" since {when.local(outage.first_failed)}"
        yield start, "", f"could not be read in {tries}: {outage.detail}"


def _incident_and_note_lines(life: HostLife) -> Iterator[Line]:
    """Yield (time, kind, text) for each incident of a host, and for each note on it."""
    for event in life.events:
        text = events.describe(event)
        if event.component:
            text += f"  ({event.component})"
        yield event.incident.at, colours.by_severity("incident", event.incident.severity), text
    for note in life.notes:
        yield note.at, "note", f"{note.text}  (on {note.serial})" if note.serial else str(note.text)


def print_life(life: Life, format: Format) -> None:
    """Print the life of a part: a table of its stays, and then its timeline."""
    if format is Format.JSON:
        output.print_json(list(life.by_stay()))
    elif format is Format.CSV:
        output.print_table(life.table(), format)
    else:
        output.print_table(Table(parts.STAY_COLUMNS, life.stays), format)
        print(f"\nThe life of {', '.join(life.part.ids)}; times are {datetime.now().astimezone():%Z}:")
        output.print_lines(
            [when.local(at), host or "", kind, text] for at, host, _, kind, text in life.timeline
        )
