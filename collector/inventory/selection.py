"""Choose the hosts to scan."""

from collections.abc import Sequence
from dataclasses import replace

from collector import hostsets
from collector.errors import InputError
from collector.inventory.model import Inventory, Target


def targets(inventory: Inventory, patterns: Sequence[str]) -> list[Target]:
    """Return the targets that the patterns name, or all of them. An unlisted host gets the defaults."""
    if not patterns:
        return list(inventory.targets.values())
    named = {name for pattern in patterns for name in hostsets.expand(pattern, inventory.fleet.groups)}
    hostsets.check_total(named)
    # With these defaults every name would reach the same machine, so refuse unlisted names.
    if inventory.defaults.transport == "local" or inventory.defaults.address:
        hostsets.select(patterns, inventory.targets, inventory.fleet.groups)
    if not named:
        raise InputError(f"no host matches {' '.join(patterns)}")
    return [
        inventory.targets.get(name) or replace(inventory.defaults, name=name)
        for name in sorted(named, key=hostsets.natural_order)
    ]
