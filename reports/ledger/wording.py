"""A finding's lifetime in words."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from db.queries.ledger import Ending, State
from reports import phrases
from reports.ledger.rows import ListedFinding
from reports.selection import when

#: The hosts of one scan are seen within about this time.
_ONE_SCAN = timedelta(hours=1)
_ENDINGS = {
    Ending.REPAIR: "cleared",
    Ending.INTENDED: "closed as intended",
    Ending.PEERS: "closed, since its peers changed",
    Ending.INVENTORY: "closed, since the inventory changed",
    Ending.FEED: "closed, since the advisories changed",
    Ending.RELEASE: "closed, since inv's rules changed",
    Ending.RETIREMENT: "closed, since the host was retired",
    Ending.UPKEEP: "closed, since the archive's history changed",
}


def lifetime(finding: ListedFinding) -> str:
    """Say when a finding opened, and then when and why it ended, or whether it is hidden or acknowledged."""
    entry = finding.entry
    opened = when.local(entry.opened_at)
    if entry.cleared_at and entry.ended_by:
        return f"{opened} to {when.local(entry.cleared_at)}, {_ENDINGS[entry.ended_by]}"
    standing = "now hidden" if entry.state is State.HIDDEN else acknowledgement(finding)
    return f"open since {opened}, {standing}" if standing else f"open since {opened}"


def age(findings: Sequence[ListedFinding], as_of: datetime) -> str:
    """Say for how long findings have been open: "new", "open for 2 days", or "open for up to 9 days"."""
    spans = [as_of - finding.entry.opened_at for finding in findings]
    if max(spans) < _ONE_SCAN:
        return "new"
    longest = phrases.duration(max(spans))
    return f"open for {longest}" if phrases.duration(min(spans)) == longest else f"open for up to {longest}"


def time_open(finding: ListedFinding) -> str:
    """Say for how long a finding was open before it ended."""
    entry = finding.entry
    return phrases.duration((entry.cleared_at or entry.opened_at) - entry.opened_at)


def acknowledgement(finding: ListedFinding) -> str | None:
    """Say why a finding is acknowledged and for how long, if it is."""
    terms = finding.acknowledgement
    if terms is None:
        return None
    limit = f" until {when.local(terms.until)}" if terms.until else ""
    return f"{'intended' if terms.is_intended else 'acknowledged'}{limit}: {terms.reason}"
