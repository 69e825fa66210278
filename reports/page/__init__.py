"""The fleet report: one HTML file that needs nothing else.

What needs attention, the grid, the charts and the changes are plain HTML, since mail programs run no
script. The script adds the search, other colourings and each host's facts, from data in the page.
"""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from collector import hostsets
from collector.inventory.model import Fleet
from collector.schema import Gpu
from db.queries import Connection
from db.queries.changes import load
from db.queries.notes import Note
from reports import changes, events, notes, phrases, rollouts
from reports.audit import Audit, audit, summary
from reports.audit.findings import Severity
from reports.changes import drift
from reports.events import Event
from reports.page import charts, columns, pictures
from reports.selection import when

RECENT = timedelta(days=7)
MAX_LINES = 50  # The limit for each rule's findings, and for the incidents and the changes.
MAX_HOSTS_LINKED = 3
#: The grid has room for names only in a small fleet, and only for short ones.
MAX_HOSTS_NAMED, MAX_NAME = 128, 8

#: Each state of a host: the mark that shows it without colour, and its description.
STATES = {
    "critical": ("X", "critical finding"),
    "warning": ("!", "warning"),
    "unread": ("?", "could not be read"),
    "fine": ("", "no finding"),
}


def gather(
    connection: Connection,
    hosts: Sequence[str] | None,
    at: str | None,
    by: Sequence[str],
    fleet: Fleet | None,
) -> dict[str, object]:
    found = audit(connection, hosts, at, by, fleet)
    state = found.state
    names = sorted(found.hosts, key=hostsets.natural_order)
    known = {name: state.known[name] for name in names if name in state.known}
    newest = state.newest or datetime.now(UTC)
    recent = drift.with_waivers(connection, load(connection, since=newest - RECENT, until=newest))
    states = _states(found, names)
    span = newest - RECENT, state.until
    incidents = [each for each in events.listed(connection, None, span) if each.host in found.hosts]
    own_notes = notes.by_host(connection, state.until)
    topologies, topology_of = pictures.distinct(known)
    return {
        "audit": found,
        "as_of": newest.astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        "hosts": states,
        "names_fit": len(names) <= MAX_HOSTS_NAMED and all(len(name) <= MAX_NAME for name in names),
        "gpu_count": sum(len(each.records(Gpu)) for each in known.values()),
        "attention": summary.by_rule(found.findings),
        "notes": [
            *map(summary.rollout, found.rollouts),
            *found.notes,
            *(f"not checked: {line}" for line in summary.not_checked(found.unchecked)),
        ],
        "incidents": incidents[::-1],
        "rollouts": [(each, rollouts.headline(each, state)) for each in rollouts.under_way(found)],
        "charts": charts.of_fleet(connection, {state.tried[name].host_id for name in known}, newest),
        "changes": sorted(
            changes.fold(item for item in recent if item.host in found.hosts),
            key=lambda fold: phrases.days(fold)[-10:],
            reverse=True,
        ),
        "topologies": list(map(Markup, topologies)),  # ElementTree has escaped their text.
        "data": {
            "hosts": names,
            "fields": columns.encode(names, known, state),
            "topologies": [topology_of.get(name) for name in names],
            "findings": _findings_by_host(found),
            "log": _log_by_host(incidents, {name: own_notes[name] for name in names}),
        },
    }


def _states(found: Audit, names: list[str]) -> dict[str, str]:
    tried = found.state.tried
    states = {name: "fine" if name in tried and not tried[name].failure else "unread" for name in names}
    for severity in (Severity.WARNING, Severity.CRITICAL):
        states |= {each.host: severity.value for each in found.findings if each.rule.severity is severity}
    return states


def _findings_by_host(found: Audit) -> list[tuple[str, list[list[str]]]]:
    lines = defaultdict(list)
    for finding in found.findings:
        for rule, (line,) in summary.by_rule([finding]).items():
            lines[finding.host].append([rule.name, line.field, line.text])
    return list(lines.items())


def _log_by_host(
    incidents: Sequence[Event], own_notes: dict[str, list[Note]]
) -> list[tuple[str, list[list[str]]]]:
    lines = defaultdict(list)
    for each in incidents:
        lines[each.host].append(["incident", events.day(each), events.describe(each)])
    for host, own in own_notes.items():
        for note in own:
            lines[host].append(["note", note.serial or "", f"{when.local(note.at)[:10]}: {note.text}"])
    return list(lines.items())


def render(content: dict[str, object]) -> str:
    def read(name: str) -> str:
        return files(__name__).joinpath(name).read_text(encoding="utf-8")

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = read("page.js")
    return environment.from_string(read("page.html")).render(
        content,
        style=Markup(read("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        states=STATES,
        phrases=phrases,
        describe=events.describe,
        local=when.local,
        rollout_words=rollouts.WORDS,
        nodeset=hostsets.fold,
        max_lines=MAX_LINES,
        max_hosts_linked=MAX_HOSTS_LINKED,
    )
