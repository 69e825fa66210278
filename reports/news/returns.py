"""Parts that are back in the fleet, or in another host, and the past that they bring."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from db.queries import Connection
from db.queries import events as stored_events
from db.queries import notes as stored_notes
from db.queries.changes import HostChange
from db.queries.notes import Note
from reports import events, phrases
from reports.changes import parts
from reports.changes.parts import Arrival
from reports.events import Event, notes


class Return(NamedTuple):
    host: str
    arrival: Arrival
    events: list[Event]
    notes: list[Note]

    def document(self) -> dict[str, object]:
        past = {"events": events.table(self.events).rows, "notes": notes.table(self.notes).rows}
        return {"host": self.host, **vars(self.arrival), **past}

    def describe(self) -> str:
        titles = list(dict.fromkeys(each.title for each in self.events))
        had = f"it has had {phrases.counted(len(self.events), 'incident')} ({phrases.some(titles)})"
        past = [
            phrases.earlier_slots(self.arrival),
            *[had] * bool(titles),
            *map(notes.describe, self.notes[-1:]),
        ]
        return f"a known {phrases.noun(self.arrival.subject)} is back: {'; '.join(past)}"


def among(connection: Connection, changes: Sequence[HostChange]) -> list[Return]:
    """A batch may come back in one night, so the past of all is read at once."""
    back = [(host, arrival) for host, arrival in parts.arrivals(connection, changes) if arrival.earlier]
    if not back:
        return []
    hosts = {stay["host"] for _, arrival in back for stay in arrival.earlier}
    stored = stored_events.incidents(connection, events.NEEDING_SOMEONE)
    past = events.of_incidents(connection, [e for e in stored if e.host in hosts or e.incident.logged_id])
    places, all_notes = defaultdict(set), stored_notes.load(connection)
    for place, event in enumerate(past):
        for each in event.ids:
            places[each].add(place)
    found = []
    for host, arrival in back:
        own = (past[place] for place in sorted({place for each in arrival.ids for place in places[each]}))
        before = [each for each in own if each.incident.at <= arrival.first_seen]
        found.append(
            Return(host, arrival, before, [note for note in all_notes if note.serial in arrival.ids])
        )
    return found
