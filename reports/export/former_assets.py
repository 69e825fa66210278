"""The assets together with the parts that have left their hosts, for `inv export assets --all`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from collector.schema import SUBJECTS_BY_NAME, Bmc, Board, Device, Host, Record
from db.changes.compare import Change
from db.queries import Connection, changes, observations, versions
from reports.export import assets
from reports.export.assets import Asset
from reports.rows import Table
from reports.selection import state, when
from reports.selection.where import Where

#: The changes, by field and kind, with which a part can leave.
_LEAVING = {
    *((subject.subject, "removed") for subject in assets.SUBJECTS),
    *((subject.subject, "replaced") for subject in assets.SUBJECTS),
    ("psu.state", "changed"),  # A BMC keeps the record of an empty bay.
    ("host.system_serial", "changed"),
    ("host.board_serial", "changed"),
    ("bmc.system_serial", "changed"),
}
#: The subjects that describe the chassis. They are slow to load, so their past is read only for a host whose
#: chassis changed.
_OF_CHASSIS = (Host, Bmc)


class Departure(NamedTuple):
    asset: Asset
    #: The serial of the chassis that it was in.
    chassis: str | None
    #: The time of the first observation without it.
    at: datetime


def table(connection: Connection, patterns: Sequence[str] | None, at: str | None, where: Where) -> Table:
    """Return a table of all present and former parts, with the time of removal in the column `left_at`.

    The parts of a retired host count as removed when the host was retired.
    """
    until = when.until(at, connection)
    hosts = state.select_hosts(connection, patterns, until, with_retired=True)
    seen = state.last_seen(connection, hosts, until)
    subjects = {*assets.SUBJECTS, *where.subjects}
    loaded = state.of_observations(connection, seen, until, subjects, where.needs_readings)
    retired = observations.retired(connection, until)
    leavings = _leavings(connection, until)
    sheet = assets.Sheet(connection, until)
    with_counts = bool(where.on_fields)  # No column has a counter, but a condition may.

    rows = []
    for host, known in loaded.items():
        present = assets.of_host(host, known)
        chassis = assets.chassis_serial(present)
        for asset in present:
            if where.matches_host(known.facts) and where.matches(known.facts, asset.record):
                rows.append(sheet.row(asset, chassis) | {"left_at": retired.get(host)})
        departures = _departures(connection, host, seen[host].host_id, leavings[host], present, with_counts)
        for departure in departures:
            record = departure.asset.record
            facts = known.facts | {record.ref: record}
            if where.matches_host(facts) and where.matches(facts, record):
                row = sheet.row(departure.asset, departure.chassis) | {"left_at": departure.at}
                if isinstance(first_seen := row["first_seen"], datetime) and first_seen >= departure.at:
                    # The part has no id, so this date is that of the next part in its slot.
                    row["first_seen"] = None
                rows.append(row)
    return sheet.table(rows, more_dates=["left_at"])


def _leavings(connection: Connection, until: datetime | None) -> dict[str, dict[datetime, list[Change]]]:
    """Return, by host and then by time, the changes with which a part may have left."""
    by_host: dict[str, dict[datetime, list[Change]]] = defaultdict(lambda: defaultdict(list))
    for item in changes.of_fields(connection, {field for field, _ in _LEAVING}, until):
        if item.first_seen and (item.change.field, item.change.kind) in _LEAVING:
            by_host[item.host][item.first_seen].append(item.change)
    return by_host


def _departures(
    connection: Connection,
    host: str,
    host_id: int,
    leavings: dict[datetime, list[Change]],
    present: Sequence[Asset],
    with_counts: bool,
) -> list[Departure]:
    """Return the parts that were removed from a host and are not back, each with its last time of removal.

    `leavings` has, by time, the changes that may have removed a part. `present` has the parts that the host
    has now. `with_counts` also loads the parts' error counters.
    """
    departures: list[Departure] = []
    has_changed_chassis = any(
        not _subjects_of(at_once).isdisjoint(_OF_CHASSIS) for at_once in leavings.values()
    )
    for at in sorted(leavings):
        subjects = _subjects_of(leavings[at])
        if Board in subjects:
            subjects.update(assets.SUBJECTS)  # The host may report the same part as its BMC.
        if has_changed_chassis:
            subjects.update(_OF_CHASSIS)
        just_before = at - when.TICK
        known_by_id = versions.load(connection, {host_id: just_before}, just_before, subjects, with_counts)
        earlier = assets.of_host(host, known_by_id[host_id])
        chassis = assets.chassis_serial(earlier if has_changed_chassis else present)
        for asset in _named_by(leavings[at], earlier):
            if not any(_is_same_part(asset, other) for other in present):
                departures = [other for other in departures if not _is_same_part(asset, other.asset)]
                departures.append(Departure(asset, chassis, at))
    return departures


def _subjects_of(leavings: Sequence[Change]) -> set[type[Record]]:
    """Return the subjects that these changes are about."""
    return {SUBJECTS_BY_NAME[change.field.partition(".")[0]] for change in leavings}


def _named_by(leavings: Sequence[Change], earlier: Sequence[Asset]) -> Iterator[Asset]:
    """Yield the parts in `earlier` that these removals or replacements are about, by slot or by id."""
    places = {(change.field.partition(".")[0], change.component) for change in leavings}
    old_ids = {change.old for change in leavings}
    for asset in earlier:
        has_place = isinstance(asset.record, Device) and (asset.record.subject, asset.component) in places
        if has_place or not old_ids.isdisjoint(filter(None, _ids(asset).values())):
            yield asset


def _ids(asset: Asset) -> dict[str, str | None]:
    return {name: getattr(asset.record, name) for name in asset.ids}


def _is_same_part(a: Asset, b: Asset) -> bool:
    """Return whether two assets are the same physical part.

    It compares the best id that both have. Parts without an id are the same if their places and models are.
    """
    if a.type != b.type:
        return False
    other_ids = _ids(b)
    verdicts = [value == other_ids[name] for name, value in _ids(a).items() if value and other_ids.get(name)]
    if not verdicts:
        return (a.component, a.model) == (b.component, b.model)
    # The GPUs of one board share its serial, so a further id must agree too.
    shares_first_id = isinstance(a.record, Device) and a.record.shares_first_id
    return all(verdicts) if shares_first_id else verdicts[0]
