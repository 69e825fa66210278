"""The lines ("entries") of the mail for findings that are new or have been repaired ("cleared")."""

from collections.abc import Iterator, Sequence

from reports import phrases
from reports.audit import rules, summary
from reports.audit.rules.incidents import ACTION_OF
from reports.ledger import wording
from reports.ledger.rows import ListedFinding
from reports.news import News, covered
from reports.news.entries import of_changes
from reports.news.entries.grouping import grouped
from reports.news.entries.remarks import Remark, Remarks
from reports.news.screen import Entry


def separate(news: News) -> tuple[list[ListedFinding], list[ListedFinding], Remarks]:
    """Decide which findings get a line of their own in the mail, and which are only mentioned.

    Return the new findings and the repaired findings that get lines, and the remarks. A remark is a finding
    that a change began or ended; it is mentioned in that change's line.
    """
    new_findings, cleared_findings, remarks = [], [], []
    for finding in news.findings:
        if finding.rule is rules.OUTLIER and finding.changes:
            remarks.append(Remark(finding, "now an outlier in", finding.field, "now outliers"))
        elif finding.rule is not rules.ADVISORY:
            new_findings.append(finding)

    new_keys = {part.entry.key for finding in news.findings for part in finding.parts}
    for finding in news.cleared:
        if new_keys.issuperset(part.entry.key for part in finding.parts):
            continue  # The fault is back already, and that is the news.
        has_new_part = any(
            host_change.change.kind in ("added", "replaced") for host_change in finding.changes
        )
        if has_new_part or (finding.changes and covered.is_about_versions(finding)):
            text = f"{_name(finding)} after {wording.time_open(finding)}"
            remarks.append(Remark(finding, "cleared:", text, "findings have cleared"))
        else:
            cleared_findings.append(finding)
    return new_findings, cleared_findings, Remarks(remarks)


def new(findings: Sequence[ListedFinding]) -> Iterator[Entry]:
    """Yield an entry for each group of new findings that read the same."""
    for rule, lines in summary.by_rule(findings, _logged).items():
        for line in lines:
            first = line.findings[0]
            if rule in ACTION_OF:
                start = f"{rule.severity}: {ACTION_OF[rule]}"
                text, topic = f"{start}: {line.text}", f"{start}: {first.value}"
            else:
                topic = f"{rule.severity}: {rule.name}"
                needs_field = "." in line.field and not line.is_sentence
                text = f"{topic}: {line.field} {line.text}" if needs_field else f"{topic}: {line.text}"
            if scheduler_state := summary.scheduled(first):
                topic += f" ({scheduler_state})"
            yield Entry(set(line.hosts), text, topic, "audit HOSTS", severity=rule.severity)


def _logged(finding: ListedFinding) -> str | None:
    """Return text such as "the log has Xid 79", which names the logged errors that belong to a finding.

    Return None if there are none, or if the finding is itself about a logged error.
    """
    if finding.rule in ACTION_OF or not finding.incidents:
        return None
    titles = list(dict.fromkeys(event.title for event in finding.incidents))
    return f"the log has {phrases.some(titles)}"


def advisories(findings: Sequence[ListedFinding]) -> Iterator[Entry]:
    """Yield an entry for each group of hosts that have the same advisories."""
    of_advisories = [finding for finding in findings if finding.rule is rules.ADVISORY]
    for equal_findings in grouped(of_advisories, lambda finding: finding.detail):
        text = f"advisory: {equal_findings[0].detail}"
        topic = "advisories: known CVEs, or unsupported releases"
        yield Entry({finding.host for finding in equal_findings}, text, topic, "advisories HOSTS")


def cleared(findings: Sequence[ListedFinding]) -> Iterator[Entry]:
    """Yield entries that say what has cleared, and for how long it was open."""
    for equal_findings in grouped(
        findings, lambda finding: (_what_cleared(finding), wording.time_open(finding))
    ):
        first = equal_findings[0]
        text = f"cleared: {_what_cleared(first)}, after {wording.time_open(first)}"
        day = of_changes.day(min(finding.entry.opened_at for finding in equal_findings))
        command = f"audit HOSTS --since {day}"
        yield Entry(
            {finding.host for finding in equal_findings}, text, f"cleared: {first.rule.name}", command
        )


def _what_cleared(finding: ListedFinding) -> str:
    """Describe a repaired finding: by the change that repaired it, or else by its last wrong value."""
    if finding.changes:
        first_field, *_ = grouped(finding.changes, lambda host_change: host_change.change.field)
        return f"{finding.rule.name}: {of_changes.describe(first_field)}"
    text = _name(finding)
    if not finding.rule.tells_only_value:
        text += f", which was {phrases.value(finding.field, finding.value)}"
    devices = summary.devices([finding])
    return f"{text} ({devices})" if devices else text


def _name(finding: ListedFinding) -> str:
    """Name a finding in a few words, such as "incident Xid 79" or "outlier in gpu.vbios"."""
    if finding.field == finding.rule.name:
        aspects = dict.fromkeys(part.entry.key.aspect for part in finding.parts)
        return f"{finding.rule.name} {phrases.some(list(aspects))}"
    return f"{finding.rule.name} in {finding.field}" if "." in finding.field else finding.rule.name
