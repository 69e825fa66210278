"""The view of one host that a rule gets. It is plain data: nothing in this package runs a query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from collector.events.incidents import Incident
from collector.inventory.model import Expectation, Offer
from collector.schema import Gpu, Ref
from reports.advisories import Version
from reports.audit.host.fleet_summary import FleetSummary
from reports.audit.host.past import Past
from reports.audit.host.records import HostRecords
from reports.events import Event


class Silence(NamedTuple):
    """Describes a host that has not been read for days, while others have."""

    #: None if it has never been read.
    last_seen: datetime | None
    #: Why the last attempt failed, if it did.
    reason: str | None


class GpuState(NamedTuple):
    """A GPU's record, and the time from which it held."""

    since: datetime
    gpu: Gpu


@dataclass(eq=False)
class HostView(HostRecords):
    """All that a rule may know about one host: its records, its past, its incidents and its inventory."""

    past: Past = field(default_factory=Past)
    fleet: FleetSummary = field(default_factory=FleetSummary)
    silence: Silence | None = None
    #: Its critical incidents, in order.
    critical_events: Sequence[Event] = ()
    #: Its incidents that show the reset of a device.
    resets: Sequence[Incident] = ()
    #: By PCI address, the past states of each GPU that an incident of this boot asks to reset.
    gpu_states: Mapping[str, Sequence[GpuState]] = field(default_factory=dict)
    #: The GPU agents that KFD has and HSA lacks. Other agents are not loaded, since a host can have 66.
    agents_not_in_hsa: Sequence[Ref] = ()
    #: Its versions that have a known vulnerability, or are no longer supported.
    advisories: Sequence[Version] = ()
    #: What slurm.conf promises of it.
    configured_offer: Offer | None = None
    #: What the inventory expects of it.
    expectations: Sequence[Expectation] = ()


def share_summary(hosts: Sequence[HostView]) -> None:
    """Make one `FleetSummary` of all the hosts, and give it to each of them."""
    summary = FleetSummary(hosts)
    for host in hosts:
        host.fleet = summary
