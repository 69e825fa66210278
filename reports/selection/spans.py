"""Spans of time, in sorted lists that do not overlap."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

#: The end of a span that still lasts.
OPEN = datetime.max.replace(tzinfo=UTC)
#: A time before all others.
EVER = datetime.min.replace(tzinfo=UTC)
Span = tuple[datetime, datetime]
#: What `--since` and `--until` give. None is no limit.
Bounds = tuple[datetime | None, datetime | None]


def is_within(at: datetime | None, bounds: Bounds) -> bool:
    since, until = bounds
    return at is not None and (since or EVER) <= at <= (until or OPEN)


def union(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order, with those that overlap or touch joined into one."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def overlap(a: Sequence[Span], b: Sequence[Span]) -> list[Span]:
    """Return the times that are in both lists of spans."""
    common = []
    a_index = b_index = 0
    while a_index < len(a) and b_index < len(b):
        a_start, a_end = a[a_index]
        b_start, b_end = b[b_index]
        start, end = max(a_start, b_start), min(a_end, b_end)
        if start < end:
            common.append((start, end))
        if a_end < b_end:
            a_index += 1
        else:
            b_index += 1
    return common


def outside(spans: Sequence[Span]) -> list[Span]:
    """Return the times that are in none of the spans."""
    bounds = [EVER, *(bound for span in spans for bound in span), OPEN]
    return list(zip(bounds[::2], bounds[1::2], strict=True))
