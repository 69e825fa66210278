"""Read boots, the kernel's lines and incidents."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, func, select, true

from collector.events.boots import Boot, Boots
from collector.events.incidents import Incident
from collector.events.lines import Line
from collector.events.meaning import INFO
from collector.sources import STATUS_SOURCES
from db.bulk import rows_among
from db.models.events import BOOTS, INCIDENTS, LOG_LINES
from db.models.observations import HOST_NAMES, OBSERVATIONS


class HostIncident(NamedTuple):
    host: str
    host_id: int
    incident: Incident


def boot_rows(connection: Connection, host_ids: Iterable[int]) -> dict[int, dict[int, Boot]]:
    """Return the stored boots of these hosts, by host id and then by row id."""
    boots_by_host: dict[int, dict[int, Boot]] = defaultdict(dict)
    query = select(*BOOTS.c[("host_id", "id", *Boot._fields)]).order_by(BOOTS.c.id)
    for host_id, row_id, *values in rows_among(connection, query, BOOTS.c.host_id, host_ids):
        boots_by_host[host_id][row_id] = Boot(*values)
    return boots_by_host


def boots(
    connection: Connection,
    host_ids: Iterable[int],
    until: datetime | None = None,
    up_to_id: int | None = None,
) -> dict[int, Boots]:
    """Return each host's boots. A boot from a saved log is left out if a later probe disproves it."""
    rows = boot_rows(connection, host_ids)
    in_doubt = [
        host_id for host_id, by_id in rows.items() if any(boot.is_from_log for boot in by_id.values())
    ]
    probes = _probes_after_logged_boots(connection, in_doubt, up_to_id)
    boots_by_host: dict[int, Boots] = defaultdict(Boots)
    for host_id, by_id in rows.items():
        begun = [boot for boot in by_id.values() if until is None or boot.started_at <= until]
        boots_by_host[host_id] = Boots(begun, probes[host_id])
    return boots_by_host


def is_probe(host_id: ColumnElement[int] | int, up_to_id: int | None) -> ColumnElement[bool]:
    """Return the condition that an observation is a probe of a host, with an id of at most `up_to_id`."""
    return and_(
        OBSERVATIONS.c.host_id == host_id,
        OBSERVATIONS.c.source.in_(STATUS_SOURCES),
        OBSERVATIONS.c.capture_id.is_not(None),
        OBSERVATIONS.c.track.is_(None),
        true() if up_to_id is None else OBSERVATIONS.c.id <= up_to_id,
    )


def _probes_after_logged_boots(
    connection: Connection, host_ids: Sequence[int], up_to_id: int | None
) -> dict[int, list[datetime]]:
    """Return, by host id, when the probe first ran after each boot that only a saved log file shows.

    Such a probe can show that the boot never happened.
    """
    first_probe = select(func.min(OBSERVATIONS.c.observed_at)).where(
        is_probe(BOOTS.c.host_id, up_to_id), OBSERVATIONS.c.observed_at >= BOOTS.c.started_at
    )
    query = select(BOOTS.c.host_id, first_probe.scalar_subquery()).filter_by(boot_id=None, probed_at=None)
    probes = defaultdict(list)
    for host_id, at in rows_among(connection, query, BOOTS.c.host_id, host_ids):
        if at:
            probes[host_id].append(at)
    return probes


def hosts_with_undated_lines(connection: Connection, host_ids: Iterable[int], since: datetime) -> set[int]:
    """Return the hosts, among these, that have a line from a saved kernel log with an uptime but no date.

    Only lines that were ingested since a time count.
    """
    query = select(LOG_LINES.c.host_id).distinct().filter_by(boot_id=None, is_dated=False)
    query = query.where(LOG_LINES.c.at >= since, LOG_LINES.c.uptime > 0)
    return {row.host_id for row in rows_among(connection, query, LOG_LINES.c.host_id, host_ids)}


def lines(connection: Connection, host_id: int, *conditions: ColumnElement[bool]) -> list[Line]:
    """Return a host's kernel lines that meet the conditions, in the order in which they were stored."""
    query = select(*LOG_LINES.c[Line._fields]).filter_by(host_id=host_id).where(*conditions)
    return list(map(Line._make, connection.execute(query.order_by(LOG_LINES.c.id))))


def incidents(
    connection: Connection,
    severities: Sequence[str] = (),
    *,
    hosts: Collection[str] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> list[HostIncident]:
    """Return the incidents that overlap a span of time, in order. Without `severities`, all count."""
    conditions: list[ColumnElement[bool]] = []
    if severities:
        conditions.append(INCIDENTS.c.severity.in_(severities))
    if since:
        conditions.append(INCIDENTS.c.last_at >= since)
    if until:
        conditions.append(INCIDENTS.c.at <= until)
    if hosts is not None:
        conditions.append(HOST_NAMES.c.name.in_(hosts))
    return _incidents(connection, *conditions)


def resets(connection: Connection, until: datetime | None) -> list[HostIncident]:
    """Return the incidents up to a time that show the reset of a device."""
    is_in_time = INCIDENTS.c.at <= until if until else true()
    return _incidents(connection, INCIDENTS.c.reset.is_not(None), is_in_time)


def stored_after(connection: Connection, observation_id: int, up_to_id: int) -> list[HostIncident]:
    """Return the warning and critical incidents that some observations brought or made worse.

    Those are the observations with an id above `observation_id`, up to and including `up_to_id`.
    """
    is_later = INCIDENTS.c.observation_id.between(observation_id + 1, up_to_id)
    return _incidents(connection, is_later, INCIDENTS.c.severity != INFO)


def count_of_scan(connection: Connection, scan_id: int) -> int:
    """Return the number of warning and critical incidents that a run brought."""
    query = select(func.count()).join_from(
        INCIDENTS, OBSERVATIONS, INCIDENTS.c.observation_id == OBSERVATIONS.c.id
    )
    return (
        connection.scalar(query.where(OBSERVATIONS.c.scan_id == scan_id, INCIDENTS.c.severity != INFO)) or 0
    )


def with_logged_id(connection: Connection, ids: Sequence[str]) -> list[HostIncident]:
    """Return the incidents in which the log names a part by one of these ids, given in lower case."""
    return _incidents(connection, func.lower(INCIDENTS.c.logged_id).in_(ids))


def _incidents(connection: Connection, *conditions: ColumnElement[bool]) -> list[HostIncident]:
    """Return the incidents that meet these SQL conditions, sorted by time, host and device."""
    query = select(HOST_NAMES.c.name, *INCIDENTS.c[("host_id", *Incident._fields)]).join(HOST_NAMES)
    rows = connection.execute(query.where(*conditions).order_by(INCIDENTS.c.id))
    unsorted = (HostIncident(host, host_id, Incident(*values)) for host, host_id, *values in rows)
    return sorted(
        unsorted, key=lambda stored: (stored.incident.at, stored.host, stored.incident.component or "")
    )
