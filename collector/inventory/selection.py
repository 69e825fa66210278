"""Which hosts a scan is of."""

from collections.abc import Sequence
from dataclasses import replace

from collector import hostsets
from collector.errors import InputError
from collector.inventory.model import Inventory, Target


def targets(inventory: Inventory, patterns: Sequence[str]) -> list[Target]:
    """A host that the inventory does not list gets its defaults, and otherwise is reached as ssh would."""
    if not patterns:
        return list(inventory.targets.values())
    named = {name for pattern in patterns for name in hostsets.expand(pattern, inventory.fleet.groups)}
    hostsets.check_total(named)
    # With these defaults, any name at all would lead to one and the same machine.
    if inventory.defaults.transport == "local" or inventory.defaults.address:
        hostsets.select(patterns, inventory.targets, inventory.fleet.groups)
    if not named:
        raise InputError(f"no host matches {' '.join(patterns)}")
    return [
        inventory.targets.get(name) or replace(inventory.defaults, name=name)
        for name in sorted(named, key=hostsets.natural_order)
    ]
