"""Which hosts there are, and when each was tried and seen."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from enum import Enum, auto
from functools import cache
from typing import Literal, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Text,
    bindparam,
    cast,
    exists,
    func,
    null,
    select,
)

from collector.errors import NO_OUTAGE
from collector.inventory.model import Fleet
from collector.sources import STATUS_SOURCES, TRACKS, on_track
from db.bulk import rows_among
from db.models.observations import COUNTERS, HOST_NAMES, INVENTORIES, OBSERVATIONS, PRUNED_NIGHTS, SCANS
from db.queries import pruned_nights


class Track(Enum):
    #: The observations of the host itself, whose track is None. For a host that has none, those of any other
    #: track.
    OWN_OR_ELSE = auto()


class StoredObservation(NamedTuple):
    host_id: int
    id: int
    at: datetime
    capture_id: int | None
    failure: str | None
    detail: str | None
    source: str
    counters_id: int | None
    track: str | None
    counts: str | None

    @property
    def outage(self) -> str | None:
        """Its failure, or None if there was none or the node was only too busy with jobs to be read."""
        return None if self.failure in NO_OUTAGE else self.failure

    @property
    def evidence(self) -> tuple[int | None, str | None]:
        """A key that is equal for two observations that saw the same."""
        return self.capture_id, self.counts


_COLUMNS = (
    *OBSERVATIONS.c[
        "host_id", "id", "observed_at", "capture_id", "failure", "detail", "source", "counters_id", "track"
    ],
    select(COUNTERS.c.counts).where(COUNTERS.c.id == OBSERVATIONS.c.counters_id).scalar_subquery(),
)
#: The last pruned night of an observation's host and source, by the time `at`.
_LAST_PRUNED_AT = (
    select(func.max(PRUNED_NIGHTS.c.observed_at))
    .where(PRUNED_NIGHTS.c.host_id == OBSERVATIONS.c.host_id, PRUNED_NIGHTS.c.source == OBSERVATIONS.c.source)
    .where(PRUNED_NIGHTS.c.observed_at <= bindparam("pruned_by"))
    .scalar_subquery()
)
_IS_CAPTURE = OBSERVATIONS.c.capture_id.is_not(None)
#: The track of the observations that release 0.2.0 set aside for their date. No history or report has them.
SET_ASIDE = "set aside"
IS_COUNTED = OBSERVATIONS.c.track.is_distinct_from(SET_ASIDE)


def host_names(connection: Connection) -> set[str]:
    return set(connection.scalars(select(HOST_NAMES.c.name)))


def host_ids(connection: Connection, names: Iterable[str]) -> dict[str, int]:
    query = select(HOST_NAMES.c.name, HOST_NAMES.c.id)
    return dict(rows_among(connection, query, HOST_NAMES.c.name, names))


def hosts_observed_after(connection: Connection, observation_id: int) -> set[str]:
    """Return the hosts that have an observation with an id above `observation_id`."""
    observed = select(OBSERVATIONS.c.host_id).where(OBSERVATIONS.c.id > observation_id)
    return set(connection.scalars(select(HOST_NAMES.c.name).where(HOST_NAMES.c.id.in_(observed))))


def retired(connection: Connection, at: datetime | None = None) -> dict[str, datetime]:
    """Return the hosts that had been retired by a time, each with the time of its retirement."""
    is_retired = HOST_NAMES.c.retired_at.is_not(None) if at is None else HOST_NAMES.c.retired_at <= at
    rows = connection.execute(select(HOST_NAMES.c.name, HOST_NAMES.c.retired_at).where(is_retired))
    return {name: since for name, since in rows if since}


def of_host(connection: Connection, host_id: int, with_set_aside: bool = False) -> list[StoredObservation]:
    """Return all of a host's observations in order of time, including those that were pruned.

    A prune keeps only the time of an unchanged night. Such a night is returned as a copy of the observation
    before it, with the same id and its own time.
    """
    rows = rows_of_host(connection, host_id, with_set_aside=with_set_aside)
    nights = deque(pruned_nights.of_host(connection, host_id))
    all_observations: list[StoredObservation] = []
    last_by_source: dict[str, StoredObservation] = {}
    for row in rows:
        while nights and nights[0].observed_at < row.at:
            night = nights.popleft()
            all_observations.append(last_by_source[night.source]._replace(at=night.observed_at))
        all_observations.append(row)
        if row.track != SET_ASIDE:
            last_by_source[row.source] = row
    return all_observations


def rows_of_host(
    connection: Connection, host_id: int, *conditions: ColumnElement[bool], with_set_aside: bool = False
) -> list[StoredObservation]:
    """Return a host's stored observations that meet the conditions, in order of time.

    Unlike `of_host`, this leaves out the unchanged nights of which a prune has kept only the time.
    """
    query = (
        select(*_COLUMNS)
        .where(OBSERVATIONS.c.host_id == host_id, *conditions)
        .order_by(OBSERVATIONS.c.observed_at, OBSERVATIONS.c.id)
    )
    if not with_set_aside:
        query = query.where(IS_COUNTED)
    return list(map(StoredObservation._make, connection.execute(query)))


def stored_after(
    connection: Connection, host_ids: Iterable[int], observation_id: int, until: datetime | None
) -> dict[int, list[StoredObservation]]:
    """Return the observations with an id above `observation_id`, by host id and in order of time.

    A capture that arrived late is left out, since it shows nothing new. That is one for which the same host
    (or the same BMC or scheduler) already had a newer capture at `observation_id`.
    """
    earlier = OBSERVATIONS.alias()
    is_late = exists().where(
        earlier.c.host_id == OBSERVATIONS.c.host_id,
        earlier.c.observed_at > OBSERVATIONS.c.observed_at,
        earlier.c.id <= observation_id,
        earlier.c.capture_id.is_not(None),
        earlier.c.track.is_not_distinct_from(OBSERVATIONS.c.track),
    )
    query = select(*_COLUMNS).where(OBSERVATIONS.c.id > observation_id, IS_COUNTED)
    if observation_id:
        query = query.where(OBSERVATIONS.c.capture_id.is_(None) | ~is_late)
    if until:
        query = query.where(OBSERVATIONS.c.observed_at <= until)
    query = query.order_by(OBSERVATIONS.c.observed_at, OBSERVATIONS.c.id)
    by_host = defaultdict(list)
    for row in rows_among(connection, query, OBSERVATIONS.c.host_id, host_ids):
        by_host[row.host_id].append(StoredObservation._make(row))
    return by_host


def around(connection: Connection, host: str, at: datetime) -> tuple[datetime | None, datetime | None]:
    """Return the times of the two observations of a host around a moment, such as when a note was written.

    The first is the newest observation of the runs that had started by `at`. The second is the next one.
    Either may be None.
    """
    stored = select(OBSERVATIONS.c.observed_at).join(HOST_NAMES).where(HOST_NAMES.c.name == host, IS_COUNTED)
    earlier = stored.join(SCANS, SCANS.c.id == OBSERVATIONS.c.scan_id).where(SCANS.c.started_at <= at)
    before = connection.scalar(earlier.order_by(OBSERVATIONS.c.observed_at.desc()).limit(1))
    later = stored.where(OBSERVATIONS.c.observed_at > before) if before else stored
    return before, connection.scalar(later.order_by(OBSERVATIONS.c.observed_at).limit(1))


def latest(
    connection: Connection,
    *,
    host: str | None = None,
    hosts: Sequence[str] | None = None,
    successful: bool = False,
    sources: tuple[str, ...] = (),
    at: datetime | None = None,
    up_to_id: int | None = None,
    track: str | Literal[Track.OWN_OR_ELSE] | None = Track.OWN_OR_ELSE,
) -> dict[str, StoredObservation]:
    """Return each host's last observation, by the host's name.

    `track` says whose observations count: None for those of the host itself, or a name for those of its BMC
    or its scheduler. By default it is the host itself, or any other track if the host has none. The other
    arguments limit the hosts and the observations. Of two observations with the same time, the one that was
    stored later is the last.
    """
    all_limits = {"hosts": hosts if host is None else [host], "at": at, "up_to_id": up_to_id}
    limits = {name: value for name, value in all_limits.items() if value is not None}

    def latest_on(track: str | None) -> dict[str, StoredObservation]:
        """Return each host's last observation from the host itself (None), its BMC or its scheduler."""
        query = _latest_query(successful, sources, track, *limits)
        last_by_host = {}
        for name, pruned_at, *cells in connection.execute(query, limits | {"pruned_by": at}):
            last = StoredObservation._make(cells)
            last_by_host[name] = last._replace(at=pruned_at) if pruned_at and pruned_at > last.at else last
        return last_by_host

    if track is not Track.OWN_OR_ELSE:
        return latest_on(track)
    latest_by_host = latest_on(None)
    if sources or (host and latest_by_host):
        return latest_by_host
    for other_track in TRACKS:
        for name, last in latest_on(other_track).items():
            if name not in latest_by_host:
                # That a host's BMC failed does not mean that the host did.
                latest_by_host[name] = last._replace(failure=None, detail=None)
    return latest_by_host


@cache
def _latest_query(successful: bool, sources: tuple[str, ...], track: str | None, *limits: str) -> Executable:
    """Build the SQL that selects each host's last observation. It is cached, since building it is slow.

    `limits` names the parameters that the caller will bind: "hosts", "at" or "up_to_id".
    """
    candidate = OBSERVATIONS.alias()
    conditions: list[ColumnElement[bool]] = [
        candidate.c.host_id == HOST_NAMES.c.id,
        candidate.c.track == track,
    ]
    if successful:
        conditions.append(candidate.c.capture_id.is_not(None))
    if sources:
        conditions.append(candidate.c.source.in_(sources))
    if "at" in limits:
        conditions.append(candidate.c.observed_at <= bindparam("at"))
    if "up_to_id" in limits:
        conditions.append(candidate.c.id <= bindparam("up_to_id"))
    last = (
        select(candidate.c.id)
        .where(*conditions)
        .order_by(candidate.c.observed_at.desc(), candidate.c.id.desc())
        .limit(1)
    )
    pruned_at = _LAST_PRUNED_AT if "at" in limits else null()
    query = select(HOST_NAMES.c.name, pruned_at, *_COLUMNS).join_from(
        HOST_NAMES, OBSERVATIONS, OBSERVATIONS.c.id == last.correlate(HOST_NAMES).scalar_subquery()
    )
    if "hosts" in limits:
        return query.where(HOST_NAMES.c.name.in_(bindparam("hosts", expanding=True)))
    return query.order_by(HOST_NAMES.c.id)


def last_attempts(
    connection: Connection, *, host: str | None = None, at: datetime | None = None
) -> dict[str, StoredObservation]:
    """Return the last attempt to probe each host. For one that was never probed, return its last import."""
    tried = latest(connection, host=host, at=at, sources=STATUS_SOURCES)
    untried = ({host} if host else host_names(connection)) - tried.keys()
    return latest(connection, host=host, at=at) | tried if untried else tried


def times_seen(
    connection: Connection, track: str | None
) -> Iterator[tuple[int, list[datetime], list[datetime]]]:
    """Yield each host's id, the times when it gave a capture, and the times when an attempt failed.

    `track` is None for the host itself, or names another source, such as its BMC. The times are sorted, and
    in UTC without a zone.
    """
    # A year of a large fleet has millions of times. Joined into one text for each host, they come from the
    # index alone. The index does not tell failures and tracks apart, so those are fetched and subtracted.
    times = func.aggregate_strings(cast(OBSERVATIONS.c.observed_at, Text), ",")
    query = select(OBSERVATIONS.c.host_id, times).group_by(OBSERVATIONS.c.host_id)

    def times_where(*conditions: ColumnElement[bool]) -> dict[int, list[str]]:
        return {host_id: text.split(",") for host_id, text in connection.execute(query.where(*conditions))}

    is_on_track = OBSERVATIONS.c.track == track
    failures = times_where(is_on_track, ~_IS_CAPTURE)
    on_other_tracks = {} if track else times_where(OBSERVATIONS.c.track.is_not(None))
    pruned = pruned_nights.times(connection, on_track(track))
    for host_id, text in connection.execute(query.where(is_on_track) if track else query):
        seen = text.split(",")
        failed = failures.get(host_id, [])
        to_subtract = [*failed, *on_other_tracks.get(host_id, ())]
        if to_subtract:
            seen = list((Counter(seen) - Counter(to_subtract)).elements())
        if seen:
            times_read = list(map(datetime.fromisoformat, seen))
            times_read += [at.replace(tzinfo=None) for at in pruned.get(host_id, ())]
            yield host_id, sorted(times_read), sorted(map(datetime.fromisoformat, failed))


def has_capture_by(connection: Connection, at: datetime) -> bool:
    return bool(connection.scalar(select(exists().where(_IS_CAPTURE, OBSERVATIONS.c.observed_at <= at))))


def first_capture_time(connection: Connection) -> datetime | None:
    return connection.scalar(select(func.min(OBSERVATIONS.c.observed_at)).where(_IS_CAPTURE))


def first_capture_times(connection: Connection, host_ids: Iterable[int]) -> dict[int, datetime]:
    """Return, by host id, the time of each host's first capture.

    If the host itself has given none, the first capture of another track counts, such as its BMC's.
    """
    first_capture = (
        select(OBSERVATIONS.c.observed_at)
        .where(OBSERVATIONS.c.host_id == HOST_NAMES.c.id, _IS_CAPTURE)
        .order_by(OBSERVATIONS.c.observed_at)
        .limit(1)
    )
    of_host_itself = first_capture.where(OBSERVATIONS.c.track.is_(None)).scalar_subquery()
    of_other_track = first_capture.where(OBSERVATIONS.c.track.in_(TRACKS)).scalar_subquery()
    query = select(HOST_NAMES.c.id, func.coalesce(of_host_itself, of_other_track))
    rows = rows_among(connection, query, HOST_NAMES.c.id, host_ids)
    return {host_id: at for host_id, at in rows if at is not None}


def last_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(OBSERVATIONS.c.id))) or 0


def fleet(connection: Connection, at: datetime | None = None) -> Fleet:
    """Return the inventory that the last run stored, or the last run up to a time."""
    query = (
        select(INVENTORIES.c.document)
        .join(SCANS)
        .order_by(SCANS.c.started_at.desc(), SCANS.c.id.desc())
        .limit(1)
    )
    document = connection.scalar(query if at is None else query.where(SCANS.c.started_at <= at))
    return Fleet.from_json(document) if document else Fleet()
