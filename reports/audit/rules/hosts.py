"""Rules for a host as a whole, and those for any field."""

from collections.abc import Iterator

from collector.schema import fields
from collector.schema.subjects import CARDS
from reports.audit.faults import Fault
from reports.audit.findings import ACK_INTENDED, WARNING, Rule
from reports.audit.host import HostView
from reports.audit.rules.declare import rule
from reports.selection import when

#: It is a finding if one of these fields falls, unless another rule reports that more precisely.
CAPACITIES = [
    *(f"{card}.{name}" for card in CARDS for name in ("pcie_width", "pcie_speed", "pcie_steady_speed")),
    "port.rate",
    "disk.paths",
    "dimm.speed",
    "host.cpu_cores",
]


@rule(
    "degraded",
    WARNING,
    "Check the cable, the card or the BIOS. `inv history` shows what else changed at the same time."
    f" If the value was changed on purpose, {ACK_INTENDED}.",
    may_be_intended=True,
    finds_differences=True,
)
def degraded(host: HostView) -> Iterator[Fault]:
    """A link, port or DIMM is slower or narrower than it was, or there are fewer cores or paths to a disk."""
    for _, subject, fact in map(fields.find, host.past.changed_fields().intersection(CAPACITIES)):
        yield from filter(None, (host.past.loss(record, fact.attribute) for record in host.all(subject)))


@rule(
    "not-seen",
    WARNING,
    "Run `inv hosts HOSTS` to see why it cannot be read. If it is away for repair, add a waiver to the"
    " inventory. If it will not return, run `inv hosts --retire HOSTS`.",
    tells_only_value=True,
)
def not_seen(host: HostView) -> Iterator[Fault]:
    """The host has not been read for 3 days, while others have."""
    if host.silence:
        last_seen = host.silence.last_seen
        words = f"last seen {when.local_day(last_seen)}" if last_seen else "never seen"
        yield Fault("host", words, "seen", detail=host.silence.reason)


EXPECTATION = Rule(
    "expectation",
    WARNING,
    "A value is unknown, or is not what the inventory expects.",
    "Give the host the expected value, or change `expect:` in the inventory. `inv explain HOST FIELD` shows"
    " where the value came from.",
    is_relative=True,
    may_be_intended=True,
    finds_differences=True,
)
OUTLIER = Rule(
    "outlier",
    WARNING,
    "A small minority of peers has this value, or at least as many peers have a better one.",
    "Give the host the same value as its peers. `inv diff` with a peer shows all that differs."
    f" If it differs on purpose, {ACK_INTENDED}.",
    is_relative=True,
    may_be_intended=True,
    finds_differences=True,
)
