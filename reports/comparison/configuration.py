"""Most hosts of a fleet are alike, so a report can work once for each distinct configuration."""

from collections.abc import Callable, Hashable
from functools import cache
from operator import attrgetter
from typing import Any

from collector.schema import ABSENT, Entry, Kind, Record, Snapshot, Value

#: Sizes that move a little with each boot count as equal within a step of this many bytes.
STEP = 16 << 20
Getter = Callable[[Record], tuple[Any, ...]]


class Configurations:
    """Tells apart the configurations of hosts that are loaded at the same time."""

    def __init__(self) -> None:
        #: By the identity of a record, which hosts share: the number of its shape, and its ids.
        self._records: dict[int, tuple[int, tuple[Value, ...]]] = {}
        self._shapes: dict[Hashable, int] = {}

    def of(self, facts: Snapshot) -> Hashable:
        """Equal for hosts that differ only in ids, if the same ones are unknown, or alike as in a hive."""
        known, numbers = self._records, dict[Value, int]({None: 0, ABSENT: 1})
        parts = sorted([known.get(id(record)) or self._add(record) for record in facts.values()])
        ids = [numbers.setdefault(each, len(numbers)) for _, own in parts if own for each in own]
        return tuple([shape for shape, _ in parts]), tuple(ids)

    def _add(self, record: Record) -> tuple[int, tuple[Value, ...]]:
        is_own = isinstance(record, Entry) and record.fact_of(record.open_attribute()).kind is not Kind.SPEC
        subject: Any = type(record)
        exact, sizes, ids = _getters(subject, is_own)
        shape = exact(record), *(size and size // STEP for size in sizes(record))
        self._records[id(record)] = found = self._shapes.setdefault(shape, len(self._shapes)), ids(record)
        return found


@cache
def _getters(subject: type[Record], is_own_value: bool) -> tuple[Getter, Getter, Getter]:
    ids = (subject.open_attribute(),) if is_own_value else subject.own_ids()
    sizes = [name for name, fact in subject.declared().items() if fact.tolerance and fact.unit == "bytes"]
    exact = [name for name in subject.declared() if name not in (*ids, *sizes)]
    return attrgetter("subject", *exact), _getter(*sizes), _getter(*ids)


def _getter(*names: str) -> Getter:
    return (
        attrgetter(*names) if names[1:] else lambda record: tuple([getattr(record, name) for name in names])
    )
