"""The news of a quiet scan, and `inv status`."""

from collector import hostsets
from db.archive import Archive
from db.queries import bookmarks
from inv.options import TextOrJson
from inv.render import output
from inv.render.scan import failure_rows
from reports import changes, events, news, notes, rollouts
from reports.audit import findings, summary
from reports.news import News, entries
from reports.phrases import MAX_NAMED, counted
from reports.selection import when

MAX_FEED_PROBLEMS = 5


def print_news(archive: Archive, format: TextOrJson) -> None:
    with archive.transaction() as connection:
        found, mark = news.gather(connection)
    if format is TextOrJson.JSON:
        cleared = [
            {name: getattr(each, name) for name in ("host", "component", "field", "rule")}
            for each in found.cleared
        ]
        output.print_json(
            _document(found)
            | {"cleared": cleared, "back": found.back, "bmcs_back": found.bmcs_back, "new": found.new_hosts}
            | {"renamed": [each._asdict() for each in found.renamed]}
        )
    has_news = format is TextOrJson.JSON or _print_entries(found)
    _print_feed_problems(found)  # Every night, since what is not read may hide a vulnerable host.
    output.confirm_delivery(has_news)
    with archive.transaction(write=True) as connection:
        bookmarks.advance_news(connection, *mark)


def print_status(found: News, format: TextOrJson) -> None:
    audit = found.audit
    if format is TextOrJson.JSON:
        own = (note._replace(host=host) for host in sorted(audit.hosts) for note in found.notes.get(host, ()))
        more = {"unchecked": [gap._asdict() for gap in audit.unchecked], "notes": notes.table(own).rows}
        more["doubtful_runs"] = [doubt._asdict() for doubt in found.doubtful_runs]
        output.print_json(_document(found) | more)
        return
    output.print_lines([doubt.advice] for doubt in found.doubtful_runs)
    _print_entries(found)
    _print_feed_problems(found)
    splits = [split for split in audit.rollouts if not split.start]
    for split in splits[:MAX_NAMED]:
        output.note(f"note: {summary.rollout(split)}")
    if len(splits) > MAX_NAMED:
        output.note(f"note: {counted(len(splits) - MAX_NAMED, 'more split')}. See `inv audit`")
    if found.to_drain:
        output.note(f"critical, and still taking jobs: {hostsets.fold(found.to_drain)}")
    if audit.unchecked:
        hosts = counted(len({gap.host for gap in audit.unchecked}), "host")
        output.note(f"not all could be checked on {hosts}. See `inv audit`")
    as_of = f", as of {when.local(audit.state.newest)}" if audit.state.newest else ""
    output.note(
        f"{counted(len(audit.hosts), 'host')}{as_of}: {len(found.failing)} down,"
        f" {counted(len(found.findings), 'finding')}, {counted(len(found.events), 'incident')} in"
        f" {news.RECENT.days} days, {counted(len(found.changes), 'change')} in a day"
    )


def _print_feed_problems(found: News) -> None:
    complaints = found.feed.complaints()
    for complaint in complaints[:MAX_FEED_PROBLEMS]:
        output.note(complaint)
    if rest := complaints[MAX_FEED_PROBLEMS:]:
        output.note(f"not read: {len(rest)} more. See `inv advisories`")


def _print_entries(found: News) -> bool:
    output.print_lines(lines := [[entry.line()] for entry in entries.of_news(found)])
    return bool(lines)


def _document(found: News) -> dict[str, object]:
    return {
        "failed": failure_rows(found.failing),
        "bmcs_failed": failure_rows(found.bmcs_failing),
        "findings": findings.table(found.findings).rows,
        "to_drain": found.to_drain,
        "events": events.table(found.events).rows,
        "rollouts": [rollouts.document(each, found.audit.state) for each in found.rollouts],
        "changes": changes.table(found.changes).rows,
        "returned": [each.document() for each in found.returned],
        "unreadable": found.feed.problems,
    }
