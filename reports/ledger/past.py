"""The findings and outages of a span of time."""

from dataclasses import replace
from datetime import datetime

from db.queries import Connection, observations, outages
from db.queries import ledger as stored
from db.queries.ledger import Entry, State
from reports.ledger import lifetimes, rows
from reports.ledger.listing import Listing
from reports.rows import Row, Table
from reports.selection.source_status import HOST_CHANNELS

OUTAGE_COLUMNS: dict[str, type] = {
    "host": str,
    "source": str,
    "reason": str,
    "from": datetime,
    "to": datetime,
}


def with_past(connection: Connection, listing: Listing, since: datetime, with_retired: bool) -> Listing:
    """Return the audit result together with the findings that have ended or are hidden, back to `since`.

    `with_retired` adds such findings for all hosts, even for hosts that are not in `listing`, such as retired
    ones.
    """
    entries = {entry.id: entry for entry in stored.entries_within(connection, since, listing.until)}
    entries |= listing.ledger.entries  # These are newer, if the fleet was judged afresh.
    for row in (
        *listing.findings,
        *listing.acknowledged,
        *listing.waived,
        *listing.fabric,
        *listing.acknowledged_fabric,
    ):
        for part in row.parts:
            del entries[part.entry.id]

    past_findings: list[Entry] = []
    past_waived: list[Entry] = []
    for entry in entries.values():
        is_asked_for = with_retired or listing.includes(lifetimes.finding_of(entry))
        if is_asked_for and entry.was_open_within(since, listing.until):
            if entry.state is State.WAIVED:
                past_waived.append(entry)
            else:
                past_findings.append(entry)
    past_rows = rows.of_entries(past_findings)
    of_hosts = [row for row in past_rows if not row.place]
    of_fabrics = [row for row in past_rows if row.place]
    return replace(
        listing,
        findings=sorted([*of_hosts, *listing.findings], key=rows.order),
        fabric=sorted([*of_fabrics, *listing.fabric], key=rows.order),
        waived=sorted([*rows.of_entries(past_waived), *listing.waived], key=rows.order),
    )


def outage_table(
    connection: Connection, hosts: set[str], since: datetime | None, until: datetime | None
) -> Table:
    """Return the outages of these hosts and their BMCs that overlap a span of time, in order."""
    retired = observations.retired(connection, until)
    outage_rows: list[tuple[datetime, Row]] = []
    for source in HOST_CHANNELS:
        for outage in outages.of_source(connection, source, until):
            end = outage.end or retired.get(outage.host)
            if outage.host in hosts and not (since and end and end <= since):
                cells = outage._replace(end=end)
                outage_rows.append((outage.start, dict(zip(OUTAGE_COLUMNS, cells, strict=True))))
    outage_rows.sort(key=lambda dated_row: dated_row[0])
    return Table(list(OUTAGE_COLUMNS), [row for _, row in outage_rows], OUTAGE_COLUMNS)
