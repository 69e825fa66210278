"""All that is new since the last mail, whichever scan or ingest saw it first.

- A finding, or its end, is news if `reports.ledger.announcing` says so.
- An outage, or its end, is news if `_outages` says so.
- A change or an incident is news if it was stored after the last mail, and is not waived. Routine changes,
  a new host's old incidents, and those that an acknowledged finding covers are left out.
"""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from collector import hostsets
from collector.clock import FIRST_RUN
from collector.errors import Reason
from db.queries import Connection, announcements, bookmarks, changes, fabrics, observations
from db.queries import events as stored_events
from db.queries import ledger as stored
from db.queries.announcements import MAIL, Announcement
from db.queries.bookmarks import Bookmark
from db.queries.changes import HostChange
from db.queries.ledger import Ending, Entry, Key
from reports import events, ledger, rollouts
from reports.audit.progress import Progress
from reports.changes import cabling, drift, renames
from reports.events import Event
from reports.ledger import announcing, lifetimes, rows
from reports.ledger.announcing import OUTAGE, Announcements
from reports.ledger.listing import Listing
from reports.ledger.rows import ListedFinding
from reports.news import (
    News,
    Recovery,
    changes_of_interest,
    covered,
    events_of_interest,
    recent_notes,
    returns,
    routine_changes,
)
from reports.selection.source_status import CHANNELS, SourceStatus

#: A host's first log goes back for months. Of that, only this much is news.
BACKLOG = timedelta(days=1)
#: A waiver of a whole host is remembered under this name, in place of a rule's.
AWAY = "away"


class Receipt(NamedTuple):
    """What to store once a mail has been sent, so that the next mail starts where this one ended."""

    up_to_id: int
    up_to_walk_id: int
    at: datetime
    known: dict[Key, Announcement]
    #: The ids of the ended findings that the next mail no longer needs to report.
    ended_ids: list[str]


def gather(connection: Connection) -> tuple[News, Receipt]:
    """Collect all that the next mail must report: new findings, repairs, outages, incidents and changes.

    Also return a receipt, which `remember` stores once the mail is sent, so that nothing is reported twice.
    Observations that came after the last stored audit are left for a later mail.
    """
    listing = ledger.read_stored(connection, None, observations.fleet(connection))
    last_mail = bookmarks.load(connection, bookmarks.NEWS)
    start = last_mail or Bookmark(0, listing.now)
    judged = bookmarks.load(connection, bookmarks.LEDGER) or start
    announced = announcements.load(connection, MAIL)

    last_walk_id = fabrics.last_id(connection)
    all_changes = _new_changes(connection, listing, start, judged.observation_id, last_walk_id)
    new_changes, routine = routine_changes.separate(all_changes, listing.judgement.routine, announced)
    incidents = _new_incidents(connection, listing, start, judged.observation_id)

    listed = listing.without_repeated_outages()
    new_findings = announcing.new_findings(listed, announced)
    ended = stored.entries_awaiting_mail(connection)
    cleared, closed = _ends(ended, listing, announced) if last_mail else ([], [])

    outages, recoveries, known_outages = _outages(listing, announced, start)
    changes_while_away, known_absences = _absences(connection, listing, announced, start)
    new_hosts = _new_hosts(connection, listing, start, recoveries) if last_mail else []
    news = News(
        listing,
        outages=outages,
        findings=covered.attach(new_findings, new_changes, incidents),
        events=incidents,
        changes=new_changes,
        routine=routine,
        returned=returns.among(connection, new_changes),
        notes=recent_notes.by_host(connection, listing),
        rollouts=_advanced_rollouts(listing, new_changes),
        fabric=announcing.new_findings(listing.fabric, announced),
        cleared=covered.attach([row for row in cleared if not row.place], new_changes, ()),
        closed=closed,
        cleared_fabric=[row for row in cleared if row.place],
        recoveries=recoveries,
        changes_while_away=changes_while_away,
        new_hosts=new_hosts,
        renamed=renames.suggest(connection, new_hosts),
    )
    known = announcing.after_report(listing, [*listed, *listing.fabric], announced)
    known |= known_outages | known_absences
    known |= dict.fromkeys(routine.known, routine_changes.ANNOUNCED)
    ended_ids = [entry.id for entry in ended]
    return news, Receipt(judged.observation_id, last_walk_id, listing.now, known, ended_ids)


def remember(connection: Connection, receipt: Receipt) -> None:
    """Record that a mail has been sent, so that the next mail does not repeat it.

    The ended findings and the fabric changes in `receipt` are always marked as mailed. The rest is not stored
    if another inv process has meanwhile sent a mail about later observations.
    """
    stored.mark_mailed(connection, receipt.ended_ids)
    fabrics.mark_mailed(connection, receipt.up_to_walk_id)
    last_mail = bookmarks.load(connection, bookmarks.NEWS)
    if last_mail is None or last_mail.observation_id <= receipt.up_to_id:
        bookmarks.save(connection, bookmarks.NEWS, Bookmark(receipt.up_to_id, receipt.at))
        announcements.replace(connection, MAIL, receipt.known)


def _new_changes(
    connection: Connection, listing: Listing, start: Bookmark, up_to_id: int, up_to_walk_id: int
) -> list[HostChange]:
    """Return the changes since the last mail that are neither waived nor acknowledged."""
    stored_changes = changes.stored_after(connection, start.observation_id, up_to_id)
    stored_changes += cabling.of_walks(connection, fabrics.changes_awaiting_mail(connection, up_to_walk_id))
    return changes_of_interest(drift.with_waivers(connection, stored_changes), listing)


def _advanced_rollouts(listing: Listing, new_changes: Sequence[HostChange]) -> list[Progress]:
    """Return the declared rollouts in which these changes have moved a host forward."""
    return [
        rollout
        for rollout in listing.judgement.rollouts
        if rollout.is_declared and rollouts.moved(rollout, new_changes, listing.now)
    ]


def _ends(
    ended: Iterable[Entry], listing: Listing, announced: Announcements
) -> tuple[list[ListedFinding], list[ListedFinding]]:
    """Sort the findings that have ended into two lists for the mail, and return both.

    The first has the repairs to report. The second has the findings that ended without a repair, for example
    because the inventory changed. `announced` has what earlier mails reported.
    """
    cleared, closed = [], []
    for entry in ended:
        if not listing.includes(lifetimes.finding_of(entry)):
            continue
        if entry.ended_by is not Ending.REPAIR:
            closed.append(entry)
        elif announcing.is_end_news(entry, announced):
            cleared.append(entry)
    return rows.of_entries(cleared), rows.of_entries(closed)


def _new_incidents(connection: Connection, listing: Listing, start: Bookmark, up_to_id: int) -> list[Event]:
    """Return the incidents stored since the last mail, without the old ones in a host's first log."""
    stored_incidents = stored_events.stored_after(connection, start.observation_id, up_to_id)
    if not stored_incidents:
        return []
    read_before = observations.latest(connection, successful=True, up_to_id=start.observation_id)

    def is_backlog(event: Event) -> bool:
        """Return whether an incident happened more than a day before inv first read that log."""
        watched_since, last = event.boots.probed_at(event.first_probed_boot), read_before.get(event.host)
        if watched_since and last and watched_since <= last.at and not event.is_history:
            return False
        return event.incident.last_at < (watched_since or start.set_at) - BACKLOG

    recent = [event for event in events.of_incidents(connection, stored_incidents) if not is_backlog(event)]
    return events_of_interest(recent, listing)


def _outages(
    listing: Listing, announced: Announcements, start: Bookmark
) -> tuple[list[SourceStatus], list[Recovery], dict[Key, Announcement]]:
    """Compare the present outages with those that earlier mails reported (`announced`).

    Return the new outages, the hosts, BMCs and fabrics that answer again, and the record of reported outages
    to store after this mail. `start` marks where the last mail ended.
    """
    listed_names = {*listing.fleet.hosts, *listing.fleet.fabrics}
    new_outages, known = [], {}
    for status in listing.outages:
        key, announcement = announcing.outage_key(status), announcing.of_outage(status.reason)
        is_still_scanned = status.observation_id > start.observation_id or status.host in listed_names
        # A changed host key needs a person to act, so it is news even if the host was already down.
        has_new_key = status.reason == Reason.CHANGED_KEY and announced.get(key) != announcement
        if is_still_scanned and (key not in announced or has_new_key):
            new_outages.append(status)
        if is_still_scanned or key in announced:
            known[key] = announcement

    recoveries = []
    for key in announced.keys() - known.keys():
        if key.rule != OUTAGE or listing.is_away(key.host):
            continue
        if listing.includes_source(key.host, CHANNELS[key.field]):
            recoveries.append(Recovery(key.host, CHANNELS[key.field]))
    return new_outages, sorted(recoveries, key=lambda recovery: recovery.host), known


def _absences(
    connection: Connection, listing: Listing, announced: Announcements, start: Bookmark
) -> tuple[dict[str, list[HostChange]], dict[Key, Announcement]]:
    """Find what changed on hosts while they were away, that is, while a waiver covered the whole host.

    Return those changes for each host whose waiver has ended since the last mail. Also return a record for
    each host that is still away, which stores since when, for a later mail.
    """
    last_mail_at = start.set_at if start.observation_id else FIRST_RUN
    known = {}
    for host in filter(listing.is_away, listing.hosts):
        key = Key(host, AWAY, "")
        known[key] = announced.get(key) or Announcement(None, json.dumps(last_mail_at.isoformat()))
    changes_by_host = {}
    for key in announced.keys() - known.keys():
        if key.rule == AWAY and key.host in listing.hosts:
            since = datetime.fromisoformat(json.loads(announced[key].details))
            host_changes = drift.with_waivers(connection, changes.stored_since(connection, key.host, since))
            if waived := [host_change for host_change in host_changes if host_change.waived]:
                changes_by_host[key.host] = waived
    return changes_by_host, known


def _new_hosts(
    connection: Connection, listing: Listing, start: Bookmark, recoveries: Iterable[Recovery]
) -> list[str]:
    """Return the hosts that have been read for the first time, except those reported as back again."""
    read_before = observations.latest(connection, successful=True, up_to_id=start.observation_id)
    read_now = observations.latest(connection, successful=True)
    recovered = {recovery.host for recovery in recoveries}
    names = (read_now.keys() & listing.hosts) - read_before.keys() - recovered
    return sorted(names, key=hostsets.natural_order)
