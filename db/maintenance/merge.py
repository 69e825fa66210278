"""Copy another archive's observations into this one, and derive their hosts' history again.

Only one of the two archives is in a transaction at a time, so nothing deadlocks and an error names the right
one.
"""

import contextlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection, Table, delete, func, insert, select

from collector.errors import HostError
from db.archive import Archive
from db.maintenance import fabric_upkeep, forget, host_names, ledger_upkeep, merge_host, merge_runs
from db.maintenance.damage import unless_damaged
from db.models.ledger import ANNOUNCEMENTS
from db.models.observations import (
    BOOKMARKS,
    HOST_NAMES,
    SCANS,
    TOLD_FINDINGS,
)
from db.queries import fabrics, former_names, notes, observations
from db.queries.bookmarks import LEDGER, LEDGER_START, PRUNED, Bookmark, mark_pruned
from db.queries.bookmarks import save as save_bookmark
from db.queries.scans import FORGOTTEN
from db.write import retirements


class Merged(NamedTuple):
    #: The number of hosts that brought new observations, and the number of those observations.
    hosts: int
    observations: int
    #: The number of hosts that were not damaged, and the names of the damaged hosts and fabrics.
    whole: int
    damaged: list[str]
    #: Our runs that were dropped, since the other archive has forgotten them.
    forgotten: list[int]


class _Extras(NamedTuple):
    """What the other archive has besides its runs and observations. Whatever is damaged is empty."""

    bookmarks: list[dict[str, Any]]
    older_findings: list[dict[str, Any]]
    announcements: list[dict[str, Any]]
    ledger: ledger_upkeep.OtherLedger
    notes: list[notes.Note]
    renamings: list[former_names.Renaming]

    @classmethod
    def read(cls, other: Archive) -> Self:
        """Read the bookmarks, findings, notes and renamings of the other archive.

        Damaged ones are left out.
        """
        return cls(
            bookmarks=unless_damaged(other, _rows, BOOKMARKS) or [],
            older_findings=unless_damaged(other, _rows, TOLD_FINDINGS) or [],
            announcements=unless_damaged(other, _rows, ANNOUNCEMENTS) or [],
            ledger=unless_damaged(other, ledger_upkeep.read) or ledger_upkeep.OtherLedger([], []),
            notes=unless_damaged(other, partial(notes.load, with_removed=True)) or [],
            renamings=unless_damaged(other, former_names.load) or [],
        )


@dataclass
class _HostCopier:
    """Copies hosts from another archive, each in one transaction, and counts how that went."""

    archive: Archive
    other: Archive
    #: The names of their hosts by id, and our names for those that we have renamed.
    names: dict[int, str]
    renamed: dict[str, str]
    #: Our id for each of their runs' ids. The first has all runs that could be read, and the second only
    #: those that are not forgotten.
    run_ids: dict[int, int]
    kept_run_ids: dict[int, int]
    #: The names of the hosts that are left out.
    damaged: set[str]
    #: The number of new observations, by host.
    added: Counter[str] = field(default_factory=Counter)

    def copy(self, their_host_id: int, up_to_id: int | None) -> bool:
        """Copy one host's observations from the other archive, up to the observation `up_to_id`.

        Return True if the host has later observations that are still to be copied. A host whose data is
        damaged is added to `self.damaged` instead.
        """
        name = self.names[their_host_id]
        if name in self.damaged:
            return False
        host = unless_damaged(self.other, merge_host.read, their_host_id, self.renamed.get(name, name))
        if host:
            rows = [row for row in host.observations if up_to_id is None or row["id"] <= up_to_id]
            if all(row["scan_id"] in self.run_ids for row in rows):
                kept = merge_host.in_our_runs(host._replace(observations=rows), self.kept_run_ids)
                with contextlib.suppress(HostError), self.archive.transaction(write=True) as connection:
                    self.added[name] += merge_host.add(connection, kept)
                    return len(rows) < len(host.observations)
        self.damaged.add(name)
        return False

    def copy_all(self, bookmarks: Iterable[dict[str, Any]], last_id: int | None) -> None:
        """Copy the observations of all hosts from the other archive, up to the observation `last_id`.

        The `bookmarks` are copied too. Each marks how far the other archive has come, as with its mail.
        """
        remaining = list(self.names)
        # A bookmark is an id, so the observations that have been reported must get the lower ids.
        for bookmark in sorted(bookmarks, key=itemgetter("observation_id")):
            remaining = [
                their_id for their_id in remaining if self.copy(their_id, bookmark["observation_id"])
            ]
            with self.archive.transaction(write=True) as connection:
                our_bookmark = Bookmark(observations.last_id(connection), bookmark["set_at"])
                save_bookmark(connection, bookmark["name"], our_bookmark)
        for their_id in remaining:
            self.copy(their_id, last_id)


def merge(archive: Archive, other: Archive, damaged_hosts: Iterable[str] = ()) -> Merged:
    """Add all that another archive of this release has. `damaged_hosts` are left out.

    What is here already is skipped, so a merge can be interrupted and run again.
    """
    with other.transaction() as connection:
        names = dict(connection.execute(select(HOST_NAMES.c.id, HOST_NAMES.c.name).order_by("id")).all())
    last_id = unless_damaged(other, observations.last_id)  # What a scan adds later is for the next merge.
    extras = _Extras.read(other)
    runs = merge_runs.read(other)

    with archive.transaction(write=True) as connection:
        # Do this before their runs are stored.
        retirements.correct_future_dates(connection, datetime.now(UTC))
        run_ids = merge_runs.store(connection, runs)
        forgotten_here = merge_runs.forgotten_ids(connection)
        renamed = _agree_on_names(connection, extras.renamings, set(names.values()))
        is_move = _has_nothing_of_its_own(connection, len(run_ids))
        if is_move:
            _take_over_mail(connection, extras.older_findings, extras.announcements)

    forgotten_there = {run_ids[their_id] for their_id, run in runs.items() if run.command == FORGOTTEN}
    to_forget = sorted(forgotten_there - forgotten_here)
    if to_forget:
        forget.forget(archive, to_forget)
    forgotten = forgotten_here | forgotten_there
    kept_run_ids = {their_id: our_id for their_id, our_id in run_ids.items() if our_id not in forgotten}

    copier = _HostCopier(archive, other, names, renamed, run_ids, kept_run_ids, set(damaged_hosts))
    copier.copy_all(extras.bookmarks if is_move else [], last_id)
    damaged_fabrics = _merge_walks(archive, other, kept_run_ids, is_move)
    with archive.transaction(write=True) as connection:
        _store_extras(connection, extras, renamed, is_move)
        # All of a host's observations in the other archive may be from runs that are forgotten here.
        forget.drop_unseen_hosts(connection)
    return Merged(
        hosts=len([name for name, count in copier.added.items() if count]),
        observations=copier.added.total(),
        whole=len(names) - len(copier.damaged),
        damaged=sorted(copier.damaged | damaged_fabrics),
        forgotten=to_forget,
    )


def _has_nothing_of_its_own(connection: Connection, their_run_count: int) -> bool:
    """Return whether all runs in this archive came from the other archive, and no mail was sent from here.

    The user is then moving to a new archive, so the mail must go on from where the other archive stopped.
    """
    if connection.scalar(select(func.count(SCANS.c.id))) != their_run_count:
        return False
    return all(bookmark["name"] in (LEDGER, LEDGER_START) for bookmark in _rows(connection, BOOKMARKS))


def _store_extras(connection: Connection, extras: _Extras, renamed: dict[str, str], is_move: bool) -> None:
    """Copy the other archive's notes, former host names and findings. Its hosts must be copied first."""
    for bookmark in extras.bookmarks:
        if bookmark["name"] == PRUNED:
            mark_pruned(connection, bookmark["set_at"])
    _store_notes(connection, extras.notes)
    _store_renamings(connection, extras.renamings)
    ledger_upkeep.merge(connection, extras.ledger, renamed, is_move)


def _merge_walks(archive: Archive, other: Archive, kept_runs: dict[int, int], is_move: bool) -> set[str]:
    """Copy the other archive's outputs of `ibnetdiscover`. Return the fabrics that had damaged ones.

    `kept_runs` maps the other archive's ids of runs to ours, for the runs that are not forgotten.
    """
    their_walks = unless_damaged(other, fabrics.walks) or []
    kept = [
        walk._replace(scan_id=kept_runs[walk.scan_id]) for walk in their_walks if walk.scan_id in kept_runs
    ]
    return fabric_upkeep.merge(archive, kept, partial(unless_damaged, other, fabrics.text_of), is_move)


def _take_over_mail(
    connection: Connection, older_findings: list[dict[str, Any]], announcements: list[dict[str, Any]]
) -> None:
    """Copy the record of which findings the other archive has mailed, so that none is mailed twice.

    Nothing is done if this archive already has such a record. `older_findings` are those that a release up to
    0.2.0 mailed.
    """
    if _rows(connection, TOLD_FINDINGS) or _rows(connection, ANNOUNCEMENTS):
        return
    if older_findings:
        connection.execute(insert(TOLD_FINDINGS), older_findings)
        # Only the first update of a ledger reads these. Without this bookmark, the next update counts as the
        # first.
        connection.execute(delete(BOOKMARKS).filter_by(name=LEDGER))
    for row in announcements:
        del row["id"]
        connection.execute(insert(ANNOUNCEMENTS), row)


def _rows(connection: Connection, table: Table) -> list[dict[str, Any]]:
    return [row._asdict() for row in connection.execute(select(table))]


def _store_notes(connection: Connection, their_notes: list[notes.Note]) -> None:
    """Copy the other archive's notes that this archive lacks.

    A note that was removed in either archive stays removed, and the earlier of two dates wins. A note is
    recognised by the time when it was written, since its host may have been renamed.
    """
    our_notes = {(note.stamped_at, note.serial): note for note in notes.load(connection, with_removed=True)}
    hosts = observations.host_names(connection)
    for note in their_notes:
        twin = our_notes.get((note.stamped_at, note.serial))
        if not twin and (note.serial or note.host in hosts):
            notes.add(connection, note.host, note.serial, note.at, note.text, note.stamped_at)
        if twin and note.text is None:
            notes.remove(connection, twin.id)
        if twin and note.at < twin.at:
            notes.set_date(connection, twin.id, note.at)


def _agree_on_names(
    connection: Connection, their_renamings: list[former_names.Renaming], their_hosts: set[str]
) -> dict[str, str]:
    """Rename here the hosts that were renamed in the other archive.

    Return {old name: new name} for the hosts that were renamed only in this archive.
    """
    for old, new, _ in their_renamings:
        if old not in their_hosts and observations.host_names(connection) & {old, new} == {old}:
            host_names.rename(connection, old, new)
    return {old: new for old, new in former_names.present(connection).items() if new not in their_hosts}


def _store_renamings(connection: Connection, their_renamings: list[former_names.Renaming]) -> None:
    """Copy the former names of hosts from the other archive, for the hosts that this archive has."""
    known_names = {renaming.old for renaming in former_names.load(connection)}
    hosts = observations.host_names(connection)
    for renaming in their_renamings:
        if renaming.old not in known_names and renaming.host in hosts:
            former_names.add(connection, renaming)
