"""People's notes, and the hosts and parts with which they are shown."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from collector.errors import InputError, UnknownHostError, unknown
from collector.text import one_line
from db.bulk import batches
from db.queries import Connection, clock, former_names, notes, observations, subjects
from db.queries.notes import Note
from reports.changes import parts
from reports.rows import Row, Table
from reports.selection import when

COLUMNS = ["host", "serial", "at", "text", "id"]
MAX_TEXT = 1000


def subject_of(connection: Connection, name: str) -> tuple[str | None, parts.Part | None]:
    """Find the host or the part that a note is about, from a host name or an id such as a serial number.

    Return (host, None) or (None, part). A host's former name is accepted too.
    """
    hosts = observations.host_names(connection)
    if (name := former_names.present(connection).get(name, name)) in hosts:
        return name, None
    try:
        return None, parts.find(connection, name)
    except InputError:
        raise UnknownHostError(unknown("host or part", name, hosts, "`inv hosts` lists the hosts")) from None


def add(connection: Connection, name: str, text: str) -> Note:
    """Store a note on a host or a part, and return it."""
    text = one_line(text)
    if not text or len(text) > MAX_TEXT:
        raise InputError(f"the note must have 1 to {MAX_TEXT:,} characters")
    host, part = subject_of(connection, name)
    now = datetime.now(UTC)
    values = host, part.ids[0] if part else None, clock.after_all_runs(connection, now), text, now
    return Note(notes.add(connection, *values), *values)


def remove(connection: Connection, number: int) -> Note:
    """Delete a note, and return it."""
    for note in notes.load(connection):
        if note.id == number:
            notes.remove(connection, number)
            return note
    raise InputError(f"there is no note {number}; `inv note` lists them")


def of_part(connection: Connection, part: parts.Part) -> list[Note]:
    return [note for note in notes.load(connection) if part.has([note.serial])]


def on(connection: Connection, name: str) -> list[Note]:
    """Return the notes on the host or the part with this name."""
    host, part = subject_of(connection, name)
    return of_part(connection, part) if part else by_host(connection)[host or ""]


def by_host(
    connection: Connection, until: datetime | None = None, with_former_parts: bool = False
) -> dict[str, list[Note]]:
    """Return, for each host, the notes on it and on the parts that it has, in order of time.

    `with_former_parts` adds the notes on the parts that it had before.
    """
    all_notes = notes.load(connection, until)
    hosts_by_part = defaultdict(set)
    at = until or datetime.now(UTC)
    for version in _versions_of_parts(connection, {note.serial for note in all_notes if note.serial}):
        if version.holds_at(at) or (with_former_parts and version.valid_from <= at):
            for part_id in parts.ids_of(version.record):
                hosts_by_part[part_id].add(version.host)
    notes_by_host = defaultdict(list)
    for note in all_notes:
        for host in [note.host] if note.host else hosts_by_part[note.serial or ""]:
            notes_by_host[host].append(note)
    return notes_by_host


def _versions_of_parts(connection: Connection, ids: set[str]) -> Iterator[subjects.Version]:
    for batch in batches(ids):
        for subject, names in parts.IDS.items():
            yield from subjects.versions_with_id(connection, subject, dict.fromkeys(names, batch))


def everywhere(connection: Connection, until: datetime | None = None) -> list[Note]:
    """Return all notes. A note on a part gets the host that the part is in, if there is one."""
    hosts = {note.id: host for host, host_notes in by_host(connection, until).items() for note in host_notes}
    return [note._replace(host=hosts.get(note.id)) for note in notes.load(connection, until)]


def table(listed_notes: Iterable[Note]) -> Table:
    rows: list[Row] = [{column: getattr(note, column) for column in COLUMNS} for note in listed_notes]
    return Table(COLUMNS, rows, dict.fromkeys(COLUMNS, str) | {"at": datetime, "id": int})


def describe(note: Note) -> str:
    """Return a note as one line, with its day and its part."""
    title = f"note on {note.serial}" if note.serial else "note"
    return f"{title}, {when.local_day(note.at)}: {note.text}"
