"""Remarks: short mentions of findings that a change began or ended, added to its line in the mail."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from db.queries.changes import HostChange
from reports import phrases
from reports.ledger.rows import ListedFinding
from reports.news.entries.grouping import grouped
from reports.news.screen import Entry


class Remark(NamedTuple):
    finding: ListedFinding
    #: The remark is `start` followed by `text`, such as "now an outlier in" and "gpu.vbios".
    start: str
    text: str
    #: The shorter text that is used once the entry is joined with others.
    brief: str


class Remarks:
    """The remarks that no entry has taken yet."""

    def __init__(self, remarks: Iterable[Remark]) -> None:
        self._by_host: dict[str, list[Remark]] = defaultdict(list)
        for remark in remarks:
            self._by_host[remark.finding.host].append(remark)

    def take(self, hosts: Collection[str], host_changes: Sequence[HostChange]) -> list[Remark]:
        """Remove and return the remarks to add to the mail's line about these hosts and changes.

        A remark is taken only if one of the changes caused it, and every one of the hosts has the same
        remark.
        """
        change_ids = set(map(id, host_changes))
        hosts_by_words = defaultdict(set)
        for host in hosts:
            for remark in self._by_host.get(host, ()):
                if not change_ids.isdisjoint(map(id, remark.finding.changes)):
                    hosts_by_words[remark.start, remark.text].add(host)
        shared = {words for words, names in hosts_by_words.items() if len(names) == len(hosts)}
        if not shared:
            return []
        taken = []
        for host in sorted(hosts):
            host_remarks = self._by_host[host]
            taken += [remark for remark in host_remarks if (remark.start, remark.text) in shared]
            host_remarks[:] = [remark for remark in host_remarks if (remark.start, remark.text) not in shared]
        return taken

    def remaining(self) -> Iterator[Entry]:
        """Yield separate lines of the mail for the remarks that were not added to any change's line."""
        left = [host_remarks for host_remarks in self._by_host.values() if host_remarks]
        for group in grouped(left, lambda host_remarks: tuple(in_words(host_remarks))):
            topic = "; ".join(dict.fromkeys(remark.brief for remark in group[0]))
            hosts = {host_remarks[0].finding.host for host_remarks in group}
            yield Entry(hosts, "; ".join(in_words(group[0])), topic, "audit HOSTS")


def in_words(remarks: Sequence[Remark]) -> list[str]:
    """Return a phrase for each kind of remark, such as "now an outlier in gpu.vbios"."""
    words = []
    for group in grouped(remarks, lambda remark: remark.start):
        texts = list(dict.fromkeys(remark.text for remark in group))
        words.append(f"{group[0].start} {phrases.some(texts)}")
    return words
