"""What is said of each host besides its facts. Its view shows these lines, and the search finds them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from collector import hostsets
from collector.schema import DEVICE_SUBJECTS
from db.queries import changes, former_names
from reports import events, notes, phrases
from reports.audit import Audit, summary, waivers
from reports.audit.findings import Finding
from reports.events import Event
from reports.selection import when


class Line(NamedTuple):
    #: finding, waived or past.
    section: str
    #: A rule's name, or what kind of line it is.
    title: str
    text: str
    severity: str = ""
    advice: str = ""


class Outage(NamedTuple):
    """Hosts, or their BMCs, that failed alike at their last try."""

    hosts: list[str]
    last_seen: str
    detail: str


OUTAGE_ADVICE = {
    "down": "Its facts and findings are the last known. If it is away, waive it; if it is gone,"
    " `inv hosts --retire` it.",
    "BMC down": "What it said is the last known. `inv scan` tries it again.",
}


def outages(found: Audit) -> dict[str, list[Outage]]:
    """By the titles in `OUTAGE_ADVICE`."""
    state, alike = found.state, defaultdict(list)
    for host, last in found.failing(state.tried).items():
        seen = state.known[host].seen_at if host in state.read_hosts else None
        alike["down", f"last seen {when.local(seen)[:10]}" if seen else "never seen", last.detail].append(
            host
        )
    for host, last in found.failing(state.bmcs).items():
        alike["BMC down", "", last.detail].append(host)
    by_title = defaultdict(list)
    for (title, last_seen, detail), hosts in alike.items():
        by_title[title].append(Outage(sorted(hosts, key=hostsets.natural_order), last_seen, str(detail)))
    return by_title


def reason(found: Audit, finding: Finding) -> str:
    """Why a finding is waived."""
    covering = (each for each in found.state.fleet.waivers if waivers.covers(each, finding, found.state.now))
    return "; ".join(each.reason + (f", until {each.until}" if each.until else "") for each in covering)


def by_host(found: Audit, incidents: Sequence[Event]) -> dict[str, list[Line]]:
    lines = defaultdict(list)
    for host, line in (*_standing(found), *_past(found, incidents)):
        if host in found.hosts:
            lines[host].append(line)
    return lines


def _standing(found: Audit) -> Iterator[tuple[str, Line]]:
    for title, own in outages(found).items():
        for hosts, last_seen, detail in own:
            text = ": ".join(filter(None, (last_seen, detail)))
            yield from (
                (host, Line("finding", title, text, "unread", OUTAGE_ADVICE[title])) for host in hosts
            )
    for section, findings in ("finding", found.findings), ("waived", found.waived):
        for finding in findings:
            for rule, (line,) in summary.by_rule([finding]).items():
                advice = rule.advice if section == "finding" else f"Waived: {reason(found, finding)}"
                yield (
                    finding.host,
                    Line(section, rule.name, f"{line.field}: {line.text}", rule.severity, advice),
                )


def _past(found: Audit, incidents: Sequence[Event]) -> Iterator[tuple[str, Line]]:
    connection, until = found.state.connection, found.state.until
    for each in incidents:
        text = f"{events.day(each)}: {events.describe(each)}" + f" ({each.component})" * bool(each.component)
        yield each.host, Line("past", f"{each.incident.severity} incident", text)
    for host, own in notes.by_host(connection, until).items():
        for note in own:
            title = f"note on {note.serial}" if note.serial else "note"
            yield host, Line("past", title, f"{when.local(note.at)[:10]}: {note.text}")
    for item in changes.of_fields(connection, [each.subject for each in DEVICE_SUBJECTS], until):
        change = item.change
        if change.kind in ("removed", "replaced") and item.first_seen:
            text = f"{when.local(item.first_seen)[:10]}: {change.old} ({change.component})"
            yield item.host, Line("past", f"{phrases.noun(change.field)} {change.kind}", text)
    for old, host, at in former_names.load(connection):
        yield host, Line("past", "renamed", f"{when.local(at)[:10]}: was {old}")
