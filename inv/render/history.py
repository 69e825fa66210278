"""The history of hosts or of a part, laid out for `inv history`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby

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


def print_hosts(lives: Sequence[HostLife], span: Bounds, format: Format, whole: bool, as_one: bool) -> None:
    """Unless `whole`, text and CSV have only changes. `as_one` is for a host that was named alone."""
    changed = [item for each in lives for item in each.history.changes]
    if format is Format.JSON:
        output.print_json(lives[0].document() if as_one else {"hosts": [each.document() for each in lives]})
        return
    if format is Format.CSV:
        output.print_table(life_table(lives, whole), format)
        return
    dated = [
        (at, each.history.host, field, text)
        for each in lives
        for at, field, text in _lines(each, span, whole)
        if at and is_within(at, span)
    ]
    dated.sort(key=lambda line: line[0])
    if as_one:
        output.print_lines([when.local(at), field, text] for at, _, field, text in dated)
    else:
        # A scan reaches its hosts at different minutes, so what is alike is folded by day.
        hosts = defaultdict(set)
        for at, host, field, text in dated:
            hosts[when.local(at)[:10], field, text].add(host)
        output.print_lines(
            [day, hostsets.fold(own), field, text + " on each" * (len(own) > 1 and text.endswith(")"))]
            for (day, field, text), own in hosts.items()
        )
    if not changed:
        output.note("no changes")


def _lines(life: HostLife, span: Bounds, whole: bool) -> Iterator[Line]:
    history, outages = life.history, life.history.outages if whole else []
    yield from ((outage.back_at, "", "back again") for outage in outages)
    yield history.first_seen, "", "first seen"
    for at, together in groupby(history.changes, key=lambda item: item.first_seen):
        for fold in changes.fold(together):
            yield at, fold.field, colours.by_change(phrases.change(fold), fold.kind)
    yield from ((each.first_seen, each.subject, phrases.earlier_slots(each)) for each in history.arrivals)
    for outage in outages:
        tries = "1 try" if outage.tries == 1 else f"{outage.tries} tries"
        start = max(outage.first_failed, span[0] or outage.first_failed)
        since = f" since {when.local(outage.first_failed)}" if start != outage.first_failed else ""
        yield start, "", f"could not be read in {tries}{since}: {outage.detail}"
    for each in life.events if whole else ():
        yield (
            each.incident.at,
            colours.by_severity("incident", each.incident.severity),
            events.describe(each) + f"  ({each.component})" * bool(each.component),
        )
    for note in life.notes if whole else ():
        yield note.at, "note", f"{note.text}" + f"  (on {note.serial})" * bool(note.serial)
    yield from (
        (at, "", f"was {name}, and is now {history.host}") for name, at in history.former_names.items()
    )
    yield history.last_seen, "", "last seen"
    yield history.retired_at, "", "retired"


def print_life(life: Life, format: Format) -> None:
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
