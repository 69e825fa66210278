"""Separate causes from their consequences, so that one event gives one change, and hides no other."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import product

from collector.schema import DEVICE_SUBJECTS, Device, Kind
from collector.schema.causes import FIELD_GRAPH, Symptom, explains, field_of
from collector.schema.records import pci_addresses
from db.changes.compare import Change, Difference
from db.changes.pairing import Pair, Pairing, PairKind

#: Devices, each as its side and its address: ("old", "0000:05:00.0"). The side is needed, since another
#: device may have the same address on the other side.
Devices = frozenset[Hashable]

#: The changes that may be causes, by each of their names.
Candidates = dict[str, list[Symptom]]
#: A record is the odd one out if at most this share of similar records changed in the same way.
ODD_SHARE = 0.25


def explain(
    pairing: Pairing,
    differences: Sequence[Difference],
    earlier: Callable[[Difference], Iterable[Change]] = lambda _: (),
) -> list[Change]:
    """Return each difference between two snapshots as a change, marked with the change that caused it.

    For example, the ports of a NIC disappear because the NIC was removed. `earlier` is for a field that could
    not be read for some time: it returns the changes found in that time, which may be causes too.
    """
    pairs = defaultdict(list)
    for pair in pairing.pairs:
        pairs[pair.record.subject].append(pair)

    # A consequence may not be the cause of anything else, or it would hide more than its own cause does.
    all_candidates = _candidates(differences)
    without_cause = [
        difference for difference in differences if not _cause(difference, all_candidates, pairs)
    ]
    candidates = _candidates(without_cause)
    causes = []
    for difference in differences:
        cause = _cause(difference, candidates, pairs)
        causes.append(cause or _cause(difference, _past_candidates(earlier(difference)), pairs))

    # A changed count adds nothing to the records that came or went, so it gets their cause.
    causes_by_field = defaultdict(set)
    for difference, cause in zip(differences, causes, strict=True):
        causes_by_field[difference.change.field].add(cause or difference.change.field)
    changes = []
    for difference, cause in zip(differences, causes, strict=True):
        counted = difference.fact.counts if difference.fact else None
        if counted and causes_by_field[counted]:
            cause = counted if counted in causes_by_field[counted] else min(causes_by_field[counted])
        changes.append(replace(difference.change, cause=cause))
    return changes


def _cause(difference: Difference, candidates: Candidates, pairs: dict[str, list[Pair]]) -> str | None:
    """Return the name of the field or kind of record whose change caused this difference, or None.

    The schema lists the possible causes of each field. The first one that is among `candidates`, the changes
    that did happen, and that applies to the same device, is returned. `pairs` has the host's old and new
    records, by kind of record.
    """
    fact, record = difference.fact, difference.pair.record
    is_device = isinstance(record, Device)
    if fact and difference.pair.kind is PairKind.REPLACED and (fact.kind is Kind.IDENTITY or not is_device):
        return record.subject
    devices = _devices(difference.pair)
    if not fact and not is_device and (owner := _owner_that_came_or_went(devices, candidates)):
        return owner

    counted = (fact.counts,) if fact and fact.counts else ()
    names = (*record.causes(fact), *counted)
    places: Devices = frozenset()  # A field of the host, or a count, can follow from any device.
    if record.ref.component and not counted:
        places = devices or frozenset([record.ref])
    effect = Symptom(causes=FIELD_GRAPH.check(record.subject, names), places=places)
    for name in names:
        if not any(name in explains(cause, effect) for cause in candidates.get(name, ())):
            continue
        if name in FIELD_GRAPH.sweeping and _is_odd_one_out(difference, candidates[name], pairs):
            continue
        is_link = len(record.owners()) == 2
        if name in FIELD_GRAPH.separates and is_link and not _ends_differ(devices, name, pairs):
            continue
        return field_of(name)
    return None


def _owner_that_came_or_went(devices: Devices, candidates: Candidates) -> str | None:
    """If one of `devices` was added or removed, return its kind, such as "nic". Otherwise return None.

    This gives the cause for a record that comes and goes with its device, such as a NIC's port. `candidates`
    has the changes that happened.
    """
    for device in DEVICE_SUBJECTS:
        if any(devices & cause.places for cause in candidates.get(device.subject, ())):
            return device.subject
    return None


def _is_odd_one_out(difference: Difference, causes: list[Symptom], pairs: dict[str, list[Pair]]) -> bool:
    """Return whether only a few of the similar records got the same new value as this one.

    Some causes, such as a new driver, change a field on all similar devices in the same way. If only one GPU
    of eight has the new value, then such a cause does not explain the change.
    """
    fact, old, change = difference.fact, difference.pair.old, difference.change
    if fact is None or old is None or fact.kind is not Kind.SPEC:
        return False
    new_values = []
    for pair in pairs[old.subject]:
        if not pair.old or not pair.new or pair.old.variant() != old.variant():
            continue
        if not fact.alike(getattr(pair.old, fact.attribute), change.old):
            continue
        if any(not cause.places or cause.places & _devices(pair) for cause in causes):
            new_values.append(getattr(pair.new, fact.attribute))
    alike_count = sum(fact.alike(value, change.new) for value in new_values)
    return bool(new_values) and alike_count <= ODD_SHARE * len(new_values)


def _ends_differ(ends: Devices, cause: str, pairs: dict[str, list[Pair]]) -> bool:
    """Return whether the two devices of a link differ in the field `cause`, before or after the change.

    Devices that differ in such a field cannot be linked, so only then does the field explain a change of the
    link. `ends` has the addresses of the two devices.
    """
    _, subject, fact = FIELD_GRAPH.separates[cause]
    linked = [pair for pair in pairs[subject.subject] if _devices(pair) & ends]
    old_values = {getattr(pair.old, fact.attribute, None) for pair in linked}
    new_values = {getattr(pair.new, fact.attribute, None) for pair in linked}
    return len(old_values) > 1 or len(new_values) > 1


def _devices(pair: Pair) -> Devices:
    """Return the addresses of the devices that a record belongs to, in the old and in the new snapshot.

    An example is {("old", "0000:05:00.0"), ("new", "0000:06:00.0")}.
    """
    old, new, _ = pair
    sides = (("old", old.owners() if old else ()), ("new", new.owners() if new else ()))
    return frozenset((side, address) for side, owners in sides for address in owners)


def _candidates(differences: Iterable[Difference]) -> Candidates:
    return _by_name(_symptom(difference.change, _devices(difference.pair)) for difference in differences)


def _past_candidates(changes: Iterable[Change]) -> Candidates:
    """Return the earlier changes that may be causes. Those that have a cause themselves are left out."""
    symptoms = []
    for change in changes:
        if not change.cause:
            owners = pci_addresses(change.component) if change.component else ()
            symptoms.append(_symptom(change, frozenset(product(("old", "new"), owners))))
    return _by_name(symptoms)


def _symptom(change: Change, devices: Devices) -> Symptom:
    names = frozenset([change.field, f"{change.field} {change.kind}"])
    return Symptom(names, names & FIELD_GRAPH.host_wide, places=devices)


def _by_name(symptoms: Iterable[Symptom]) -> Candidates:
    """Index changes by each of their names, such as "gpu" and "gpu removed", to look up possible causes."""
    candidates: Candidates = defaultdict(list)
    for symptom in symptoms:
        for name in symptom.names:
            candidates[name].append(symptom)
    return candidates
