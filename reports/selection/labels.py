"""The labels of hosts, from the stored inventories and from the one that a command was given."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

from collector.schema import ABSENT, Label, Value, fields
from db.changes.compare import Change
from db.changes.history import KnownFacts
from db.queries import Connection, former_names, inventories
from db.queries.changes import HostChange
from db.queries.inventories import Term
from reports.selection.spans import EVER, OPEN, Span

#: By host, and then by the label's name.
Labels = Mapping[str, Mapping[str, str]]


def at(connection: Connection, until: datetime | None = None) -> Labels:
    """Return the labels that held at a time. The oldest inventory also holds for all earlier times."""
    terms = inventories.terms(connection)
    begun = [term for term in terms if until is None or term.first <= until] or terms[:1]
    return _of_term(connection, begun[-1]) if begun else {}


def _of_term(connection: Connection, term: Term) -> Labels:
    """Return every host's labels in one stored version of the inventory, by the host's present name.

    `term` is a period in which that version was in use.
    """
    fleet, renamed = inventories.load(connection, term.inventory_id), former_names.present(connection)
    listed = {host: fleet.labels.get(host, {}) for host in fleet.hosts}
    return {
        renamed.get(host, host): host_labels
        for host, host_labels in listed.items()
        if renamed.get(host) not in listed
    }


def names(labels: Labels) -> set[str]:
    return {name for host_labels in labels.values() for name in host_labels}


def add(known: KnownFacts, host_labels: Mapping[str, str]) -> KnownFacts:
    """Return a host's facts with its labels added as records."""
    return replace(known, facts=known.facts | Label.all_of(host_labels))


def add_to(known: Mapping[str, KnownFacts], labels: Labels) -> dict[str, KnownFacts]:
    """Return the facts of several hosts, each with its labels added."""
    return {host: add(facts, labels.get(host, {})) for host, facts in known.items()}


def spans(connection: Connection, name: str, hosts: Iterable[str]) -> Iterator[tuple[str, Value, Span]]:
    """Yield the history of the label `name` on these hosts, as (host, value, period).

    There is one item for each host and each stored version of the inventory. The value is ABSENT if the label
    was not set.
    """
    terms, hosts = inventories.terms(connection), list(hosts)
    bounds = [EVER, *(term.first for term in terms[1:]), OPEN]
    for term, span in zip(terms, pairwise(bounds), strict=False):
        labels = _of_term(connection, term)
        yield from ((host, labels.get(host, {}).get(name, ABSENT), span) for host in hosts)


def changes(connection: Connection, patterns: Sequence[str]) -> Iterator[HostChange]:
    """Yield the changes of the labels that match a pattern.

    A new label is not drift of a host, so only a pattern that starts with `label.` matches.
    """
    label_patterns = [pattern for pattern in patterns if pattern.startswith(f"{Label.open_prefix}.")]
    if not label_patterns:
        return
    labels_by_term = ((term, _of_term(connection, term)) for term in inventories.terms(connection))
    for (old_term, old_labels), (new_term, new_labels) in pairwise(labels_by_term):
        for host in new_labels:
            if host not in old_labels or old_labels[host] == new_labels[host]:
                continue
            for change in _differences(old_labels[host], new_labels[host]):
                if fields.matches(change.field, label_patterns):
                    yield HostChange(host, change, old_term.last, new_term.first)


def _differences(old_labels: Mapping[str, str], new_labels: Mapping[str, str]) -> Iterator[Change]:
    """Yield a change for each label of one host that was added, removed or given another value."""
    for name in sorted({*old_labels, *new_labels}):
        old, new = old_labels.get(name), new_labels.get(name)
        if old == new:
            continue
        if old is None:
            kind = "added"
        elif new is None:
            kind = "removed"
        else:
            kind = "changed"
        yield Change(f"{Label.open_prefix}.{name}", kind, None, None, old, new)
