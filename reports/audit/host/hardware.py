"""Compare the GPUs, NICs, drives, DIMMs or ports of two hosts. These five kinds make up a "build"."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from collector.schema import Dimm, Disk, Gpu, Nic, Port, Record, Value
from reports.audit.host.records import HostRecords

#: Sizes that differ by less than this share are equal. Two makers' drives of one class differ a little.
SIZE_TOLERANCE = 0.05


class Part(NamedTuple):
    """What a part is, without its place and its ids. Whatever is unknown is None."""

    model: Value
    #: A drive's or a DIMM's bytes, or a port's rate.
    size: float | None = None
    speed: float | None = None

    def fits(self, other: "Part") -> bool:
        """Return whether two parts agree in each value that is known for both."""
        return all(a == b or a is None or b is None for a, b in zip(self, other, strict=True))


#: A host's parts of one kind, sorted, so that equal hardware gives an equal value.
Parts = tuple[Part, ...]


@dataclass(frozen=True, eq=False)
class Kind:
    """One kind of hardware in a build, such as GPUs or DIMMs, and the attributes that describe a part."""

    subject: type[Record]
    #: The host's attribute that is known only if all parts of this kind were read.
    count: str
    #: For each trait of a `Part` (model, size, speed), the record's attribute that gives it. A finding names
    #: the first trait that differs.
    attributes: dict[str, str]

    def field(self, trait: str) -> str:
        """Return the name of the field that gives one of a `Part`'s values."""
        return f"{self.subject.subject}.{self.attributes[trait]}"

    def was_read(self, host: HostRecords) -> bool:
        return getattr(host.system, self.count) is not None

    def part(self, record: Record) -> Part:
        return Part(**{trait: getattr(record, name) for trait, name in self.attributes.items()})

    def records(self, host: HostRecords) -> list[Record]:
        """Return the host's records of this kind. Of its ports, only those that are up count."""
        if self is PORTS:
            return [port for port in host.all(Port) if port.state == "up"]
        return host.all(self.subject)

    def parts(self, host: HostRecords) -> Parts:
        return self.parts_of(self.records(host))

    def parts_of(self, records: Iterable[Record]) -> Parts:
        return _sorted(tuple(map(self.part, records)))


GPUS = Kind(Gpu, "gpu_count", {"model": "device_id"})
ADAPTERS = Kind(Nic, "nic_count", {"model": "device_id"})
DRIVES = Kind(Disk, "disk_count", {"model": "model", "size": "size_bytes"})
DIMMS = Kind(Dimm, "dimm_count", {"size": "size_bytes", "speed": "rated_speed", "model": "part_number"})
PORTS = Kind(Port, "ports_up", {"model": "link_layer", "size": "rate"})
DEVICE_KINDS = (GPUS, ADAPTERS, DRIVES, DIMMS)
KINDS = (*DEVICE_KINDS, PORTS)
#: The subjects and fields that are compared as parts of a build, and not one by one.
BUILD_FIELDS = {
    *(kind.subject.subject for kind in KINDS),
    *(kind.field(trait) for kind in KINDS for trait in kind.attributes),
    "port.state",
}


class Relation(Enum):
    """How a host's parts of one kind compare with those of another host."""

    SAME = auto()
    #: It has only parts that the other host has too, but not all of them.
    LACKING = auto()
    #: It has fewer, smaller or slower parts.
    LESS = auto()
    #: It has other parts, which are no better and no worse.
    OTHER = auto()
    MORE = auto()


class Comparison(NamedTuple):
    relation: Relation
    #: The parts that only this side has, and those that only the other side has.
    only_here: Parts
    only_there: Parts


@lru_cache(maxsize=65_536)
def compare(here: Parts, there: Parts) -> Comparison:
    """Compare the parts of one kind in two hosts or builds."""
    only_here, only_there = _without_common_parts(here, there)
    return Comparison(_relation(only_here, only_there), only_here, only_there)


def _without_common_parts(here: Parts, there: Parts) -> tuple[Parts, Parts]:
    """Remove the parts that both lists have, and return what is left of `here` and of `there`."""
    only_here = list((Counter(here) - Counter(there)).elements())
    only_there = list((Counter(there) - Counter(here)).elements())
    # A part whose model or size was not read, such as a dead drive, may be any that fits.
    for part in list(only_here):
        match = next((other for other in only_there if part.fits(other)), None)
        if match is not None:
            only_here.remove(part)
            only_there.remove(match)
    return tuple(only_here), tuple(only_there)


def _relation(only_here: Parts, only_there: Parts) -> Relation:
    """Return whether one host's hardware is the same as another's, or less, more or only different.

    The arguments are the parts that only the first host has, and those that only the second has. They are
    compared by total size, then by number, then by speed.
    """
    if not only_here:
        return Relation.LACKING if only_there else Relation.SAME
    if not only_there:
        return Relation.MORE
    measures = [
        (total_size(only_here), total_size(only_there), SIZE_TOLERANCE),
        (len(only_here), len(only_there), 0),
        (_lowest_speed(only_here), _lowest_speed(only_there), 0),
    ]
    for here, there, tolerance in measures:
        if here is None or there is None:
            continue
        if abs(here - there) > tolerance * max(here, there):
            return Relation.LESS if here < there else Relation.MORE
    return Relation.OTHER


def total_size(parts: Parts) -> float | None:
    """Return the sum of the parts' sizes, or None if any is unknown."""
    sizes = [part.size for part in parts if part.size is not None]
    return sum(sizes) if len(sizes) == len(parts) else None


def _lowest_speed(parts: Parts) -> float | None:
    return min((part.speed for part in parts if part.speed is not None), default=None)


@lru_cache(maxsize=4096)  # Most hosts of a fleet are alike.
def _sorted(parts: Parts) -> Parts:
    return tuple(sorted(parts, key=lambda part: (part.size or 0, part.speed or 0, str(part.model))))
