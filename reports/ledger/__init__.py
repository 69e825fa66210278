"""The ledger: the stored history of audit findings, with when each one began and ended.

`update` follows each run. It judges the fleet, reconciles the result with the ledger, and stores both. `read`
gives commands the stored answer, and judges afresh if that could be out of date.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from collector import hostsets
from collector.errors import InputError
from collector.inventory.model import Fleet
from db.queries import Connection, former_names, inventories, observations
from db.queries import ledger as stored
from db.queries.ledger import Entry
from reports.audit import audit, fleet_state
from reports.audit.fleet_state import FleetState
from reports.ledger import basis, lifetimes, listing, updating
from reports.ledger.basis import Basis
from reports.ledger.listing import Listing
from reports.ledger.stored_judgement import StoredJudgement
from reports.ledger.updating import update as update
from reports.ledger.updating import update_after_upgrade as update_after_upgrade
from reports.selection import when


class Request(NamedTuple):
    """What a command asks of the audit."""

    #: Whose findings are listed. Their peers still come from the whole fleet.
    hosts: Sequence[str] | None = None
    at: str | None = None
    by: Sequence[str] = ()
    #: The inventory to use in place of the given or stored one.
    fleet: Fleet | None = None


def read(connection: Connection, request: Request) -> Listing:
    """Return the audit findings of some hosts. The stored audit is used if it is still up to date.

    Otherwise the fleet is audited again.
    """
    if request.at is None and not request.by:
        fleet = request.fleet or inventories.current(connection)
        if basis.is_up_to_date(connection, Basis.of(connection, fleet)):
            return read_stored(connection, request.hosts, fleet)
    return read_afresh(connection, request)[0]


def read_stored(connection: Connection, patterns: Sequence[str] | None, fleet: Fleet) -> Listing:
    """Return the findings of the hosts that match `patterns`, from the last stored audit."""
    body = StoredJudgement(stored.judgement_body(connection))
    hosts = _choose_hosts(connection, body.hosts, patterns, fleet, None)
    ledger = updating.load(connection, None)
    return listing.of_hosts(body.of_hosts(hosts), ledger, fleet, None, datetime.now(UTC), hosts)


def read_afresh(connection: Connection, request: Request) -> tuple[Listing, FleetState]:
    """Audit the fleet again, and return the findings and the hosts' loaded facts. Nothing is stored."""
    until = when.until(request.at, connection)
    fleet = request.fleet or inventories.given(connection) or observations.fleet(connection, until)
    if until is None and not request.by:
        state, judgement, _, ledger = updating.judge_present(connection, fleet)
    else:
        state = fleet_state.load(connection, until, fleet)
        judgement = audit(state, request.by)
        ledger = lifetimes.with_missing_entries(updating.load(connection, until), state, judgement)
    hosts = _choose_hosts(connection, judgement.hosts, request.hosts, fleet, until)
    return listing.of_hosts(judgement, ledger, fleet, until, state.now, hosts), state


def entries_within(
    connection: Connection, fleet: Fleet | None, start: datetime, end: datetime
) -> list[Entry]:
    """Return the ledger's entries (one finding on one part each) that were open between `start` and `end`.

    If hosts have been read since the last stored audit, the fleet is audited again and those results are
    included.
    """
    fleet = fleet or observations.fleet(connection)
    entries = {entry.id: entry for entry in stored.entries_within(connection, start, end)}
    last_basis = basis.of_stored_judgement(connection)
    if last_basis is None or last_basis.last_observation_id != observations.last_id(connection):
        entries |= updating.judge_present(connection, fleet).after.entries
    return [entry for entry in entries.values() if entry.was_open_within(start, end)]


def _choose_hosts(
    connection: Connection,
    hosts: set[str],
    patterns: Sequence[str] | None,
    fleet: Fleet,
    until: datetime | None,
) -> set[str]:
    """Return those of `hosts` that match the patterns. Raise an error if a pattern names a retired host."""
    if not patterns:
        return hosts
    retired = observations.retired(connection, until).keys()
    if named := retired & set(patterns):
        raise InputError(
            f"{hostsets.fold(named)} is retired; use --at a time before that, or `inv hosts --restore`"
        )
    renamed = former_names.present(connection)
    return hosts.intersection(hostsets.select(patterns, hosts | retired, fleet.groups, renamed))
