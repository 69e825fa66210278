"""Turn paired records into differences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from collector.schema import Device, Entry, Fact, FieldRef, Kind, Record, Value
from db.changes.pairing import Pair, Pairing, PairKind, deciding_id


@dataclass(frozen=True)
class Change:
    """One difference. For a whole device, `field` is its subject and the values describe it."""

    field: str
    kind: str  # changed, added, removed, replaced or moved
    component: str | None
    part: str | None
    old: Value
    new: Value
    #: The field whose change explains this one, which reports then leave out.
    cause: str | None = None


class Difference(NamedTuple):
    change: Change
    field_kind: Kind
    pair: Pair
    fact: Fact | None
    #: The fields that showed the old state. The change happened after they were last read.
    basis: tuple[FieldRef, ...]


def differences(pairing: Pairing, kinds: Iterable[Kind]) -> list[Difference]:
    """Return the differences between the old and the new record of each pair.

    Only fields of the given `kinds`, such as spec or identity, are compared. A value that is unknown in
    either record is no difference.
    """
    wanted = set(kinds)
    old_addresses = {after: before for before, after in pairing.addresses.items()}
    return [
        difference
        for pair in pairing.pairs
        for difference in (*_of_device(pair, old_addresses), *_of_fields(pair))
        if difference.field_kind in wanted
    ]


def _of_device(pair: Pair, old_addresses: dict[str, str]) -> Iterator[Difference]:
    """Yield the difference for a record that was added, removed, moved or replaced as a whole.

    `old_addresses` gives the old address of each device, by its new one.
    """
    old, new, kind = pair

    def difference(record: Record, before: Value, after: Value, basis: tuple[FieldRef, ...]) -> Difference:
        """Build the difference for a whole record. `basis` has the fields that showed the old state."""
        if isinstance(record, Entry):
            change = _change(record, record.field_name(record.open_attribute()), kind.value, before, after)
            return Difference(change, record.fact_of(record.open_attribute()).kind, pair, None, basis)
        change = _change(record, record.subject, kind.value, before, after)
        return Difference(change, Kind.IDENTITY if kind is PairKind.MOVED else Kind.SPEC, pair, None, basis)

    if kind is PairKind.SAME or pair.record.quiet:
        return
    if new and kind is PairKind.ADDED:
        yield difference(new, None, new.describe(), new.relocated(old_addresses).counted_by())
    elif old and kind is PairKind.REMOVED:
        yield difference(old, old.describe(), None, ((old.ref, old.keys[0]),))
    elif old and new and kind is PairKind.MOVED:
        yield difference(new, old.ref.component, new.ref.component, ((old.ref, old.keys[0]),))
    elif old and new and kind is PairKind.REPLACED:
        name = deciding_id(old, new) if isinstance(old, Device) and isinstance(new, Device) else None
        if name:
            yield difference(new, getattr(old, name), getattr(new, name), ((old.ref, name),))
        else:
            yield difference(new, old.describe(), new.describe(), ((old.ref, old.model_id),))


def _of_fields(pair: Pair) -> Iterator[Difference]:
    """Yield a difference for each field in which the two records of a pair differ."""
    old, new, kind = pair
    if old is None or new is None or old == new:
        return
    # A device that was only renamed has not moved, so ignore the fields that only say where it is.
    renamed = old.ref != new.ref and kind is not PairKind.MOVED
    for (name, fact), before, after in zip(new.declared().items(), old.values(), new.values(), strict=True):
        if before == after or name in new.keys or (renamed and f"{new.subject} moved" in fact.follows):
            continue
        if _differ(old, new, name) and _differ(old, new, fact.name_for or name):
            change = _change(new, new.field_name(name), "changed", before, after)
            yield Difference(change, new.fact_of(name).kind, pair, new.fact_of(name), ((old.ref, name),))


def _differ(old: Record, new: Record, name: str) -> bool:
    """Return whether an attribute is known in both records, and differs by more than its tolerance."""
    before, after = getattr(old, name), getattr(new, name)
    return before is not None and after is not None and not new.fact_of(name).alike(before, after)


def _change(record: Record, field: str, kind: str, old: Value, new: Value) -> Change:
    _, component, part = record.ref
    part = "" if isinstance(record, Entry) else part  # An entry's name is in its field.
    return Change(field, kind, component or None, part or None, old, new)
