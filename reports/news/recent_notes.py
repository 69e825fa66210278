"""Choose which of the users' notes on a host are still worth showing in the mail and `inv status`."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from db.queries import Connection, observations, outages
from db.queries import ledger as stored
from db.queries.notes import Note
from reports.events import notes
from reports.ledger.listing import Listing
from reports.selection.source_status import HOST_CHANNELS
from reports.selection.spans import OPEN

#: When a finding or an outage began, and when it ended if it has.
Trouble = tuple[datetime, datetime | None]


def by_host(connection: Connection, listing: Listing) -> dict[str, list[Note]]:
    """Return each host's notes, without those that were written about trouble which is over."""
    written = notes.by_host(connection, listing.until)
    all_notes = {host: host_notes for host, host_notes in written.items() if host in listing.hosts}
    troubles = _troubles(connection, listing, all_notes)
    return {
        host: [note for note in host_notes if not _is_settled(connection, note, troubles[host])]
        for host, host_notes in all_notes.items()
    }


def _troubles(connection: Connection, listing: Listing, hosts: Collection[str]) -> dict[str, list[Trouble]]:
    """Return when each finding and each outage of these hosts began and ended."""
    troubles: dict[str, list[Trouble]] = defaultdict(list)
    entries = {entry.id: entry for entry in stored.entries_of_hosts(connection, hosts)}
    for entry in (entries | listing.ledger.entries).values():
        had_ended = entry.cleared_at is not None and entry.cleared_at <= (listing.until or OPEN)
        troubles[entry.key.host].append((entry.opened_at, entry.cleared_at if had_ended else None))
    for source in HOST_CHANNELS:
        for outage in outages.of_source(connection, source, listing.until, hosts):
            troubles[outage.host].append((outage.start, outage.end))
    return troubles


def _is_settled(connection: Connection, note: Note, troubles: list[Trouble]) -> bool:
    """Return whether a user's note is out of date, because the problems that it was about are over.

    These are the findings and outages (`troubles`) that the host had when the note was written. People often
    write a note before the next scan sees the fault, so what that scan found counts too.
    """
    if note.host is None or not troubles:
        return False  # A note on a part stays of interest, as part of its history.
    before, after = observations.around(connection, note.host, note.at)
    start, end = before or after or note.at, after or before or note.at
    end_times = [ended for began, ended in troubles if began <= end and (ended is None or ended > start)]
    return bool(end_times) and None not in end_times
