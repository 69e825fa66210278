"""Mark the changes that happened while a waiver was in force."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial

from collector.inventory.model import Fleet, Waiver
from collector.schema import ABSENT
from db.queries import Connection, inventories, observations
from db.queries.changes import HostChange


def mark(connection: Connection, changes: Sequence[HostChange]) -> list[HostChange]:
    """Return the changes, with `waived` set to the reason of any waiver that covers the change or its cause.

    A waiver counts if it was in the inventory when the change was found. A waiver that was added later counts
    only for changes since its `from` date.
    """
    dated_waivers = _dated(inventories.current(connection))
    observation_ids = {host_change.observation_id for host_change in changes if host_change.observation_id}
    inventory_ids = inventories.of_observations(connection, observation_ids)
    load_inventory = cache(partial(inventories.load, connection))
    inventory_at = cache(partial(observations.fleet, connection))

    marked = []
    for host_change in changes:
        waivers = []
        if host_change.observation_id is None:
            waivers = inventory_at(host_change.first_seen).waivers
        elif host_change.observation_id in inventory_ids:
            waivers = load_inventory(inventory_ids[host_change.observation_id]).waivers
        waiver = _covering([*waivers, *dated_waivers], host_change)
        marked.append(replace(host_change, waived=waiver.reason) if waiver else host_change)
    return marked


def is_waived_afterwards(host_change: HostChange, fleet: Fleet) -> bool:
    """Return whether a waiver with a `from` date in this inventory covers a change."""
    return _covering(_dated(fleet), host_change) is not None


def _dated(fleet: Fleet) -> list[Waiver]:
    """Return the waivers that have a `from` date."""
    return [waiver for waiver in fleet.waivers if waiver.start]


def _covering(waivers: Iterable[Waiver], host_change: HostChange) -> Waiver | None:
    """Return the first waiver that covers a change or its cause, if there is one."""
    host, change, at = host_change.host, host_change.change, host_change.first_seen
    assert at is not None
    value = ABSENT if change.new is None else change.new
    for waiver in waivers:
        if waiver.covers(host, change.field, at, value=value, component=change.component):
            return waiver
        if change.cause and waiver.covers(host, change.cause, at, component=change.component):
            return waiver
    return None
