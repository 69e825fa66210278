"""The outcome of a scan or an ingest."""

from collections.abc import Mapping, Sequence

from collector import hostsets
from collector.errors import HostError
from collector.probe.kernel_log import RECORDS_LOST
from db.archive import Archive
from db.queries import events
from inv.options import TextOrJson
from inv.render import common, output
from reports import changes
from reports.changes import drift
from reports.events import log_gaps
from reports.news import returns
from reports.phrases import counted


def print_run(
    archive: Archive,
    scan_id: int,
    stored: Sequence[str],
    failed: Mapping[str, HostError],
    format: TextOrJson,
    refused: Mapping[str, str] | None = None,
) -> None:
    """`failed` is keyed by host. `refused` is keyed by file, and ingest has already printed its errors."""
    with archive.transaction() as connection:
        found = drift.of_scan(connection, scan_id)
        returned, incidents = returns.among(connection, found), events.count_of_scan(connection, scan_id)
    if format is TextOrJson.JSON:
        failures = [
            {"host": host, "reason": error.reason, "detail": error.detail} for host, error in failed.items()
        ]
        output.print_json(
            {
                "scan": scan_id,
                "stored": sorted(stored, key=hostsets.natural_order),
                "failed": sorted(failures, key=lambda failure: hostsets.natural_order(failure["host"])),
                "refused": [{"path": path, "detail": detail} for path, detail in (refused or {}).items()],
                "changes": changes.table(found).rows,
                "returned": [each.document() for each in returned],
            }
        )
        return
    common.print_changes(found, dated=False)
    output.print_lines([each.host, each.describe()] for each in returned)
    for line in common.failures({host: error.detail for host, error in failed.items()}):
        output.note(line)
    output.note(
        f"scan:{scan_id}  {counted(len(set(stored)), 'host')} stored in {archive.name},"
        f" {len(failed) + len(refused or ())} failed, {counted(len(found), 'change')}"
        + (f", {counted(incidents, 'incident')} (see `inv events`)" if incidents else "")
    )


def print_sudo_refusals(by_host: Mapping[str, str]) -> None:
    for line in common.failures(by_host):
        output.note(f"{line}; went on without root, which serials, DIMMs and ACS need")


def print_lost_records(hosts: Sequence[str]) -> None:
    if hosts:
        output.note(f"not checked: {log_gaps.REASONS[RECORDS_LOST]} on {hostsets.fold(hosts)}")
