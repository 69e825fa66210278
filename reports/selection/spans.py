"""Spans of time, in sorted lists that do not overlap."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

#: The end of a span that still lasts.
OPEN = datetime.max.replace(tzinfo=UTC)
EVER = datetime.min.replace(tzinfo=UTC)
Span = tuple[datetime, datetime]
#: What `--since` and `--until` give. None is no limit.
Bounds = tuple[datetime | None, datetime | None]


def is_within(at: datetime | None, bounds: Bounds) -> bool:
    return at is not None and (bounds[0] or EVER) <= at <= (bounds[1] or OPEN)


def union(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def overlap(a: Sequence[Span], b: Sequence[Span]) -> list[Span]:
    both, i, j = [], 0, 0
    while i < len(a) and j < len(b):
        if (start := max(a[i][0], b[j][0])) < (end := min(a[i][1], b[j][1])):
            both.append((start, end))
        i, j = (i + 1, j) if a[i][1] < b[j][1] else (i, j + 1)
    return both


def outside(spans: Sequence[Span]) -> list[Span]:
    bounds = [EVER, *(bound for span in spans for bound in span), OPEN]
    return list(zip(bounds[::2], bounds[1::2], strict=True))
