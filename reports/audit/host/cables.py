"""Distinguish a lost link from a cable that was moved to another port."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta

from collector.schema import Nic, Port, Ref
from reports.audit.host import HostView

#: If a port comes up more than this long after another went down, it is taken to have a cable of its own.
MAX_MOVE_TIME = timedelta(days=7)


def vacated_ports(host: HostView) -> set[Ref]:
    """Return the ports that went down because their cable is now in another port of the host.

    A port that was down and comes up again does not count as the new port of a moved cable.
    """
    went_down: dict[datetime, list[Port]] = defaultdict(list)
    came_up: dict[datetime, list[Port]] = defaultdict(list)
    # A port that is down gives no rate, so the last one that is known is needed.
    for port in map(host.however_old, host.all(Port)):
        for step in host.past.steps(port, "state"):
            if step.old == "up":
                went_down[step.at].append(port)
            elif step.new == "up":
                came_up[step.at].append(port)

    lost_at: dict[Port, datetime] = {}
    vacated: set[Ref] = set()
    for at in sorted({*went_down, *came_up}):
        lost_at |= dict.fromkeys(went_down[at], at)
        newly_cabled = [port for port in came_up[at] if port not in lost_at]
        for port in came_up[at]:
            lost_at.pop(port, None)
            vacated.discard(port.ref)
        for port in newly_cabled:
            if former_port := _former_port(host, port, at, lost_at):
                del lost_at[former_port]
                vacated.add(former_port.ref)
    return vacated


def _former_port(host: HostView, port: Port, at: datetime, lost_at: Mapping[Port, datetime]) -> Port | None:
    """Return the port that lost its cable to `port`, or None if there is no such port.

    `at` is when `port` came up. `lost_at` has the ports that are down, and when each went down.
    """
    candidates = [lost for lost in lost_at if _can_stand_in(port, lost)]
    for lost in candidates:
        if _card(lost) == _card(port) and at - lost_at[lost] <= MAX_MOVE_TIME:
            return lost
    # Some cards have a PCI device for each port. Only the model and the time then suggest one card.
    models = {nic.component: nic.model_key() for nic in host.all(Nic)}
    for lost in candidates:
        if lost_at[lost] == at and models.get(lost.component) == models.get(port.component):
            return lost
    return None


def _can_stand_in(port: Port, lost: Port) -> bool:
    """Return whether a port has the link layer of a lost port, and at least its rate."""
    return port.link_layer == lost.link_layer and (port.rate or 0) >= (lost.rate or 0)


def _card(port: Port) -> str:
    """Return the PCI address of the port's adapter without its function."""
    return port.component.partition(".")[0]
