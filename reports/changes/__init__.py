"""Choose, sort and group changes, for every report that lists them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from collector import hostsets
from collector.schema import Rank, Value, fields, plain
from db.queries.changes import HostChange
from reports.rows import Table

COLUMNS = ["host", "component", "field", "kind", "old", "new", "part", "cause"]
HISTORY_COLUMNS = [*COLUMNS, "last_seen_old", "first_seen", "waived", "waiver"]


def choose(
    changes: Iterable[HostChange], patterns: Sequence[str] = (), consequences: bool = False
) -> list[HostChange]:
    """Return the changes of the fields that match `patterns`, the most important first.

    Unless `consequences` is set, a change is left out if the field of its cause matches too.
    """
    globs = patterns or ["*"]
    is_chosen = cache(lambda name: fields.matches(name, globs))
    chosen = [host_change for host_change in changes if is_chosen(host_change.change.field)]
    if not consequences:
        chosen = [
            host_change
            for host_change in chosen
            if not (host_change.change.cause and is_chosen(host_change.change.cause))
        ]
    return sorted(chosen, key=_order)


def _order(host_change: HostChange) -> tuple[object, ...]:
    """Return the key that sorts the most important fields first, and then by time, host and place."""
    change = host_change.change
    field = fields.lookup(change.field)
    rank = field.fact.rank if field else Rank.DEVICE
    place = change.component or "", hostsets.natural_order(change.part or "")
    host = hostsets.natural_order(host_change.host)
    return rank, not change.field.startswith("gpu"), change.field, host_change.first_seen, host, *place


def table(changes: Iterable[HostChange], columns: list[str] = HISTORY_COLUMNS) -> Table:
    """Return a row for each change."""
    rows = []
    for host_change in changes:
        row = vars(host_change.change) | vars(host_change)
        row |= {"old": plain(host_change.change.old), "new": plain(host_change.change.new)}
        row |= {"waived": host_change.waived is not None, "waiver": host_change.waived}
        rows.append({column: row[column] for column in columns})
    types: dict[str, type] = {
        "old": str,
        "new": str,
        "last_seen_old": datetime,
        "first_seen": datetime,
        "waived": bool,
    }
    return Table(columns, rows, types)


@dataclass(frozen=True)
class Fold:
    """Changes that differ only in where and when they happened."""

    field: str
    kind: str
    old: Value
    new: Value
    waived: str | None
    members: list[HostChange]

    @property
    def hosts(self) -> str:
        return hostsets.fold({host_change.host for host_change in self.members})

    @property
    def devices(self) -> list[tuple[str, str]]:
        """The (host, component) of each device that changed."""
        return sorted(
            {
                (host_change.host, host_change.change.component)
                for host_change in self.members
                if host_change.change.component
            }
        )


def fold(changes: Iterable[HostChange]) -> list[Fold]:
    """Group the changes that are equal except for their host, device and time, to show each group once.

    The changes of each field must come in order of time, and the groups keep that order. For example, an
    upgrade that was rolled back and done again gives three groups.
    """
    groups: list[list[HostChange]] = []
    newest_group: dict[object, int] = {}
    last_group_of_value: dict[object, int] = {}
    for host_change in changes:
        change, key = host_change.change, _fold_key(host_change)
        value_key = host_change.host, change.field, change.component, change.part
        if newest_group.get(key, -1) < last_group_of_value.get(value_key, 0):
            newest_group[key] = len(groups)
            groups.append([])
        last_group_of_value[value_key] = newest_group[key]
        groups[newest_group[key]].append(host_change)
    return [_as_fold(members) for members in groups]


def _fold_key(host_change: HostChange) -> tuple[object, ...]:
    """Return what two changes must have in common to be shown as one."""
    change = host_change.change
    if host_change.model:
        return change.field, change.kind, host_change.model, host_change.waived
    # It matters which device was replaced or has moved, so such changes are folded only across hosts.
    device = change.component if change.kind != "changed" and change.field != "pci" else None
    return change.field, change.kind, change.old, change.new, host_change.waived, device


def _as_fold(members: list[HostChange]) -> Fold:
    """Combine equal changes into one `Fold`, which a report shows as one line.

    If one part was added or removed, it is described by its serial. Several parts are described by their
    model.
    """
    first = members[0]
    old, new = first.change.old, first.change.new
    if first.model and len(members) > 1:
        old, new = (None, first.model) if first.change.kind == "added" else (first.model, None)
    return Fold(first.change.field, first.change.kind, old, new, first.waived, members)
