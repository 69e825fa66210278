"""The outcome of a scan or an ingest, and the news of a quiet scan."""

import sys
from collections.abc import Mapping, Sequence

from collector import hostsets
from collector.errors import HostError
from db.archive import Archive
from db.queries import bookmarks
from inv.options import TextOrJson
from inv.render import common, output
from reports import changes
from reports.changes import drift, news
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
            }
        )
        return
    common.print_changes(found, dated=False)
    for line in common.failures({host: error.detail for host, error in failed.items()}):
        output.note(line)
    output.note(
        f"scan:{scan_id}  {counted(len(set(stored)), 'host')} stored in {archive.name},"
        f" {len(failed) + len(refused or ())} failed, {counted(len(found), 'change')}"
    )


def print_sudo_refusals(by_host: Mapping[str, str]) -> None:
    for line in common.failures(by_host):
        output.note(f"{line}; went on without root, which serials, DIMMs and ACS need")


def print_news(archive: Archive, format: TextOrJson) -> None:
    with archive.transaction() as connection:
        found = news.gather(connection)
    if format is TextOrJson.JSON:
        output.print_json(
            {
                "changes": changes.table(found.changes).rows,
                "failed": [
                    {"host": host, "reason": last.failure, "detail": last.detail}
                    for host, last in found.failing.items()
                ],
                "back": found.back,
            }
        )
    else:
        common.print_changes(found.changes, dated=False)
        lines = common.failures({host: last.detail for host, last in found.failing.items()})
        lines += [f"{hostsets.fold(found.back)}: back again"] if found.back else []
        output.print_lines([line] for line in lines)
    # If the output cannot be written, fail before the news is marked as reported.
    sys.stdout.flush()
    with archive.transaction(write=True) as connection:
        bookmarks.advance_news(connection, found.up_to_id, found.at)
