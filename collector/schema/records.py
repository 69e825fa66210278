"""How a subject is declared. Generic code knows hardware only through the traits and methods here."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from operator import attrgetter
from typing import ClassVar, NamedTuple, Self, TypeVar, dataclass_transform, get_args, get_type_hints

from collector.schema.facts import Fact, Kind, Rank, Value


class Ref(NamedTuple):
    """Names a record within its host: `Ref("firmware", "0000:05:00.0", "mec")`."""

    subject: str
    component: str = ""
    part: str = ""

    @property
    def components(self) -> tuple[str, ...]:
        """Its component alone, or nothing if the record is about the whole host."""
        return (self.component,) if self.component else ()


HOST = Ref("host")

#: One field of one record.
FieldRef = tuple[Ref, str]


R = TypeVar("R", bound="Record")


@dataclass_transform(kw_only_default=True, frozen_default=True)
def record(cls: type[R], slots: bool = True) -> type[R]:
    """Turn a class into a kind of record, such as Gpu: a dataclass that knows which fields are its keys.

    It is not frozen, since that would be four times as slow. mypy forbids changing a record instead.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__  # Without one, dataclass spends a millisecond on a docstring.
    cls = dataclass(kw_only=True, slots=slots, eq=False, repr=False)(cls)
    cls.keys = tuple(field.name for field in dataclasses.fields(cls) if "key" in field.metadata)
    return cls


@dataclass_transform(kw_only_default=True, frozen_default=True)
def mixin(cls: type[R]) -> type[R]:
    """Declare fields that several subjects share. Only one base of a class may have slots."""
    return record(cls, slots=False)


class _CachedRef:
    """A slot for a record's `ref`, which is not a field."""

    __slots__ = ("_ref",)
    _ref: Ref


@record
class Record(_CachedRef):
    """The field values of one thing in a host. Hosts share records, so never modify one."""

    subject: ClassVar[str]
    table: ClassVar[str]
    #: The attributes that were declared with `key`.
    keys: ClassVar[tuple[str, ...]]
    #: This many leading keys are addresses of the devices that the record describes or belongs to.
    owner_keys: ClassVar[int] = 0
    #: The subject of the device that the record is a part of: "nic" for a port.
    belongs_to: ClassVar[str] = ""
    #: The field that counts these records, and the subject that has it. See `counted_by`.
    total: ClassVar[str] = ""
    total_of: ClassVar[str] = "host"
    #: The attribute that shows that a device has been replaced by another model.
    model_id: ClassVar[str] = "device_id"
    #: Set for an open set of names and values, whose fields are then called PREFIX.NAME.
    open_prefix: ClassVar[str | None] = None
    #: The noun for a record in reports, if it differs from the subject's name.
    noun: ClassVar[str] = ""
    #: Whether `inv audit --pin` leaves these records out, as too detailed.
    detail: ClassVar[bool] = False
    #: Whether a record may be added or removed without that counting as a change.
    quiet: ClassVar[bool] = False
    #: Whether the audit compares these between hosts, and if so only between devices on equal boards.
    among_peers: ClassVar[bool] = True
    varies_by_board: ClassVar[bool] = True

    @classmethod
    @cache
    def declared(cls) -> dict[str, Fact]:
        """Return the declaration of each field of this kind of record, by attribute name.

        The keys come first, then the class's own fields, then the inherited ones.
        """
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
        """Return the attributes that have a history."""
        return tuple(name for name, fact in cls.declared().items() if not fact.volatile)

    @classmethod
    @cache
    def counters(cls) -> tuple[str, ...]:
        """Return the attributes that count errors."""
        return tuple(name for name, fact in cls.declared().items() if fact.counter)

    @classmethod
    @cache
    def _getter(cls) -> Callable[["Record"], tuple[Value, ...]]:
        return attrgetter(*cls.declared())

    @classmethod
    @cache
    def own_ids(cls) -> tuple[str, ...]:
        """Return the attributes, such as serials, that differ even between hosts with identical hardware.

        Keys, such as the PCI address, are not among them.
        """
        return tuple(
            name
            for name, fact in cls.declared().items()
            if fact.per_host
            or (fact.kind is Kind.IDENTITY and fact.value_type is str and name not in cls.keys)
        )

    @classmethod
    def open_attribute(cls) -> str:
        """Return the attribute with the value, for a record of a name and a value, such as a package.

        It is the first attribute that is not a key. Any others are stored as columns, but are not fields.
        """
        return next(name for name in cls.declared() if name not in cls.keys)

    def values(self) -> tuple[Value, ...]:
        """Return the values of all fields, in the order of `declared`."""
        return self._getter()(self)

    def known(self) -> dict[str, Value]:
        """Return the values that are not None, by attribute."""
        return {name: value for name, value in zip(self.declared(), self.values()) if value is not None}  # noqa: B905

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is type(self) and self.values() == other.values())

    def __hash__(self) -> int:
        return hash(self.values())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.known()})"

    @property
    def ref(self) -> Ref:
        """The key of this record in a snapshot: its kind and its keys, such as "gpu" and a PCI address."""
        try:
            return self._ref
        except AttributeError:
            self._ref = Ref(self.subject, *[str(getattr(self, name)) for name in self.keys])
            return self._ref

    def fact_of(self, attribute: str) -> Fact:
        """Return the declaration of an attribute. A subject may adjust it for this particular record."""
        return self.declared()[attribute]

    def field_name(self, attribute: str) -> str:
        """Return the name by which users know an attribute, such as "gpu.vbios"."""
        return f"{self.open_prefix}.{self.ref.part}" if self.open_prefix else f"{self.subject}.{attribute}"

    def describe(self) -> str:
        """Describe the record in a few words, for a report that it was added or removed."""
        return self.subject

    def label(self) -> str | None:
        """Return a label, such as "port 2", that distinguishes the records of one device in a finding."""
        return None

    def owners(self) -> tuple[str, ...]:
        """Return the addresses of the devices that this record describes or belongs to."""
        return self.ref[1 : 1 + self.owner_keys]

    def relocated(self, addresses: Mapping[str, str]) -> Self:
        """Return this record with the addresses of the devices that it belongs to replaced.

        For example, a port follows its NIC to a new PCI address. `addresses` maps old addresses to new ones.
        """
        owners = {name: getattr(self, name) for name in self.keys[: self.owner_keys]}
        moved = {name: addresses[owner] for name, owner in owners.items() if owner in addresses}
        return dataclasses.replace(self, **moved) if moved else self

    def counted_by(self) -> tuple[FieldRef, ...]:
        """Return the counts, such as `host.gpu_count`, that are known only if all such records were read.

        A missing record counts as removed only if they are known. Without such fields, it never does.
        """
        return ((Ref(self.total_of), self.total),) if self.total else ()

    def is_counted_in(self, facts: "Snapshot") -> bool:
        """Return whether a snapshot is complete enough that it would have this record if the host did."""
        counts = self.counted_by()
        return bool(counts) and all(getattr(facts.get(ref), name, None) is not None for ref, name in counts)

    def explained_by(self) -> tuple[str, ...]:
        """Return the causes that explain any difference in this record, like `Fact.follows` for a field."""
        return ()

    def causes(self, fact: Fact | None) -> tuple[str, ...]:
        """Return the names of the changes that can explain a difference in this record's field `fact`.

        For example, a new driver can explain a new firmware version. If `fact` is None, return those that can
        explain why the whole record was added or removed.
        """
        if fact is None:
            return self.explained_by()
        # A device's failure is explained only by the causes that the field itself declares.
        return fact.follows if fact.rank is Rank.DEVICE else (*self.explained_by(), *fact.follows)

    def variant(self) -> object:
        """Return a key that is equal for records that a sweeping cause should change in the same way."""
        return getattr(self, "type", None)

    def is_read_from(self, path: str, text: str, facts: "Snapshot") -> bool:
        """Return whether a file that matches a field's `read_from` is about this record, and no other."""
        return True


class PairedBy(Enum):
    """How the devices of two different hosts are paired."""

    MODEL = auto()
    #: Pair by order, for devices that are nearly always of one model within a host.
    ORDER = auto()
    #: Pair by physical position, for devices where it matters which positions are filled.
    PLACE = auto()


@record
class Device(Record):
    """A part that can be pulled and put in elsewhere. Its one key says where it is."""

    owner_keys: ClassVar[int] = 1
    total: ClassVar[str] = "pci_devices"
    #: The attributes that distinguish one part from another of its model, the best first.
    ids: ClassVar[tuple[str, ...]] = ()
    #: Whether the first of `ids` identifies a board, which may have several of these devices.
    shares_first_id: ClassVar[bool] = False
    #: The attribute that must be equal for two devices to play the same role in their hosts.
    role_field: ClassVar[str] = "device_id"
    paired_by: ClassVar[PairedBy] = PairedBy.MODEL
    #: Whether adding or removing one also explains differences in other devices.
    host_wide: ClassVar[bool] = False
    #: If set, a part that is added is compared with the part that was removed before it. These are the
    #: subjects that are compared.
    remembered: ClassVar[tuple[str, ...]] = ()
    #: The attributes that this comparison leaves out, since they describe what was around the part.
    not_remembered: ClassVar[tuple[str, ...]] = ()
    #: The attributes that `log_distance` needs, besides the key.
    logged_by: ClassVar[tuple[str, ...]] = ()

    def log_distance(self, logged_name: str) -> int | None:
        """Return how well this device matches the device that a line of the kernel's log names.

        0 is an exact match, and a higher number is a looser one. None means that the line is not about this
        device.
        """
        return 0 if logged_name == self.ref.component else None

    def board(self) -> tuple[object, ...]:
        """Return a key for the board. One model on different boards may differ in firmware and limits."""
        return ()

    def model_key(self) -> object:
        """Return a key that is equal for devices of one model, or None if the model is unknown."""
        return getattr(self, self.model_id)

    def locality(self) -> object:
        """Return a key that is equal for devices in the same part of their hosts, such as a NUMA node."""
        return None

    def is_placed(self) -> bool:
        """Return whether this device is known by a physical position, such as a PCI address or a slot.

        A name such as sda is not a position, since a reboot may change it.
        """
        return True

    def may_be_renumbered(self, other: Self) -> bool:
        """Return whether `other` may be this same part at a new address, although no id confirms it.

        The caller has checked that both are of the same model.
        """
        return True

    def may_be_path_to(self, known: Self) -> bool:
        """Return whether this device, which has no id, may be only a second path to a known part."""
        return False

    def is_only_renamed(self, other: Self) -> bool:
        """Return whether this part only got a new name, as from sda to sdb, and has not physically moved.

        `other` is the record of the same part under its other name or address.
        """
        return not (self.is_placed() or other.is_placed())


@record
class BusEntry(Record):
    """One address on a bus. It has no id, so it is matched by its type.

    It can remain after the device that owns it has gone.
    """

    def type_key(self) -> tuple[object, ...]:
        """Return a key that is equal for entries of one type. Its unknown parts are None."""
        raise NotImplementedError


@record
class Entry(Record):
    """One name and its value, in an open set of the whole host, or of the subject that counts it."""

    detail: ClassVar[bool] = True

    name: str

    @classmethod
    def stored_name(cls, name: str) -> str:
        """Return the spelling under which a name is stored."""
        return name

    @property
    def ref(self) -> Ref:
        return Ref(self.subject, "", self.name)

    def can_be_absent(self) -> bool:
        """Return whether a missing entry means ABSENT, and not unknown, on a host that was fully read."""
        return not self.quiet and bool(self.counted_by())

    def describe(self) -> str:
        return str(getattr(self, self.open_attribute()))


#: A snapshot is all the records that one capture gives.
Snapshot = dict[Ref, Record]


def address_order(record: Record) -> tuple[int, str, int, str]:
    """Return a sort key for records. Shorter names come first, so that node9 is before node10."""
    _, component, part = record.ref
    return len(component), component, 0 if record.open_prefix else len(part), part


def records_of(subject: type[R], snapshot: Snapshot) -> list[R]:
    """Return a snapshot's records of one subject, in the order of their addresses."""
    return sorted([record for record in snapshot.values() if isinstance(record, subject)], key=address_order)


def pci_addresses(*components: str) -> tuple[str, ...]:
    """Return the components that are PCI addresses, and not names of CPU agents, NUMA nodes or disks."""
    return tuple(component for component in components if ":" in component)
