"""The types that hold an inventory after it has been read."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from dataclasses import fields as fields_of
from datetime import date, datetime
from functools import cached_property
from typing import NamedTuple, Self

from collector.inventory.bmc import BmcAccess
from collector.probe.options import Options
from collector.probe.run import LIBRARIES
from collector.schema import Value, conditions, fields
from collector.schema.components import is_among

DEFAULT_TIMEOUT = 60.0
#: In `peers:` and in --by, either of these words stands for all of the inventory's groups.
EVERY_GROUP = ("group", "groups")


class Extra(NamedTuple):
    """A field that a site defines, and the file or command that gives its value."""

    name: str
    kind: str  # file or command
    source: str
    seconds: float


@dataclass(frozen=True)
class Target:
    """A host and how to reach it. A setting that is None comes from ~/.ssh/config or ssh's defaults."""

    name: str
    transport: str = "ssh"
    address: str | None = None
    port: int | None = None
    user: str | None = None
    identity_file: str | None = None
    known_hosts: str | None = None
    ssh_config: str | None = None
    #: The name to give ssh, if not `name`.
    alias: str | None = None
    python: str | None = None
    root: str = "/"
    timeout: float = DEFAULT_TIMEOUT
    retries: int = 2
    sudo: bool = False
    nvml: bool = True
    extra: tuple[Extra, ...] = ()
    bmc: BmcAccess | None = None
    #: Paths on the host, for a library outside the usual places or a swapped root.
    nvml_library: str | None = None
    hsa_library: str | None = None
    amd_smi_library: str | None = None
    rocm_smi_library: str | None = None
    rdc_library: str | None = None
    #: If this is set, the probe only runs this command, which walks a fabric.
    walk: tuple[str, ...] = ()

    def options(self) -> Options:
        """Return the options with which the probe runs on this host."""
        return Options(
            root=self.root,
            libraries={name: path for name in LIBRARIES if (path := getattr(self, f"{name}_library"))},
            nvml=self.nvml,
            sudo=self.sudo,
            extra=[list(map(str, extra)) for extra in self.extra],
            only=self.walk[:1] or None,
            walk=self.walk,
            framed=True,
        )


@dataclass(frozen=True)
class Waiver:
    """An entry that keeps changes out of the news, and findings out of the audit.

    If `hosts` or `fields` is None, it applies to all of them.
    """

    reason: str
    hosts: list[str] | None = None
    fields: list[str] | None = None
    until: str | None = None  # This is the last day, in local time, on which the waiver applies.
    #: If set, it covers only what these rules of the audit find or cannot check.
    rules: list[str] | None = None
    #: If true, it covers what the audit could not check, and no finding or change.
    unchecked_only: bool = False
    #: If set, it covers only the findings on these values, and the changes to them. They are conditions.
    values: list[str] | None = None
    #: If set, it covers only these advisories, each by its CVE or its bulletin.
    cves: list[str] | None = None
    #: The first day, in local time, on which it applies. The inventory calls this `from`.
    start: str | None = None
    #: If set, it covers only the devices whose components match these globs.
    components: list[str] | None = None

    @cached_property
    def _host_set(self) -> frozenset[str]:
        return frozenset(self.hosts or ())

    def covers(
        self,
        host: str,
        field: str | None,
        at: datetime,
        rule: str | None = None,
        is_unchecked: bool = False,
        value: Value = None,
        component: str | None = None,
    ) -> bool:
        """Return whether this waiver silences a finding, a change, or a failure to reach a host.

        Every condition that the waiver sets must match. `field` is None for a failure, which only a waiver
        without fields silences. `is_unchecked` is true if the rule could not be checked on the host.
        """
        return (
            (is_unchecked or not self.unchecked_only)
            and (self.fields is None or (field is not None and fields.matches(field, self.fields)))
            and (self.rules is None or rule in self.rules)
            and (self.values is None or self._covers_value(field, value))
            and (self.components is None or is_among(component, self.components))
            and self.cves is None
            and self._applies_to(host, at)
        )

    def covers_advisory(self, host: str, ids: Iterable[str], at: datetime) -> bool:
        """Return whether it applies to an advisory on a host. `ids` are the advisory's CVE and bulletin."""
        is_named = any(advisory_id.upper() in (self.cves or ()) for advisory_id in ids)
        return is_named and self._applies_to(host, at)

    def _applies_to(self, host: str, at: datetime) -> bool:
        return (self.hosts is None or host in self._host_set) and self.is_in_force(at)

    def is_in_force(self, at: datetime) -> bool:
        """Return whether a time is between the waiver's first and last day, in local time."""
        day = at.astimezone().date().isoformat()
        return (self.start or day) <= day <= (self.until or day)

    def _covers_value(self, field: str | None, value: Value) -> bool:
        """Return whether a field's value meets one of the waiver's `values`."""
        declared = fields.lookup(field or "")
        return declared is not None and conditions.any_holds(self.values or (), value, declared.fact)


@dataclass(frozen=True)
class Expectation:
    """An `expect:` entry: on these hosts, this field must meet one of the allowed conditions."""

    hosts: list[str]
    field: str
    allowed: list[str]


class Offer(NamedTuple):
    """The resources that a scheduler's configuration declares for a host, as fields of `scheduler`."""

    gpus: int | None
    sliced: bool | None
    cpus: int | None
    memory_bytes: int | None
    least_memory_percent: int | None = None


@dataclass(frozen=True)
class Plan:
    """A rollout: on these hosts, each field is to meet one of its conditions."""

    name: str
    hosts: list[str]
    targets: dict[str, list[str]]
    #: Its first and last day, in local time.
    start: str | None = None
    due: str | None = None

    def starts_at(self) -> datetime | None:
        return datetime.fromisoformat(self.start).astimezone() if self.start else None

    def has_started(self, at: datetime) -> bool:
        return (self.starts_at() or at) <= at

    def is_overdue(self, at: datetime) -> bool:
        return self.due is not None and at.astimezone().date() > date.fromisoformat(self.due)


@dataclass(frozen=True)
class Fleet:
    """The part of an inventory that each scan stores, for readers who have only the archive."""

    hosts: list[str] = field(default_factory=list)
    groups: dict[str, list[str]] = field(default_factory=dict)
    labels: dict[str, dict[str, str]] = field(default_factory=dict)
    expectations: list[Expectation] = field(default_factory=list)
    waivers: list[Waiver] = field(default_factory=list)
    plans: list[Plan] = field(default_factory=list)
    #: The full paths of the folders and files that have advisories.
    feeds: list[str] = field(default_factory=list)
    offers: dict[str, Offer] = field(default_factory=dict)
    #: The labels, or the word "group", that hosts must share to be compared with each other.
    peers: list[str] = field(default_factory=list)
    #: The names of the fabrics that scans walk.
    fabrics: list[str] = field(default_factory=list)

    def waiver(
        self, host: str, field: str | None, at: datetime, value: Value = None, component: str | None = None
    ) -> Waiver | None:
        """Return the first waiver that covers a change or a failure, if any does."""
        for waiver in self.waivers:
            if waiver.covers(host, field, at, value=value, component=component):
                return waiver
        return None

    def to_json(self) -> str:
        return json.dumps(self, default=_as_object, sort_keys=True, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse the JSON of `to_json`. Fleets that older releases stored lack some of the keys."""
        document = json.loads(text)
        return cls(
            hosts=document["hosts"],
            groups=document["groups"],
            labels=document["labels"],
            expectations=[Expectation(**entry) for entry in document["expectations"]],
            waivers=[Waiver(**entry) for entry in document["waivers"]],
            plans=[Plan(**entry) for entry in document.get("plans", ())],
            feeds=document.get("feeds", []),
            offers={host: Offer(*values) for host, values in document.get("offers", {}).items()},
            peers=document.get("peers", []),
            fabrics=document.get("fabrics", []),
        )


def _as_object(item: "Fleet | Waiver | Expectation | Plan") -> dict[str, object]:
    """Return a dataclass's fields. `dataclasses.asdict` would copy every host's labels, which is slow."""
    return {declared.name: getattr(item, declared.name) for declared in fields_of(item)}


class FabricAccess(NamedTuple):
    """A fabric that a scan walks, and the hosts and the adapter from which it may start."""

    name: str
    via: list[str]
    device: str | None
    port: int | None


@dataclass(frozen=True)
class Inventory:
    """All that an inventory says: how to reach each host, and the `Fleet` that scans store."""

    targets: dict[str, Target]
    fleet: Fleet
    #: Warnings are about likely mistakes that should not stop a scan.
    warnings: list[str]
    #: These settings apply to a host that the inventory does not list.
    defaults: Target = field(default=Target(""))
    fabrics: list[FabricAccess] = field(default_factory=list)
