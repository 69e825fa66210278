"""What needs telling: all that is new since the last quiet scan, or all that holds at present."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from collector.advisories import Feed
from collector.errors import Reason
from collector.events.meaning import WARNING
from collector.inventory.model import Fleet
from collector.sources import STATUS_SOURCES
from db.queries import Connection, bookmarks, changes, clock, observations
from db.queries import events as stored_events
from db.queries.bookmarks import Told
from db.queries.changes import HostChange
from db.queries.notes import Note
from db.queries.observations import StoredObservation
from reports import events, notes, rollouts
from reports.audit import Audit, audit, new_findings, plans, rules
from reports.audit.findings import Finding
from reports.audit.progress import Progress
from reports.changes import drift, renames
from reports.events import Event
from reports.news import returns, told
from reports.news.returns import Return
from reports.selection import attempts, when

#: The present has the incidents of this long.
RECENT = timedelta(days=7)
#: A host's first log goes back for months. Of that, only this much is news.
BACKLOG = timedelta(days=1)
Tries = dict[str, StoredObservation]


@dataclass(frozen=True)
class News:
    audit: Audit
    failing: Tries
    bmcs_failing: Tries
    findings: list[Finding]
    events: list[Event]
    changes: list[HostChange]
    returned: list[Return]
    notes: dict[str, list[Note]]
    rollouts: list[Progress]
    cleared: list[Told] = field(default_factory=list)
    back: list[str] = field(default_factory=list)
    bmcs_back: list[str] = field(default_factory=list)
    new_hosts: list[str] = field(default_factory=list)
    renamed: list[renames.Suggestion] = field(default_factory=list)
    doubtful_runs: list[clock.Doubt] = field(default_factory=list)

    @property
    def to_drain(self) -> list[str]:
        return list(dict.fromkeys(each.host for each in self.findings if each.needs_draining))

    @property
    def feed(self) -> Feed:
        return self.audit.state.advisories.feed

    @property
    def needs_attention(self) -> bool:
        """A critical incident counts only as a finding, which ends when it has been seen to."""
        warned = (each.is_of_last_boot and each.incident.severity == WARNING for each in self.events)
        is_incomplete = self.feed.problems or self.doubtful_runs
        return bool(self.failing or self.bmcs_failing or self.findings or any(warned) or is_incomplete)


class Mark(NamedTuple):
    """What to store once the news has been printed. The next news starts there."""

    up_to_id: int
    at: datetime
    findings: set[Told]


def gather(connection: Connection) -> tuple[News, Mark]:
    """It does not matter which scan or ingest first saw something."""
    now, last_mark = datetime.now(UTC), bookmarks.of_news(connection)
    reported_id, reported_at = last_mark or (0, now)
    found = audit(connection)
    outages = partial(
        _outages, found.state.fleet, observations.fleet(connection, reported_at), reported_id, reported_at
    )
    tried_before = observations.latest(connection, sources=STATUS_SOURCES, up_to_id=reported_id)
    failing, back = outages(tried_before, found.state.tried)
    bmcs_failing, bmcs_back = outages(attempts.of_bmcs(connection, up_to_id=reported_id), found.state.bmcs)

    before = bookmarks.reported_findings(connection, bookmarks.NEWS_VIEW)
    if last_mark and not bookmarks.of_news(connection, bookmarks.NEWS_OF_FINDINGS):
        # An older release told the last news, without findings. Those that stood then are not new.
        before = new_findings.as_told(told.worth_telling(audit(connection, at=when.iso(reported_at))))
    new_changes = changes.stored_after(connection, reported_id)
    findings, cleared, standing = told.compare(found, before, {item.host for item in new_changes})

    read_before = observations.latest(connection, successful=True, up_to_id=reported_id)

    def is_backlog(event: Event) -> bool:
        """What turns up later from a boot that was being watched is news, however it is dated."""
        watched_since, last = event.boots.probed_at(event.first_probed_boot), read_before.get(event.host)
        if watched_since and last and watched_since <= last.at and not event.is_history:
            return False
        return event.incident.last_at < (watched_since or reported_at) - BACKLOG

    incidents = events.of_incidents(connection, stored_events.stored_after(connection, reported_id))
    changed = _unwaived(drift.with_waivers(connection, new_changes), found)
    new_hosts = [
        host for host in found.state.known if last_mark and host not in read_before and host not in back
    ]
    news = News(
        found,
        failing,
        bmcs_failing,
        findings,
        _not_waived([each for each in incidents if not is_backlog(each)], found),
        changed,
        returns.among(connection, changed),
        notes.by_host(connection),
        [each for each in found.state.once(plans.of_fleet) if rollouts.moved(each, changed, found.state)],
        cleared,
        back,
        bmcs_back,
        new_hosts,
        renames.suggest(connection, new_hosts),
    )
    return news, Mark(observations.last_id(connection), now, standing)


def present(connection: Connection, hosts: Sequence[str] | None, fleet: Fleet | None) -> News:
    found, now = audit(connection, hosts, fleet=fleet), datetime.now(UTC)
    state = found.state
    since = (state.newest or now) - RECENT
    incidents = stored_events.incidents(connection, events.NEEDING_SOMEONE, since=since)
    changed = _unwaived(drift.drift(connection, None, None, None), found)
    return News(
        found,
        found.failing(state.tried),
        found.failing(state.bmcs),
        told.worth_telling(found),
        _not_waived(events.of_incidents(connection, incidents), found),
        changed,
        returns.among(connection, changed),
        notes.by_host(connection),
        rollouts.under_way(found),
        doubtful_runs=clock.doubts(connection),
    )


def _unwaived(changed: Sequence[HostChange], found: Audit) -> list[HostChange]:
    return [item for item in changed if item.waived is None and item.host in found.hosts]


def _not_waived(incidents: Sequence[Event], found: Audit) -> list[Event]:
    now, waivers = datetime.now(UTC), found.state.fleet.waivers
    return [
        each
        for each in incidents
        if each.host in found.hosts
        and not any(waiver.covers(each.host, rules.INCIDENT, now, rules.INCIDENT) for waiver in waivers)
    ]


def _outages(
    fleet: Fleet, fleet_then: Fleet, reported_id: int, reported_at: datetime, before: Tries, tried: Tries
) -> tuple[Tries, list[str]]:
    """Those that have begun to fail, and those that are back."""
    now, failing, back, listed = datetime.now(UTC), {}, [], set(fleet.hosts)
    for host, last in tried.items():
        was = before.get(host)
        if fleet.waiver(host, None, now):
            continue
        # A failure that was waived at the last quiet scan has not been reported yet.
        reported = was.outage if was and not fleet_then.waiver(host, None, reported_at) else None
        # A changed host key needs a person to act, so it is news even if the host was already down.
        key_changed = last.failure == Reason.CHANGED_KEY and reported != Reason.CHANGED_KEY
        still_scanned = last.id > reported_id or host in listed
        if last.outage and still_scanned and (not reported or key_changed):
            failing[host] = last
        elif reported and not last.outage:
            back.append(host)
    return failing, back
