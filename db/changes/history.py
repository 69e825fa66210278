"""Derive a host's history, one snapshot at a time. `advance` is a pure function."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from collector import sources
from collector.schema import Device, Fallback, FieldRef, Kind, R, Record, Ref, Snapshot, records_of
from db.changes import causes, compare, pairing
from db.changes.compare import Change, Difference
from db.changes.pairing import Pairing, PairKind


@dataclass(frozen=True)
class KnownFacts:
    """All that is known of a host as of one observation."""

    facts: Snapshot = field(default_factory=dict)
    seen_at: datetime | None = None
    #: Values that this observation could not read, with the time when each was last read.
    stale: dict[FieldRef, datetime] = field(default_factory=dict)

    def last_read(self, cell: FieldRef) -> datetime:
        assert self.seen_at is not None
        return self.stale.get(cell, self.seen_at)

    def age(self, cell: FieldRef) -> timedelta:
        """Return how long a value had gone unread at this observation."""
        assert self.seen_at is not None
        return self.seen_at - self.last_read(cell)

    def records(self, subject: type[R]) -> list[R]:
        return records_of(subject, self.facts)

    def stale_fields(self, record: Record) -> dict[str, datetime]:
        """Return a record's fields that this observation could not read, with when each was last read."""
        if not self.stale:
            return {}
        ref = record.ref
        names = (name for name in record.stored() if name not in record.keys)
        return {name: self.stale[ref, name] for name in names if (ref, name) in self.stale}


class DatedChange(NamedTuple):
    """A change, which happened after `after` and by the observation that found it."""

    change: Change
    after: datetime


@dataclass(frozen=True)
class PastChanges:
    """The earlier changes of a host that are needed to interpret a new snapshot."""

    #: The changes found while some value was stale, with their times.
    changes: Sequence[tuple[Change, datetime]] = ()
    #: Each removed device whose subject declares `remembered`, newest first. With each comes what was known
    #: of the host when the device was last seen.
    removals: Sequence[tuple[Ref, KnownFacts]] = ()


def advance(
    known: KnownFacts, snapshot: Snapshot, at: datetime, past: PastChanges
) -> tuple[KnownFacts, list[DatedChange]]:
    """Apply a host's next snapshot to what was known. Return what is known now, and what changed.

    Whatever the snapshot lacks keeps its last known value, since unknown is not absent. So applying the same
    snapshot again changes nothing, and an unchanged night can skip this work.
    """
    if known.seen_at is None:
        return KnownFacts(snapshot, at), []
    facts, snapshot = sources.comparable(known.facts, snapshot)
    snapshot = pairing.without_doubles(snapshot, facts)
    known = replace(known, facts=pairing.without_doubles(facts, snapshot))
    paired = pairing.over_time(known.facts, snapshot)
    now, changes = _carry_over(known, paired, at), _dated_changes(known, paired, past)

    for _, device, kind in paired.pairs:
        if kind is PairKind.ADDED and isinstance(device, Device) and (before := _predecessor(device, past)):
            # The device is back after an absence, so compare it with what it was when it left.
            back, differences = advance(before, _remembered(device, snapshot), at, PastChanges())
            now.facts.update(back.facts)
            now.stale.update(back.stale)
            changes += [
                dated for dated in differences if dated.change.kind == "changed" and not dated.change.cause
            ]
    return now, changes


def _dated_changes(known: KnownFacts, paired: Pairing, past: PastChanges) -> list[DatedChange]:
    """Return the changes between a host's old and new snapshot, each with its cause.

    Each change also gets the time when its old value was last read, since it happened after that.
    """

    def old_value_last_read(difference: Difference) -> datetime:
        assert known.seen_at is not None
        return min(map(known.last_read, difference.basis), default=known.seen_at)

    def changes_while_unread(difference: Difference) -> list[Change]:
        since = old_value_last_read(difference)
        return [change for change, first_seen in past.changes if first_seen > since]

    differences = compare.differences(paired, (Kind.SPEC, Kind.IDENTITY))
    changes = causes.explain(paired, differences, changes_while_unread)
    return list(map(DatedChange, changes, map(old_value_last_read, differences)))


def _carry_over(known: KnownFacts, paired: Pairing, at: datetime) -> KnownFacts:
    """Return the new snapshot, with the last known value for everything that it did not read."""
    # Nothing that was known of a part passes to the part that replaced it.
    replaced = {
        old.ref.component
        for old, _, kind in paired.pairs
        if kind is PairKind.REPLACED and isinstance(old, Device)
    }
    now = KnownFacts(seen_at=at)
    for old, new, kind in paired.pairs:
        stays = kind in (PairKind.SAME, PairKind.MOVED, PairKind.UNSEEN)
        if old and stays and replaced.isdisjoint(old.owners()):
            if new:
                record, carried = _carry(old, new)
            else:
                record, carried = old.relocated(paired.addresses), _known_fields(old)
            now.facts[record.ref] = record
            for name in carried:
                now.stale[record.ref, name] = known.last_read((old.ref, name))
        elif new:
            now.facts[new.ref] = new
    return now


def _predecessor(device: Device, past: PastChanges) -> KnownFacts | None:
    """Return the earlier records to compare a newly added device with, or None if there are none.

    If the same device was removed from this host before, these are its records from just before the removal.
    Otherwise they are those of the last device that was removed from the same slot.
    """
    removed = [
        (old, facts_then)
        for ref, facts_then in past.removals
        if ref.subject == device.subject and isinstance(old := facts_then.facts.get(ref), Device)
    ]

    def likeness(removal: tuple[Device, KnownFacts]) -> tuple[bool, bool, bool]:
        """Rank a removed device: first by all ids equal, then by its main id, then by the same slot."""
        old, _ = removal
        by_first_id = bool(pairing.same_part(old, device)) and not device.shares_first_id
        return pairing.has_same_ids(old, device), by_first_id, old.ref == device.ref and device.is_placed()

    best = max(removed, key=likeness, default=None)
    if best is None or not any(likeness(best)):
        return None
    old, facts_then = best
    bare = replace(old, **dict.fromkeys(old.not_remembered))
    return replace(facts_then, facts=_remembered(old, facts_then.facts) | {old.ref: bare})


def _remembered(device: Device, facts: Snapshot) -> Snapshot:
    """Return the records of a device that are used to find what changed while it was out of the host.

    The device's class lists the kinds of these records in `remembered`.
    """
    place = device.ref.component
    return {
        ref: record
        for ref, record in facts.items()
        if ref.subject in device.remembered and ref.component == place
    }


def _known_fields(record: Record) -> list[str]:
    return [name for name in record.stored() if getattr(record, name) is not None]


def _carry(old: Record, new: Record) -> tuple[Record, list[str]]:
    """Fill the values that `new` could not read with those of `old`, the earlier version of the record.

    Return the filled record, and the names of the fields that were unread. A value of `old` also replaces a
    `Fallback`, which is a second-best value, but such a field does not count as unread.
    """
    if old == new:
        return old, []
    known = _known_fields(old)
    unread = [name for name in known if getattr(new, name) is None]
    outranked = [name for name in known if isinstance(getattr(new, name), Fallback)]
    kept = {name: getattr(old, name) for name in (*unread, *outranked)}
    return replace(new, **kept) if kept else new, unread
