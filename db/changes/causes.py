"""Tell causes from their consequences, so that one event reads as one change, and hides no other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from collector.schema.declarations import Device, Kind, Rank
from collector.schema.subjects import CARDS, GPUS_CAME_OR_WENT, HIVES, SWEEPING, gpus_among
from db.changes.compare import Change, Difference
from db.changes.pairing import Pair, Pairing, PairKind

#: Devices by side and address, since one address can be two of them: ("old", "0000:05:00.0").
Devices = set[tuple[str, str]]

#: The devices that each change concerns, by field. None at all stands for the whole host.
Clues = dict[str, list[Devices]]

#: If no more than this share of its like changed as it did, a record is the odd one out.
ODD_SHARE = 0.25

#: These bear on other devices too.
FAR_REACHING = {"gpu", *GPUS_CAME_OR_WENT, "nvswitch", "dimm added", "dimm removed", "dimm.size_bytes"}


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

    # What is itself a consequence explains nothing, or it would hide more than its cause does.
    everything = _clues(differences)
    clues = _clues(each for each in differences if not _cause(each, everything, pairs))
    causes = [
        _cause(each, clues, pairs) or _cause(each, _past_clues(earlier(each)), pairs) for each in differences
    ]

    # A count says no more than the rows that came or went, and so shares their cause.
    of_rows = defaultdict(set)
    for difference, cause in zip(differences, causes, strict=True):
        of_rows[difference.change.field].add(cause or difference.change.field)
    changes = []
    for difference, cause in zip(differences, causes, strict=True):
        counted = difference.fact.counts if difference.fact else None
        if counted and of_rows[counted]:
            cause = counted if counted in of_rows[counted] else min(of_rows[counted])
        changes.append(replace(difference.change, cause=cause))
    return changes


def _cause(difference: Difference, clues: Clues, pairs: dict[str, list[Pair]]) -> str | None:
    fact, record = difference.fact, difference.pair.record
    is_device = isinstance(record, Device)
    if fact and difference.pair.kind is PairKind.REPLACED and (fact.kind is Kind.IDENTITY or not is_device):
        return record.subject
    own = _devices(difference.pair)
    for card in CARDS if not fact and not is_device else ():
        if any(own & devices for devices in clues.get(card, ())):
            return card
    # That a device has stopped working is never a mere detail.
    names = [] if fact and fact.rank is Rank.DEVICE else [*record.explained_by()]
    names += [*fact.follows, *filter(None, [fact.counts])] if fact else []
    # A change of one device explains only its own, unless the field is the host's or counts others.
    anywhere = not record.ref.component or bool(fact and fact.counts)
    for name in names:
        if not any(
            anywhere or name in FAR_REACHING or _reaches(devices, own) for devices in clues.get(name, ())
        ):
            continue
        if name in SWEEPING and _is_odd_one_out(difference, clues[name], pairs[record.subject]):
            continue
        if name == HIVES and len(record.owners()) == 2 and not _crosses_hives(own, pairs["gpu"]):
            continue
        return name.partition(" ")[0]
    return None


def _reaches(cause: Devices, own: Devices) -> bool:
    return not cause or bool(cause & own)


def _is_odd_one_out(difference: Difference, cause: list[Devices], pairs: list[Pair]) -> bool:
    """A new kernel or mode changes like records alike. One link that slows down meanwhile is a fault."""
    fact, old, change = difference.fact, difference.pair.old, difference.change
    if fact is None or fact.kind is not Kind.SPEC:
        return False
    became = [
        getattr(pair.new, fact.attribute)
        for pair in pairs
        if pair.old
        and pair.new
        and fact.alike(getattr(pair.old, fact.attribute), change.old)
        and getattr(pair.old, "type", None) == getattr(old, "type", None)
        and any(_reaches(devices, _devices(pair)) for devices in cause)
    ]
    return bool(became) and sum(fact.alike(value, change.new) for value in became) <= ODD_SHARE * len(became)


def _crosses_hives(ends: Devices, gpus: list[Pair]) -> bool:
    """Whether a link's two GPUs are in different hives, before or after."""
    linked = [pair for pair in gpus if _devices(pair) & ends]
    return any(len({getattr(pair[side], "hive", None) for pair in linked}) > 1 for side in (0, 1))


def _devices(pair: Pair) -> Devices:
    old, new, _ = pair
    sides = (("old", old.owners() if old else ()), ("new", new.owners() if new else ()))
    return {(side, address) for side, owners in sides for address in owners}


def _clues(differences: Iterable[Difference]) -> Clues:
    clues: Clues = defaultdict(list)
    for difference in differences:
        for name in _names(difference.change):
            clues[name].append(_devices(difference.pair))
    return clues


def _past_clues(changes: Iterable[Change]) -> Clues:
    clues: Clues = defaultdict(list)
    for change in (change for change in changes if not change.cause):
        owners = gpus_among(change.component) if change.component else ()
        for name in _names(change):
            clues[name].append({(side, address) for side in ("old", "new") for address in owners})
    return clues


def _names(change: Change) -> tuple[str, str]:
    return change.field, f"{change.field} {change.kind}"
