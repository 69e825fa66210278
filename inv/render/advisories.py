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


def print_advisories(found: Advisories, format: FormatOrNodeset) -> None:
    notes, hosts = advisories.describe_feed(found.feed, datetime.now().astimezone().date()), defaultdict(set)
    for each in found.uncovered:
        hosts[each[1:]].add(each.host)
    notes += (
        f"not checked: {product} {version} on {hostsets.fold(names)}, as {reason}"
        for (product, version, reason), names in hosts.items()
    )
    affected = {each.host for each in found.exposed} | {each.host for each in found.unsupported}
    if format is FormatOrNodeset.JSON:
        output.print_json(
            {
                "advisories": advisories.table(found.exposed).rows,
                "unsupported": [each._asdict() for each in found.unsupported],
                "waived": advisories.table(found.waived).rows,
                "unchecked": [each._asdict() for each in found.uncovered],
                "unreadable": found.feed.problems,
                "notes": notes,
            }
        )
    elif format is FormatOrNodeset.CSV:
        output.print_table(advisories.table(found.exposed), Format.CSV)
    elif format is FormatOrNodeset.TEXT:
        for version in advisories.by_version(found):
            _print_version(version)
    elif affected:
        print(hostsets.fold(affected))
    waived = f"; {counted(len({each.cve for each in found.waived}), 'CVE')} waived" if found.waived else ""
    for note in (*notes, f"{counted(len(affected), 'host')} exposed or unsupported{waived}"):
        output.note(note)


def _print_version(version: Version) -> None:
    output.print_lines([[f"{version.product} {version.version}", f"on {hostsets.fold(version.hosts)}"]])
    cves = (each.cve + (f" ({each.score:g})" if each.score is not None else "") for each in version.cves)
    rows = {
        "worst score": f"{version.worst:g}" if version.worst is not None else "",
        "CVEs": ", ".join(cves),
        "bulletins": ", ".join(version.bulletins),
        "mended in": version.fixed_in,
        "exposed since": version.since and when.local(version.since)[:10],
        "unsupported": version.unsupported,
    }
    output.print_lines(([name, text] for name, text in rows.items() if text), indent="  ")
    print()
