"""How a field is declared. Everything that compares, stores or prints a value works from its `Fact`."""

import dataclasses
from collections import Counter
from dataclasses import dataclass
from enum import Enum, IntEnum, StrEnum
from functools import partial
from typing import Any


class Absent(Enum):
    """A value that is known not to exist, such as the version of a missing ROCm. None means unknown."""

    ABSENT = "absent"


ABSENT = Absent.ABSENT
Value = str | int | float | bool | Absent | None


#: For `Fact.better`: a greater number is better.
MORE = "more"


class Fallback(str):
    """A second-best name. It never replaces a name that is already known."""


class Kind(StrEnum):
    """The three kinds of field, which differ in when they are compared."""

    SPEC = "spec"  # compared between hosts and over time
    IDENTITY = "identity"  # compared over time
    READING = "reading"  # compared only on request


class Rank(IntEnum):
    """The order of a report: the likeliest cause of trouble comes first."""

    DEVICE = 0
    HARDWARE = 1
    FIRMWARE = 2
    SETTING = 3


@dataclass(frozen=True)
class Tolerance:
    """Two values count as equal if they differ by at most `share` of the larger, and at most `amount`."""

    share: float
    amount: int

    def __str__(self) -> str:
        return f"{self.share:.0%}, at most {self.amount}"


@dataclass(frozen=True)
class Fact:
    """The declaration of one field.

    read_from:   the paths or calls that it comes from, for `inv explain`; see normalize/placeholders.py
    formula:     how it is derived from those, unless it is just what they say
    copy_of:     the key in a `key value` file whose number this field copies
    name_for:    the field that this only gives a name to; it differs only where that field does
    per_host:    a reading that, like an identity, differs between equal hosts
    volatile:    it changes by itself, and so is kept for a host's latest observation only
    detail:      the report and `inv audit --pin` leave it out
    among_peers: False if the audit is not to compare this spec between hosts
    better:      MORE, or the one good value. The audit reports a host that has got worse, or is worse than
                 at least half of its peers, and never one that is better
    counter:     a count of errors, which only rises until something resets it; `counter` declares one
    ceiling:     the value at which a counter stops
    choices:     all the values that it can have, if they are few; a condition must name one of them
    staged_in:   the fields that have its next value, until a reboot or a reset
    switched:    a setting that jobs switch. Once it changes often on a host, that is routine there
    numberings:  for versions that each vendor numbers in its own way, each vendor's range of first numbers

    The rest declare causes, for drift and the audit. A cause is a field, a subject ("dimm") or one kind of
    change of a subject ("dimm removed"):

    follows:     the causes that explain a difference in this field, which reports then leave out
    comes_with:  like `follows`, but only for the audit; in drift, this field is still a change of its own
    counts:      the subject whose records this counts; an added or removed record explains a new count
    host_wide:   as a cause, it also explains differences in other devices than its own
    sweeping:    as a cause, it explains a change on most GPUs or links, but not on one alone
    separates:   as a cause, it explains a link only if the link's two ends differ in the field named here
    """

    help: str
    read_from: str
    kind: Kind = Kind.SPEC
    rank: Rank = Rank.HARDWARE
    unit: str | None = None
    tolerance: Tolerance | None = None
    formula: str | None = None
    copy_of: str | None = None
    name_for: str | None = None
    per_host: bool = False
    volatile: bool = False
    detail: bool = False
    among_peers: bool = True
    better: Value = None
    counter: bool = False
    ceiling: int | None = None
    choices: tuple[str, ...] = ()
    staged_in: tuple[str, ...] = ()
    switched: bool = False
    numberings: tuple[range, ...] = ()
    follows: tuple[str, ...] = ()
    comes_with: tuple[str, ...] = ()
    counts: str | None = None
    host_wide: bool = False
    sweeping: bool = False
    separates: str | None = None
    # `Record.declared` fills these in from the annotated attribute.
    attribute: str = ""
    value_type: type[str | int | float] = str

    def alike(self, a: Value, b: Value) -> bool:
        """Return whether two values of this field count as equal, within its tolerance if it has one."""
        if self.tolerance:  # An open set holds its numbers as text.
            a, b = (int(x) if isinstance(x, str) and x.isdecimal() and len(x) < 20 else x for x in (a, b))
        if self.tolerance and isinstance(a, int) and isinstance(b, int):
            return abs(a - b) <= min(self.tolerance.share * max(a, b), self.tolerance.amount)
        return a == b

    def representatives(self, seen: Counter[Value]) -> dict[Value, Value]:
        """Group this field's nearly equal values, and map each to the most common value of its group.

        `seen` says how often each value occurs. The result is empty if the field has no tolerance.
        """
        if not self.tolerance:
            return {}
        chosen: list[Value] = []
        representatives = {}
        for value in sorted(seen, key=lambda value: (-seen[value], str(value))):
            representatives[value] = next((other for other in chosen if self.alike(value, other)), value)
            if representatives[value] == value:
                chosen.append(value)
        return representatives


def fact(help: str, read_from: str, **traits: Any) -> Any:
    """Declare a field, which is unknown until a normalizer says otherwise."""
    return dataclasses.field(default=None, metadata={"fact": Fact(help, read_from, **traits)})


#: These declare firmware and software, settings, identities and readings, as `fact` does.
software = partial(fact, rank=Rank.FIRMWARE)
setting = partial(fact, rank=Rank.SETTING)
identity = partial(fact, kind=Kind.IDENTITY)
reading = partial(fact, kind=Kind.READING)
counter = partial(reading, counter=True)


def key(help: str, read_from: str, **traits: Any) -> Any:
    """Declare a field that distinguishes a record from the others of its subject on one host."""
    return dataclasses.field(metadata={"fact": Fact(help, read_from, Kind.IDENTITY, **traits), "key": True})


def plain(value: Value) -> str | int | float | bool | None:
    """Return a value for a table or JSON, in which ABSENT becomes None."""
    return None if value is ABSENT else value
