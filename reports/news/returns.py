"""Parts that are back in the fleet, or in another host, and the past that they bring."""

from collections.abc import Sequence
from typing import NamedTuple

from db.queries import Connection
from db.queries.changes import HostChange
from db.queries.notes import Note
from reports import events, notes, phrases
from reports.changes import parts
from reports.changes.parts import Arrival
from reports.events import Event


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
    found = []
    for host, arrival in parts.arrivals(connection, changes):
        if arrival.earlier:
            part = parts.find(connection, arrival.id)
            past = events.of_part(connection, part, until=arrival.first_seen)
            past = [each for each in past if each.incident.severity in events.NEEDING_SOMEONE]
            found.append(Return(host, arrival, past, notes.of_part(connection, part)))
    return found
