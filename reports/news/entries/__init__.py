"""Write the lines ("entries") of the mail and of `inv status`: one for each cause, the worst first.

All that an entry says is true of each host that it names.
"""

from collections.abc import Iterator, Sequence

from db.queries.changes import HostChange
from reports import phrases
from reports.events import Event, notes
from reports.ledger import fabric_rows
from reports.ledger.rows import ListedFinding
from reports.news import News, covered, screen
from reports.news.entries import of_changes, of_fabrics, of_findings, of_hosts
from reports.news.screen import Entry

MAX_NOTE = 80


def of_news(news: News) -> list[Entry]:
    """Return the lines of the mail or of `inv status`, in order, shortened to fit one screen.

    Changes and incidents that belong to a finding or a rollout are reported in its line. The others get lines
    of their own.
    """
    findings, cleared, remarks = of_findings.separate(news)
    changes = _unabsorbed_changes(news, [*findings, *cleared])
    events = _unabsorbed_events(news, findings)

    sections = {
        "failure": list(of_hosts.outages(news.outages)),
        "fabric finding": list(of_fabrics.new(news.fabric, news.listing.findings)),
        "finding": list(of_findings.new(fabric_rows.without_symptoms(findings, news.fabric))),
        "incident": list(of_hosts.incidents(covered.without_known_trouble(events, news.listing))),
        "rollout": [*of_changes.rollouts(news, remarks), *of_changes.ended_waves(news.routine)],
        "advisory": list(of_findings.advisories(news.findings)),
        "recovery": [
            *of_fabrics.cleared(news.cleared_fabric),
            *of_findings.cleared(fabric_rows.without_symptoms(cleared, news.cleared_fabric)),
            *of_hosts.recoveries(news.recoveries),
        ],
        "new host": list(of_hosts.new_hosts(news)),
        "change": [
            *of_changes.while_away(news.changes_while_away),
            *of_changes.changes(changes, remarks, news),
            *remarks.remaining(),
            *of_changes.now_switched(news.routine),
        ],
    }
    return [_with_note(entry, news) for entry in screen.fit(sections)]


def _unabsorbed_changes(news: News, findings: Sequence[ListedFinding]) -> list[HostChange]:
    """Return the changes that are reported neither with one of these findings nor with a rollout."""
    absorbed_ids = {id(change) for finding in findings for change in finding.changes}
    absorbed_ids.update(map(id, of_changes.taken_by_rollouts(news)))
    return [change for change in news.changes if id(change) not in absorbed_ids]


def _unabsorbed_events(news: News, findings: Sequence[ListedFinding]) -> list[Event]:
    """Return the incidents that are not reported with one of these findings."""
    absorbed_ids = {id(event) for finding in findings for event in finding.incidents}
    return [event for event in news.events if id(event) not in absorbed_ids]


def routine_line(news: News) -> Iterator[str]:
    """Yield the line that counts the routine changes, if there are any."""
    if routine := news.routine.changes:
        count = phrases.counted(len({(item.host, item.change.field) for item in routine}), "routine change")
        hosts = phrases.counted(len({item.host for item in routine}), "host")
        names = phrases.some(list(dict.fromkeys(item.change.field for item in routine)))
        yield f"and {count} on {hosts} ({names}). See `inv drift --since {of_changes.first_day(routine)}`"


def _with_note(entry: Entry, news: News) -> Entry:
    """If a line of the mail is about only one host, add the latest note that a user wrote on that host."""
    if len(entry.hosts) != 1:
        return entry
    (host,) = entry.hosts
    host_notes = news.notes.get(host)
    if not host_notes or (text := notes.describe(host_notes[-1])) in entry.text:
        return entry
    shortened = text if len(text) <= MAX_NOTE else f"{text[:MAX_NOTE]}..."
    return entry._replace(note=f" [{shortened}]")
