"""The lines ("entries") of the mail for outages, logged errors ("incidents") and new hosts."""

from collections.abc import Iterator, Sequence

from collector.events.meaning import ACTIONS, SEVERITIES
from reports import events
from reports.events import Event
from reports.news import News, Recovery
from reports.news.entries.grouping import grouped
from reports.news.screen import Entry
from reports.selection import when
from reports.selection.source_status import SourceStatus


def outages(statuses: Sequence[SourceStatus]) -> Iterator[Entry]:
    """Yield an entry for each group of hosts, BMCs or fabrics that failed for the same reason."""
    for group in grouped(statuses, SourceStatus.describe):
        first = group[0]
        topic = f"{first.channel.failure_text}: {first.reason}"
        yield Entry(
            {status.host for status in group}, first.describe(), topic, first.channel.command, severity="down"
        )


def recoveries(recovered: Sequence[Recovery]) -> Iterator[Entry]:
    """Yield an entry for the hosts that answer again, and one each for such BMCs and fabrics."""
    for group in grouped(recovered, lambda recovery: recovery.channel):
        text = group[0].channel.recovery_text
        yield Entry({recovery.host for recovery in group}, text, text, group[0].channel.command)


def new_hosts(news: News) -> Iterator[Entry]:
    """Yield the entries for hosts that were read for the first time."""
    topic = "new, with old hosts' serials: `inv hosts --rename OLD NEW` joins two histories"
    for suggestion in news.renamed:
        text = f"new, with the serials of {suggestion.old}"
        yield Entry({suggestion.new}, text, topic, "hosts HOSTS", suggestion.command)
    if hosts := set(news.new_hosts) - {suggestion.new for suggestion in news.renamed}:
        yield Entry(hosts, "new in the fleet", "new in the fleet", "hosts HOSTS")


def incidents(all_events: Sequence[Event]) -> Iterator[Entry]:
    """Yield an entry for each kind of incident, the gravest first."""
    in_order = sorted(all_events, key=lambda event: event.incident.at)
    for group in sorted(grouped(in_order, _kind), key=lambda group: _gravity(group[0]), reverse=True):
        still_running = {event.host for event in group if event.is_of_last_boot}
        yield from _incident([event for event in group if event.host in still_running], "")
        yield from _incident(
            [event for event in group if event.host not in still_running], "; rebooted since"
        )


def _kind(event: Event) -> tuple[object, ...]:
    return event.title, event.incident.severity, event.action, event.is_part_replaced


def _gravity(event: Event) -> tuple[int, int]:
    return SEVERITIES.index(event.incident.severity), ACTIONS.index(event.action)


def _incident(group: Sequence[Event], ending: str) -> Iterator[Entry]:
    """Yield one entry for a group of incidents of one kind, or none if the group is empty.

    `ending` is added to the entry's text.
    """
    if not group:
        return
    first = group[0]
    noun = f"{first.incident.severity} incident"
    if len(group) == 1:
        details = [first.component, first.serial and f"serial {first.serial}", when.local(first.incident.at)]
        text = f"{noun}: {events.describe(first)} ({', '.join(filter(None, details))})"
    elif first.is_part_replaced:
        text = f"{len(group)} {noun}s: {events.headline(first)}; {events.PART_REPLACED}"
    else:
        text = f"{len(group)} {noun}s: {events.headline(first)}"
    command = f"events HOSTS --since {events.day(first)}"
    hosts = {event.host for event in group}
    yield Entry(hosts, text + ending, f"{noun}: {first.title}", command, severity=first.incident.severity)
