"""Import the record of what older releases of inv have reported, so that it is not reported again."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime

from db.queries import Connection, announcements, bookmarks, observations
from db.queries.announcements import MAIL, Announcement, OlderAnnouncement
from db.queries.bookmarks import Bookmark
from db.queries.ledger import Entry, Key
from reports.ledger import announcing
from reports.ledger.listing import Listing
from reports.selection.source_status import HOST_CHANNELS

WasReported = Callable[[Entry], bool]


def adopt_announcements(connection: Connection, listing: Listing) -> None:
    """Convert the stored record of already reported findings from an older release's format.

    There is one such record for each reader: the mail, or one use of `inv audit --new`. `listing` is the
    first audit of the whole fleet by this release.
    """
    by_reader = defaultdict(list)
    for older in announcements.of_older_releases(connection):
        by_reader[older.reader].append(older)
    tests = {reader: _is_among(reported) for reader, reported in by_reader.items()}
    last_mail = bookmarks.load(connection, bookmarks.NEWS)
    if last_mail and not bookmarks.load(connection, bookmarks.NEWS_OF_FINDINGS):
        tests[MAIL] = _was_open_at(connection, last_mail)

    known = {reader: _announced(listing, was_reported) for reader, was_reported in tests.items()}
    if last_mail:
        known[MAIL] = known.get(MAIL, {}) | _outages_at(connection, last_mail)
    for reader, reader_knows in known.items():
        announcements.replace(connection, reader, reader_knows)
    announcements.drop_those_of_older_releases(connection)


def _is_among(reported: Iterable[OlderAnnouncement]) -> WasReported:
    """Return a test for whether an entry is one of the findings that an older release reported."""
    reported_keys = {(older.host, older.field, older.component) for older in reported}

    def was_reported(entry: Entry) -> bool:
        """Return whether the older release reported this finding's device, its field or its whole host."""
        host, _, field, component, _ = entry.key
        return not reported_keys.isdisjoint(
            [(host, field, component or None), (host, field, None), (host, None, None)]
        )

    return was_reported


def _was_open_at(connection: Connection, last_mail: Bookmark) -> WasReported:
    """Return a function that says whether a finding was already open at the last mail of release 0.1.0.

    That release did not record findings. So every fault from before its last mail is treated as already
    reported.
    """
    covered = observations.latest(connection, up_to_id=last_mail.observation_id)
    times: dict[str, datetime] = {host: last.at for host, last in covered.items()}
    return lambda entry: entry.key.host in times and entry.opened_at <= times[entry.key.host]


def _announced(listing: Listing, was_reported: WasReported) -> dict[Key, Announcement]:
    """Return the "already reported" records for the listed findings for which `was_reported` is true."""
    rows = []
    for row in listing.findings:
        rows.append(replace(row, parts=tuple(part for part in row.parts if was_reported(part.entry))))
    return announcing.after_report(listing, rows, {})


def _outages_at(connection: Connection, last_mail: Bookmark) -> dict[Key, Announcement]:
    """Return an "already reported" record for each host or BMC that was down at the time of the last mail.

    Hosts that a waiver covered then are left out.
    """
    fleet = observations.fleet(connection, last_mail.set_at)
    known = {}
    for channel in HOST_CHANNELS.values():
        attempts = observations.latest(
            connection, sources=(channel.source,), up_to_id=last_mail.observation_id, track=channel.track
        )
        for host, last in attempts.items():
            if last.outage and not fleet.waiver(host, None, last_mail.set_at):
                known[Key(host, announcing.OUTAGE, channel.source)] = announcing.of_outage(last.outage)
    return known
