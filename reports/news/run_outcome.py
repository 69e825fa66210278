"""What one scan or ingest has stored and changed, and what has failed in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from collector import hostsets
from collector.errors import HostError
from collector.schema import Bmc
from db.archive import Archive
from db.queries import Connection, events, scans, subjects
from db.queries.changes import HostChange
from db.queries.observations import StoredObservation
from reports.changes import drift, renames
from reports.network import outcomes
from reports.news import returns
from reports.selection import attempts


class Failure(NamedTuple):
    host: str
    reason: str
    detail: str | None


@dataclass(frozen=True)
class RunOutcome:
    scan_id: int
    stored: list[str]
    failed: list[Failure]
    #: Why each file that an ingest did not take was refused, by its path.
    refused: Mapping[str, str]
    bmcs_failed: list[Failure]
    #: What could not be read of each BMC that answered only in part, by host.
    bmcs_in_part: dict[str, str]
    walks: Sequence[outcomes.Outcome]
    changes: list[HostChange]
    incident_count: int
    returned: list[returns.Return]
    renamed: list[renames.Suggestion]


def gather(
    archive: Archive,
    scan_id: int,
    stored: Sequence[str],
    errors: Mapping[str, HostError],
    refused: Mapping[str, str],
) -> RunOutcome:
    """Return the outcome of a run that has stored some hosts, and got these errors from others."""
    with archive.transaction() as connection:
        changes = drift.of_scan(connection, scan_id)
        bmc_attempts = _bmc_attempts(connection, scan_id)
        return RunOutcome(
            scan_id,
            stored=sorted(stored, key=hostsets.natural_order),
            failed=_failures(connection, errors),
            refused=refused,
            bmcs_failed=[
                Failure(host, last.failure, last.detail)
                for host, last in bmc_attempts.items()
                if last.failure
            ],
            bmcs_in_part=_unread_of_bmcs(connection, bmc_attempts),
            walks=outcomes.of_run(connection, scan_id),
            changes=changes,
            incident_count=events.count_of_scan(connection, scan_id),
            returned=returns.among(connection, changes),
            renamed=renames.suggest(connection, scans.new_hosts(connection, scan_id)),
        )


def _failures(connection: Connection, errors: Mapping[str, HostError]) -> list[Failure]:
    """Return the failures in order of host, each with the fullest detail that is known."""
    last_attempts = attempts.of_hosts(connection) if errors else {}
    failures = []
    for host in sorted(errors, key=hostsets.natural_order):
        error = errors[host]
        # The archive may add to the detail, for example that the host's BMC says it is powered off.
        stored_detail = last_attempts[host].detail if host in last_attempts else None
        detail = stored_detail if stored_detail and error.detail in stored_detail else error.detail
        failures.append(Failure(host, error.reason, detail))
    return failures


def _bmc_attempts(connection: Connection, scan_id: int) -> dict[str, StoredObservation]:
    """Return a run's attempts to read BMCs, by host."""
    last_attempts = attempts.of_bmcs(connection)
    ids_of_run = scans.observation_ids(connection, scan_id) if last_attempts else set()
    return {host: attempt for host, attempt in last_attempts.items() if attempt.id in ids_of_run}


def _unread_of_bmcs(connection: Connection, bmc_attempts: Mapping[str, StoredObservation]) -> dict[str, str]:
    """Return what could not be read of each of these BMCs that answered only in part."""
    hosts_by_id = {attempt.host_id: host for host, attempt in bmc_attempts.items() if not attempt.failure}
    if not hosts_by_id:
        return {}
    rows = subjects.distinct_versions(connection, Bmc, ["unread"], None, with_past=False)
    return {hosts_by_id[host_id]: unread for host_id, *_, unread in rows if unread and host_id in hosts_by_id}
