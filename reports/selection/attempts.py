"""How the last attempts to read hosts and their BMCs went."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from collector import sources
from collector.schema import Bmc, Label, Record
from db.queries import Connection, observations, subjects
from db.queries.observations import StoredObservation
from reports.selection.source_status import BMC

#: A BMC's power state explains a failed attempt to read its host only if the two attempts are less than this
#: far apart.
TOGETHER = timedelta(hours=12)


def of_bmcs(connection: Connection, at: datetime | None = None) -> dict[str, StoredObservation]:
    """Return the last attempt to read each host's BMC."""
    return observations.latest(connection, at=at, track=BMC.track)


def failed_for(connection: Connection, wanted: Iterable[type[Record]], at: datetime | None) -> set[str]:
    """Return the hosts on which the last attempt to read these kinds of record failed.

    Each kind is read from the host itself, from its BMC or from its scheduler.
    """
    failed: set[str] = set()
    for track in {sources.track_of(subject.subject) for subject in wanted if subject is not Label}:
        if track:
            tried = observations.latest(connection, at=at, track=track)
        else:
            tried = observations.last_attempts(connection, at=at)
        failed.update(host for host, last in tried.items() if last.failure)
    return failed


def stale_since(connection: Connection, subject: type[Record], at: datetime | None) -> dict[str, datetime]:
    """Return, by host, when one kind of record was last read, if the attempts to read it now fail.

    For example, for power supplies it returns the hosts whose BMC has stopped answering.
    """
    down = failed_for(connection, [subject], at)
    if not down:
        return {}
    seen = observations.latest(connection, successful=True, at=at, track=sources.track_of(subject.subject))
    return {host: seen[host].at for host in down if host in seen}


def of_hosts(
    connection: Connection, at: datetime | None = None, host: str | None = None
) -> dict[str, StoredObservation]:
    """Return the last attempt to read each host. If it failed because the host is off, its detail says so."""
    attempts = observations.last_attempts(connection, host=host, at=at)
    failed_ids = [attempt.host_id for attempt in attempts.values() if attempt.failure]
    off_ids = {
        host_id for (host_id,) in subjects.keys_where(connection, Bmc, at, failed_ids, power_state="Off")
    }
    if not off_ids:
        return attempts
    for name, bmc_attempt in of_bmcs(connection, at).items():
        attempt = attempts.get(name)
        if not attempt or not attempt.failure or bmc_attempt.failure:
            continue
        if bmc_attempt.host_id in off_ids and abs(bmc_attempt.at - attempt.at) < TOGETHER:
            attempts[name] = attempt._replace(detail=f"powered off, according to its BMC ({attempt.detail})")
    return attempts
