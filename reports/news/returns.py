"""Find newly installed parts that inv has seen before, with their earlier incidents and notes."""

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
        """Say where the part has been, which incidents it has had, and what its last note says."""
        past = [phrases.earlier_slots(self.arrival)]
        if self.events:
            titles = list(dict.fromkeys(event.title for event in self.events))
            past.append(
                f"it has had {phrases.counted(len(self.events), 'incident')} ({phrases.some(titles)})"
            )
        if self.notes:
            past.append(notes.describe(self.notes[-1]))
        return f"a known {phrases.noun(self.arrival.subject)} is back: {'; '.join(past)}"


def among(connection: Connection, changes: Sequence[HostChange]) -> list[Return]:
    """Return the parts that these changes put into hosts and that inv has seen before, in any host.

    Each comes with its earlier incidents, and the users' notes on it.
    """
    arrivals = [(host, arrival) for host, arrival in parts.arrivals(connection, changes) if arrival.earlier]
    if not arrivals:
        return []
    # A whole batch of parts may come back in one night, so the past of all of them is loaded at once.
    past_events = _events_in_earlier_hosts(connection, [arrival for _, arrival in arrivals])
    all_notes = stored_notes.load(connection)
    indexes_by_id = defaultdict(set)
    for index, event in enumerate(past_events):
        for part_id in event.ids:
            indexes_by_id[part_id].add(index)

    returns = []
    for host, arrival in arrivals:
        indexes: set[int] = set()
        for part_id in arrival.ids:
            indexes |= indexes_by_id[part_id]
        part_events = map(past_events.__getitem__, sorted(indexes))
        earlier_events = [event for event in part_events if event.incident.at <= arrival.first_seen]
        part_notes = [note for note in all_notes if note.serial in arrival.ids]
        returns.append(Return(host, arrival, earlier_events, part_notes))
    return returns


def _events_in_earlier_hosts(connection: Connection, arrivals: Sequence[Arrival]) -> list[Event]:
    """Return the incidents of the hosts that these parts were in, and all incidents that name a part's id."""
    hosts = {stay["host"] for arrival in arrivals for stay in arrival.earlier}
    all_incidents = stored_events.incidents(connection, events.NEEDING_SOMEONE)
    incidents = [stored for stored in all_incidents if stored.host in hosts or stored.incident.logged_id]
    return events.of_incidents(connection, incidents)
