"""News in words: one entry for each cause, worst first. All of an entry is true of each host it names."""

from collections.abc import Iterator

from reports import phrases
from reports.events import notes
from reports.ledger import fabric_rows
from reports.news import News, covered, screen
from reports.news.entries import of_changes, of_fabrics, of_findings, of_hosts
from reports.news.screen import Entry

MAX_NOTE = 80


def of_news(news: News) -> list[Entry]:
    """Return the entries. A finding or a rollout takes in its changes and incidents; the rest come after."""
    findings, cleared, remarks = of_findings.separate(news)
    told_changes = {id(item) for finding in (*findings, *cleared) for item in finding.changes}
    told_changes.update(map(id, of_changes.taken_by_rollouts(news)))
    changes = [item for item in news.changes if id(item) not in told_changes]
    told_events = {id(event) for finding in findings for event in finding.incidents}
    events = [event for event in news.events if id(event) not in told_events]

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


def routine_line(news: News) -> Iterator[str]:
    """Yield the line that counts the routine changes, if there are any."""
    if routine := news.routine.changes:
        count = phrases.counted(len({(item.host, item.change.field) for item in routine}), "routine change")
        hosts = phrases.counted(len({item.host for item in routine}), "host")
        names = phrases.some(list(dict.fromkeys(item.change.field for item in routine)))
        yield f"and {count} on {hosts} ({names}). See `inv drift --since {of_changes.first_day(routine)}`"


def _with_note(entry: Entry, news: News) -> Entry:
    """Add the last note on a host to an entry that is about that host alone."""
    if len(entry.hosts) != 1:
        return entry
    (host,) = entry.hosts
    host_notes = news.notes.get(host)
    if not host_notes or (text := notes.describe(host_notes[-1])) in entry.text:
        return entry
    shortened = text if len(text) <= MAX_NOTE else f"{text[:MAX_NOTE]}..."
    return entry._replace(note=f" [{shortened}]")
