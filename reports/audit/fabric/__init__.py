"""Find faults in InfiniBand fabrics: in their switches, uplinks, rails and cables. No I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from collector import hostsets
from collector.fabric.layout import Switch
from collector.schema import Port, Ref
from reports import phrases
from reports.audit.fabric import rails, speeds, uplinks
from reports.audit.fabric.places import finding_on
from reports.audit.findings import Finding
from reports.audit.host import HostView
from reports.audit.rules.fabric import SWITCH_MISSING
from reports.selection import when
from reports.selection.fabrics import Fabric


def check(fabric: Fabric, hosts: Mapping[str, HostView]) -> list[Finding]:
    """Return the findings about one fabric's switches and cables."""
    gone = [switch for switch in _unlisted(fabric) if not _has_ports_up(switch, fabric, hosts)]
    return [
        *(_missing_switch(switch, fabric) for switch in gone),
        *uplinks.check(fabric),
        *rails.check(fabric),
        *speeds.check(fabric),
    ]


def notes(fabric: Fabric, hosts: Mapping[str, HostView]) -> Iterator[str]:
    """Yield notes for the user on the switches and cables whose present state is unknown."""
    if fabric.walk.is_partial:
        yield (
            f"ibnetdiscover did not reach all of fabric {fabric.name} on"
            f" {when.local(fabric.walk.observed_at)};"
            " the switches and cables that it missed are shown as they were last seen"
        )
    if silent := [switch.title for switch in _unlisted(fabric) if _has_ports_up(switch, fabric, hosts)]:
        yield (
            "these switches are not in the last ibnetdiscover output, but their hosts' ports are up,"
            f" so their state is unknown: {phrases.some(silent)}"
        )


def _unlisted(fabric: Fabric) -> list[Switch]:
    """Return the known switches that the last walk does not list."""
    return [switch for switch in fabric.switches.values() if switch.is_missing]


def _has_ports_up(switch: Switch, fabric: Fabric, hosts: Mapping[str, HostView]) -> bool:
    """Return whether most host ports on a switch are up. Hosts that do not answer are ignored."""
    states = []
    for cable in fabric.adapter_cables.get(switch.guid, ()):
        host_port = fabric.host_ports.get(cable.b_guid)
        host = hosts.get(host_port.host) if host_port else None
        if host_port and host and not host.is_last_known:
            port = host.facts.get(Ref(Port.subject, host_port.component, str(host_port.number)))
            if isinstance(port, Port) and port.state:
                states.append(port.state)
    return 2 * states.count("up") > len(states)


def _missing_switch(switch: Switch, fabric: Fabric) -> Finding:
    hosts = fabric.hosts_of(fabric.adapter_cables.get(switch.guid, ()))
    detail = f"a leaf of {hostsets.fold(hosts)}" if hosts else f"a {switch.role}"
    return finding_on(fabric, switch.guid, SWITCH_MISSING, "switch", ("gone", None), detail, hosts)


def with_switch_port(finding: Finding, host: HostView) -> Finding:
    """Return the finding with the switch and the switch port that its port is cabled to.

    They help someone to find the cable. A finding that is not about one port is returned unchanged.
    """
    is_of_one_port = len(finding.components) == 1 and len(finding.aspects) <= 1
    if not finding.field.startswith(f"{Port.subject}.") or not is_of_one_port:
        return finding
    port = host.known.facts.get(Ref(Port.subject, *finding.components, *(finding.aspects or ["1"])))
    if not isinstance(port, Port) or not port.switch:
        return finding
    detail = "; ".join(filter(None, [finding.detail, port.place()]))
    return replace(finding, detail=detail, switch=port.switch, switch_port=port.switch_port)
