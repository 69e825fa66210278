"""Decide which findings are new, and so must be reported by the mail or by `inv audit --new`.

A finding is reported when it is first listed, and again only for one of the reasons in `is_news`. What is
hidden, waived or acknowledged is not listed, and so is no news. Other modules decide what is listed:

- `audit.folding` drops a finding that another explains. The fields declare that, with `follows`.
- `audit.routine` excuses the outliers of a wave, and `news.routine_changes` holds back its changes.
- `sorting` sets aside what is waived or acknowledged. `coverage` says how far an acknowledgement reaches.
- A host that is down keeps its last findings, as `last_known`. They stay listed, and so are no news.
- `endings` says whether a finding that is no longer listed is hidden, repaired, or closed for another reason.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from db.queries.announcements import Announcement
from db.queries.ledger import Ending, Entry, Key, State
from reports.audit import rules
from reports.ledger import encoding, parts
from reports.ledger.listing import Listing
from reports.ledger.parts import Extent
from reports.ledger.rows import ListedFinding, Part
from reports.selection.source_status import SourceStatus

Announcements = Mapping[Key, Announcement]
#: An outage is announced under this name, in place of a rule's.
OUTAGE = "outage"


class ReportedState(NamedTuple):
    """What a reader was told of a finding. Its announcement keeps this as JSON."""

    worst_extent: Extent
    needed_draining: bool

    @classmethod
    def of(cls, announcement: Announcement) -> Self:
        extent, needed_draining = json.loads(announcement.details)
        return cls(encoding.read_extent(extent), needed_draining)


def new_findings(findings: Iterable[ListedFinding], announced: Announcements) -> list[ListedFinding]:
    """Return the rows of which any part is news."""
    return [
        row for row in findings if any(is_news(part, announced.get(part.entry.key)) for part in row.parts)
    ]


def is_news(part: Part, announcement: Announcement | None) -> bool:
    """Return whether a finding must be reported, given the record of its last report (`announcement`).

    It must if it is new, has come back or has got worse, or if it is critical and its host has begun to take
    jobs.
    """
    if announcement is None:
        return True  # It is new, or was waived or acknowledged at the last report. See `after_report`.
    if announcement.finding_id not in (None, part.entry.id):
        return True  # The announced finding has ended, and the same fault is back.
    reported = ReportedState.of(announcement)
    is_back_in_service = part.finding.needs_draining and not reported.needed_draining
    return is_back_in_service or parts.is_worse(part.finding, reported.worst_extent)


def is_end_news(entry: Entry, announced: Announcements) -> bool:
    """Return whether the mail must report that a finding has ended. Only a repair is reported.

    `announced` has the findings that earlier mails reported.
    """
    if entry.ended_by is not Ending.REPAIR or entry.state is State.WAIVED:
        return False
    if entry.key.rule != rules.NOT_SEEN.name:
        return True  # Also if it was acknowledged, or came and went between two mails.
    # A host that was reported as down, and not as unseen, is just "back".
    announcement = announced.get(entry.key)
    return announcement is not None and announcement.finding_id in (None, entry.id)


def after_report(
    listing: Listing, findings: Sequence[ListedFinding], announced: Announcements, with_ids: bool = True
) -> dict[Key, Announcement]:
    """Return the updated record of which findings have been reported, after a report of `findings`.

    `announced` is the record from before. It is kept for findings that are hidden for now, and for hosts
    outside this report. Waived and acknowledged findings are dropped from it, so that they are reported again
    when the waiver or acknowledgement ends.

    `with_ids` is false for an audit with other groups of peers, whose findings have no stored ids.
    """
    entries = listing.ledger.open_entries()
    other_owners = listing.judgement.hosts - listing.hosts
    other_owners |= {finding.owner for finding in listing.judgement.fabric if not listing.includes(finding)}
    announcements = {}
    for key, announcement in announced.items():
        is_hidden = key in entries and entries[key].state is State.HIDDEN
        if is_hidden or key.host in other_owners:
            announcements[key] = announcement
    for row in findings:
        for part in row.parts:
            earlier = announced.get(part.entry.key)
            extent = Extent.of(part.finding)
            if earlier and not is_news(part, earlier):
                # Keep the worst extent that was reported, so that a fault which comes and goes is reported
                # once.
                extent = ReportedState.of(earlier).worst_extent
            details = encoding.dumps(ReportedState(extent, part.finding.needs_draining))
            announcements[part.entry.key] = Announcement(part.entry.id if with_ids else None, details)
    return announcements


def outage_key(status: SourceStatus) -> Key:
    return Key(status.host, OUTAGE, status.channel.source)


def of_outage(reason: str) -> Announcement:
    """Return the announcement of an outage, which stores its reason."""
    return Announcement(None, json.dumps(reason))
