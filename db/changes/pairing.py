"""Decide which record of one snapshot corresponds to which record of another."""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from collector.schema import DEVICE_SUBJECTS, Device, R, Record, Ref, Snapshot, host_of, records_of
from collector.schema.records import BusEntry, PairedBy


class PairKind(StrEnum):
    SAME = "same"
    MOVED = "moved"
    REPLACED = "replaced"
    ADDED = "added"
    REMOVED = "removed"
    #: The record is only on the old side (unseen), or only on the new side (learned). The other side may
    #: simply have failed to read it.
    UNSEEN = "unseen"
    LEARNED = "learned"


class Pair(NamedTuple):
    old: Record | None
    new: Record | None
    kind: PairKind

    @property
    def record(self) -> Record:
        """The new side, or the old if that is all there is."""
        record = self.new or self.old
        assert record is not None
        return record


class Pairing(NamedTuple):
    pairs: list[Pair]
    #: The new address of each device that both sides have.
    addresses: dict[str, str]


def over_time(old: Snapshot, new: Snapshot) -> Pairing:
    """Pair two snapshots of one host. Each device is followed by its serial or other id, or by its place."""
    pairs = [
        pair
        for subject in DEVICE_SUBJECTS
        for pair in _follow(records_of(subject, old), records_of(subject, new), old, new)
    ]
    return _pair_the_rest(old, new, pairs)


def without_doubles(side: Snapshot, other: Snapshot) -> Snapshot:
    """Return `side` without the devices that have no id and may be only a second path to one in `other`."""
    doubles = []
    for subject in DEVICE_SUBJECTS:
        devices = records_of(subject, side)
        other_devices = records_of(subject, other)
        for device in devices:
            if not any(map(device.may_be_path_to, other_devices)):
                continue
            # If the other side has a part at the same address, this device is that part and is kept. The
            # exception is when that part is found elsewhere on this side.
            in_place = other.get(device.ref)
            if not isinstance(in_place, Device) or any(same_part(in_place, sibling) for sibling in devices):
                doubles.append(device)
    if not doubles:
        return side
    host = replace(host_of(side), **{device.total: None for device in doubles})
    return {ref: record for ref, record in side.items() if record not in doubles} | {host.ref: host}


def _follow(before: list[Device], after: list[Device], old: Snapshot, new: Snapshot) -> list[Pair]:
    """Pair one subject's devices over time, by the surest evidence first.

    Paired devices are taken out of `before` and `after`.
    """

    def identical(a: Device, b: Device) -> bool:
        return same_part(a, b) is True

    def may_be_same(a: Device, b: Device) -> bool:
        return same_part(a, b) is None

    def both_counted(a: Device, b: Device) -> bool:
        return a.is_counted_in(new) and b.is_counted_in(old)

    def renumbered(a: Device, b: Device) -> bool:
        alike = may_be_same(a, b) and _same_model(a, b) and both_counted(a, b)
        return alike and (not fixed or a.may_be_renumbered(b))

    fixed = _has_fixed_places(old, new)
    pairs = []
    pairs += _take(before, after, PairKind.SAME, has_same_ids, _same_address)
    pairs += _take(before, after, PairKind.MOVED, has_same_ids)
    pairs += _take(before, after, PairKind.SAME, identical, _same_address)
    pairs += _take(before, after, PairKind.MOVED, identical, lambda a, _: not a.shares_first_id)
    pairs += _take(before, after, PairKind.SAME, _same_address, may_be_same)
    pairs += _take(before, after, PairKind.MOVED, _unplaced, renumbered)
    pairs += _take(before, after, PairKind.REPLACED, _same_address)
    if not fixed:
        pairs += _take(before, after, PairKind.MOVED, renumbered)
        pairs += _take(before, after, PairKind.REPLACED, _same_model, both_counted)
    if len(before) == len(after):
        pairs += _take(before, after, PairKind.MOVED, renumbered)
        # A device that has only a name seldom gets the name of the one that it replaces.
        pairs += _take(before, after, PairKind.REPLACED, _unplaced, both_counted)
    return [pair._replace(kind=PairKind.SAME) if _is_only_renamed(pair) else pair for pair in pairs]


def between_hosts(old: Snapshot, new: Snapshot) -> Pairing:
    """Pair two hosts' devices, each subject in the way that it declares."""
    ways = {PairedBy.ORDER: _by_order, PairedBy.PLACE: _by_place, PairedBy.MODEL: _by_model}
    pairs = [
        pair._replace(kind=PairKind.SAME) if pair.old and _same_address(pair.old, pair.record) else pair
        for subject in DEVICE_SUBJECTS
        for pair in ways[subject.paired_by](records_of(subject, old), records_of(subject, new))
    ]
    return _pair_the_rest(old, new, pairs)


def _by_order(before: list[Device], after: list[Device]) -> list[Pair]:
    """Pair two hosts' devices in order of address."""
    # If one host has fewer, the addresses that both have show which one is missing.
    pairs = _take(before, after, PairKind.SAME, _same_address) if len(before) != len(after) else []
    return pairs + _take(_without_spare(before, after), _without_spare(after, before), PairKind.MOVED)


def _by_place(before: list[Device], after: list[Device]) -> list[Pair]:
    """Pair two hosts' devices by the names of their slots. If they share no such name, pair them in order."""
    return _take(before, after, PairKind.SAME, _same_address) or _take(before, after, PairKind.MOVED)


def _by_model(before: list[Device], after: list[Device]) -> list[Pair]:
    """Pair two hosts' devices of the same model, those with the same locality first."""
    pairs = []
    if Counter(device.model_key() for device in before) != Counter(device.model_key() for device in after):
        pairs += _take(before, after, PairKind.SAME, _same_model, _same_address)
    pairs += _take(before, after, PairKind.MOVED, _same_model, lambda a, b: a.locality() == b.locality())
    pairs += _take(before, after, PairKind.MOVED, _same_model)
    return pairs + _take(before, after, PairKind.SAME, _same_address)


def _without_spare(devices: list[Device], others: list[Device]) -> list[Device]:
    """Return as many of `devices` as `others` has, chosen so that models and localities line up."""
    if len(devices) <= len(others):
        return devices
    keys = [(device.model_key(), device.locality()) for device in devices]
    kept, start = [], 0
    for position, other in enumerate(others):
        choices = range(start, len(devices) - len(others) + position + 1)
        wanted_key = other.model_key(), other.locality()
        chosen = next((index for index in choices if keys[index] == wanted_key), start)
        kept.append(devices[chosen])
        start = chosen + 1
    return kept


def deciding_id(a: Device, b: Device) -> str | None:
    """Return the name of the most reliable id that two devices both have, or None."""
    return next((name for name in a.ids if getattr(a, name) and getattr(b, name)), None)


def same_part(a: Device, b: Device) -> bool | None:
    """Return whether two devices are the same physical part.

    The answer is None if that cannot be known, as for two of one model that have no id in common.
    """
    if name := deciding_id(a, b):
        return bool(getattr(a, name) == getattr(b, name))
    if None in (a.model_key(), b.model_key()) or _same_model(a, b):
        return None
    return False


def has_same_ids(a: Device, b: Device) -> bool:
    """Return whether two devices agree in every id that both have.

    This is stricter than `same_part`, since two devices on one board may share a serial.
    """
    ids = [(getattr(a, name), getattr(b, name)) for name in a.ids]
    return bool(same_part(a, b)) and all(first == second or None in (first, second) for first, second in ids)


def _same_model(a: Device, b: Device) -> bool:
    return a.model_key() is not None and a.model_key() == b.model_key()


def _is_only_renamed(pair: Pair) -> bool:
    old, new, kind = pair
    return (
        kind is PairKind.MOVED
        and isinstance(old, Device)
        and isinstance(new, Device)
        and old.is_only_renamed(new)
    )


def _unplaced(*records: Record | None) -> bool:
    """Return whether all these records are devices that have no fixed address, only a name such as sda."""
    return all(isinstance(record, Device) and not record.is_placed() for record in records)


def _same_address(a: Record, b: Record) -> bool:
    return a.ref == b.ref


def _pair_the_rest(old: Snapshot, new: Snapshot, device_pairs: list[Pair]) -> Pairing:
    """Pair all remaining records, given the pairs of the devices that both sides have."""
    new_addresses = {a.ref.component: b.ref.component for a, b, _ in device_pairs if a and b}
    old_addresses = {after: before for before, after in new_addresses.items()}
    removed = _surely_unpaired(old, new_addresses, new, old_addresses)
    added = _surely_unpaired(new, old_addresses, old, new_addresses)

    pairs = device_pairs + _pair_bus_entries(old, new, new_addresses)
    pairs += _pair_dependents(old, new, new_addresses, removed, added)
    paired_old = {pair.old.ref for pair in pairs if pair.old}
    paired_new = {pair.new.ref for pair in pairs if pair.new}
    for record, is_certain in _unpaired(old, paired_old, new, new_addresses, removed):
        pairs.append(Pair(record, None, PairKind.REMOVED if is_certain else PairKind.UNSEEN))
    for record, is_certain in _unpaired(new, paired_new, old, old_addresses, added):
        pairs.append(Pair(None, record, PairKind.ADDED if is_certain else PairKind.LEARNED))

    if not _has_fixed_places(old, new):
        pairs = list(map(_without_move, pairs))
    return Pairing(pairs, new_addresses)


def _pair_dependents(
    old: Snapshot, new: Snapshot, new_addresses: dict[str, str], removed: set[str], added: set[str]
) -> Iterator[Pair]:
    """Pair the records that are not devices. One that belongs to a device follows it to its new address."""
    has_any_moved = any(before != after for before, after in new_addresses.items())
    for record in old.values():
        if isinstance(record, Device | BusEntry) or _goes_with(record, removed):
            continue
        relocated = record.relocated(new_addresses) if has_any_moved else record
        partner = new.get(relocated.ref)
        if partner and not _goes_with(partner, added):
            yield Pair(record, partner, PairKind.SAME)


def _unpaired(
    side: Snapshot, paired: set[Ref], other: Snapshot, other_addresses: dict[str, str], lone_devices: set[str]
) -> Iterator[tuple[Record, bool]]:
    """Yield each record of one side that has no partner, and whether the other side certainly lacks it.

    `lone_devices` has the addresses of the devices that the other side certainly lacks.
    """
    for ref, record in side.items():
        if ref not in paired:
            is_of_lone_device = _goes_with(record, lone_devices)
            yield record, is_of_lone_device or record.relocated(other_addresses).is_counted_in(other)


def _without_move(pair: Pair) -> Pair:
    """Return a pair as unmoved. On a host whose addresses are not fixed, a new address means nothing."""
    return pair._replace(kind=PairKind.SAME) if pair.kind is PairKind.MOVED else pair


def _has_fixed_places(old: Snapshot, new: Snapshot) -> bool:
    return host_of(old).has_fixed_places() and host_of(new).has_fixed_places()


def _surely_unpaired(
    side: Snapshot, paired: Container[str], other: Snapshot, taken: Container[str]
) -> set[str]:
    """Return the addresses of the devices in `side` that the `other` side certainly lacks.

    That is certain if the other side has listed all its devices of that subject, or if another device has the
    address there. `paired` and `taken` have the addresses of the paired devices, on this side and on the
    other.
    """
    return {
        ref.component
        for ref, record in side.items()
        if isinstance(record, Device)
        and ref.component not in paired
        and (ref.component in taken or record.is_counted_in(other))
    }


def _goes_with(record: Record, devices: set[str]) -> bool:
    """Return whether a record belongs to a device at one of these addresses."""
    return bool(devices) and not isinstance(record, BusEntry) and not devices.isdisjoint(record.owners())


def _pair_bus_entries(old: Snapshot, new: Snapshot, addresses: dict[str, str]) -> list[Pair]:
    """Pair entries of one type by address, then by order, as after a bus has been renumbered."""

    def alike(a: BusEntry, b: BusEntry) -> bool:
        return None not in a.type_key() and a.type_key() == b.type_key()

    def same_owner(a: BusEntry, b: BusEntry) -> bool:
        return tuple(map(addresses.get, a.owners())) == b.owners()

    pairs, before = [], []
    for a in records_of(BusEntry, old):
        b = new.get(a.ref)
        if isinstance(b, BusEntry) and (alike(a, b) or None in (*a.type_key(), *b.type_key())):
            pairs.append(Pair(a, b, PairKind.SAME))
        else:
            before.append(a)
    in_place = {pair.record.ref for pair in pairs}
    after = [b for b in records_of(BusEntry, new) if b.ref not in in_place]
    # If either side may have missed a device, its twin elsewhere is no sign that it moved.
    if before and all(before[0].is_counted_in(side) for side in (old, new)):
        pairs += _take(before, after, PairKind.MOVED, alike, same_owner)
        pairs += _take(before, after, PairKind.MOVED, alike)
    return pairs + _take(before, after, PairKind.REPLACED, _same_address)


def _take(before: list[R], after: list[R], kind: PairKind, *conditions: Callable[[R, R], bool]) -> list[Pair]:
    """Pair the records that meet all conditions, in order, and take them out of both lists."""
    pairs = []
    for a in list(before):
        b = next((b for b in after if all(holds(a, b) for holds in conditions)), None)
        if b is not None:
            before.remove(a)
            after.remove(b)
            pairs.append(Pair(a, b, kind))
    return pairs
