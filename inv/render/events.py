"""Incidents, laid out for `inv events`."""

from collections.abc import Mapping, Sequence

from collector import hostsets
from db.queries.notes import Note
from inv.options import Format
from inv.render import colours, common, output
from reports import events
from reports.events import Event
from reports.selection import when


def print_events(
    incidents: Sequence[Event], gaps: Mapping[str, set[str]], notes: Sequence[Note], format: Format
) -> None:
    """Print the incidents, and then the hosts whose logs have gaps. `gaps` has those hosts by reason."""
    if format is Format.JSON:
        unread = [
            {"host": host, "reason": reason} for reason, hosts in gaps.items() for host in sorted(hosts)
        ]
        output.print_json({"events": events.table(incidents).rows, "unchecked": unread})
    elif format is Format.CSV:
        output.print_table(events.table(incidents), format)
    else:
        _print_text(incidents, notes)
    for reason, hosts in gaps.items():
        output.note(f"not checked: {reason} on {hostsets.fold(hosts)}")


def _print_text(incidents: Sequence[Event], notes: Sequence[Note]) -> None:
    """Print a line for each incident, and then the notes on their hosts and parts."""
    output.print_lines(map(_row, incidents))
    hosts = {event.host for event in incidents}
    part_ids = {part_id for event in incidents for part_id in event.ids}
    common.print_notes(note for note in notes if note.host in hosts or note.serial in part_ids)
    if not incidents:
        output.note("no incidents")


def _row(event: Event) -> list[str]:
    """Return the cells of one incident's line: its time, host, device, severity, action and description."""
    incident = event.incident
    when_and_where = [when.local(incident.at), event.host, event.component or "", event.serial or ""]
    severity = colours.by_severity(incident.severity, incident.severity)
    return [*when_and_where, severity, event.action, events.describe(event)]
