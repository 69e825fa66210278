"""Work out from a host's history which hardware it had when it was first seen."""

from dataclasses import replace
from functools import cached_property

from collector.schema import Nic, Port, Record
from reports.audit.host import HostView
from reports.audit.host.hardware import KINDS, PORTS, Kind, Parts, compare
from reports.audit.peers.builds import Build


class Origin:
    def __init__(self, host: HostView) -> None:
        self._host = host
        #: By kind, what was first in each place that is filled now. Parts that have gone since are unknown.
        self._first_parts = {kind: _first_parts(host, kind) for kind in KINDS if kind.was_read(host)}

    def is_same_as(self, build: Build) -> bool:
        """Return whether the host had a build's hardware when it was first seen."""
        kinds = self._first_parts.keys() & build.hardware.keys()
        return all(self._had(kind, build.hardware[kind]) for kind in kinds)

    def _had(self, kind: Kind, parts: Parts) -> bool:
        """Return whether these were the host's parts of one kind when it was first seen."""
        comparison = compare(self._first_parts[kind], parts)
        if comparison.only_here and comparison.only_there:
            return False
        surplus = len(comparison.only_here) - len(comparison.only_there)
        if kind is not PORTS:
            return surplus == self._host.past.net_added(kind.subject)
        # An adapter that came or went brought or took its ports.
        return surplus == 0 or surplus * self._host.past.net_added(Nic) > 0

    def has_gained(self, kind: Kind) -> bool:
        """Return whether the host's parts of one kind are more or other than those that it first had."""
        return kind in self._gained_kinds

    @cached_property
    def _gained_kinds(self) -> set[Kind]:
        """The kinds of hardware in which the host has a part that it did not have when first seen."""
        kinds = set()
        for kind, first_parts in self._first_parts.items():
            if (
                self._host.past.has_added(kind.subject)
                or compare(kind.parts(self._host), first_parts).only_here
            ):
                kinds.add(kind)
        return kinds

    def count_gained(self, kind: Kind) -> int:
        """Return how many more parts of one kind the host has than it first had."""
        if kind is PORTS:
            return max(0, len(kind.records(self._host)) - len(self._first_parts[kind]))
        return self._host.past.devices_gained(kind.subject)


def _first_parts(host: HostView, kind: Kind) -> Parts:
    """Return the host's present parts of one kind, with the values that they had when first seen.

    For ports, return those that were up then.
    """
    records: list[Record] = kind.records(host)
    if kind is PORTS:
        records = [port for port in host.all(Port) if host.past.first_value(port, "state") == "up"]
    first_records = []
    for record in records:
        first_values = {name: host.past.first_value(record, name) for name in kind.attributes.values()}
        first_records.append(replace(record, **first_values))
    return kind.parts_of(first_records)
