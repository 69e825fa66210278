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


def by_host(connection: Connection, listing: Listing, incidents: Sequence[Event]) -> dict[str, list[Line]]:
    """Return each host's lines on its health and on its past."""
    lines = defaultdict(list)
    for host, line in (*health.lines(listing, incidents), *_past(connection, listing.until)):
        if host in listing.hosts:
            lines[host].append(line)
    return lines


def _past(connection: Connection, until: datetime | None) -> Iterator[tuple[str, Line]]:
    """Yield a line, with its host, for each note, each part that has left, and each former name."""
    for host, host_notes in notes.by_host(connection, until, with_former_parts=True).items():
        for note in host_notes:
            title = f"note on {note.serial}" if note.serial else "note"
            yield host, Line(Section.PAST, title, f"{when.local_day(note.at)}: {note.text}")
    for host_change in changes.of_fields(connection, [subject.subject for subject in DEVICE_SUBJECTS], until):
        change = host_change.change
        if change.kind in ("removed", "replaced") and host_change.first_seen:
            text = f"{when.local_day(host_change.first_seen)}: {change.old} ({change.component})"
            yield host_change.host, Line(Section.PAST, f"{phrases.noun(change.field)} {change.kind}", text)
    for old, host, at in former_names.load(connection):
        yield host, Line(Section.PAST, "renamed", f"{when.local_day(at)}: was {old}")
