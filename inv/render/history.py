"""The history of a host or a part, laid out for `inv history`."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

from db.queries.notes import Note
from inv.options import Format
from inv.render import output
from reports import changes, events, phrases
from reports.changes import parts
from reports.changes.history import HostHistory
from reports.events import Event
from reports.life import Life
from reports.rows import Table
from reports.selection import when


def print_history(
    history: HostHistory, found: Sequence[Event], own_notes: Sequence[Note], whole: bool
) -> None:
    """Unless `whole`, it has only what is about fields."""
    lines = [(history.first_seen, "", "first seen")]
    for at, together in groupby(history.changes, key=lambda item: item.first_seen):
        lines += [(at, fold.field, phrases.change(fold)) for fold in changes.fold(together)]
    lines += [(each.first_seen, each.subject, phrases.earlier_slots(each)) for each in history.arrivals]
    for outage in history.outages if whole else ():
        tries = "1 try" if outage.tries == 1 else f"{outage.tries} tries"
        lines.append((outage.first_failed, "", f"could not be read in {tries}: {outage.detail}"))
        lines.insert(0, (outage.back_at, "", "back again"))
    for each in found if whole else ():
        lines.append(
            (
                each.incident.at,
                "incident",
                events.describe(each) + f"  ({each.component})" * bool(each.component),
            )
        )
    for note in own_notes if whole else ():
        lines.append((note.at, "note", f"{note.text}" + f"  (on {note.serial})" * bool(note.serial)))
    lines += [(history.last_seen, "", "last seen"), (history.retired_at, "", "retired")]
    dated = sorted(((at, field, text) for at, field, text in lines if at), key=lambda line: line[0])
    output.print_lines([when.local(at), field, text] for at, field, text in dated)


def print_life(life: Life, format: Format) -> None:
    if format is not Format.JSON:
        output.print_table(Table(parts.STAY_COLUMNS, life.stays), format)
    if format is Format.TEXT:
        print(f"\nThe life of {', '.join(life.part.ids)}; times are {datetime.now().astimezone():%Z}:")
        output.print_lines(
            [when.local(at), host or "", kind, text] for at, host, _, kind, text in life.timeline
        )
    elif format is Format.JSON:
        output.print_json(list(life.by_stay()))
