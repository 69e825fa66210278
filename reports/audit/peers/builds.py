"""Sort the hosts of one model into builds, which are the hosts that have the same hardware."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from collector.schema import Ref
from reports.audit.host import HostView
from reports.audit.host.hardware import KINDS, Kind, Part, Parts, Relation, compare

#: A host's parts, for each kind that was read.
Hardware = dict[Kind, Parts]


@dataclass(eq=False)
class Build:
    hardware: Hardware
    hosts: list[HostView]
    _usual_parts: dict[Kind, dict[Ref, Part]] = field(default_factory=dict)

    def example(self, kind: Kind) -> HostView:
        """Return one of the hosts on which a kind of hardware was read."""
        return next(host for host in self.hosts if kind.was_read(host))

    def usual_parts(self, kind: Kind) -> dict[Ref, Part]:
        """Return, for each slot or address, the part that more than half of these hosts have there."""
        if kind not in self._usual_parts:
            readable = [host for host in self.hosts if kind.was_read(host)]
            counts: Counter[tuple[Ref, Part]] = Counter()
            for host in readable:
                counts.update((record.ref, kind.part(record)) for record in kind.records(host))
            self._usual_parts[kind] = {
                ref: part for (ref, part), count in counts.items() if 2 * count > len(readable)
            }
        return self._usual_parts[kind]

    def key_for(self, causes: Container[str]) -> Hashable:
        """Return a key that is equal for builds in which a field should have the same value.

        `causes` names what the field depends on. For example, a host's memory size depends on its DIMMs. So
        it is compared only among hosts whose DIMMs are equal in number, size and speed.
        """
        key = []
        for kind in KINDS:
            if kind.subject.subject not in causes:
                continue
            if kind not in self.hardware:
                return self  # This kind was not read, so compare the build's hosts only with each other.
            parts = self.hardware[kind]
            if kind.field("model") not in causes:
                parts = tuple(part._replace(model=None) for part in parts)
            key.append(parts)
        return tuple(key)


def of_hosts(hosts: Sequence[HostView]) -> list[Build]:
    """Sort hosts into builds, and return the builds.

    A host whose hardware was only partly read joins the largest build that it may belong to.
    """
    candidates = sorted(_with_equal_hardware(hosts), key=_best_known_first)
    builds: list[Build] = []
    # Two builds with equally many unknown values differ in a known value, so they need not be compared.
    for _, equally_known in groupby(candidates, key=lambda build: _count_unknowns(build.hardware)):
        better_known = builds.copy()
        for candidate in equally_known:
            fitting = [build for build in better_known if _may_be_same(candidate.hardware, build.hardware)]
            if fitting:
                largest = max(fitting, key=lambda build: len(build.hosts))
                largest.hosts += candidate.hosts
                largest.hardware = candidate.hardware | largest.hardware
            else:
                builds.append(candidate)
    return builds


def _with_equal_hardware(hosts: Sequence[HostView]) -> list[Build]:
    """Group the hosts that are exactly equal, both in their parts and in what is unknown."""
    hosts_by_hardware = defaultdict(list)
    for host in hosts:
        hardware = {kind: kind.parts(host) for kind in KINDS if kind.was_read(host)}
        hosts_by_hardware[tuple(hardware.items())].append(host)
    return [Build(dict(hardware), members) for hardware, members in hosts_by_hardware.items()]


def _best_known_first(build: Build) -> tuple[object, ...]:
    return _count_unknowns(build.hardware), -len(build.hosts), str(build.hardware.values())


def _count_unknowns(hardware: Hardware) -> tuple[int, int]:
    """Measure how much of a host's hardware could not be read.

    Return the number of kinds (GPUs, drives and so on) that were not read at all, and the number of unknown
    models, sizes and speeds in the other kinds.
    """
    unknown_values = 0
    for kind, parts in hardware.items():
        for trait in kind.attributes:
            unknown_values += sum(getattr(part, trait) is None for part in parts)
    return len(KINDS) - len(hardware), unknown_values


def _may_be_same(a: Hardware, b: Hardware) -> bool:
    return all(compare(a[kind], b[kind]).relation is Relation.SAME for kind in a.keys() & b.keys())
