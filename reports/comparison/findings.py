"""The findings of the hosts in a diff, and which of them only one side has."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from collector import hostsets
from db.queries import Connection, bookmarks, inventories, observations
from db.queries import ledger as stored
from db.queries.ledger import Entry, Key
from reports import ledger
from reports.audit import rules
from reports.ledger import basis, rows
from reports.ledger.basis import Basis
from reports.ledger.listing import Listing
from reports.ledger.rows import ListedFinding
from reports.selection import when

#: A fleet of up to this many hosts is judged afresh in about a second.
SMALL_FLEET = 200


@dataclass
class HostFindings:
    #: This includes acknowledged and waived findings, since they slow a host just as much.
    listed: list[ListedFinding] = field(default_factory=list)
    #: The keys of all that is open, even if it is hidden.
    open_keys: set[Key] = field(default_factory=set)


class OneSided(NamedTuple):
    """A finding that only one side of a diff has."""

    side: Literal["a", "b"]
    #: The name of the host on side B.
    b_host: str
    finding: ListedFinding


def of_hosts(
    connection: Connection, hosts: Collection[str], until: datetime | None
) -> dict[str, HostFindings]:
    """Return the findings that these hosts had at a time, or have now."""
    entries: Iterable[Entry]
    if listing := _audit(connection, hosts, until):
        findings = [*listing.findings, *listing.acknowledged, *listing.waived]
        entries = listing.ledger.open_entries(until).values()
    else:
        entries = [entry for entry in stored.open_entries(connection, until) if entry.key.host in hosts]
        findings = rows.of_entries(entries)
    by_host: dict[str, HostFindings] = defaultdict(HostFindings)
    for finding in sorted(findings, key=rows.order):
        by_host[finding.host].listed.append(finding)
    for entry in entries:
        by_host[entry.key.host].open_keys.add(entry.key)
    return {host: by_host[host] for host in hosts}


def _audit(connection: Connection, hosts: Collection[str], until: datetime | None) -> Listing | None:
    """Return an up-to-date audit that includes these hosts, or None if the stored findings are enough.

    Auditing a large fleet again is slow. So that is done only if one of these hosts was scanned after the
    stored findings were last updated.
    """
    if until is None:
        fleet = inventories.current(connection)
        judged = set(hosts).difference(observations.retired(connection))
        if not judged:
            return None
        if basis.is_up_to_date(connection, Basis.of(connection, fleet)):
            return ledger.read_stored(connection, [hostsets.fold(judged)], fleet)
    bookmark = bookmarks.load(connection, bookmarks.LEDGER)
    is_large = len(observations.host_names(connection)) > SMALL_FLEET
    if bookmark and is_large:
        unjudged = observations.hosts_observed_after(connection, bookmark.observation_id)
        if unjudged.isdisjoint(hosts):
            return None
    return ledger.read_afresh(connection, ledger.Request(at=when.iso(until) if until else None))[0]


def one_sided(a: HostFindings, b: HostFindings, b_host: str, is_same_host: bool) -> list[OneSided]:
    """Return the findings of each side that the other side lacks.

    Between two different hosts, findings match even if they are on different devices.
    """
    unmatched = [OneSided("a", b_host, finding) for finding in _only_in(a, b, is_same_host)]
    unmatched += [OneSided("b", b_host, finding) for finding in _only_in(b, a, is_same_host)]
    return sorted(unmatched, key=lambda item: rows.order(item.finding))


def _only_in(side: HostFindings, other: HostFindings, is_same_host: bool) -> list[ListedFinding]:
    """Return the findings of one host of a diff (`side`) that the `other` host does not have.

    If both are the same host at two times, the device must match too. A finding on several devices is
    returned if any of them has no match.
    """
    others = {key if is_same_host else fault_of(key) for key in other.open_keys}
    only = []
    for finding in side.listed:
        keys = [part.entry.key for part in finding.parts]
        if not others.issuperset(keys if is_same_host else map(fault_of, keys)):
            only.append(finding)
    return only


def fault_of(key: Key) -> Key:
    """Return a finding's key without its host and device, so that it matches the same fault elsewhere.

    An incident keeps its aspect, since two Xids are two faults.
    """
    return Key("", key.rule, key.field, aspect=key.aspect if key.field == rules.INCIDENT else "")
