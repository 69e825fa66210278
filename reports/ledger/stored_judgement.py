"""Store an audit's result (a "judgement") as JSON. Only the release that wrote it reads it again."""

import json
from collections import defaultdict
from collections.abc import Container
from dataclasses import asdict
from datetime import datetime

from collector.inventory.model import Plan
from reports.audit import Judgement, rules
from reports.audit.findings import Split, Unchecked
from reports.audit.progress import HostProgress, Progress, State, Upgraded
from reports.audit.routine import Routine, Wave
from reports.ledger import encoding
from reports.ledger.encoding import Document, read_time
from reports.selection.source_status import CHANNELS, SourceStatus


def encode(judgement: Judgement) -> bytes:
    """Return a judgement as JSON, for the archive."""
    unchecked_by_host = defaultdict(list)
    for host, rule, reason, field in judgement.unchecked:
        unchecked_by_host[host].append((rule, reason, field))
    # Most hosts have the same unchecked rules, so each set of them is written once.
    hosts_by_unchecked = defaultdict(list)
    for host, unchecked_rules in unchecked_by_host.items():
        hosts_by_unchecked[tuple(unchecked_rules)].append(host)
    document = vars(judgement) | {
        "findings": list(map(encoding.of_finding, judgement.findings)),
        "fabric": list(map(encoding.of_finding, judgement.fabric)),
        "unchecked": list(hosts_by_unchecked.items()),
        "splits": list(map(_of_split, judgement.splits)),
        "rollouts": list(map(_of_rollout, judgement.rollouts)),
        "routine": _of_routine(judgement.routine),
        "failures": [vars(status) | {"channel": status.channel.source} for status in judgement.failures],
    }
    return encoding.dumps(document).encode()


def _of_split(split: Split) -> dict[str, object]:
    return vars(split) | {"hosts": list(split.hosts.items()), "key": None}


def _of_routine(routine: Routine) -> dict[str, object]:
    waves = list(map(vars, routine.waves))
    return {"waves": waves, "switched": routine.switched, "holds_until": routine.holds_until}


def _of_rollout(rollout: Progress) -> list[object]:
    hosts = {name: [host.state, host.upgraded] for name, host in rollout.hosts.items()}
    return [asdict(rollout.plan), hosts, rollout.is_declared]


class StoredJudgement:
    """A parsed judgement. Findings, unchecked rules and rollouts become objects only for chosen hosts."""

    def __init__(self, body: bytes) -> None:
        self._document = json.loads(body)
        self.hosts = set(self._document["hosts"])

    def of_hosts(self, hosts: Container[str]) -> Judgement:
        """Rebuild the stored audit result.

        Findings, unchecked rules and rollout states are only for `hosts`.
        """
        document = self._document
        findings = [finding for finding in document["findings"] if finding["host"] in hosts]
        return Judgement(
            hosts=self.hosts,
            never_read=set(document["never_read"]),
            without_peers=set(document["without_peers"]),
            newest=read_time(document["newest"]),
            findings=list(map(encoding.read_finding, findings)),
            fabric=list(map(encoding.read_finding, document["fabric"])),
            fabric_notes=document["fabric_notes"],
            unchecked=_read_unchecked(document["unchecked"], hosts),
            splits=list(map(_read_split, document["splits"])),
            rollouts=[_read_rollout(rollout, hosts) for rollout in document["rollouts"]],
            routine=_read_routine(document["routine"]),
            failures=list(map(_read_status, document["failures"])),
            waiver_notes=document["waiver_notes"],
            feed_problems=document["feed_problems"],
            feed_complaints=document["feed_complaints"],
        )

    def silent_hosts(self) -> set[str]:
        findings = self._document["findings"]
        return {finding["host"] for finding in findings if finding["rule"][0] == rules.NOT_SEEN.name}

    def revised(self, hosts: Container[str], revision: Judgement) -> bytes:
        """Return the stored audit result as JSON, updated from a new audit (`revision`) of only `hosts`."""
        findings = [finding for finding in self._document["findings"] if finding["host"] not in hosts]
        findings += map(encoding.of_finding, revision.findings)
        return encoding.dumps(self._document | {"findings": findings, "newest": revision.newest}).encode()


def _read_unchecked(document: Document, hosts: Container[str]) -> list[Unchecked]:
    """Parse the stored list of rules that could not be checked, and keep the items of these hosts."""
    unchecked = []
    for unchecked_rules, names in document:
        for name in names:
            if name in hosts:
                unchecked += [Unchecked(name, *cells) for cells in unchecked_rules]
    return unchecked


def _read_split(document: Document) -> Split:
    sides = {encoding.read_value(value): set(names) for value, names in document["hosts"]}
    stragglers = frozenset(document["stragglers"])
    return Split(**document | {"hosts": sides, "causes": tuple(document["causes"]), "stragglers": stragglers})


def _read_rollout(document: Document, hosts: Container[str]) -> Progress:
    """Parse a rollout's stored progress, and keep the states of only these hosts."""
    plan, by_host, is_declared = document
    progress = {
        name: HostProgress(State(state), upgraded=list(map(_read_upgraded, upgraded)))
        for name, (state, upgraded) in by_host.items()
        if name in hosts
    }
    return Progress(Plan(**plan), progress, is_declared)


def _read_upgraded(document: Document) -> Upgraded:
    after, start, end = document
    return Upgraded(read_time(after), datetime.fromisoformat(start), datetime.fromisoformat(end))


def _read_routine(document: Document) -> Routine:
    waves = list(map(_read_wave, document["waves"]))
    switched = frozenset(map(tuple, document["switched"]))
    return Routine(waves, switched, datetime.fromisoformat(document["holds_until"]))


def _read_wave(document: Document) -> Wave:
    sides = {name: frozenset(document[name]) for name in ("done", "behind")}
    return Wave(**document | sides | {"started_at": read_time(document["started_at"])})


def _read_status(document: Document) -> SourceStatus:
    parsed = {"channel": CHANNELS[document["channel"]], "last_seen": read_time(document["last_seen"])}
    return SourceStatus(**document | parsed)
