"""Shorten the mail or `inv status` to one screen, by joining its lines ("entries")."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from collector import hostsets
from reports import phrases

MAX_ENTRIES = 20
#: If a topic has more entries than this, they are joined into one, even if there is room.
MAX_OF_TOPIC = 3


class Entry(NamedTuple):
    """One line of the mail or of `inv status`, about one or more hosts."""

    hosts: set[str]
    text: str
    #: The text that is shown instead, if the entries with this topic are joined into one.
    topic: str
    #: The arguments of the command that says more, with HOSTS for the hosts.
    command: str
    #: A better command, while the entry is not joined with others.
    closer_look: str | None = None
    #: A user's note, which is printed as it is.
    note: str = ""
    #: The severity of its findings or incidents, or "down". A terminal shows it as a colour.
    severity: str = ""
    #: What the names in `hosts` stand for.
    noun: str = "host"

    def line(self) -> str:
        """Return the entry as it is printed: the hosts, the text, and a command that says more."""
        nodeset = hostsets.fold(self.hosts)
        if len(nodeset) > phrases.MAX_NODESET and len(self.hosts) > 1:
            first = min(self.hosts, key=hostsets.natural_order)
            names = f"{first} and {phrases.counted(len(self.hosts) - 1, f'other {self.noun}')}"
            argument = ""
        else:
            names = nodeset
            argument = f" {shlex.quote(nodeset)}" if nodeset else ""
        text = self.text.replace("  (", " (").replace("scan HOSTS", f"scan{argument or ' HOSTS'}")
        command = self.closer_look or self.command.replace(" HOSTS", argument, 1)
        return f"{names}: {text.rstrip('.')}{self.note}. See `inv {command}`"


def fit(sections: Mapping[str, Sequence[Entry]]) -> list[Entry]:
    """Join entries until they fit one screen. Each section keeps its order, and at least one entry.

    A section's name says what its entries are, as in "3 more kinds of finding".
    """
    joined_sections = _with_topics_joined(sections)
    limit = MAX_ENTRIES
    while sum(min(len(entries), limit) for entries in joined_sections.values()) > MAX_ENTRIES:
        limit -= 1
    shown = []
    for name, entries in joined_sections.items():
        if len(entries) > limit:
            rest = entries[limit - 1 :]
            entries = [*entries[: limit - 1], _joined(rest, f"{len(rest)} more kinds of {name}")]
        shown += entries
    return shown


def _with_topics_joined(sections: Mapping[str, Sequence[Entry]]) -> dict[str, list[Entry]]:
    """Return the sections, with the entries of each frequent topic joined into one entry.

    A topic with more than `MAX_OF_TOPIC` entries is always joined. Smaller topics are joined, the largest
    first, until there are at most `MAX_ENTRIES` entries.
    """
    groups: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for name, entries in sections.items():
        for entry in entries:
            groups[name, entry.topic].append(entry)
    total = sum(map(len, groups.values()))
    for group in sorted(groups.values(), key=len, reverse=True):
        if len(group) > MAX_OF_TOPIC or (total > MAX_ENTRIES and len(group) > 1):
            total -= len(group) - 1
            group[:] = [_joined(group, group[0].topic)]
    joined_sections: dict[str, list[Entry]] = {name: [] for name in sections}
    for (name, _), group in groups.items():
        joined_sections[name] += group
    return joined_sections


def _joined(entries: Sequence[Entry], text: str) -> Entry:
    """Return one entry with this text for all the hosts of these entries."""
    # Of commands that differ in their --since, the earliest covers all.
    command = min(entry.command for entry in entries)
    hosts = {host for entry in entries for host in entry.hosts}
    gravest = entries[0]
    return Entry(hosts, text, text, command, severity=gravest.severity, noun=gravest.noun)
