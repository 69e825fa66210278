"""The recent values of a host's error counters."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import pairwise

from collector.schema import Device, Record

#: A rise of a counter is a finding until this much time of observations shows no more.
RISE_SPAN = timedelta(days=7)

#: By `part_key`, and then by attribute: a counter's values over the last `RISE_SPAN`, in order.
Counts = Mapping[object, Mapping[str, Sequence[int]]]


def identifying_attributes(subject: type[Record]) -> list[str]:
    """Return a subject's keys, followed by its ids."""
    ids = subject.ids if issubclass(subject, Device) else ()
    return [*subject.keys, *ids]


def part_key(subject: type[Record], values: Sequence[object]) -> object:
    """Return the key of a part in `Counts`, from the values of its `identifying_attributes`.

    The key has the part's ids, so that counts follow it and do not pass to its replacement. A part without
    ids is known by its place.
    """
    ids = tuple(values[len(subject.keys) :])
    return subject.subject, ids if any(ids) else tuple(values)


def key_of(record: Record) -> object:
    subject = type(record)
    values = [getattr(record, name) for name in identifying_attributes(subject)]
    return part_key(subject, values)


def rise(counts: Sequence[int]) -> int:
    """Return the number of errors that were counted from the first value to the last."""
    total = 0
    for before, after in pairwise(counts):
        was_reset = after < before
        total += after if was_reset else after - before
    return total
