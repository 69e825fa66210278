"""Decide which record of one snapshot is which of another."""

from collections.abc import Callable, Container
from enum import StrEnum
from typing import NamedTuple

from collector.facts import ABSENT, Cell, R, Record, Snapshot, records_of
from collector.records import Gpu, PciDevice


class Fate(StrEnum):
    SAME = "same"
    MOVED = "moved"
    REPLACED = "replaced"
    ADDED = "added"
    REMOVED = "removed"
    #: Only on the old side, or only on the new, while the other side may just have missed it.
    UNSEEN = "unseen"
    LEARNED = "learned"


class Pair(NamedTuple):
    old: Record | None
    new: Record | None
    fate: Fate

    @property
    def record(self) -> Record:
        """The new side, or the old if that is all there is."""
        record = self.new or self.old
        assert record is not None
        return record


class Pairing(NamedTuple):
    pairs: list[Pair]
    #: The new address of each GPU that both sides have.
    addresses: dict[str, str]


def over_time(old: Snapshot, new: Snapshot) -> Pairing:
    """Follow each GPU of one host by its serial or UUID, else by its address."""
    before, after = records_of(Gpu, old), records_of(Gpu, new)

    def identical(a: Gpu, b: Gpu) -> bool:
        return same_part(a, b) is True

    def same_die(a: Gpu, b: Gpu) -> bool:
        """The two dies of an MI250 may share a serial."""
        return identical(a, b) and (a.uuid == b.uuid or None in (a.uuid, b.uuid))

    def renumbered(a: Gpu, b: Gpu) -> bool:
        """Without its driver, a GPU cannot show that it is the one from another address."""
        return b.driver is ABSENT and bool(a.serial or a.uuid) and a.device_id == b.device_id

    pairs = []
    for same in (same_die, identical):
        pairs += _take(before, after, Fate.SAME, same, _same_address)
        pairs += _take(before, after, Fate.MOVED, same)
    pairs += _take(before, after, Fate.SAME, _same_address, lambda a, b: same_part(a, b) is None)
    pairs += _take(before, after, Fate.REPLACED, _same_address)
    if len(before) == len(after) and all(_counted(gpu.counted_by(), new) for gpu in before):
        pairs += _take(before, after, Fate.MOVED, renumbered)
    return _pair_the_rest(old, new, pairs)


def between_hosts(old: Snapshot, new: Snapshot) -> Pairing:
    """Pair two hosts' GPUs by address where the layouts agree, else by order."""
    before, after = records_of(Gpu, old), records_of(Gpu, new)
    pairs = []
    if len(before) != len(after):  # Shared addresses then show which one is missing.
        pairs += _take(before, after, Fate.SAME, _same_address)
    for a, b in zip(_without_spare(before, after), _without_spare(after, before), strict=True):
        pairs.append(Pair(a, b, Fate.SAME if _same_address(a, b) else Fate.MOVED))
    return _pair_the_rest(old, new, pairs)


def _without_spare(gpus: list[Gpu], others: list[Gpu]) -> list[Gpu]:
    """Leave out as many as `others` lacks, where that keeps models and NUMA nodes lined up."""
    if len(gpus) <= len(others):
        return gpus
    kept, start = [], 0
    for position, other in enumerate(others):
        choices = range(start, len(gpus) - len(others) + position + 1)
        alike = (
            i for i in choices if (gpus[i].device_id, gpus[i].numa_node) == (other.device_id, other.numa_node)
        )
        start = next(alike, start) + 1
        kept.append(gpus[start - 1])
    return kept


def deciding_id(a: Gpu, b: Gpu) -> str | None:
    """The best attribute that both have, for telling whether they are one part."""
    return next(
        (name for name in ("serial", "uuid", "device_id") if getattr(a, name) and getattr(b, name)), None
    )


def same_part(a: Gpu, b: Gpu) -> bool | None:
    """None if nothing tells: an equal device id alone does not."""
    name = deciding_id(a, b)
    if name is None or (name == "device_id" and a.device_id == b.device_id):
        return None
    return bool(getattr(a, name) == getattr(b, name))


def _same_address(a: Record, b: Record) -> bool:
    return a.ref == b.ref


def _pair_the_rest(old: Snapshot, new: Snapshot, gpus: list[Pair]) -> Pairing:
    """Pair all else, given the GPUs that both sides have."""
    forward = {a.ref.component: b.ref.component for a, b, _ in gpus if a and b}
    backward = {after: before for before, after in forward.items()}
    removed = _certainly_alone(old, forward, new, backward)
    added = _certainly_alone(new, backward, old, forward)

    # What belongs to a GPU goes where it goes.
    pairs = gpus + _pair_pci(old, new, forward)
    for record in old.values():
        if not isinstance(record, Gpu | PciDevice) and not _goes_with(record, removed):
            partner = new.get(record.relocated(forward).ref)
            if partner and not _goes_with(partner, added):
                pairs.append(Pair(record, partner, Fate.SAME))

    paired_old, paired_new = {a.ref for a, _, _ in pairs if a}, {b.ref for _, b, _ in pairs if b}
    for record in (record for ref, record in old.items() if ref not in paired_old):
        gone = _goes_with(record, removed) or _counted(record.relocated(forward).counted_by(), new)
        pairs.append(Pair(record, None, Fate.REMOVED if gone else Fate.UNSEEN))
    for record in (record for ref, record in new.items() if ref not in paired_new):
        came = _goes_with(record, added) or _counted(record.relocated(backward).counted_by(), old)
        pairs.append(Pair(None, record, Fate.ADDED if came else Fate.LEARNED))
    return Pairing(pairs, forward)


def _certainly_alone(
    side: Snapshot, paired: Container[str], other: Snapshot, taken: Container[str]
) -> set[str]:
    """The GPUs that the other side surely lacks: its list is whole, or another GPU has their slot."""
    return {
        gpu.pci_address
        for gpu in records_of(Gpu, side)
        if gpu.pci_address not in paired and (gpu.pci_address in taken or _counted(gpu.counted_by(), other))
    }


def _goes_with(record: Record, gpus: set[str]) -> bool:
    # The bus speaks for itself: a bridge can outlive its GPU.
    return not isinstance(record, PciDevice) and not gpus.isdisjoint(record.owners())


def _counted(counts: tuple[Cell, ...], side: Snapshot) -> bool:
    return bool(counts) and all(getattr(side.get(ref), name, None) is not None for ref, name in counts)


def _pair_pci(old: Snapshot, new: Snapshot, addresses: dict[str, str]) -> list[Pair]:
    """Pair devices of one type by address, then by order, as after the BIOS has renumbered a bus."""

    def alike(a: PciDevice, b: PciDevice) -> bool:
        return None not in _type(a) and _type(a) == _type(b)

    def of_one_gpu(a: PciDevice, b: PciDevice) -> bool:
        return tuple(map(addresses.get, a.owners())) == b.owners()

    pairs, before = [], []
    for a in records_of(PciDevice, old):
        b = new.get(a.ref)
        if isinstance(b, PciDevice) and (alike(a, b) or None in (*_type(a), *_type(b))):
            pairs.append(Pair(a, b, Fate.SAME))
        else:
            before.append(a)
    in_place = {pair.record.ref for pair in pairs}
    after = [b for b in records_of(PciDevice, new) if b.ref not in in_place]
    # If either side may have missed a device, its twin elsewhere is no sign that it moved.
    if before and all(_counted(before[0].counted_by(), side) for side in (old, new)):
        pairs += _take(before, after, Fate.MOVED, alike, of_one_gpu)
        pairs += _take(before, after, Fate.MOVED, alike)
    return pairs + _take(before, after, Fate.REPLACED, _same_address)


def _type(device: PciDevice) -> tuple[str | None, str | None]:
    return device.vendor_id, device.device_id


def _take(before: list[R], after: list[R], fate: Fate, *conditions: Callable[[R, R], bool]) -> list[Pair]:
    """Pair the records that meet all conditions, in order, and take them out of both lists."""
    pairs = []
    for a in list(before):
        b = next((b for b in after if all(holds(a, b) for holds in conditions)), None)
        if b is not None:
            before.remove(a)
            after.remove(b)
            pairs.append(Pair(a, b, fate))
    return pairs
