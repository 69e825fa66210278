"""Rules for network ports."""

from collections.abc import Iterator
from functools import partial

from collector.schema import Nic, Port
from reports.audit.faults import Fault
from reports.audit.findings import ACK_INTENDED, CRITICAL, WARNING, Need, Rule
from reports.audit.host import HostView, cables
from reports.audit.rules.declare import rule

FLAPS = "link_downed", "link_recoveries"
ERRORS, OVER_LIMIT = ("symbol_errors", "receive_errors"), ("integrity_errors", "buffer_overruns")
#: One drop in a week is a planned reboot of the switch, or of the host itself.
LEAST_FLAPS = 2
#: Setting up an Ethernet link drops it up to four times, and a host may reboot every night of the week.
LEAST_CARRIER_LOSSES = 30
#: Gb/s on each lane at SDR, InfiniBand's first speed, to which a link falls back if it cannot train.
SDR = 2.5
#: InfiniBand allows a healthy link an error now and then.
LEAST_ERRORS = 10


def _is_up_on_infiniband(port: Port, _: HostView | None = None) -> bool:
    return port.link_layer == "InfiniBand" and port.state == "up"


@rule(
    "port-down",
    CRITICAL,
    "Check the cable and the switch port. If the port's state is init, check the subnet manager."
    f" If the cable was unplugged on purpose, {ACK_INTENDED}.",
    may_be_intended=True,
    needs=[Need("port.state", "ports: their state was not read")],
    allowed_by="host.ports_up",
    finds_differences=True,
)
def port_down(host: HostView) -> Iterator[Fault]:
    """A port is not up, though it was and its cable has not moved to another port, or though it has a link;
    or fewer ports are up than on most peers of the host's build.
    """
    down_ports = [port for port in host.all(Port) if port.state not in (None, "up")]
    if not down_ports:
        return
    vacated = cables.vacated_ports(host)
    for port in down_ports:
        loss = host.past.loss(port, "state")
        if loss and port.ref not in vacated:
            yield loss
        elif port.state in ("init", "armed") or port.physical_state == "LinkErrorRecovery":
            yield Fault.on(port, "state", expected="up", causes=port.fact_of("state").follows)


FEWER_PORTS = Rule(
    port_down.name,
    WARNING,
    "Fewer ports are up than on some peers, but the host may have been cabled that way on purpose.",
    f"Check whether the port should have a cable. If not, {ACK_INTENDED}."
    " Or choose which hosts are compared, with `peers:` in the inventory.",
    may_be_intended=True,
    allowed_by=port_down.allowed_by,
    finds_differences=True,
)


@rule(
    "narrow-port",
    WARNING,
    "Reseat or replace the cable, and check the switch port.",
    needs=[Need("port.lanes", "InfiniBand lanes: the rate was not read", _is_up_on_infiniband)],
    may_be_intended=True,
)
def narrow_port(host: HostView) -> Iterator[Fault]:
    """An InfiniBand port runs on one of its four lanes.

    Two lanes may be a split cable, so only the port's past or its peers can judge those.
    """
    for port in filter(_is_up_on_infiniband, host.all(Port)):
        if port.lanes == 1 and port.rate:
            yield Fault.on(port, "rate", expected=4 * port.rate, detail="1 of 4 lanes")


@rule(
    "slow-port",
    WARNING,
    "Reseat or replace the cable, and check the switch port's speed.",
    may_be_intended=True,
)
def slow_port(host: HostView) -> Iterator[Fault]:
    """An InfiniBand port runs at SDR, the slowest rate, while a similar port is four times as fast.

    Similar means in the same host, and on the same model of adapter. Only SDR is reported, because other low
    rates may be normal, as on a fabric for storage.
    """
    models = {nic.component: nic.model_key() for nic in host.all(Nic)}
    ports = list(filter(_is_up_on_infiniband, host.all(Port)))
    for port in ports:
        # A port on one lane is `narrow-port`.
        if (model := models.get(port.component)) and (port.lanes or 0) > 1 and _lane_rate(port) == SDR:
            twin = max((other for other in ports if models.get(other.component) == model), key=_lane_rate)
            if _lane_rate(twin) >= 4 * SDR:
                yield Fault.on(port, "rate", expected=twin.rate, detail="SDR")


def _lane_rate(port: Port) -> float:
    return port.rate / port.lanes if port.rate and port.lanes else 0


def _counter_needs(*counters: str) -> list[Need]:
    """Return what a rule on these counters needs: they must have been read, and must not be full."""
    full = "InfiniBand errors: a counter is at its maximum; reset it with `perfquery -R`"
    return [
        Need("port.link_downed", "InfiniBand errors: the counters were not read", _has_unread_counters),
        *(Need(f"port.{name}", full, partial(_is_full, name)) for name in counters),
    ]


def _has_unread_counters(port: Port, _: HostView) -> bool:
    return _is_up_on_infiniband(port) and port.link_downed is None


def _is_full(counter: str, port: Port, _: HostView) -> bool:
    return bool(getattr(port, counter) == port.fact_of(counter).ceiling)


@rule(
    "port-flaps",
    WARNING,
    "Reseat or replace the cable, and look in the switch's log.",
    needs=_counter_needs(*FLAPS),
)
def port_flaps(host: HostView) -> Iterator[Fault]:
    """In the last 7 days, an InfiniBand link went down or was retrained twice, or an Ethernet link went
    down 30 times.
    """
    for port in host.all(Port):
        yield from host.past.first_rise(port, FLAPS, LEAST_FLAPS, ("port.state",))
        if port.state == "up":
            yield from host.past.first_rise(port, ["carrier_losses"], LEAST_CARRIER_LOSSES)


@rule(
    "port-errors",
    WARNING,
    "Clean or replace the cable, and check the switch port.",
    needs=_counter_needs(*ERRORS, *OVER_LIMIT),
)
def port_errors(host: HostView) -> Iterator[Fault]:
    """An InfiniBand port had ten or more errors in the last 7 days, or exceeded its own limit for them."""
    graver = ("port.state", "port.rate", "port.link_downed", "port.link_recoveries")
    for port in host.all(Port):
        rises = host.past.first_rise(port, OVER_LIMIT, causes=graver)
        yield from rises or host.past.first_rise(port, ERRORS, LEAST_ERRORS, graver)
