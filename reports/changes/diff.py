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
    """Return how host `b` differs from host `a`.

    Two hosts are compared by their specifications, such as models and versions. One host at two times is also
    compared by ids, such as serial numbers. `everything` adds all other fields, and the consequences of each
    difference.
    """
    a_facts = sources.for_diff(a.known.facts, b.known.facts)
    b_facts = sources.for_diff(b.known.facts, a.known.facts)
    if a.name == b.name:
        paired = pairing.over_time(a_facts, b_facts)
        main_kinds = [Kind.SPEC, Kind.IDENTITY]
    else:
        paired = pairing.between_hosts(a_facts, b_facts)
        main_kinds = [Kind.SPEC]

    def differences_in(kinds: list[Kind], consequences: bool) -> list[HostChange]:
        differences = causes.explain(paired, compare.differences(paired, kinds))
        host_changes = [HostChange(b.name, difference) for difference in differences]
        return changes.choose(host_changes, consequences=consequences)

    all_differences = differences_in(list(Kind), consequences=True)
    shown = all_differences if everything else differences_in(main_kinds, consequences=False)
    not_compared = {name for pair in paired.pairs for name in _known_on_one_side(pair)}
    return Diff(shown, len(all_differences) - len(shown), sorted(not_compared))


def _known_on_one_side(pair: Pair) -> list[str]:
    """Return the fields of two matched records that cannot be compared, since only one has a value.

    Only specifications count, and not ids or readings.
    """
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
