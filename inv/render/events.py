"""Incidents, laid out for `inv events`."""

from collections.abc import Mapping, Sequence

from collector import hostsets
from db.queries.notes import Note
from inv.options import Format
from inv.render import common, output
from reports import events
from reports.events import Event
from reports.selection import when


def print_events(
    found: Sequence[Event], gaps: Mapping[str, set[str]], notes: Sequence[Note], format: Format
) -> None:
    if format is Format.JSON:
        unread = [
            {"host": host, "reason": reason} for reason, hosts in gaps.items() for host in sorted(hosts)
        ]
        output.print_json({"events": events.table(found).rows, "unchecked": unread})
    elif format is Format.CSV:
        output.print_table(events.table(found), format)
    else:
        output.print_lines(
            [
                *(when.local(each.incident.at), each.host, each.component or "", each.serial or ""),
                *(each.incident.severity, each.action, events.describe(each)),
            ]
            for each in found
        )
        hosts, ids = {each.host for each in found}, {one for each in found for one in each.ids}
        common.print_notes(note for note in notes if note.host in hosts or note.serial in ids)
        if not found:
            output.note("no incidents")
    for reason, hosts in gaps.items():
        output.note(f"not checked: {reason} on {hostsets.fold(hosts)}")
