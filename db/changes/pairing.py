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
    """Match the records of a host's old snapshot with those of its new one.

    A device is recognised by its serial or another id, or else by its address or slot.
    """
    pairs = [
        pair
        for subject in DEVICE_SUBJECTS
        for pair in _follow(records_of(subject, old), records_of(subject, new), old, new)
    ]
    return _pair_the_rest(old, new, pairs)


def without_doubles(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    """Return a snapshot without the devices that may be duplicates of a device in `other`.

    A disk that is reached by two paths can be listed twice, once without its id. That copy must not look like
    a disk that was added or removed. If a device is left out, the host's count of such devices becomes
    unknown.
    """
    duplicates = []
    for subject in DEVICE_SUBJECTS:
        devices = records_of(subject, snapshot)
        other_devices = records_of(subject, other)
        for device in devices:
            if not any(map(device.may_be_path_to, other_devices)):
                continue
            # If `other` has a part at the same address, this device is that part and is kept. The exception
            # is when that part is found at another address in `snapshot`.
            at_same_address = other.get(device.ref)
            if not isinstance(at_same_address, Device) or any(
                same_part(at_same_address, sibling) for sibling in devices
            ):
                duplicates.append(device)
    if not duplicates:
        return snapshot
    host = replace(host_of(snapshot), **{device.total: None for device in duplicates})
    return {ref: record for ref, record in snapshot.items() if record not in duplicates} | {host.ref: host}


def _follow(before: list[Device], after: list[Device], old: Snapshot, new: Snapshot) -> list[Pair]:
    """Match a host's old and new devices of one kind, such as GPUs, as the same, moved or replaced.

    The surest matches are made first: by ids such as serials, then by address, then by model. Matched devices
    are taken out of the lists `before` and `after`.
    """

    def identical(a: Device, b: Device) -> bool:
        return same_part(a, b) is True

    def may_be_same(a: Device, b: Device) -> bool:
        return same_part(a, b) is None

    def both_counted(a: Device, b: Device) -> bool:
        return a.is_counted_in(new) and b.is_counted_in(old)

    def renumbered(a: Device, b: Device) -> bool:
        alike = may_be_same(a, b) and _same_model(a, b) and both_counted(a, b)
        return alike and (not has_fixed_addresses or a.may_be_renumbered(b))

    has_fixed_addresses = _has_fixed_places(old, new)
    pairs = []
    pairs += _take(before, after, PairKind.SAME, has_same_ids, _same_address)
    pairs += _take(before, after, PairKind.MOVED, has_same_ids)
    pairs += _take(before, after, PairKind.SAME, identical, _same_address)
    pairs += _take(before, after, PairKind.MOVED, identical, lambda a, _: not a.shares_first_id)
    pairs += _take(before, after, PairKind.SAME, _same_address, may_be_same)
    pairs += _take(before, after, PairKind.MOVED, _unplaced, renumbered)
    pairs += _take(before, after, PairKind.REPLACED, _same_address)
    if not has_fixed_addresses:
        pairs += _take(before, after, PairKind.MOVED, renumbered)
        pairs += _take(before, after, PairKind.REPLACED, _same_model, both_counted)
    if len(before) == len(after):
        pairs += _take(before, after, PairKind.MOVED, renumbered)
        # A device that has only a name seldom gets the name of the one that it replaces.
        pairs += _take(before, after, PairKind.REPLACED, _unplaced, both_counted)
    return [pair._replace(kind=PairKind.SAME) if _is_only_renamed(pair) else pair for pair in pairs]


def between_hosts(old: Snapshot, new: Snapshot) -> Pairing:
    """Match the records of two different hosts, so that they can be compared.

    Each kind of device says in `paired_by` how it is matched: in order of address, by slot, or by model.
    """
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
    """Pair two hosts' devices of the same model.

    Devices that are attached in the same way, such as to the same NUMA node, are paired first.
    """
    pairs = []
    if Counter(device.model_key() for device in before) != Counter(device.model_key() for device in after):
        pairs += _take(before, after, PairKind.SAME, _same_model, _same_address)
    pairs += _take(before, after, PairKind.MOVED, _same_model, lambda a, b: a.locality() == b.locality())
    pairs += _take(before, after, PairKind.MOVED, _same_model)
    return pairs + _take(before, after, PairKind.SAME, _same_address)


def _without_spare(devices: list[Device], others: list[Device]) -> list[Device]:
    """Shorten `devices` to the length of `others`, so that the two lists can be paired in order.

    Where possible, each kept device has the same model and locality (such as the NUMA node) as its partner.
    """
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
    """Return whether a device that seems to have moved only got a new name, as from sda to sdb."""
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
    """Complete the matching of two snapshots, once their devices are matched in `device_pairs`.

    This matches the other records, such as ports and packages. A record without a partner is marked as added
    or removed if that is certain, and as learned or unseen if one snapshot may have failed to read it.
    """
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
    snapshot: Snapshot,
    paired: set[Ref],
    other: Snapshot,
    other_addresses: dict[str, str],
    lone_devices: set[str],
) -> Iterator[tuple[Record, bool]]:
    """Yield each record of `snapshot` that has no partner, and whether `other` certainly lacks it.

    It is not certain if `other` may only have failed to read the record. `other_addresses` gives each
    device's address in `other`. `lone_devices` has the addresses of the devices that `other` certainly lacks.
    """
    for ref, record in snapshot.items():
        if ref not in paired:
            is_of_lone_device = _goes_with(record, lone_devices)
            yield record, is_of_lone_device or record.relocated(other_addresses).is_counted_in(other)


def _without_move(pair: Pair) -> Pair:
    """Return a pair as unmoved. On a host whose addresses are not fixed, a new address means nothing."""
    return pair._replace(kind=PairKind.SAME) if pair.kind is PairKind.MOVED else pair


def _has_fixed_places(old: Snapshot, new: Snapshot) -> bool:
    return host_of(old).has_fixed_places() and host_of(new).has_fixed_places()


def _surely_unpaired(
    snapshot: Snapshot, paired_here: Container[str], other: Snapshot, paired_in_other: Container[str]
) -> set[str]:
    """Return the addresses of the devices that are in `snapshot` and are certainly not in `other`.

    That is certain if `other` has a complete list of that kind of device, or has a different device at the
    address. `paired_here` and `paired_in_other` have the addresses of the devices that were matched.
    """
    return {
        ref.component
        for ref, record in snapshot.items()
        if isinstance(record, Device)
        and ref.component not in paired_here
        and (ref.component in paired_in_other or record.is_counted_in(other))
    }


def _goes_with(record: Record, devices: set[str]) -> bool:
    """Return whether a record belongs to a device at one of these addresses."""
    return bool(devices) and not isinstance(record, BusEntry) and not devices.isdisjoint(record.owners())


def _pair_bus_entries(old: Snapshot, new: Snapshot, addresses: dict[str, str]) -> list[Pair]:
    """Match the entries of two snapshots' lists of PCI devices.

    Entries of the same type are matched by address first, and then in order, since a PCI bus can be
    renumbered. `addresses` gives the new address of each GPU, NIC or other device that is matched already.
    """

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
    # If either snapshot may have missed a device, an equal one at another address does not show that it
    # moved.
    if before and all(before[0].is_counted_in(side) for side in (old, new)):
        pairs += _take(before, after, PairKind.MOVED, alike, same_owner)
        pairs += _take(before, after, PairKind.MOVED, alike)
    return pairs + _take(before, after, PairKind.REPLACED, _same_address)


def _take(before: list[R], after: list[R], kind: PairKind, *conditions: Callable[[R, R], bool]) -> list[Pair]:
    """Pair the records that meet all conditions, in order, and take them out of both lists."""
    pairs = []
    for a in list(before):
        b = next((b for b in after if all(condition(a, b) for condition in conditions)), None)
        if b is not None:
            before.remove(a)
            after.remove(b)
            pairs.append(Pair(a, b, kind))
    return pairs
