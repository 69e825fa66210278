"""Choose the splits to report. A split is a field on which similar hosts are divided, with no outlier."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from collector.schema import Value
from reports.audit import symptoms
from reports.audit.findings import Finding, Split
from reports.audit.rules import GRAPH


def fold(splits_by_group: Iterable[Iterable[Split]], findings: Iterable[Finding]) -> list[Split]:
    """Return the splits that no finding and no other split explains, sorted by field.

    Each group of similar hosts is handled separately.
    """
    explained_hosts = _hosts_by_cause(findings)
    kept = []
    for splits in splits_by_group:
        kept += _fold_group(splits, explained_hosts)
    return sorted(kept, key=lambda split: (split.field, split.peers))


def _hosts_by_cause(findings: Iterable[Finding]) -> dict[str, set[str]]:
    """Return the hosts that have a finding, by the names of the fields and rules that it is about.

    A difference that depends on one of those names is then already explained on those hosts.
    """
    hosts = defaultdict(set)
    for finding in findings:
        symptom = symptoms.of_finding(finding)
        for name in symptom.names | symptom.host_wide_names:
            hosts[name].add(finding.host)
    return dict(hosts)


def _fold_group(splits: Iterable[Split], explained_hosts: Mapping[str, set[str]]) -> list[Split]:
    """Return the splits to report for one group of similar hosts.

    The splits of one field on several devices, such as eight GPUs, become one. A split is dropped if a
    finding or another split explains it. `explained_hosts` has, by field or rule, the hosts with a finding.
    """
    joined: dict[Hashable, Split] = {}
    for split in splits:
        sides = _unexplained_sides(split, explained_hosts)
        if len(sides) < 2:
            continue
        joined_split = joined.setdefault((split.field, split.key), replace(split, hosts={}))
        for value, names in sides.items():
            joined_split.hosts.setdefault(value, set()).update(names)

    hosts_by_field: dict[str, set[str]] = defaultdict(set)
    for split in joined.values():
        hosts_by_field[split.field] |= split.all_hosts()
    kept: list[Split] = []
    for split in joined.values():
        hosts, causes = split.all_hosts(), GRAPH.of_difference(split.field, split.causes)
        is_explained = any(hosts <= hosts_by_field[cause] for cause in causes)
        # Two boards of one model may be split in just the same way.
        if not is_explained and split not in kept:
            kept.append(split)
    return kept


def _unexplained_sides(split: Split, explained_hosts: Mapping[str, set[str]]) -> dict[Value, set[str]]:
    """Return the hosts on each side of a split, without the hosts whose value a finding explains."""
    explained: set[str] = set()
    for name in (split.field, *GRAPH.of_difference(split.field, split.causes)):
        explained |= explained_hosts.get(name, set())
    sides = {value: names - explained for value, names in split.hosts.items()}
    return {value: names for value, names in sides.items() if names}
