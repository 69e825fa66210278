"""Decide which record of one snapshot is which of another."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import NamedTuple

from collector.facts import Cell, R, Record, Snapshot, address_order, records_of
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


class Pairing(NamedTuple):
    pairs: list[Pair]
    #: The new address of each GPU that both sides have.
    addresses: dict[str, str]


def over_time(old: Snapshot, new: Snapshot) -> Pairing:
    """Follow each GPU of one host by its serial or UUID, else by its address."""
    before, after = records_of(Gpu, old), records_of(Gpu, new)
    pairs = _take(before, after, Fate.SAME, lambda a, b: _same_address(a, b) and _same_part(a, b) is True)
    # The two dies of an MI250 may share a serial, so the UUID gets its say first.
    pairs += _take(
        before, after, Fate.MOVED, lambda a, b: bool(a.uuid and a.uuid == b.uuid and _same_part(a, b))
    )
    pairs += _take(before, after, Fate.MOVED, lambda a, b: _same_part(a, b) is True)
    pairs += _take(before, after, Fate.SAME, lambda a, b: _same_address(a, b) and _same_part(a, b) is None)
    pairs += _take(before, after, Fate.REPLACED, _same_address)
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


def _same_part(a: Gpu, b: Gpu) -> bool | None:
    """None if nothing tells: an equal device id alone does not."""
    name = deciding_id(a, b)
    if name is None or (name == "device_id" and a.device_id == b.device_id):
        return None
    return bool(getattr(a, name) == getattr(b, name))


def _same_address(a: Record, b: Record) -> bool:
    return a.ref == b.ref


def _pair_the_rest(old: Snapshot, new: Snapshot, gpus: list[Pair]) -> Pairing:
    """Pair all else, given the GPUs that both sides have. What belongs to a GPU goes where it goes."""
    forward = {a.ref.component: b.ref.component for a, b, _ in gpus if a and b}
    backward = {after: before for before, after in forward.items()}
    before = [
        record for ref, record in old.items() if not (ref.subject == "gpu" and ref.component in forward)
    ]
    after = [
        record for ref, record in new.items() if not (ref.subject == "gpu" and ref.component in backward)
    ]

    # A GPU without a partner is gone if the other side is known to be complete, or has its slot.
    removed = _certain(before, new, backward)
    added = _certain(after, old, forward)

    pairs = gpus + _pair_pci(before, after, forward)
    candidates = {record.ref: record for record in after if _may_pair(record, added)}
    for record in before:
        moved = record.relocated(forward)
        partner = candidates.pop(moved.ref, None) if _may_pair(record, removed) else None
        if partner:
            pairs.append(Pair(record, partner, Fate.SAME))
        else:
            gone = _goes_with(record, removed) or _counted(moved.counted_by(), new)
            pairs.append(Pair(record, None, Fate.REMOVED if gone else Fate.UNSEEN))
    for record in after:
        if record.ref in candidates or not _may_pair(record, added):
            came = _goes_with(record, added) or _counted(record.relocated(backward).counted_by(), old)
            pairs.append(Pair(None, record, Fate.ADDED if came else Fate.LEARNED))
    return Pairing(pairs, forward)


def _certain(records: Iterable[Record], other_side: Snapshot, taken: dict[str, str]) -> set[str]:
    return {
        gpu.pci_address
        for gpu in records
        if isinstance(gpu, Gpu) and (gpu.pci_address in taken or _counted(gpu.counted_by(), other_side))
    }


def _may_pair(record: Record, lone_gpus: set[str]) -> bool:
    return not isinstance(record, Gpu | PciDevice) and not _goes_with(record, lone_gpus)


def _goes_with(record: Record, gpus: set[str]) -> bool:
    if isinstance(record, PciDevice):
        return False  # The bus speaks for itself: a bridge can outlive its GPU.
    return not gpus.isdisjoint([record.pci_address] if isinstance(record, Gpu) else record.owners())


def _counted(counts: tuple[Cell, ...], side: Snapshot) -> bool:
    return bool(counts) and all(getattr(side.get(ref), name, None) is not None for ref, name in counts)


def _pair_pci(before: list[Record], after: list[Record], addresses: dict[str, str]) -> list[Pair]:
    """Pair devices of one type by address, then by order, as after the BIOS has renumbered a bus.

    The paired ones are taken out of both lists.
    """
    here = {record.pci_address: record for record in after if isinstance(record, PciDevice)}
    pairs, strays = [], []
    for a in before:
        if isinstance(a, PciDevice):
            b = here.get(a.pci_address)
            if b and (None in (*_type(a), *_type(b)) or _type(a) == _type(b)):
                pairs.append(Pair(a, here.pop(a.pci_address), Fate.SAME))
            else:
                strays.append(a)
    others = sorted(here.values(), key=address_order)
    strays.sort(key=address_order)

    def alike(a: PciDevice, b: PciDevice) -> bool:
        return None not in _type(a) and _type(a) == _type(b)

    def of_one_gpu(a: PciDevice, b: PciDevice) -> bool:
        return alike(a, b) and tuple(map(addresses.get, a.owners())) == b.owners()

    pairs += _take(strays, others, Fate.MOVED, of_one_gpu)
    pairs += _take(strays, others, Fate.MOVED, alike)
    pairs += _take(strays, others, Fate.REPLACED, _same_address)
    before[:] = [*(record for record in before if not isinstance(record, PciDevice)), *strays]
    after[:] = [*(record for record in after if not isinstance(record, PciDevice)), *others]
    return pairs


def _type(device: PciDevice) -> tuple[str | None, str | None]:
    return device.vendor_id, device.device_id


def _take(before: list[R], after: list[R], fate: Fate, match: Callable[[R, R], bool]) -> list[Pair]:
    """Take matching records out of both lists, in order."""
    pairs = []
    for a in list(before):
        b = next((b for b in after if match(a, b)), None)
        if b is not None:
            before.remove(a)
            after.remove(b)
            pairs.append(Pair(a, b, fate))
    return pairs
