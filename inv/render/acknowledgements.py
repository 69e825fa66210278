"""Acknowledgements, laid out for `inv ack`."""

from collections.abc import Sequence

from collector import hostsets
from inv.options import Format
from inv.render import output
from reports.ledger import rows
from reports.ledger.rows import ListedFinding
from reports.phrases import counted

_SHOWN = ["id", "host", "rule", "field", "components", "opened_at", "until", "intended", "reason"]


def print_list(findings: Sequence[ListedFinding], format: Format) -> None:
    output.print_table(rows.table(findings, with_acknowledgements=True), format, _SHOWN)
    if not findings and format is Format.TEXT:
        output.note("no finding is acknowledged")


def print_added(findings: Sequence[ListedFinding], format: Format) -> None:
    """Print the findings that `inv ack` has just acknowledged, and how to undo that."""
    print_list(findings, format)
    hosts = hostsets.fold({finding.host for finding in findings})
    count = counted(len(findings), "finding")
    if len(findings) == 1:
        undo = f"`inv ack --remove {findings[0].entry.id}`"
    else:
        undo = "`inv ack --remove ID` for each id that `inv ack` lists"
    output.note(f"acknowledged {count} on {hosts}. To undo this, run {undo}")


def print_removed(finding: ListedFinding, format: Format) -> None:
    if format is not Format.TEXT:
        print_list([finding], format)
    output.note(f"{finding.host}: {finding.rule.name} is no longer acknowledged")
