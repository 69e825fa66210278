"""Collect the problems and recent changes that `inv status` shows, for now or for a past time."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from db.queries import Connection, clock
from db.queries import events as stored_events
from reports import events, ledger, rollouts
from reports.audit.routine import Routine
from reports.changes import drift
from reports.ledger.announcing import Announcements
from reports.ledger.listing import Listing
from reports.news import (
    News,
    changes_of_interest,
    covered,
    events_of_interest,
    recent_notes,
    returns,
    routine_changes,
)

#: `inv status` shows the incidents of a week, and the changes of a day.
RECENT = timedelta(days=7)
DAY = timedelta(days=1)


def gather(connection: Connection, hosts: Sequence[str] | None, at: str | None) -> News:
    """Return all that needs attention on some hosts, now or at a time."""
    listing = ledger.read(connection, ledger.Request(hosts, at))
    until = listing.until
    incidents = events_of_interest(recent_incidents(connection, listing), listing)

    all_changes = changes_of_interest(drift.of_last_day(connection, until), listing)
    routine = listing.judgement.routine
    changes, routine_news = routine_changes.separate(
        all_changes, routine, _known_before(routine, listing.as_of - DAY)
    )
    routine_news.ended_waves.clear()  # The audit already reports the hosts that they left behind.
    return News(
        listing,
        listing.outages,
        covered.attach(listing.without_repeated_outages(), changes, incidents),
        incidents,
        changes,
        routine_news,
        returns.among(connection, changes),
        recent_notes.by_host(connection, listing),
        rollouts.under_way(listing),
        listing.fabric,
        doubtful_runs=[] if until else clock.doubts(connection),
    )


def recent_incidents(connection: Connection, listing: Listing) -> list[events.Event]:
    """Return a week's warning and critical incidents on the listing's hosts."""
    since = listing.as_of - RECENT
    stored = stored_events.incidents(connection, events.NEEDING_SOMEONE, since=since, until=listing.until)
    of_hosts = [incident for incident in stored if incident.host in listing.hosts]
    return events.of_incidents(connection, of_hosts, listing.until)


def _known_before(routine: Routine, at: datetime) -> Announcements:
    """Return "already reported" records, so that `inv status` treats older routine changes as the mail does.

    They are for the upgrades that began to spread before `at`, and for all settings that jobs keep switching.
    """
    keys = [routine_changes.wave_key(wave) for wave in routine.waves if wave.started_at <= at]
    keys += [routine_changes.switching_key(*setting) for setting in routine.switched]
    return dict.fromkeys(keys, routine_changes.ANNOUNCED)
