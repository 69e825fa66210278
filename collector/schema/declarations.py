"""How facts are declared. Everything that compares, stores or prints them works from this."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum, StrEnum
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform, get_args, get_type_hints


class Absent(Enum):
    """Known not to be there, as ROCm on a host without it. None, by contrast, is unknown."""

    ABSENT = "absent"


ABSENT = Absent.ABSENT

Value = str | int | float | bool | Absent | None


class Fallback(str):
    """A second-best name, which never displaces one that is known already."""


class Kind(StrEnum):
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
    """Values are alike if they differ by at most this share of the larger, and this amount."""

    share: float
    amount: int

    def __str__(self) -> str:
        return f"{self.share:.0%}, at most {self.amount}"


@dataclass(frozen=True)
class Fact:
    """One field of a record.

    source:    the paths or calls that it comes from, as `inv explain` finds them: see reports/explain.py
    formula:   how it is derived from those, unless it is just what they say
    copy_of:   the key of a `key value` file whose number this is
    follows:   fields whose change explains a change of this one, which reports then leave out;
               "dimm removed" is one kind of change of a whole device
    counts:    the subject whose rows this counts; their coming and going says it all
    name_for:  this only names that field's value, and differs only where that does
    volatile:   changes by itself, and so is kept for a host's latest observation only
    detail:    `inv show` prints it only with --all
    """

    help: str
    read_from: str
    kind: Kind = Kind.SPEC
    formula: str | None = None
    copy_of: str | None = None
    rank: Rank = Rank.HARDWARE
    unit: str | None = None
    tolerance: Tolerance | None = None
    follows: tuple[str, ...] = ()
    counts: str | None = None
    name_for: str | None = None
    volatile: bool = False
    detail: bool = False
    # Filled in from the record:
    attribute: str = ""
    value_type: type[str | int | float] = str

    def alike(self, a: Value, b: Value) -> bool:
        if self.tolerance and isinstance(a, int) and isinstance(b, int):
            return abs(a - b) <= min(self.tolerance.share * max(a, b), self.tolerance.amount)
        return a == b

    def representatives(self, seen: Counter[Value]) -> dict[Value, Value]:
        """Map values that differ only by jitter to the commonest of them."""
        chosen: list[Value] = []
        same = {}
        for value, _ in seen.most_common() if self.tolerance else ():
            same[value] = next((other for other in chosen if self.alike(value, other)), value)
            if same[value] == value:
                chosen.append(value)
        return same


def fact(help: str, read_from: str, **traits: Any) -> Any:
    """Declare a field, which is unknown until a normalizer says otherwise."""
    return dataclasses.field(default=None, metadata={"fact": Fact(help, read_from, **traits)})


def key(help: str, read_from: str) -> Any:
    """Declare a field that tells a record from the others of its subject on one host."""
    return dataclasses.field(metadata={"fact": Fact(help, read_from, Kind.IDENTITY)})


class Ref(NamedTuple):
    """Names a record within its host: `Ref("firmware", "0000:05:00.0", "mec")`."""

    subject: str
    component: str = ""
    part: str = ""


HOST = Ref("host")

#: One field of one record.
FieldRef = tuple[Ref, str]


T = TypeVar("T")


@dataclass_transform(kw_only_default=True, frozen_default=True)
def record(cls: type[T], slots: bool = True) -> type[T]:
    """Declare a subject. Only mypy holds it frozen: at run time that makes each four times as dear."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # Or dataclass spends a millisecond on making one up.
    return dataclass(kw_only=True, slots=slots, eq=False, repr=False)(cls)


@dataclass_transform(kw_only_default=True, frozen_default=True)
def mixin(cls: type[T]) -> type[T]:
    """Declare fields that several subjects share. Only one base of a class may have slots."""
    return record(cls, slots=False)


class _Named:
    """Room for a record's `ref`, which is no field."""

    __slots__ = ("_ref",)
    _ref: Ref


@record
class Record(_Named):
    """The facts of one thing in a host. A subclass is a subject. Hosts share records, so none may change."""

    subject: ClassVar[str]
    table: ClassVar[str]
    keys: ClassVar[tuple[str, ...]] = ()
    #: Set for name and value rows, whose fields are then called PREFIX.NAME.
    open_prefix: ClassVar[str | None] = None
    #: What people call one, if not its subject.
    noun: ClassVar[str] = ""
    #: Whether `inv show` prints these only with --all.
    detail: ClassVar[bool] = False
    #: Whether one may come or go without that being a change.
    quiet: ClassVar[bool] = False

    @classmethod
    @cache
    def declared(cls) -> dict[str, Fact]:
        """A subject's fields by attribute: its keys, its own fields in their order, then inherited ones."""
        hints = get_type_hints(cls)
        return {
            field.name: dataclasses.replace(
                field.metadata["fact"],
                attribute=field.name,
                value_type=(get_args(hints[field.name]) or [hints[field.name]])[0],
            )
            for field in sorted(
                dataclasses.fields(cls),
                key=lambda field: (field.name not in cls.keys, field.name not in cls.__annotations__),
            )
        }

    @classmethod
    @cache
    def stored(cls) -> tuple[str, ...]:
        """The attributes that have a column and a history."""
        return tuple(name for name, fact in cls.declared().items() if not fact.volatile)

    @classmethod
    @cache
    def _getter(cls) -> Callable[["Record"], tuple[Value, ...]]:
        return attrgetter(*cls.declared())

    def values(self) -> tuple[Value, ...]:
        """In the order of `declared`."""
        return self._getter()(self)

    def known(self) -> dict[str, Value]:
        return {name: value for name, value in zip(self.declared(), self.values()) if value is not None}  # noqa: B905

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is type(self) and self.values() == other.values())

    def __hash__(self) -> int:
        return hash(self.values())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.known()})"

    @property
    def ref(self) -> Ref:
        try:
            return self._ref
        except AttributeError:
            self._ref = Ref(self.subject, *[str(getattr(self, name)) for name in self.keys])
            return self._ref

    def fact_of(self, attribute: str) -> Fact:
        return self.declared()[attribute]

    def field_name(self, attribute: str) -> str:
        return f"{self.open_prefix}.{self.ref.part}" if self.open_prefix else f"{self.subject}.{attribute}"

    def describe(self) -> str:
        """A few words for a report that this came or went."""
        return self.subject

    def owners(self) -> tuple[str, ...]:
        """The addresses of the devices that this is or belongs to."""
        return ()

    def relocated(self, addresses: Mapping[str, str]) -> Self:
        """This record after its owners have taken other addresses."""
        return self

    def counted_by(self) -> tuple[FieldRef, ...]:
        """The counts that are known only if every record like this one was seen.

        Only then does a missing record mean that it is gone. With no count, it never does.
        """
        return ()

    def is_counted_in(self, facts: "Snapshot") -> bool:
        """Whether these facts would have this record, if the host had it."""
        counts = self.counted_by()
        return bool(counts) and all(getattr(facts.get(ref), name, None) is not None for ref, name in counts)

    def explained_by(self) -> tuple[str, ...]:
        """Fields whose change explains any change of this record."""
        return ()


@record
class Device(Record):
    """A part that can be pulled and put in elsewhere. Its one key says where it is."""

    #: The attributes that tell one part from another of its model, the best first.
    ids: ClassVar[tuple[str, ...]] = ()
    #: The host's field that is known only if all of these were seen.
    total: ClassVar[str] = "pci_devices"
    #: What must be equal for two to play the same part in their hosts.
    model_field: ClassVar[str] = "device_id"

    def board(self) -> tuple[object, ...]:
        """Devices of one model may have other firmware and limits if they differ in this."""
        return ()

    def model_key(self) -> object:
        """Equal for parts of one model; None if unknown."""
        return getattr(self, "device_id", None)

    def is_placed(self) -> bool:
        """False if its key is only a name, such as sda, which a reboot may give to another."""
        return True

    def owners(self) -> tuple[str, ...]:
        return (self.ref.component,)

    def relocated(self, addresses: Mapping[str, str]) -> Self:
        place = self.ref.component
        return dataclasses.replace(self, **{self.keys[0]: addresses.get(place, place)})


@record
class Entry(Record):
    """One name and its value, in an open set of the whole host."""

    keys: ClassVar = ("name",)
    detail: ClassVar[bool] = True

    name: str

    @property
    def ref(self) -> Ref:
        return Ref(self.subject, "", self.name)

    def describe(self) -> str:
        return str(getattr(self, "value", None))


#: A host's facts.
Snapshot = dict[Ref, Record]

R = TypeVar("R", bound=Record)


def address_order(record: Record) -> tuple[int, str, int, str]:
    """A sort key. Length comes first, for node10 and for PCI domains of five digits."""
    _, component, part = record.ref
    return len(component), component, 0 if record.open_prefix else len(part), part


def records_of(subject: type[R], snapshot: Snapshot) -> list[R]:
    return sorted((record for record in snapshot.values() if isinstance(record, subject)), key=address_order)


def plain(value: Value) -> str | int | float | bool | None:
    """A value for a table or JSON, where what is absent is null too."""
    return None if value is ABSENT else value
