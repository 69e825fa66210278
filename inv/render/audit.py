"""An audit, laid out for `inv audit`."""

import re
import shutil
import sys
import textwrap
from collections.abc import Mapping, Sequence

from collector import hostsets
from collector.text import one_line
from db.queries.notes import Note
from inv.options import Format, FormatOrNodeset
from inv.render import colours, common, output
from reports.audit import expectations, summary
from reports.ledger import fabric_rows, rows, wording
from reports.ledger.listing import Listing
from reports.ledger.rows import ListedFinding
from reports.phrases import counted

NO_BREAK = "\N{NO-BREAK SPACE}"


def print_audit(
    listing: Listing,
    failing: set[str],
    notes: Mapping[str, list[Note]],
    format: FormatOrNodeset,
    with_dates: bool = False,
) -> None:
    """Print the findings.

    `failing` has the hosts to print for `--format nodeset`. With `with_dates`, the text gives each finding's
    lifetime in place of advice, and includes the acknowledged findings.
    """
    if format is FormatOrNodeset.JSON:
        output.print_json(_document(listing))
    elif format is FormatOrNodeset.CSV:
        output.print_table(rows.table(listing.findings), Format.CSV)
    elif format is FormatOrNodeset.TEXT:
        _print_text(listing, notes, with_dates)
    elif failing:
        print(hostsets.fold(failing))


def _print_text(listing: Listing, notes: Mapping[str, list[Note]], with_dates: bool) -> None:
    """Print the findings by rule, and then the notes on their hosts."""
    if with_dates:
        host_findings = [*listing.findings, *listing.acknowledged]
        shown = [*listing.fabric, *listing.acknowledged_fabric, *host_findings]
    else:
        host_findings = listing.findings
        shown = [*listing.fabric, *fabric_rows.without_symptoms(host_findings, listing.fabric)]
    _print_findings(sorted(shown, key=rows.order), with_dates)
    hosts = sorted({finding.host for finding in host_findings}, key=hostsets.natural_order)
    common.print_notes(note._replace(host=host) for host in hosts for note in notes.get(host, ()))


def _document(listing: Listing) -> dict[str, object]:
    """Return the JSON output of `inv audit`."""
    return {
        "findings": rows.table(listing.findings).rows,
        "acknowledged": rows.table(listing.acknowledged, with_acknowledgements=True).rows,
        "fabric": fabric_rows.documents(listing.fabric),
        "acknowledged_fabric": fabric_rows.documents(listing.acknowledged_fabric),
        "rollouts": [split.document() for split in listing.splits],
        "waived": rows.table(listing.waived).rows,
        "unchecked": [unchecked._asdict() for unchecked in listing.unchecked],
        "without_peers": sorted(listing.without_peers, key=hostsets.natural_order),
        "notes": list(listing.notes()),
    }


def print_summary(listing: Listing) -> None:
    """Print to stderr the notes, what was not checked, and the number of findings."""
    for note in (*map(summary.rollout, listing.splits), *listing.notes()):
        output.note(f"note: {note}")
    for line in summary.not_checked(listing.unchecked):
        output.note(f"not checked: {line}")
    sick_hosts = {finding.host for finding in listing.findings}
    all_hosts = counted(len(listing.hosts | sick_hosts), "host")
    tallies = [f"no findings on {all_hosts}"]
    if listing.findings:
        tallies = [f"{counted(len(listing.findings), 'finding')} on {len(sick_hosts)} of {all_hosts}"]
    if listing.fabric and not listing.hosts:
        tallies = []  # Only walks have been stored.
    if listing.fabric:
        tallies.append(f"{counted(len(listing.fabric), 'finding')} in the fabric")
    if acknowledged_count := len(listing.acknowledged) + len(listing.acknowledged_fabric):
        tallies.append(f"{acknowledged_count} acknowledged")
    if listing.waived:
        tallies.append(f"{len(listing.waived)} waived")
    output.note("; ".join(tallies))


def print_pinned(pinned: dict[str, list[str]], format: FormatOrNodeset, everything: bool) -> None:
    """Print an `expect:` block. A terminal gets only the main fields, unless `everything`."""
    if format is FormatOrNodeset.JSON:
        output.print_json({"expect": pinned})
        return
    shown = pinned
    if sys.stdout.isatty() and not everything:
        shown = {name: values for name, values in pinned.items() if name in expectations.MAIN_FIELDS}
    output.write_data(expectations.as_yaml(shown))
    if left_out := len(pinned) - len(shown):
        output.note(
            f"# Add --all to see {counted(left_out, 'more field')}, such as settings and links."
            " A pipe or a file gets them too"
        )


def _print_findings(findings: Sequence[ListedFinding], with_dates: bool) -> None:
    """Print a heading for each rule, with its advice unless `with_dates`, and its findings below it."""
    width = min(shutil.get_terminal_size((100, 0)).columns, 120)
    by_rule = summary.by_rule(findings, wording.lifetime) if with_dates else summary.by_rule(findings)
    for rule, lines in by_rule.items():
        title = one_line(f"{rule.name} ({rule.severity})")
        heading = title if with_dates else one_line(f"{title}: {summary.advice(rule, lines)}")
        advice = _wrapped(heading, width)[len(title) :]
        print(colours.painted(colours.by_severity(title, rule.severity)) + advice)
        output.print_lines(
            ([hostsets.fold(line.hosts), line.field, line.text] for line in lines), indent="  "
        )
        print()


def _wrapped(text: str, width: int) -> str:
    """Wrap a text, but never inside a command in backticks, so that the command can be copied."""
    glued = re.sub("`[^`]*`", lambda command: command[0].replace(" ", NO_BREAK), text)
    return textwrap.fill(glued, width, break_on_hyphens=False, break_long_words=False).replace(NO_BREAK, " ")
