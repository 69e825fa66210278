"""Compare two hosts, or one host at two times."""

from dataclasses import dataclass

from collector import sources
from collector.schema import Kind
from db.changes import causes, compare, pairing
from db.changes.pairing import Pair, PairKind
from db.queries.changes import HostChange
from reports import changes
from reports.selection.state import HostState


@dataclass(frozen=True)
class Diff:
    changes: list[HostChange]
    #: How many more differences `everything` would give.
    hidden: int
    #: Fields that one side knows and the other does not, and which may therefore differ.
    not_compared: list[str]


def diff(a: HostState, b: HostState, everything: bool = False) -> Diff:
    same_host = a.name == b.name
    sides = sources.for_diff(a.known.facts, b.known.facts), sources.for_diff(b.known.facts, a.known.facts)
    paired = pairing.over_time(*sides) if same_host else pairing.between_hosts(*sides)

    def listed(kinds: list[Kind], consequences: bool) -> list[HostChange]:
        found = causes.explain(paired, compare.differences(paired, kinds))
        return changes.choose((HostChange(b.name, change) for change in found), consequences=consequences)

    every = listed(list(Kind), consequences=True)
    shown = every if everything else listed([Kind.SPEC, Kind.IDENTITY] if same_host else [Kind.SPEC], False)
    not_compared = {name for pair in paired.pairs for name in _known_on_one_side(pair)}
    return Diff(shown, len(every) - len(shown), sorted(not_compared))


def _known_on_one_side(pair: Pair) -> list[str]:
    old, new, kind = pair
    if old is None or new is None:
        record = pair.record
        is_unknown = record.quiet or kind in (PairKind.UNSEEN, PairKind.LEARNED)
        return [f"{record.open_prefix or record.subject}.*"] if is_unknown else []
    return [
        new.field_name(name)
        for name in new.declared()
        if (getattr(old, name) is None) != (getattr(new, name) is None)
        and new.fact_of(name).kind is Kind.SPEC
    ]
