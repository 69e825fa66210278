"""The news: what the nightly mail and `inv status` report.

Both give `News`, which `entries` puts into words.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from collector.events.meaning import WARNING
from db.queries import clock
from db.queries.changes import HostChange
from db.queries.notes import Note
from reports.audit import rules
from reports.audit.progress import Progress
from reports.changes import renames, waived
from reports.events import Event
from reports.ledger.listing import Listing
from reports.ledger.rows import ListedFinding
from reports.news import covered
from reports.news.returns import Return
from reports.news.routine_changes import RoutineNews
from reports.selection.source_status import HOST, Channel, SourceStatus


class Recovery(NamedTuple):
    """A host, its BMC or a fabric that answers again."""

    host: str
    channel: Channel


@dataclass(frozen=True)
class News:
    listing: Listing
    outages: list[SourceStatus]
    #: Each finding has the changes and incidents that it covers.
    findings: list[ListedFinding]
    events: list[Event]
    #: The changes that are neither waived nor routine.
    changes: list[HostChange]
    routine: RoutineNews
    returned: list[Return]
    notes: dict[str, list[Note]]
    rollouts: list[Progress]
    #: The findings about switches and cables.
    fabric: list[ListedFinding]
    #: Only the mail has these. The findings in `closed` have ended without a repair, and alone cause no mail.
    cleared: list[ListedFinding] = field(default_factory=list)
    closed: list[ListedFinding] = field(default_factory=list)
    cleared_fabric: list[ListedFinding] = field(default_factory=list)
    recoveries: list[Recovery] = field(default_factory=list)
    #: By host, what changed during a waiver of the whole host that has now ended.
    changes_while_away: dict[str, list[HostChange]] = field(default_factory=dict)
    new_hosts: list[str] = field(default_factory=list)
    renamed: list[renames.Suggestion] = field(default_factory=list)
    #: Only `inv status` has these.
    doubtful_runs: list[clock.Doubt] = field(default_factory=list)

    @property
    def to_drain(self) -> list[str]:
        """The hosts that have a critical finding and still take jobs."""
        return list(dict.fromkeys(finding.host for finding in self.findings if finding.needs_draining))

    @property
    def needs_attention(self) -> bool:
        """Whether there is a problem for a person to look at, such as an outage or a finding."""
        is_incomplete = self.listing.judgement.feed_problems or self.doubtful_runs
        has_warning = any(map(_is_standing_warning, self.events))
        has_findings = self.findings or self.fabric
        return bool(self._unacknowledged_outages() or has_findings or has_warning or is_incomplete)

    def _unacknowledged_outages(self) -> list[SourceStatus]:
        """Return the outages. A host is left out if its `not-seen` finding is acknowledged."""
        known_down = {row.host for row in self.listing.acknowledged if row.rule is rules.NOT_SEEN}
        return [
            status for status in self.outages if status.channel is not HOST or status.host not in known_down
        ]


def _is_standing_warning(event: Event) -> bool:
    """Return whether an incident is a warning that no reboot or new part has ended.

    A critical incident is not counted here, since it is a finding too.
    """
    return event.incident.severity == WARNING and event.is_of_last_boot and not event.is_part_replaced


def changes_of_interest(changes: Iterable[HostChange], listing: Listing) -> list[HostChange]:
    """Return the changes on the listing's hosts that are neither waived nor acknowledged."""
    unwaived = [change for change in changes if change.waived is None and listing.includes_change(change)]
    # The listing's inventory may have been edited since the last run stored it.
    unwaived = [change for change in unwaived if not waived.is_waived_afterwards(change, listing.fleet)]
    return covered.changes_without_acknowledged(unwaived, listing)


def events_of_interest(events: Sequence[Event], listing: Listing) -> list[Event]:
    """Return the incidents on the listing's hosts that are neither waived nor acknowledged."""

    def is_waived(event: Event) -> bool:
        """Return whether a waiver in the inventory covered an incident when it happened."""
        at = event.incident.last_at
        return any(
            waiver.covers(event.host, rules.INCIDENT, at, rules.INCIDENT, component=event.component)
            for waiver in listing.fleet.waivers
        )

    unwaived = [event for event in events if event.host in listing.hosts and not is_waived(event)]
    return covered.events_without_acknowledged(unwaived, listing)
