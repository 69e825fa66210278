"""An audit, laid out for `inv audit`."""

import shutil
import textwrap
from collections.abc import Mapping, Sequence

from collector import hostsets
from db.queries.notes import Note
from inv.options import Format, FormatOrNodeset
from inv.render import common, output
from reports.audit import Audit, expectations, findings, summary
from reports.audit.findings import Finding
from reports.phrases import counted


def print_audit(
    audit: Audit,
    shown: Sequence[Finding],
    failing: set[str],
    notes: Mapping[str, list[Note]],
    format: FormatOrNodeset,
    only_findings: bool,
) -> None:
    """With `only_findings`, the notes and the summary are left out, so that cron mails only findings."""
    if format is FormatOrNodeset.JSON:
        output.print_json(
            {
                "findings": findings.table(shown).rows,
                "rollouts": [rollout.document() for rollout in audit.rollouts],
                "waived": findings.table(audit.waived).rows,
                "unchecked": [gap._asdict() for gap in audit.unchecked],
                "without_peers": sorted(audit.without_peers, key=hostsets.natural_order),
                "notes": audit.notes,
            }
        )
        return
    if format is FormatOrNodeset.CSV:
        output.print_table(findings.table(shown), Format.CSV)
    elif format is FormatOrNodeset.TEXT:
        _print_findings(shown)
        hosts_shown = sorted({finding.host for finding in shown}, key=hostsets.natural_order)
        common.print_notes(note._replace(host=host) for host in hosts_shown for note in notes.get(host, ()))
    elif failing:
        print(hostsets.fold(failing))
    if not only_findings:
        for note in (*map(summary.rollout, audit.rollouts), *audit.notes):
            output.note(f"note: {note}")
        for gap in summary.not_checked(audit.unchecked):
            output.note(f"not checked: {gap}")
        hosts = f"{len({finding.host for finding in shown})} of " if shown else ""
        waived = f"; {len(audit.waived)} waived" if audit.waived else ""
        tally = counted(len(shown), "finding") if shown else "no findings"
        output.note(f"{tally} on {hosts}{counted(len(audit.hosts), 'host')}{waived}")


def print_pinned(pinned: dict[str, list[str]], format: FormatOrNodeset) -> None:
    if format is FormatOrNodeset.JSON:
        output.print_json({"expect": pinned})
    else:
        output.write_data(expectations.as_yaml(pinned))


def _print_findings(shown: Sequence[Finding]) -> None:
    width = min(shutil.get_terminal_size((100, 0)).columns, 120)
    for rule, lines in summary.by_rule(shown).items():
        print(textwrap.fill(f"{rule.name} ({rule.severity}): {rule.advice}", width, break_on_hyphens=False))
        output.print_lines(
            ([hostsets.fold(line.hosts), line.field, line.text] for line in lines), indent="  "
        )
        print()
