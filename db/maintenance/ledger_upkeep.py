"""Update the stored findings when hosts are renamed or dropped, runs are forgotten, or archives merged."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, select, update

from db.models.ledger import ANNOUNCEMENTS, LEDGER
from db.models.observations import HOST_NAMES, TOLD_FINDINGS
from db.queries import fabrics, ledger, observations
from db.queries.ledger import Acknowledgement, Ending, Entry


class OtherLedger(NamedTuple):
    entries: list[Entry]
    acknowledgements: list[Acknowledgement]


def rename(connection: Connection, old: str, new: str) -> None:
    """Move a host's findings to its new name.

    If the same finding is open under both names, the next run keeps the older one.
    """
    for table in (LEDGER, ANNOUNCEMENTS):
        connection.execute(update(table).filter_by(host=old).values(host=new))
    connection.execute(delete(TOLD_FINDINGS).filter_by(host=new))
    connection.execute(update(TOLD_FINDINGS).filter_by(host=old).values(host=new))
    ledger.mark_outdated(connection)


def drop_host(connection: Connection, host: str) -> None:
    """Delete all that the ledger and the mail know of a host."""
    ledger.drop_entries(connection, [entry.id for entry in ledger.entries_of_hosts(connection, [host])])
    for table in (ANNOUNCEMENTS, TOLD_FINDINGS):
        connection.execute(delete(table).filter_by(host=host))
    ledger.mark_outdated(connection)


def forget(connection: Connection, forgotten_times: Mapping[int, Collection[datetime]]) -> None:
    """Correct the start and end times of findings, after some observations were deleted.

    A finding that opened or cleared with a deleted observation now does so with the host's next one. If there
    is none, it never opened or cleared. `forgotten_times` has the times of the deleted observations, by host
    id.
    """
    names = dict(connection.execute(select(HOST_NAMES.c.id, HOST_NAMES.c.name)).all())
    entries_by_host = _by_host(ledger.entries_of_hosts(connection, map(names.__getitem__, forgotten_times)))
    for host_id, times in forgotten_times.items():
        entries = entries_by_host.get(names[host_id], [])
        if not any(entry.opened_at in times or entry.cleared_at in times for entry in entries):
            continue
        _take_back(connection, entries, times, _times_answered(connection, host_id))
    ledger.mark_outdated(connection)


def forget_walks(
    connection: Connection, switches: Iterable[str], forgotten: Collection[datetime], kept: Sequence[datetime]
) -> None:
    """Correct the times of these switches' findings, after some outputs of `ibnetdiscover` were deleted.

    `forgotten` has the times of the deleted outputs, and `kept` the times of the fabric's remaining ones.
    """
    _take_back(connection, ledger.entries_of_hosts(connection, switches), forgotten, kept)


def _take_back(
    connection: Connection, entries: list[Entry], forgotten: Collection[datetime], kept: Sequence[datetime]
) -> None:
    """Store findings with their times moved from deleted observations to the next remaining ones.

    A finding that no remaining observation showed is deleted. `forgotten` and `kept` have the times of the
    deleted and of the remaining observations.
    """
    redated = [_redated(entry, forgotten, kept) for entry in entries]
    kept_entries = _with_adjoining_joined(filter(None, redated))
    ledger.drop_entries(connection, {entry.id for entry in entries} - {entry.id for entry in kept_entries})
    ledger.save_entries(connection, kept_entries)


def _redated(entry: Entry, forgotten: Collection[datetime], kept: Sequence[datetime]) -> Entry | None:
    """Return a finding whose start or repair is moved from a deleted observation to the next remaining one.

    Return None if no remaining observation showed the finding. `forgotten` and `kept` have the times of the
    deleted and of the remaining observations.
    """
    if entry.cleared_at and entry.cleared_at in forgotten and entry.ended_by is Ending.REPAIR:
        entry = entry._replace(cleared_at=_first_since(kept, entry.cleared_at))
        if entry.cleared_at is None:
            entry = entry._replace(ended_by=None, awaits_mail=False)
    if entry.opened_at not in forgotten:
        return entry
    opened_at = _first_since(kept, entry.opened_at)
    if opened_at is None or (entry.cleared_at and entry.cleared_at <= opened_at):
        return None
    return entry._replace(opened_at=opened_at)


def _with_adjoining_joined(entries: Iterable[Entry]) -> list[Entry]:
    """Return the findings, with a repaired one and its recurrence joined if no time lies between them.

    That happens when the observation that showed the repair has been deleted.
    """
    joined: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: (entry.key, entry.opened_at)):
        earlier = joined[-1] if joined else None
        if earlier and earlier.ended_by is Ending.REPAIR and _overlap(earlier, entry):
            joined[-1] = entry._replace(id=earlier.id, opened_at=earlier.opened_at)
        else:
            joined.append(entry)
    return joined


def read(connection: Connection) -> OtherLedger:
    """Return all of the ledger of an archive that is to be merged."""

    entries = ledger.entries_within(connection, None, None)
    return OtherLedger(entries, ledger.acknowledgements(connection, with_ended=True))


def merge(connection: Connection, other: OtherLedger, renamed: Mapping[str, str], is_move: bool) -> None:
    """Copy another archive's findings and acknowledgements into this archive.

    If both archives have a finding, ours stays, with the earlier start. `renamed` maps the other archive's
    host names to ours. `is_move` is true if this archive replaces the other. Only then does the next mail
    report the ends of findings that the other archive had not mailed yet.
    """
    host_ids = dict(connection.execute(select(HOST_NAMES.c.name, HOST_NAMES.c.id)).all())
    their_entries = []
    for entry in other.entries:
        key = entry.key._replace(host=renamed.get(entry.key.host, entry.key.host))
        their_entries.append(entry._replace(key=key, awaits_mail=entry.awaits_mail and is_move))

    our_ids = {}
    walk_times = {walk.observed_at for walk in fabrics.walks(connection)}
    for host, entries in _by_host(their_entries).items():
        times = walk_times  # An entry that does not belong to a host belongs to a switch.
        if host in host_ids:
            times = set(_times_answered(connection, host_ids[host], with_failures=True))
        our_entries = ledger.entries_of_hosts(connection, [host])
        for entry in entries:
            twins = (ours for ours in our_entries if ours.id == entry.id or _overlap(ours, entry))
            if twin := next(twins, None):
                our_ids[entry.id] = twin.id
                if entry.opened_at < twin.opened_at and entry.opened_at in times:
                    ledger.save_entries(connection, [twin._replace(opened_at=entry.opened_at)])
            elif entry.opened_at in times or is_move:  # Otherwise its run has been forgotten here.
                our_ids[entry.id] = entry.id
                ledger.save_entries(connection, [entry])
    _merge_acknowledgements(connection, other.acknowledgements, our_ids)
    ledger.mark_outdated(connection)


def _merge_acknowledgements(
    connection: Connection, their_acknowledgements: Iterable[Acknowledgement], our_ids: Mapping[str, str]
) -> None:
    """Copy another archive's new acknowledgements. One that has ended in either archive stays ended.

    `our_ids` maps the other archive's ids of findings to ours.
    """
    our_keys = {
        (stored.finding_id, stored.stamped_at)
        for stored in ledger.acknowledgements(connection, with_ended=True)
    }
    for acknowledgement in their_acknowledgements:
        finding_id = our_ids.get(acknowledgement.finding_id)
        is_new = (finding_id, acknowledgement.stamped_at) not in our_keys
        if finding_id and (is_new or acknowledgement.has_ended):
            ledger.save_acknowledgements(connection, [acknowledgement._replace(finding_id=finding_id)])


def _overlap(a: Entry, b: Entry) -> bool:
    """Return whether two rows of the ledger are about the same finding, and were open at the same time."""
    if a.key != b.key:
        return False
    a_ended_before = a.cleared_at is not None and a.cleared_at < b.opened_at
    b_ended_before = b.cleared_at is not None and b.cleared_at < a.opened_at
    return not a_ended_before and not b_ended_before


def _by_host(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Group findings by the name of their host."""
    grouped = defaultdict(list)
    for entry in entries:
        grouped[entry.key.host].append(entry)
    return grouped


def _times_answered(connection: Connection, host_id: int, with_failures: bool = False) -> list[datetime]:
    stored = observations.of_host(connection, host_id)
    return [observation.at for observation in stored if with_failures or not observation.failure]


def _first_since(times: Sequence[datetime], start: datetime) -> datetime | None:
    return next((at for at in times if at >= start), None)
