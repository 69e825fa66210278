"""Turn paired records into differences, and tell causes from their consequences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from collector.facts import Cell, Fact, Kind, Record, Value
from collector.records import Gpu
from db.pairing import Fate, Pair, Pairing, deciding_id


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
    nature: Kind
    pair: Pair
    fact: Fact | None
    #: What vouches for the old side: the change came after these were last read.
    basis: tuple[Cell, ...]


def differences(pairing: Pairing, kinds: Iterable[Kind]) -> list[Difference]:
    """What differs among fields of these kinds. What either side does not know never differs."""
    wanted = set(kinds)
    backward = {after: before for before, after in pairing.addresses.items()}
    found = [
        difference
        for pair in pairing.pairs
        for difference in (*_of_device(pair, backward), *_of_fields(pair))
        if difference.nature in wanted
    ]
    by_field = defaultdict(list)
    for difference in found:
        by_field[difference.change.field].append(difference)
    return [
        difference._replace(change=replace(difference.change, cause=_cause(difference, by_field)))
        for difference in found
    ]


def _of_device(pair: Pair, backward: dict[str, str]) -> Iterator[Difference]:
    old, new, fate = pair

    def difference(record: Record, before: Value, after: Value, basis: tuple[Cell, ...]) -> Difference:
        change = _change(record, record.subject, fate.value, before, after)
        return Difference(change, Kind.IDENTITY if fate is Fate.MOVED else Kind.SPEC, pair, None, basis)

    if new and fate is Fate.ADDED:
        yield difference(new, None, new.describe(), new.relocated(backward).counted_by())
    elif old and fate is Fate.REMOVED:
        yield difference(old, old.describe(), None, ((old.ref, old.keys[0]),))
    elif old and new and fate is Fate.MOVED:
        yield difference(new, old.ref.component, new.ref.component, ((old.ref, old.keys[0]),))
    elif old and new and fate is Fate.REPLACED:
        name = deciding_id(old, new) if isinstance(old, Gpu) and isinstance(new, Gpu) else None
        if name in ("serial", "uuid"):
            yield difference(new, getattr(old, name), getattr(new, name), ((old.ref, name),))
        else:
            yield difference(new, old.describe(), new.describe(), ((old.ref, "device_id"),))


def _of_fields(pair: Pair) -> Iterator[Difference]:
    old, new, _ = pair
    if old is None or new is None or old == new:
        return
    for name, fact in new.declared().items():
        compared = fact.name_for or name
        if name not in new.keys and _differ(old, new, name) and _differ(old, new, compared):
            change = _change(new, new.field_name(name), "changed", getattr(old, name), getattr(new, name))
            yield Difference(change, fact.kind, pair, fact, ((old.ref, name),))


def _differ(old: Record, new: Record, name: str) -> bool:
    before, after = getattr(old, name), getattr(new, name)
    return before is not None and after is not None and not new.declared()[name].alike(before, after)


def _change(record: Record, field: str, kind: str, old: Value, new: Value) -> Change:
    return Change(field, kind, record.ref.component or None, record.ref.part or None, old, new)


def _cause(difference: Difference, by_field: dict[str, list[Difference]]) -> str | None:
    pair, fact = difference.pair, difference.fact
    record = pair.new or pair.old
    assert record is not None
    if fact and fact.counts:
        return _cause_of_count(fact.counts, fact.follows, by_field)
    if fact and pair.fate is Fate.REPLACED and (fact.kind is Kind.IDENTITY or not isinstance(record, Gpu)):
        return record.subject
    gpus = _gpus(pair)
    if (
        not fact
        and not isinstance(record, Gpu)
        and any(gpus & _gpus(other.pair) for other in by_field["gpu"])
    ):
        return "gpu"
    for name in (*record.follows(), *(fact.follows if fact else ())):
        for other in by_field[name]:
            # A field of one GPU explains only what is that GPU's, or the host's as a whole.
            other_gpus = _gpus(other.pair)
            if not (other.fact and other_gpus and record.ref.component) or gpus & other_gpus:
                return name
    return None


def _cause_of_count(
    subject: str, follows: tuple[str, ...], by_field: dict[str, list[Difference]]
) -> str | None:
    """What came or went says it all. A count can also move because some rows can no longer be seen."""
    causes = {_cause(difference, by_field) or subject for difference in by_field[subject]}
    if causes:
        return subject if subject in causes else min(causes)
    return next((name for name in follows if by_field[name]), None)


def _gpus(pair: Pair) -> set[tuple[str, str]]:
    """The GPUs that a pair is or belongs to, by side: one address may be two GPUs."""
    return {
        (side, address)
        for side, record in (("old", pair.old), ("new", pair.new))
        if record is not None
        for address in ([record.pci_address] if isinstance(record, Gpu) else record.owners())
    }
