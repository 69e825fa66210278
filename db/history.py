"""The one pure function that makes history."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from collector.facts import Cell, Fallback, Kind, R, Record, Snapshot, records_of
from db import compare, pairing
from db.compare import Change
from db.pairing import Fate


@dataclass(frozen=True)
class Known:
    """All that is known of a host as of one observation."""

    facts: Snapshot = field(default_factory=dict)
    seen_at: datetime | None = None
    #: Values that this observation could not read, with the time when each last was.
    stale: dict[Cell, datetime] = field(default_factory=dict)

    def last_read(self, cell: Cell) -> datetime:
        assert self.seen_at is not None
        return self.stale.get(cell, self.seen_at)

    def records(self, subject: type[R]) -> list[R]:
        return records_of(subject, self.facts)

    def stale_fields(self, record: Record) -> dict[str, datetime]:
        """The attributes of a record that hold last known values, and when those were read."""
        if not self.stale:
            return {}
        ref = record.ref
        names = (name for name in record.stored() if name not in record.keys)
        return {name: self.stale[ref, name] for name in names if (ref, name) in self.stale}


class Event(NamedTuple):
    """A change, which happened after `after` and by the observation that found it."""

    change: Change
    after: datetime


def advance(known: Known, snapshot: Snapshot, at: datetime) -> tuple[Known, list[Event]]:
    """From what was known of a host and its next snapshot: what is known now, and what changed.

    Unknown is not absent: whatever the snapshot lacks keeps its last known value. So a snapshot
    that comes again changes nothing, which is what lets an unchanged night skip all this.
    """
    if known.seen_at is None:
        return Known(snapshot, at), []
    paired = pairing.over_time(known.facts, snapshot)
    events = [
        Event(difference.change, min(map(known.last_read, difference.basis), default=known.seen_at))
        for difference in compare.differences(paired, (Kind.SPEC, Kind.IDENTITY))
    ]
    replaced = {pair.old.ref.component for pair in paired.pairs if pair.old and _replaces_gpu(pair)}
    facts: Snapshot = {}
    stale: dict[Cell, datetime] = {}
    for old, new, fate in paired.pairs:
        # Nothing that was known of a part passes to the part that replaced it.
        if old and fate in (Fate.SAME, Fate.MOVED, Fate.UNSEEN) and replaced.isdisjoint(old.owners()):
            record, carried = (
                _carry(old, new) if new else (old.relocated(paired.addresses), _known_fields(old))
            )
            facts[record.ref] = record
            stale |= {(record.ref, name): known.last_read((old.ref, name)) for name in carried}
        elif new:
            facts[new.ref] = new
    return Known(facts, at, stale), events


def _replaces_gpu(pair: pairing.Pair) -> bool:
    return pair.fate is Fate.REPLACED and pair.new is not None and pair.new.subject == "gpu"


def _known_fields(record: Record) -> list[str]:
    return [name for name in record.stored() if getattr(record, name) is not None]


def _carry(old: Record, new: Record) -> tuple[Record, list[str]]:
    """Fill what is unknown in `new` from `old`, and say which fields those were."""
    unread = [name for name in _known_fields(old) if getattr(new, name) is None]
    outranked = [name for name in _known_fields(old) if isinstance(getattr(new, name), Fallback)]
    return replace(new, **{name: getattr(old, name) for name in (*unread, *outranked)}), unread
