"""The fleet report: one HTML file that needs nothing else.

What needs attention, the grid, the charts and the changes are plain HTML, since mail programs run no
script. The scripts add the search, other colourings and each host's view, from data in the page.
"""

import base64
import hashlib
from collections.abc import Sequence
from datetime import datetime
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from collector import hostsets
from collector.inventory.model import Fleet
from collector.schema import Gpu
from db.queries import Connection
from db.queries.changes import load
from reports import changes, ledger, phrases, rollouts
from reports.audit import summary
from reports.audit.progress import Progress
from reports.changes import Fold, cabling, drift
from reports.ledger.listing import Listing
from reports.lookups import listings
from reports.network import summary as network_summary
from reports.news.present import RECENT, recent_incidents
from reports.one_host.health import Line, Section
from reports.page import attention, charts, columns, failure_rates, host_lines, pictures
from reports.selection import when
from reports.selection.source_status import BMC

MAX_LINES = 50  # The limit for each rule, for each kind of incident, and for the changes.
MAX_HOSTS_LINKED = 3
#: The grid has room for names only in a small fleet.
MAX_HOSTS_NAMED = 256
#: In the order in which they are joined into the page's one script.
SCRIPTS = ("data.js", "nodesets.js", "grid.js", "query.js", "search.js", "host.js", "view.js")

#: Each state of a host, the worst first: the mark that shows it without colour, and its description.
STATES = {
    "critical": ("X", "critical finding"),
    "down": ("D", "down"),
    "unread": ("?", "not read, or down and waived"),
    "warning": ("!", "warning"),
    "acknowledged": ("A", "acknowledged finding"),
    "fine": ("", "no finding"),
}

MARKS = {state: mark for state, (mark, _) in STATES.items()}


def gather(
    connection: Connection,
    hosts: Sequence[str] | None,
    at: str | None,
    by: Sequence[str],
    fleet: Fleet | None,
) -> dict[str, object]:
    """Return all that the page's template shows, by the name that it has there."""
    listing, state = ledger.read_afresh(connection, ledger.Request(hosts, at, by, fleet))
    newest = state.newest or state.now
    as_of = newest.astimezone().strftime("%Y-%m-%d %H:%M %Z")
    if state.newest is None and not state.fabrics:
        return {"as_of": as_of, "nothing": listings.too_early(connection, at) or "no host has been scanned"}
    names = sorted(listing.hosts, key=hostsets.natural_order)
    members = list(columns.members_read(names, state))
    incidents = recent_incidents(connection, listing)
    topologies, topology_of = pictures.distinct(members)
    lines = host_lines.by_host(connection, listing, incidents)
    states = _states(names, lines)
    return {
        "as_of": as_of,
        "nothing": None,
        "hosts": states,
        "legend": _hosts_by_state(states),
        "short_names": _short_names(names) if len(names) <= MAX_HOSTS_NAMED else {},
        "gpu_count": sum(len(member.all(Gpu)) for member in members),
        "headline": attention.headline(listing, incidents),
        "attempts": attention.of_attempts(listing, are_waived=False),
        "findings": attention.of_open_findings(listing),
        "acknowledged": attention.of_acknowledged(listing),
        "acknowledged_count": len(listing.acknowledged) + len(listing.acknowledged_fabric),
        "waived": attention.of_waived(listing),
        "waived_count": attention.waived_count(listing),
        "notes": _notes(listing),
        "incidents": attention.of_incidents(incidents, listing),
        "rollouts": _unfinished_rollouts(listing),
        "charts": charts.of_fleet(
            connection, {state.tried[member.name].host_id for member in members}, newest
        ),
        "reliability": failure_rates.of_fleet(connection, hosts, newest, fleet),
        "fabrics": [network_summary.of_fabric(fabric, listing.fabric) for fabric in state.fabrics],
        "changes": _recent_changes(connection, listing, newest),
        "topologies": list(map(Markup, topologies)),  # ElementTree has escaped their text.
        "data": {
            "hosts": names,
            "fields": columns.encode(names, state),
            "topologies": [topology_of.get(name) for name in names],
            "lines": list(lines.items()),
            "marks": MARKS,
        },
    }


def _notes(listing: Listing) -> list[str]:
    unchecked_notes = [f"not checked: {line}" for line in summary.not_checked(listing.unchecked)]
    return [*map(summary.rollout, listing.splits), *listing.notes(), *unchecked_notes]


def _unfinished_rollouts(listing: Listing) -> list[tuple[Progress, str]]:
    """Return each rollout that is not finished, with its headline."""
    unfinished = [rollout for rollout in rollouts.of_listing(listing) if not rollout.is_finished]
    return [(rollout, rollouts.headline(rollout, listing)) for rollout in unfinished]


def _recent_changes(connection: Connection, listing: Listing, newest: datetime) -> list[Fold]:
    """Return a week's changes, the newest first."""
    recent = load(connection, since=newest - RECENT, until=newest)
    recent += cabling.within(connection, newest - RECENT, listing.until)
    folds = changes.fold(filter(listing.includes_change, drift.with_waivers(connection, recent)))
    return sorted(folds, key=_last_day, reverse=True)


def _last_day(fold: Fold) -> str:
    """Return the last day on which one of a fold's changes was first seen."""
    return max(when.local_day(member.first_seen) for member in fold.members if member.first_seen)


def _hosts_by_state(states: dict[str, str]) -> dict[str, list[str]]:
    """Group hosts by their state, such as "critical" or "fine", for the legend of the grid."""
    hosts: dict[str, list[str]] = {state: [] for state in STATES}
    for host, state in states.items():
        hosts[state].append(host)
    return hosts


def _states(names: Sequence[str], lines: dict[str, list[Line]]) -> dict[str, str]:
    return {name: _state(lines.get(name, ())) for name in names}


def _state(lines: Sequence[Line]) -> str:
    """Return a host's worst state, such as "critical" or "down", from the lines that describe its health."""
    shown = {"fine"}
    for line in lines:
        # A host whose BMC is down still runs jobs.
        if line.section is Section.FINDING or (line.section is Section.ATTEMPT and line.title != BMC.title):
            shown.add(line.severity)
        elif line.section is Section.ACKNOWLEDGED:
            shown.add("acknowledged")
    return next(state for state in STATES if state in shown)


def _leaf_state(leaf: network_summary.Leaf) -> str:
    """Return the worst state of a leaf switch, such as "critical" or "fine", for the page's grid."""
    shown = {"fine", *(finding.rule.severity for finding in leaf.findings)}
    if leaf.switch.is_missing:
        shown.add("unread")
    return next(state for state in STATES if state in shown)


def _short_names(names: Sequence[str]) -> dict[str, str]:
    """Return each host's name for the grid. If all hosts have the same domain, it is left out."""
    has_one_domain = len({name.partition(".")[2] for name in names}) == 1
    return {name: name.partition(".")[0] if has_one_domain else name for name in names}


def render(content: dict[str, object]) -> str:
    """Return the page as HTML, with its style sheet and scripts inside it."""

    def read(name: str) -> str:
        return files(__name__).joinpath(name).read_text(encoding="utf-8")

    environment = Environment(
        loader=FunctionLoader(read),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = "\n".join(map(read, SCRIPTS))
    return environment.get_template("page.html").render(
        content,
        style=Markup(read("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        states=STATES,
        leaf_state=_leaf_state,
        phrases=phrases,
        rollout_terms=rollouts.terms,
        rollout_words=rollouts.WORDS,
        nodeset=hostsets.fold,
        max_lines=MAX_LINES,
        max_hosts_linked=MAX_HOSTS_LINKED,
    )
