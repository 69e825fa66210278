"""The history of a host or of one part. A part's "stay" is a period that it spent in one slot."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from collector.schema import SUBJECTS, Fact, Kind, Rank, Record, Value, plain
from db.queries import Connection, subjects
from db.queries.notes import Note
from db.queries.subjects import Version
from reports import changes, events, phrases
from reports.changes import history, parts
from reports.changes.history import HostHistory
from reports.events import Event, notes
from reports.rows import Row, Table
from reports.selection import when
from reports.selection.spans import EVER, Bounds, is_within

#: A counter that rose more often than this in one stay gets one line.
MAX_STEPS = 3


class HostLife(NamedTuple):
    history: HostHistory
    events: list[Event]
    notes: list[Note]

    def document(self) -> dict[str, object]:
        """Return the host's changes, outages, new parts, incidents and notes for JSON output."""
        return vars(self.history) | {
            "changes": changes.table(self.history.changes).rows,
            "outages": list(map(vars, self.history.outages)),
            "arrivals": list(map(vars, self.history.arrivals)),
            "events": events.table(self.events).rows,
            "notes": notes.table(self.notes).rows,
        }


def of_hosts(
    connection: Connection, hosts: Sequence[str], span: Bounds, everything: bool, patterns: Sequence[str]
) -> list[HostLife]:
    """Return the history, the incidents and the notes of each host within a span of time."""
    notes_by_host = notes.by_host(connection)
    events_by_host = defaultdict(list)
    for event in events.listed(connection, hosts, span, everything=everything):
        events_by_host[event.host].append(event)
    lives = []
    for host_history in history.of_hosts(connection, hosts, span, everything, patterns):
        host = host_history.host
        host_notes = [note for note in notes_by_host[host] if is_within(note.at, span)]
        lives.append(HostLife(host_history, events_by_host[host], host_notes))
    return lives


def life_table(lives: Sequence[HostLife], with_other_rows: bool) -> Table:
    """Return a table of each host's changes, in order of time.

    `with_other_rows` adds a row for each of its outages, incidents and notes.
    """
    empty = changes.table([])
    columns = [*empty.columns, "ended_at", "severity", "detail"]
    rows = []
    for life in lives:
        host_rows = changes.table(life.history.changes).rows
        if with_other_rows:
            host_rows += _other_rows(life)
        host_rows.sort(key=lambda row: row["first_seen"] or EVER)
        rows += [dict.fromkeys(columns) | row | {"host": life.history.host} for row in host_rows]
    return Table(columns, rows, {**empty.types, "ended_at": datetime})


def _other_rows(life: HostLife) -> Iterator[Row]:
    """Yield the outages, incidents and notes of a host, in the columns of `life_table`."""
    for outage in life.history.outages:
        yield {
            "kind": "outage",
            "new": outage.reason,
            "first_seen": outage.first_failed,
            "ended_at": outage.back_at,
            "detail": outage.detail,
        }
    for event in life.events:
        yield {
            "kind": "incident",
            "component": event.component,
            "new": event.title,
            "first_seen": event.incident.at,
            "ended_at": event.incident.last_at,
            "severity": event.incident.severity,
            "detail": events.describe(event),
        }
    for note in life.notes:
        yield {"kind": "note", "first_seen": note.at, "detail": note.text}


class Moment(NamedTuple):
    """One entry in the timeline of a part."""

    at: datetime
    host: str | None
    component: str | None
    #: arrived, left, firmware, health, errors, incident or note.
    kind: str
    text: str


@dataclass(frozen=True)
class Life:
    """All that has happened to one part."""

    part: parts.Part
    stays: list[Row]
    events: list[Event]
    notes: list[Note]
    timeline: list[Moment]

    def table(self) -> Table:
        """Return a part's history as a table: first the periods that it spent in each slot, then the events.

        The events are its firmware and health changes, errors, incidents and notes.
        """
        columns = [*parts.STAY_COLUMNS, "kind", "detail"]
        rows = [stay | {"kind": "stay", "detail": None} for stay in self.stays]
        for at, host, component, kind, text in self.timeline:
            if kind not in ("arrived", "left"):
                cells: Row = {"host": host, "component": component, "first_seen": at}
                rows.append(dict.fromkeys(columns) | cells | {"kind": kind, "detail": text})
        return Table(columns, rows)

    def by_stay(self) -> Iterator[dict[str, object]]:
        """Yield each stay for JSON, with what happened from its start until the next stay began.

        Whatever happened before the first stay is listed with that one.
        """
        starts = [start for stay in self.stays[1:] if isinstance(start := stay["first_seen"], datetime)]
        for number, stay in enumerate(self.stays):
            is_in_this_stay = partial(_is_in_stay, starts, number)
            yield {
                **stay,
                "events": events.table(
                    event for event in self.events if is_in_this_stay(event.incident.at)
                ).rows,
                "notes": notes.table(note for note in self.notes if is_in_this_stay(note.at)).rows,
                "timeline": [
                    moment._asdict() for moment in self.timeline if is_in_this_stay(_time_in_stay(moment))
                ],
            }


def _time_in_stay(moment: Moment) -> datetime:
    """Return a time within a moment's stay. A part can leave one stay just as the next begins."""
    return moment.at - when.TICK if moment.kind == "left" else moment.at


def _is_in_stay(later_starts: Sequence[datetime], number: int, at: datetime) -> bool:
    """Return whether a time belongs to the stay with this index.

    `later_starts` has the starts of all stays except the first.
    """
    return bisect_right(later_starts, at) == number


def of_part(connection: Connection, serial: str, everything: bool = False) -> Life:
    """Return the history of the part with this serial number or other id.

    That has the slots that it was in, its firmware, errors, incidents and notes. `everything` adds the
    incidents that need no action.
    """
    part = parts.find(connection, serial)
    stays = parts.stays(connection, part.versions)
    part_notes = notes.of_part(connection, part)
    part_events = events.of_part(connection, part)
    stay_rows = [stay.row for stay in stays] or _as_logged(part_events)
    if not everything:
        part_events = [event for event in part_events if event.incident.severity in events.NEEDING_SOMEONE]

    timeline: list[Moment] = []
    for stay in stays:
        timeline += _of_stay(connection, stay)
    for event in part_events:
        timeline.append(Moment(event.incident.at, event.host, event.component, "incident", _incident(event)))
    for note in part_notes:
        timeline.append(Moment(note.at, None, None, "note", note.text or ""))
    # At the same instant, the part leaves one slot before it arrives in the next.
    timeline.sort(key=lambda moment: (moment.at, moment.kind != "left"))
    return Life(part, stay_rows, part_events, part_notes, timeline)


def _as_logged(part_events: Sequence[Event]) -> list[Row]:
    """Return a row for each host and slot where a part was, going only by kernel log messages.

    This is for a part that no scan has seen, but whose id is in logged incidents.
    """
    rows: dict[object, Row] = {}
    for event in part_events:
        first: Row = {"host": event.host, "component": event.component, "first_seen": event.incident.at}
        row = rows.setdefault((event.host, event.component), dict.fromkeys(parts.STAY_COLUMNS) | first)
        row |= {"description": "named in a kernel log", "last_seen": event.incident.last_at, "current": False}
    return list(rows.values())


def _incident(event: Event) -> str:
    return f"{event.incident.severity}: {events.describe(event)}. Logged: {event.incident.text}"


def _of_stay(connection: Connection, stay: parts.Stay) -> Iterator[Moment]:
    """Yield the timeline events of a part's time in one slot.

    These are its arrival, each change of its firmware, health or error counts, and its removal.
    """
    host, first, start, _ = stay.versions[0]
    end = stay.versions[-1].valid_to
    host_and_component = host, first.ref.component or None
    yield Moment(start, *host_and_component, "arrived", first.describe())
    versions = {
        name: phrases.value(first.field_name(name), getattr(first, name))
        for name, fact in first.declared().items()
        if _moment_kind(fact) == "firmware" and plain(getattr(first, name)) is not None
    }
    if versions:
        yield Moment(start, *host_and_component, "firmware", ", ".join(map(" ".join, versions.items())))
    for record_versions in [stay.versions, *_versions_of_child_records(connection, stay)]:
        for name in record_versions[0].record.stored():
            for at, kind, text in _steps(record_versions, name):
                yield Moment(max(at, start), *host_and_component, kind, text)
    if end and isinstance(last_seen := stay.row["last_seen"], datetime):
        yield Moment(end, *host_and_component, "left", f"last seen there on {when.local(last_seen)}")


def _versions_of_child_records(connection: Connection, stay: parts.Stay) -> list[list[Version]]:
    """Return the history of the records that belong to a part, such as a NIC's ports, during its stay.

    There is one list for each record, with its successive versions.
    """
    host, first, start, _ = stay.versions[0]
    end = stay.versions[-1].valid_to
    versions_by_record = defaultdict(list)
    for subject in (candidate for candidate in SUBJECTS if candidate.belongs_to == first.subject):
        for version in subjects.versions_of_device(connection, subject, host, first.ref.component):
            if (not end or version.valid_from < end) and (not version.valid_to or version.valid_to > start):
                versions_by_record[version.record.ref].append(version)
    return list(versions_by_record.values())


def _moment_kind(fact: Fact) -> str | None:
    """Return how a change of this field is labelled in a part's timeline, or None if it is not shown.

    The label is "errors", "firmware" or "health".
    """
    if fact.counter:
        return "errors"
    if fact.rank is Rank.FIRMWARE:
        return "firmware"
    is_flag = fact.kind is Kind.READING and fact.value_type is bool
    return "health" if is_flag or fact.better or fact.rank is Rank.DEVICE else None


def _steps(versions: Sequence[Version], name: str) -> Iterator[tuple[datetime, str, str]]:
    """Yield (time, label, text) for each change of the attribute `name` in a record's successive versions.

    If the part already had errors or a fault flag when it arrived, that is yielded first. An error counter
    that changed many times is summed up in one item.
    """
    record: Record = versions[0].record
    fact, field = record.fact_of(name), record.field_name(name)
    if not (kind := _moment_kind(fact)):
        return
    steps: list[tuple[datetime, Value]] = []
    for version in versions:
        value = plain(getattr(version.record, name))
        if value is not None and not (steps and fact.alike(value, steps[-1][1])):
            steps.append((version.valid_from, value))
    title = f"{field} of {record.label()}" if record.label() else field
    if not steps:
        return
    (first_at, first_value), (last_at, last_value) = steps[0], steps[-1]
    if fact.kind is Kind.READING and first_value:
        yield first_at, kind, f"{title} {phrases.value(field, first_value)}"
    if fact.counter and len(steps) > MAX_STEPS + 1:
        peak = max(int(str(value)) for _, value in steps)
        span = f"in {len(steps) - 1} steps up to {when.local_day(last_at)}"
        remark = span if peak == last_value else f"{span}; at most {peak}"
        first_change_at, _ = steps[1]
        yield first_change_at, kind, f"{title} {first_value} -> {last_value}, {remark}"
        return
    for (_, old), (at, new) in pairwise(steps):
        yield at, kind, f"{title} {' -> '.join(phrases.pair(field, old, new))}"
