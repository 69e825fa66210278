"""After each scan or ingest: audit ("judge") the fleet, and update the ledger (the history of findings)."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from collector.inventory.model import Fleet
from db.archive import Archive
from db.queries import Connection, bookmarks, observations, scans
from db.queries import ledger as stored
from db.queries.bookmarks import Bookmark
from reports.audit import Judgement, audit, fleet_state
from reports.audit.fleet_state import FleetState
from reports.ledger import basis, lifetimes, listing, older_releases, small_runs, stored_judgement
from reports.ledger.basis import Basis
from reports.ledger.endings import Circumstances
from reports.ledger.lifetimes import Ledger
from reports.ledger.stored_judgement import StoredJudgement

#: With more hosts than this, judging all of them takes longer than a command on one host should.
LARGE_FLEET = 1500


class Reconciled(NamedTuple):
    """A judgement of the present, and the ledger before and after it."""

    state: FleetState
    judgement: Judgement
    before: Ledger
    after: Ledger


class _Update(NamedTuple):
    """All that one update stores."""

    reconciled: Reconciled
    basis: Basis
    body: bytes


def update(archive: Archive, fleet: Fleet | None = None, may_postpone: bool = False) -> None:
    """Audit the fleet, and store the result and the updated history of findings.

    `fleet` overrides the stored inventory. With `may_postpone`, a scan of a few hosts in a large fleet never
    causes an audit of all hosts. If one is needed, a later run does it, and until then each command audits
    the fleet itself.

    The audit runs without the archive's lock. If another process has stored an audit meanwhile, it is
    repeated.
    """
    while True:
        with archive.transaction() as connection:
            last_judgement = stored.stored_judgement(connection)
            result = _prepare(connection, fleet or observations.fleet(connection), may_postpone)
        if result is None:
            return
        with archive.transaction(write=True) as connection:
            if stored.stored_judgement(connection) == last_judgement:
                _save(connection, result)
                return


def update_after_upgrade(archive: Archive) -> None:
    """Judge the fleet again, if it was last judged by another release. Call this before storing a run.

    Findings that the new release brings are then not confused with those that the run brings.
    """
    with archive.transaction() as connection:
        last_basis = basis.of_stored_judgement(connection)
        has_observations = observations.last_id(connection) > 0
    if has_observations and (last_basis is None or last_basis.release != basis.release()):
        update(archive)


def _prepare(connection: Connection, fleet: Fleet, may_postpone: bool) -> _Update | None:
    """Run the audit, and return what is to be stored. Only the scanned hosts are audited if that is enough.

    Return None if the stored audit is up to date, or if `may_postpone` allows a slow full audit to be left
    for later.
    """
    present = Basis.of(connection, fleet)
    if basis.is_up_to_date(connection, present):
        return None
    last_basis = basis.of_stored_judgement(connection)
    if last_basis:
        hosts = observations.hosts_observed_after(connection, _last_judged_id(connection))
        fleet_size = len(observations.host_names(connection))
        if small_runs.is_small(len(hosts), fleet_size):
            revision = _revise(connection, fleet, hosts, last_basis, present)
            if revision or (may_postpone and fleet_size > LARGE_FLEET):
                return revision
    reconciled = judge_present(connection, fleet)
    dated_basis = present.with_days(fleet, reconciled.state.advisories.feed, reconciled.state.now)
    return _Update(reconciled, dated_basis, stored_judgement.encode(reconciled.judgement))


def judge_present(connection: Connection, fleet: Fleet) -> Reconciled:
    """Audit the whole fleet now. Return the result, with the history of findings before and after it.

    Nothing is stored.
    """
    state = fleet_state.load(connection, None, fleet)
    judgement = audit(state)
    changed = Circumstances()
    if last_basis := basis.of_stored_judgement(connection):
        has_date_passed = not last_basis.includes(state.now)
        is_edited = last_basis.inventory != basis.inventory_digest(fleet)
        changed = Circumstances(last_basis.release != basis.release(), is_edited or has_date_passed)
    before = load(connection, None)
    after = lifetimes.reconcile(before, state, judgement, _last_judged_id(connection), changed)
    return Reconciled(state, judgement, before, after)


def _revise(
    connection: Connection, fleet: Fleet, hosts: Collection[str], last_basis: Basis, present: Basis
) -> _Update | None:
    """Audit only the hosts that were just scanned, and return what is to be stored.

    Return None if the whole fleet must be audited. `last_basis` and `present` describe the inputs of the
    stored audit and the inputs now.
    """
    last_id = last_basis.last_observation_id
    if not basis.is_up_to_date(connection, present._replace(last_observation_id=last_id)):
        return None
    body = StoredJudgement(stored.judgement_body(connection))
    revision = small_runs.revise(connection, fleet, body, hosts, last_id)
    if revision is None:
        return None
    state, judgement = revision
    fleet_ledger = load(connection, None)
    host_entries = {entry.id: entry for entry in fleet_ledger.entries.values() if entry.key.host in hosts}
    before = replace(fleet_ledger, entries=host_entries)
    after = lifetimes.reconcile(before, state, judgement, last_id, Circumstances())
    new_basis = last_basis._replace(last_observation_id=present.last_observation_id)
    return _Update(Reconciled(state, judgement, before, after), new_basis, body.revised(hosts, judgement))


def load(connection: Connection, until: datetime | None) -> Ledger:
    """Return the part of the ledger that is in use now, or was at a time."""
    entries = [*stored.open_entries(connection, until), *stored.intended_entries(connection)]
    return Ledger({entry.id: entry for entry in entries}, stored.acknowledgements(connection))


def _last_judged_id(connection: Connection) -> int:
    bookmark = bookmarks.load(connection, bookmarks.LEDGER)
    return bookmark.observation_id if bookmark else 0


def _save(connection: Connection, result: _Update) -> None:
    """Store a new audit result, and the findings and acknowledgements that it changed.

    The first time, also import the record of what an older release of inv had already reported.
    """
    state, judgement, before, after = result.reconciled
    is_first = bookmarks.load(connection, bookmarks.LEDGER) is None
    changed_entries = [entry for entry in after.entries.values() if before.entries.get(entry.id) != entry]
    stored.save_entries(connection, changed_entries)
    stored.save_acknowledgements(connection, set(after.acknowledgements) - set(before.acknowledgements))
    stored.save_judgement(connection, result.basis.to_json(), result.body)
    bookmarks.save(connection, bookmarks.LEDGER, Bookmark(result.basis.last_observation_id, state.now))
    if is_first:
        whole_fleet = listing.of_hosts(judgement, after, state.fleet, None, state.now, judgement.hosts)
        older_releases.adopt_announcements(connection, whole_fleet)
        if state.newest and scans.count(connection) > 1:
            bookmarks.save(connection, bookmarks.LEDGER_START, Bookmark(0, state.newest))
