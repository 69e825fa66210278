"""The recent values of a host's error counters."""

from collections import deque
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from collector.schema import Device, Record

#: A rise of a counter stays a finding until its host has been observed for this long without another rise.
RISE_SPAN = timedelta(days=7)
#: Rises that are seen within this time belong to one day. Two nightly scans can be less than 24 hours apart.
ONE_DAY = timedelta(hours=20)


class Count(NamedTuple):
    """A counter's value, and when it was first seen."""

    at: datetime
    value: int


#: By `part_key`, and then by attribute: a counter's values over the last `RISE_SPAN`, in order.
Counts = Mapping[object, Mapping[str, Sequence[Count]]]


def identifying_attributes(subject: type[Record]) -> list[str]:
    """Return a subject's keys, followed by its ids."""
    ids = subject.ids if issubclass(subject, Device) else ()
    return [*subject.keys, *ids]


def part_key(subject: type[Record], values: Sequence[object]) -> object:
    """Return the key under which the error counts of one part, such as a GPU, are kept.

    `values` has the values of the part's `identifying_attributes`. The key uses ids such as the serial
    number, so that counts follow the part and do not pass to its replacement. For a part without ids, the key
    uses its address or slot.
    """
    ids = tuple(values[len(subject.keys) :])
    return subject.subject, ids if any(ids) else tuple(values)


def key_of(record: Record) -> object:
    """Return the key of a record's part in `Counts`."""
    subject = type(record)
    values = [getattr(record, name) for name in identifying_attributes(subject)]
    return part_key(subject, values)


def rise(counts: Sequence[Count], within: timedelta = RISE_SPAN) -> int:
    """Return the greatest number of new errors that were seen within a span of time."""
    window: deque[Count] = deque()
    total = greatest = 0
    for before, after in pairwise(counts):
        was_reset = after.value < before.value
        new_errors = after.value if was_reset else after.value - before.value
        window.append(Count(after.at, new_errors))
        total += new_errors
        while after.at - window[0].at > within:
            total -= window.popleft().value
        greatest = max(greatest, total)
    return greatest
