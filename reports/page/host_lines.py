"""What is said of each host besides its facts. Its view shows these lines, and the search finds them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from collector.schema import DEVICE_SUBJECTS
from db.queries import Connection, changes, former_names
from reports import phrases
from reports.events import Event, notes
from reports.ledger.listing import Listing
from reports.one_host import health
from reports.one_host.health import Line, Section
from reports.selection import when


def by_host(connection: Connection, found: Listing, incidents: Sequence[Event]) -> dict[str, list[Line]]:
    lines = defaultdict(list)
    for host, line in (*health.lines(found, incidents), *_past(connection, found.until)):
        if host in found.hosts:
            lines[host].append(line)
    return lines


def _past(connection: Connection, until: datetime | None) -> Iterator[tuple[str, Line]]:
    for host, own in notes.by_host(connection, until, with_former_parts=True).items():
        for note in own:
            title = f"note on {note.serial}" if note.serial else "note"
            yield host, Line(Section.PAST, title, f"{when.local(note.at)[:10]}: {note.text}")
    for item in changes.of_fields(connection, [each.subject for each in DEVICE_SUBJECTS], until):
        change = item.change
        if change.kind in ("removed", "replaced") and item.first_seen:
            text = f"{when.local(item.first_seen)[:10]}: {change.old} ({change.component})"
            yield item.host, Line(Section.PAST, f"{phrases.noun(change.field)} {change.kind}", text)
    for old, host, at in former_names.load(connection):
        yield host, Line(Section.PAST, "renamed", f"{when.local(at)[:10]}: was {old}")
