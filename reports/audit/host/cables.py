"""Tell a lost link from a cable that was moved to another port."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from collector.schema import Port, Ref
from reports.audit.host.past import Past


def vacated_ports(ports: Sequence[Port], past: Past) -> set[Ref]:
    """Return the ports that went down because their cable is now in another port of the host.

    The other port came up at the same time or later, on the same link layer, and at least as fast. A port
    that only comes back from its own outage stands in for no other.
    """
    went_down: dict[datetime, list[Port]] = defaultdict(list)
    came_up: dict[datetime, list[Port]] = defaultdict(list)
    for port in ports:
        for step in past.steps(port, "state"):
            if step.old == "up":
                went_down[step.at].append(port)
            elif step.new == "up":
                came_up[step.at].append(port)

    lost: list[Port] = []
    vacated: set[Ref] = set()
    for at in sorted({*went_down, *came_up}):
        lost += went_down[at]
        newly_cabled = [port for port in came_up[at] if port not in lost]
        lost = [port for port in lost if port not in came_up[at]]
        for port in newly_cabled:
            vacated.discard(port.ref)
            if former_port := _former_port(port, lost):
                lost.remove(former_port)
                vacated.add(former_port.ref)
    return vacated


def _former_port(port: Port, lost: Sequence[Port]) -> Port | None:
    """Return the lost port whose cable this one may have now, if possible one on the same card."""
    candidates = [
        other
        for other in lost
        if other.link_layer == port.link_layer and (other.rate or 0) <= (port.rate or 0)
    ]
    on_same_card = [other for other in candidates if _card(other) == _card(port)]
    return next(iter(on_same_card or candidates), None)


def _card(port: Port) -> str:
    """Return the PCI address of the port's adapter without its function."""
    return port.component.partition(".")[0]
