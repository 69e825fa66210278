"""Tell causes from their consequences, so that one event reads as one change."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from collector.facts import Kind
from collector.records import Gpu
from db.compare import Change, Difference
from db.pairing import Fate

#: GPUs by side and address, since one address can be two GPUs: ("old", "0000:05:00.0").
Gpus = set[tuple[str, str]]

#: The GPUs that each change concerns, by field.
Clues = dict[str, list[Gpus]]


def explain(
    differences: Sequence[Difference], earlier: Callable[[Difference], Iterable[Change]] = lambda _: ()
) -> list[Change]:
    """Each difference as a change, with its cause.

    `earlier` gives the changes that were found while a difference's field could not be read.
    """
    # A field of the whole host that is itself a consequence would hide far more than its cause does.
    everything = _clues(differences)
    clues = _clues([each for each in differences if each.change.component or not _cause(each, everything)])
    causes = [_cause(each, clues) or _cause(each, _as_clues(earlier(each))) for each in differences]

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


def _cause(difference: Difference, clues: Clues) -> str | None:
    fact, record = difference.fact, difference.pair.record
    is_gpu = isinstance(record, Gpu)
    if fact and difference.pair.fate is Fate.REPLACED and (fact.kind is Kind.IDENTITY or not is_gpu):
        return record.subject
    own = _gpus(difference)
    if not fact and not is_gpu and any(own & gpus for gpus in clues.get("gpu", ())):
        return "gpu"
    names = [*record.explained_by(), *(fact.follows if fact else ())]
    if fact and fact.counts:
        names.append(fact.counts)
    # A change of one GPU explains only its own, unless the field is the host's or counts other GPUs.
    anywhere = not record.ref.component or bool(fact and fact.counts)
    for name in names:
        if any(anywhere or name == "gpu" or not gpus or own & gpus for gpus in clues.get(name, ())):
            return name
    return None


def _gpus(difference: Difference) -> Gpus:
    old, new, _ = difference.pair
    sides = (("old", old.owners() if old else ()), ("new", new.owners() if new else ()))
    return {(side, address) for side, owners in sides for address in owners}


def _clues(differences: Iterable[Difference]) -> Clues:
    clues: Clues = defaultdict(list)
    for difference in differences:
        clues[difference.change.field].append(_gpus(difference))
    return clues


def _as_clues(changes: Iterable[Change]) -> Clues:
    clues: Clues = defaultdict(list)
    for change in (change for change in changes if change.component or not change.cause):
        of_gpu = change.component if change.field.startswith("gpu") else None
        clues[change.field].append({("old", of_gpu), ("new", of_gpu)} if of_gpu else set())
    return clues
