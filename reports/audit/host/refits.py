"""Tell a refit from a loss. In a refit, all devices of a model give way to fewer of another model."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from reports.audit.host.hardware import Parts, total_size


def last_refit(timeline: Sequence[tuple[datetime, Parts]]) -> datetime | None:
    """Return the time of the last refit. `timeline` has a host's parts of one kind after each change."""
    refitted_at = None
    whole_set: Parts = ()
    for at, parts in timeline:
        if len(parts) >= len(whole_set):
            whole_set = parts
        elif _is_refit(whole_set, parts):
            whole_set, refitted_at = parts, at
    return refitted_at


def _is_refit(before: Parts, after: Parts) -> bool:
    models_before = Counter(part.model for part in before)
    models_after = Counter(part.model for part in after)
    fewer, more = models_before - models_after, models_after - models_before
    if None in more:
        return False  # A sick device may no longer give its model.
    if any(model in models_after for model in fewer):
        return False
    # Each model that went needs a successor. Otherwise a swap of one card would excuse the loss of another.
    if len(more) < len(fewer):
        return False
    size_before, size_after = total_size(before), total_size(after)
    return size_before is None or size_after is None or size_after >= size_before
