"""The outcome of a scan or an ingest."""

from collections.abc import Mapping, Sequence

from collector import hostsets
from collector.probe.kernel_log import RECORDS_LOST
from inv.options import TextOrJson
from inv.render import common, output
from reports import changes
from reports.events import log_gaps
from reports.news.run_outcome import RunOutcome
from reports.phrases import counted
from reports.selection.source_status import BMC


def print_run(outcome: RunOutcome, archive_name: str, format: TextOrJson) -> None:
    """Print what a run has stored and changed, and what has failed."""
    if format is TextOrJson.JSON:
        output.print_json(_document(outcome))
        return
    common.print_changes(outcome.changes, dated=False)
    output.print_lines([part.host, part.describe()] for part in outcome.returned)
    for renaming in outcome.renamed:
        output.note(
            f"{renaming.new} has the serials of {renaming.old}; to join their histories, run:"
            f" inv {renaming.command}"
        )
    for line in _failure_lines(outcome):
        output.note(line)
    for walk in outcome.walks:
        output.note(walk.describe())
    output.note(_tally(outcome, archive_name))


def _failure_lines(outcome: RunOutcome) -> list[str]:
    """Return the lines for hosts and BMCs that failed. Refused files have been reported already."""
    host_problems = {failure.host: failure.detail for failure in outcome.failed}
    bmc_problems = {}
    for host, unread in outcome.bmcs_in_part.items():
        bmc_problems[host] = BMC.problem(f"only part of it could be read: {unread}")
    for failure in outcome.bmcs_failed:
        bmc_problems[failure.host] = BMC.problem(failure.detail)
    return common.failures(host_problems) + common.failures(bmc_problems)


def _tally(outcome: RunOutcome, archive_name: str) -> str:
    """Return the last line of a run's output."""
    stored = counted(len(set(outcome.stored)), "host")
    failure_count = len(outcome.failed) + len(outcome.refused)
    change_count = counted(len(outcome.changes), "change")
    tally = (
        f"scan:{outcome.scan_id}  {stored} stored in {archive_name}, {failure_count} failed, {change_count}"
    )
    if outcome.incident_count:
        tally += f", {counted(outcome.incident_count, 'incident')} (see `inv events`)"
    return tally


def _document(outcome: RunOutcome) -> dict[str, object]:
    """Return the JSON output of `inv scan` and `inv ingest`."""
    return {
        "scan": outcome.scan_id,
        "stored": outcome.stored,
        "failed": [failure._asdict() for failure in outcome.failed],
        "bmcs_failed": [failure._asdict() for failure in outcome.bmcs_failed],
        "bmcs_in_part": _detail_rows("host", outcome.bmcs_in_part),
        "fabrics": [walk._asdict() for walk in outcome.walks],
        "refused": _detail_rows("path", outcome.refused),
        "changes": changes.table(outcome.changes).rows,
        "returned": [part.document() for part in outcome.returned],
        "renamed": [renaming._asdict() for renaming in outcome.renamed],
    }


def _detail_rows(key: str, details: Mapping[str, str]) -> list[dict[str, str]]:
    return [{key: name, "detail": detail} for name, detail in details.items()]


def print_sudo_refusals(by_host: Mapping[str, str]) -> None:
    """Warn that some hosts were scanned without root. `by_host` has sudo's error message for each."""
    for line in common.failures(by_host):
        output.note(
            f"{line}; the scan went on without root, so some serials, the DIMMs and PCIe ACS were not read"
        )


def print_lost_records(hosts: Sequence[str]) -> None:
    if hosts:
        output.note(f"not checked: {log_gaps.REASONS[RECORDS_LOST]} on {hostsets.fold(hosts)}")
