"""The news of a quiet scan, and `inv status`."""

from collections.abc import Sequence
from itertools import chain

from collector import hostsets
from db.archive import Archive
from inv.options import TextOrJson
from inv.render import colours, output
from reports import changes, events, phrases, rollouts
from reports.audit import summary
from reports.events import notes
from reports.ledger import fabric_rows, rows
from reports.ledger.rows import ListedFinding
from reports.news import News, entries, mail, present
from reports.phrases import MAX_NAMED, counted
from reports.selection import when
from reports.selection.source_status import CHANNELS, HOST

MAX_FEED_PROBLEMS = 5


def print_news(archive: Archive, format: TextOrJson) -> None:
    """Print what is new since the last `inv scan --quiet`, for cron to mail, and record it as reported.

    The caller must first bring the stored audit up to date.
    """
    with archive.transaction() as connection:
        news, receipt = mail.gather(connection)
    if format is TextOrJson.JSON:
        output.print_json(_mail_document(news))
    has_news = format is TextOrJson.JSON or _print_entries(news)
    # They are printed every night, since an unread advisory may hide a vulnerable host.
    _print_feed_problems(news)
    output.confirm_delivery(has_news)
    with archive.transaction(write=True) as connection:
        mail.remember(connection, receipt)


def print_status(news: News, format: TextOrJson) -> None:
    """Print `inv status`: the entries, then the notes, and last a line that counts it all."""
    listing = news.listing
    if format is TextOrJson.JSON:
        output.print_json(_status_document(news))
        return
    output.print_lines([doubt.advice] for doubt in news.doubtful_runs)
    _print_entries(news)
    if acknowledged := [*listing.acknowledged, *listing.acknowledged_fabric]:
        output.print_lines([[_acknowledged_line(acknowledged)]])
    _print_feed_problems(news)
    for note in listing.judgement.fabric_notes:
        output.note(f"note: {note}")
    splits = [split for split in listing.splits if not split.start]
    for split in splits[:MAX_NAMED]:
        output.note(f"note: {summary.rollout(split)}")
    if len(splits) > MAX_NAMED:
        output.note(f"note: {counted(len(splits) - MAX_NAMED, 'more split')}. See `inv audit`")
    if news.to_drain:
        output.note(f"critical, and still taking jobs: {hostsets.fold(news.to_drain)}")
    if listing.unchecked:
        hosts = counted(len({unchecked.host for unchecked in listing.unchecked}), "host")
        output.note(f"some checks could not be made on {hosts}. See `inv audit`")
    output.note(_tally(news))


def _acknowledged_line(findings: Sequence[ListedFinding]) -> str:
    """Return the line of `inv status` that counts the acknowledged findings.

    It also names the hosts that have a critical one and still take jobs.
    """
    hosts = phrases.hosts({finding.host for finding in findings})
    line = f"{counted(len(findings), 'acknowledged finding')} on {hosts}"
    if taking_jobs := {finding.host for finding in findings if finding.needs_draining}:
        line += f"; critical, and still taking jobs: {hostsets.fold(taking_jobs)}"
    return f"{line}. See `inv ack`"


def _tally(news: News) -> str:
    """Return the last line of `inv status`, which counts hosts, outages, findings, incidents and changes."""
    newest = news.listing.judgement.newest
    as_of = f", as of {when.local(newest)}" if newest else ""
    down_count = sum(status.channel is HOST for status in news.outages)
    finding_count = len(news.findings) + len(news.fabric)
    change_count = len(news.changes) + len(news.routine.changes)
    return (
        f"{counted(len(news.listing.hosts), 'host')}{as_of}: {down_count} down,"
        f" {counted(finding_count, 'finding')}, {counted(len(news.events), 'incident')} in"
        f" {present.RECENT.days} days, {counted(change_count, 'change')} in a day"
    )


def _print_feed_problems(news: News) -> None:
    """Print warnings about the files of security advisories that could not be read."""
    complaints = news.listing.judgement.feed_complaints
    for complaint in complaints[:MAX_FEED_PROBLEMS]:
        output.note(complaint)
    if rest := complaints[MAX_FEED_PROBLEMS:]:
        output.note(
            f"{len(rest)} more files or entries of advisories could not be read. See `inv advisories`"
        )


def _print_entries(news: News) -> bool:
    """Print the lines of the mail or of `inv status`, and return whether there were any.

    A last line counts the routine changes. It is printed only if there are other lines.
    """
    lines: list[str] = [colours.by_severity(entry.line(), entry.severity) for entry in entries.of_news(news)]
    if lines:
        lines += entries.routine_line(news)
    output.print_lines([line] for line in lines)
    return bool(lines)


def _document(news: News) -> dict[str, object]:
    """Return the part of the JSON that the mail and `inv status` share."""
    document: dict[str, object] = {}
    for channel in CHANNELS.values():
        document[f"{channel.json_prefix}failed"] = [
            {
                "host": status.host,
                "reason": status.reason,
                "detail": status.detail,
                "drain_reason": status.drain_reason,
            }
            for status in news.outages
            if status.channel is channel
        ]
    return document | {
        "findings": rows.table(news.findings).rows,
        "fabric": fabric_rows.documents(news.fabric),
        "to_drain": news.to_drain,
        "events": events.table(news.events).rows,
        "rollouts": [rollouts.document(rollout, news.listing) for rollout in news.rollouts],
        "changes": changes.table(news.changes).rows,
        "routine": changes.table(news.routine.changes).rows,
        "returned": [part.document() for part in news.returned],
        "unreadable": news.listing.judgement.feed_problems,
    }


def _mail_document(news: News) -> dict[str, object]:
    """Return the JSON output of `inv scan --quiet`: all that is new since the last such scan."""
    document = _document(news)
    for channel in CHANNELS.values():
        hosts = [recovery.host for recovery in news.recoveries if recovery.channel is channel]
        document[f"{channel.json_prefix}back"] = hosts
    while_away = chain(*news.changes_while_away.values())
    waves = [*news.routine.begun_waves, *news.routine.ended_waves]
    return document | {
        "cleared": rows.table(news.cleared).rows,
        "cleared_fabric": fabric_rows.documents(news.cleared_fabric),
        "closed": rows.table(news.closed).rows,
        "waves": [wave.document() for wave in waves],
        "switched": [{"host": host, "field": name} for host, name in news.routine.now_switched],
        "while_waived": changes.table(while_away).rows,
        "new": news.new_hosts,
        "renamed": [suggestion._asdict() for suggestion in news.renamed],
    }


def _status_document(news: News) -> dict[str, object]:
    """Return the JSON output of `inv status`."""
    listing = news.listing
    host_notes = [note._replace(host=host) for host in sorted(news.notes) for note in news.notes[host]]
    return _document(news) | {
        "acknowledged": rows.table(listing.acknowledged, with_acknowledgements=True).rows,
        "acknowledged_fabric": fabric_rows.documents(listing.acknowledged_fabric),
        "unchecked": [unchecked._asdict() for unchecked in listing.unchecked],
        "notes": notes.table(host_notes).rows,
        "doubtful_runs": [doubt._asdict() for doubt in news.doubtful_runs],
    }
