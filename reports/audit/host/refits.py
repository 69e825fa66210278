"""Distinguish a refit from a loss. In a refit, all devices of a model are replaced by fewer of another."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from collector.schema import Port, Record
from reports.audit.host.hardware import ADAPTERS, PORTS, Kind, Parts, total_size


class Equipment(NamedTuple):
    """A host's devices of one kind at one time."""

    parts: Parts
    #: The bytes of drives or DIMMs, or the rate of all ports that are up. It is None for GPUs.
    capacity: float | None

    @classmethod
    def of(cls, kind: Kind, records: Sequence[Record]) -> "Equipment":
        """Summarise a host's devices of one kind, such as its drives: the parts and their total capacity.

        For network adapters, the capacity is the total rate of the ports that are up.
        """
        parts = kind.parts_of(record for record in records if isinstance(record, kind.subject))
        if kind is not ADAPTERS:
            return cls(parts, total_size(parts))
        ports_up = [record for record in records if isinstance(record, Port) and record.state == "up"]
        return cls(parts, total_size(PORTS.parts_of(ports_up)))


def last_refit(kind: Kind, timeline: Iterable[tuple[datetime, Sequence[Record]]]) -> datetime | None:
    """Return the time of the last refit of one kind of device.

    `timeline` has a host's records after each change: those of that kind, and for adapters their ports too.
    """
    refitted_at = None
    complete_set = Equipment((), None)
    for at, records in timeline:
        equipment = Equipment.of(kind, records)
        if len(equipment.parts) >= len(complete_set.parts):
            complete_set = equipment
        elif _is_refit(complete_set, equipment):
            complete_set, refitted_at = equipment, at
    return refitted_at


def _is_refit(before: Equipment, after: Equipment) -> bool:
    """Return whether a host has fewer devices because they were replaced on purpose.

    That is assumed if each model that was removed is gone completely and has a successor, and the total
    capacity did not fall.
    """
    models_before = Counter(part.model for part in before.parts)
    models_after = Counter(part.model for part in after.parts)
    removed_models, added_models = models_before - models_after, models_after - models_before
    if None in added_models:
        return False  # A sick device may no longer give its model.
    if any(model in models_after for model in removed_models):
        return False
    # Each model that went needs a successor. Otherwise a swap of one card would excuse the loss of another.
    if len(added_models) < len(removed_models):
        return False
    return before.capacity is None or after.capacity is None or after.capacity >= before.capacity
