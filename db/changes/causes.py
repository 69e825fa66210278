"""Tell causes from their consequences, so that one event reads as one change and hides no other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from collector.schema import DEVICE_SUBJECTS, Device, Kind
from collector.schema.causes import HOST_WIDE, SEPARATES, SWEEPING, field_of
from collector.schema.records import pci_addresses
from db.changes.compare import Change, Difference
from db.changes.pairing import Pair, Pairing, PairKind

#: Devices by side and address, since each side may have another one there: ("old", "0000:05:00.0").
Devices = set[tuple[str, str]]

#: For each cause that has happened, the devices of each such change. An empty set is the whole host.
Candidates = dict[str, list[Devices]]
#: If no more than this share of similar records changed as it did, a record is the odd one out.
ODD_SHARE = 0.25


def explain(
    pairing: Pairing,
    differences: Sequence[Difference],
    earlier: Callable[[Difference], Iterable[Change]] = lambda _: (),
) -> list[Change]:
    """Each difference as a change, with its cause.

    `earlier` gives the changes that were found while a difference's field could not be read.
    """
    pairs = defaultdict(list)
    for pair in pairing.pairs:
        pairs[pair.record.subject].append(pair)

    # A consequence is no cause of anything else, since it would then hide more than its own cause does.
    everything = _candidates(differences)
    candidates = _candidates(each for each in differences if not _cause(each, everything, pairs))
    causes = [
        _cause(each, candidates, pairs) or _cause(each, _past_candidates(earlier(each)), pairs)
        for each in differences
    ]

    # A count says no more than the records that came or went, and so shares their cause.
    of_records = defaultdict(set)
    for difference, cause in zip(differences, causes, strict=True):
        of_records[difference.change.field].add(cause or difference.change.field)
    changes = []
    for difference, cause in zip(differences, causes, strict=True):
        counted = difference.fact.counts if difference.fact else None
        if counted and of_records[counted]:
            cause = counted if counted in of_records[counted] else min(of_records[counted])
        changes.append(replace(difference.change, cause=cause))
    return changes


def _cause(difference: Difference, candidates: Candidates, pairs: dict[str, list[Pair]]) -> str | None:
    fact, record = difference.fact, difference.pair.record
    is_device = isinstance(record, Device)
    if fact and difference.pair.kind is PairKind.REPLACED and (fact.kind is Kind.IDENTITY or not is_device):
        return record.subject
    own = _devices(difference.pair)
    for device in DEVICE_SUBJECTS if not fact and not is_device else ():
        if any(own & devices for devices in candidates.get(device.subject, ())):
            return device.subject

    counted = [fact.counts] if fact and fact.counts else []
    # A change of one device explains only its own, unless the field is the host's or counts others.
    anywhere = not record.ref.component or bool(counted)
    for name in (*record.causes(fact), *counted):
        if not any(
            anywhere or name in HOST_WIDE or _reaches(devices, own) for devices in candidates.get(name, ())
        ):
            continue
        if name in SWEEPING and _is_odd_one_out(difference, candidates[name], pairs[record.subject]):
            continue
        if name in SEPARATES and len(record.owners()) == 2 and not _ends_differ(own, name, pairs):
            continue
        return field_of(name)
    return None


def _reaches(cause: Devices, own: Devices) -> bool:
    return not cause or bool(cause & own)


def _is_odd_one_out(difference: Difference, cause: list[Devices], pairs: list[Pair]) -> bool:
    """A sweeping cause changes similar records alike. If only a few of them changed so, that is a fault."""
    fact, old, change = difference.fact, difference.pair.old, difference.change
    if fact is None or old is None or fact.kind is not Kind.SPEC:
        return False
    became = [
        getattr(pair.new, fact.attribute)
        for pair in pairs
        if pair.old
        and pair.new
        and fact.alike(getattr(pair.old, fact.attribute), change.old)
        and pair.old.variant() == old.variant()
        and any(_reaches(devices, _devices(pair)) for devices in cause)
    ]
    return bool(became) and sum(fact.alike(value, change.new) for value in became) <= ODD_SHARE * len(became)


def _ends_differ(ends: Devices, cause: str, pairs: dict[str, list[Pair]]) -> bool:
    """Whether a link's two devices differ, before or after, in the field that a cause separates them by."""
    _, subject, fact = SEPARATES[cause]
    linked = [pair for pair in pairs[subject.subject] if _devices(pair) & ends]
    return any(len({getattr(pair[side], fact.attribute, None) for pair in linked}) > 1 for side in (0, 1))


def _devices(pair: Pair) -> Devices:
    old, new, _ = pair
    sides = (("old", old.owners() if old else ()), ("new", new.owners() if new else ()))
    return {(side, address) for side, owners in sides for address in owners}


def _candidates(differences: Iterable[Difference]) -> Candidates:
    candidates: Candidates = defaultdict(list)
    for difference in differences:
        for name in _names(difference.change):
            candidates[name].append(_devices(difference.pair))
    return candidates


def _past_candidates(changes: Iterable[Change]) -> Candidates:
    candidates: Candidates = defaultdict(list)
    for change in (change for change in changes if not change.cause):
        owners = pci_addresses(change.component) if change.component else ()
        for name in _names(change):
            candidates[name].append({(side, address) for side in ("old", "new") for address in owners})
    return candidates


def _names(change: Change) -> tuple[str, str]:
    return change.field, f"{change.field} {change.kind}"
