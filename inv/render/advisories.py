"""Advisories, laid out for `inv advisories`."""

from collections import defaultdict
from datetime import datetime

from collector import hostsets
from inv.options import Format, FormatOrNodeset
from inv.render import output
from reports import advisories
from reports.advisories import Advisories, Version
from reports.phrases import counted
from reports.selection import when


def print_advisories(matches: Advisories, format: FormatOrNodeset) -> None:
    """Print the exposed and unsupported hosts, and then notes on what the feed does not cover."""
    today = datetime.now().astimezone().date()
    notes = [*advisories.describe_feed(matches.feed, today), *_unchecked_notes(matches)]
    affected = {row.host for row in matches.exposed} | {row.host for row in matches.unsupported}
    if format is FormatOrNodeset.JSON:
        output.print_json(_document(matches, notes))
    elif format is FormatOrNodeset.CSV:
        output.print_table(advisories.table(matches.exposed), Format.CSV)
    elif format is FormatOrNodeset.TEXT:
        for version in advisories.by_version(matches):
            _print_version(version)
    elif affected:
        print(hostsets.fold(affected))

    tally = f"{counted(len(affected), 'host')} exposed or unsupported"
    if matches.waived:
        tally += f"; {counted(len({row.cve for row in matches.waived}), 'CVE')} waived"
    for note in (*notes, tally):
        output.note(note)


def _unchecked_notes(matches: Advisories) -> list[str]:
    """Return a note for each driver version that could not be checked for CVEs, with its hosts and why."""
    hosts = defaultdict(set)
    for host, product, version, reason in matches.uncovered:
        hosts[product, version, reason].add(host)
    return [
        f"not checked: {product} {version} on {hostsets.fold(names)}, as {reason}"
        for (product, version, reason), names in hosts.items()
    ]


def _document(matches: Advisories, notes: list[str]) -> dict[str, object]:
    """Return the JSON output of `inv advisories`."""
    return {
        "advisories": advisories.table(matches.exposed).rows,
        "unsupported": [row._asdict() for row in matches.unsupported],
        "waived": advisories.table(matches.waived).rows,
        "unchecked": [row._asdict() for row in matches.uncovered],
        "unreadable": matches.feed.problems,
        "notes": notes,
    }


def _print_version(version: Version) -> None:
    """Print one vulnerable or unsupported version: its hosts, its CVEs, and the version that fixes them."""
    output.print_lines([[f"{version.product} {version.version}", f"on {hostsets.fold(version.hosts)}"]])
    cves = (
        exposure.cve + (f" ({exposure.score:g})" if exposure.score is not None else "")
        for exposure in version.cves
    )
    rows = {
        "worst score": f"{version.worst:g}" if version.worst is not None else "",
        "CVEs": ", ".join(cves),
        "bulletins": ", ".join(version.bulletins),
        "fixed in": version.fixed_in,
        "exposed since": version.since and when.local_day(version.since),
        "unsupported": version.unsupported,
    }
    output.print_lines(([name, text] for name, text in rows.items() if text), indent="  ")
    print()
