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
    """Gives equal keys to hosts with the same configuration. All hosts must stay loaded while it is used."""

    def __init__(self) -> None:
        #: By `id(record)`: the number of the record's shape, and its ids. Hosts share equal records, so most
        #: are worked out only once.
        self._records: dict[int, tuple[int, tuple[Value, ...]]] = {}
        self._shapes: dict[Hashable, int] = {}

    def of(self, facts: Snapshot) -> Hashable:
        """Return a key that is equal for hosts that differ only in the values of their ids.

        The ids must follow the same pattern on both hosts. The same ones must be unknown, and the same ones
        must be equal to each other, as the hive ids of linked GPUs are.
        """
        cached = self._records
        records = sorted([cached.get(id(record)) or self._add(record) for record in facts.values()])
        id_numbers: dict[Value, int] = {None: 0, ABSENT: 1}
        id_pattern = []
        for _, record_ids in records:
            for value in record_ids:
                id_pattern.append(id_numbers.setdefault(value, len(id_numbers)))
        return tuple([shape for shape, _ in records]), tuple(id_pattern)

    def _add(self, record: Record) -> tuple[int, tuple[Value, ...]]:
        """Split a record into its ids, such as a serial number, and all its other values (its "shape").

        Cache and return a number that is equal for equal shapes, and the ids.
        """
        value_is_an_id = (
            isinstance(record, Entry) and record.fact_of(record.open_attribute()).kind is not Kind.SPEC
        )
        subject: Any = type(record)
        get_exact, get_sizes, get_ids = _getters(subject, value_is_an_id)
        shape = get_exact(record), *(size and size // STEP for size in get_sizes(record))
        shape_number = self._shapes.setdefault(shape, len(self._shapes))
        self._records[id(record)] = shape_number, get_ids(record)
        return self._records[id(record)]


@cache
def _getters(subject: type[Record], value_is_an_id: bool) -> tuple[Getter, Getter, Getter]:
    """Return three functions that read a record: its exact values, its sizes that vary a little, its ids.

    `subject` is the record's class. `value_is_an_id` is for a name-and-value record whose value differs on
    every host.
    """
    ids = (subject.open_attribute(),) if value_is_an_id else subject.own_ids()
    sizes = [name for name, fact in subject.declared().items() if fact.tolerance and fact.unit == "bytes"]
    exact = [name for name in subject.declared() if name not in (*ids, *sizes)]
    return attrgetter("subject", *exact), _getter(*sizes), _getter(*ids)


def _getter(*names: str) -> Getter:
    """Return a function that gives these attributes as a tuple. `attrgetter` does so only for two or more."""
    if len(names) > 1:
        return attrgetter(*names)
    return lambda record: tuple([getattr(record, name) for name in names])
