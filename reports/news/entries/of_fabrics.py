"""The lines ("entries") of the mail for new and repaired findings on InfiniBand switches and cables."""

from collections.abc import Iterator, Sequence

from collector import hostsets
from reports.audit import summary
from reports.audit.rules.fabric import SWITCH_MISSING
from reports.ledger import wording
from reports.ledger.rows import ListedFinding
from reports.news.entries import of_changes
from reports.news.screen import Entry


def new(findings: Sequence[ListedFinding], host_findings: Sequence[ListedFinding]) -> Iterator[Entry]:
    """Yield the entries for new findings on a fabric.

    The entry of a missing switch names the hosts on that switch that still take jobs.
    """
    for rule, lines in summary.by_rule(findings).items():
        topic = f"{rule.severity}: {rule.name}"
        for line in lines:
            text = f"{topic}: {line.text}"
            on_switch = [finding for finding in host_findings if finding.switch in line.hosts]
            taking_jobs = {finding.host for finding in on_switch if finding.needs_draining}
            if rule is SWITCH_MISSING and taking_jobs:
                text += f"; still taking jobs: {hostsets.fold(taking_jobs)}"
            yield Entry(set(line.hosts), text, topic, "audit", severity=rule.severity, noun="switch")


def cleared(findings: Sequence[ListedFinding]) -> Iterator[Entry]:
    """Yield an entry for each finding on a fabric that has been repaired."""
    for finding in findings:
        name = f"{finding.rule.name} ({finding.detail})" if finding.detail else finding.rule.name
        text = f"cleared: {name}, after {wording.time_open(finding)}"
        command = f"audit --since {of_changes.day(finding.entry.opened_at)}"
        yield Entry({finding.host}, text, f"cleared: {finding.rule.name}", command, noun="switch")
