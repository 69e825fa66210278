"""Parse the health of a port: its lanes, physical state, error counters and GID table."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from collector.capture import Evidence
from collector.normalize import lldp
from collector.normalize.error_counts import count
from collector.normalize.values import integer, meaningful, search, text
from collector.probe.network import INTERFACES, RDMA
from collector.probe.ports import COUNTERS, FABRIC_MANAGERS
from collector.schema import ABSENT, Port

ROCE_VERSIONS = {"IB/RoCE v1": "v1", "RoCE v2": "v2"}
MAX_GIDS = 64


def add_to(port: Port, evidence: Mapping[str, Evidence]) -> Port:
    """Return the port with its health fields added. Which ones it has depends on its link layer."""
    if port.link_layer == "Ethernet" and port.interface:
        port = replace(port, carrier_losses=_carrier_losses(evidence["net.errors"], port.interface))
        if evidence["lldp"].files:
            port = lldp.add_to(port, evidence["lldp"])
    if not port.rdma_name:
        return port
    ports = f"{RDMA}/{port.rdma_name}/ports"
    folder, states, errors = f"{ports}/{port.port}", evidence["rdma.ports"], evidence["rdma.errors"]
    if port.link_layer == "Ethernet":
        return replace(port, roce_gids=_gids(states, folder))
    if port.link_layer != "InfiniBand":
        return port
    lanes = integer(search(r"\((\d{1,2})X\b", evidence["rdma"].files.get(f"{folder}/rate")))
    port = replace(
        port,
        lanes=lanes if lanes and port.state == "up" else None,
        physical_state=meaningful(search(r"^\d+: <?([^>\n]+)", states.files.get(f"{folder}/phys_state"))),
        roce_gids=ABSENT if ports in states.dirs else None,
    )
    if str(port.port) not in errors.dirs.get(ports, ()):
        return port
    has_no_counters = errors.unread.get(f"{folder}/counters", "").endswith(FABRIC_MANAGERS)
    counts: dict[str, Any] = {
        field: ABSENT if has_no_counters else count(errors, f"{folder}/counters/{file}")
        for field, file in COUNTERS.items()
    }
    return replace(port, **counts)


def _carrier_losses(evidence: Evidence, interface: str) -> int | None:
    """Return how often an interface has lost its carrier. Each loss and its return are two changes."""
    changes = integer(text(evidence, f"{INTERFACES}/{interface}/carrier_changes"))
    losses = integer(text(evidence, f"{INTERFACES}/{interface}/carrier_down_count"))
    return losses if changes is None else changes // 2


def _gids(evidence: Evidence, folder: str) -> str | None:
    """Describe a port's GID table, as in "0 v1 link-local, 1 v2 link-local, 2 v1 IPv4, 3 v2 IPv4"."""
    pattern = re.compile(re.escape(folder) + r"/gids/([0-9]{1,5})/kind")
    indexes = sorted(int(match[1]) for path in evidence.files if (match := pattern.fullmatch(path)))
    entries = []
    for index in indexes[:MAX_GIDS]:
        version = ROCE_VERSIONS.get(text(evidence, f"{folder}/gid_attrs/types/{index}") or "", "other")
        entries.append(f"{index} {version} {text(evidence, f'{folder}/gids/{index}/kind')}")
    return ", ".join(entries) or None
