"""Write Slurm's topology.conf: a tree of the compute fabric's leaves, or blocks of NVLink domains."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from collector import hostsets
from collector.errors import InputError, unknown
from collector.fabric.adapters import NAMELESS_HOST
from collector.schema import Port, Scheduler, scheduler_of
from db.queries import Connection, inventories, observations
from reports.network import domains
from reports.selection import fabrics, state, when
from reports.selection.fabrics import Fabric

#: Slurm allows 64 characters. The rest is for a number that makes a name unique.
MAX_NAME = 56
#: Of several fabrics, one of this name is the one that jobs use.
COMPUTE = "compute"

#: By host, the names of its leaves.
Leaves = dict[str, set[str]]


def tree(connection: Connection, patterns: Sequence[str] | None, at: str | None, name: str | None) -> str:
    """Return topology.conf with a switch for each group of hosts that share their leaves, and a top switch.

    `name` chooses the fabric. If no fabric has been walked, the switches come from LLDP.
    """
    until = when.until(at, connection)
    walked = fabrics.load(connection, until)
    if walked or name:
        leaves = _leaves_by_walk(connection, _compute_fabric(walked, name), patterns, until)
    else:
        leaves = _leaves_by_lldp(connection, patterns, at)
    if not leaves:
        raise InputError(
            "no host's switch is known; ingest the output of ibnetdiscover, or run lldpd on them"
        )

    node_names = _node_names(connection, at)
    groups = _groups(leaves)
    *leaf_names, top_name = _unique_names([*(min(shared) for shared in groups), "top"])
    lines = [
        f"SwitchName={leaf_name} Nodes={_hostlist(node_names.get(host, host) for host in hosts)}"
        for leaf_name, hosts in zip(leaf_names, groups.values(), strict=True)
    ]
    lines.append(f"SwitchName={top_name} Switches={','.join(leaf_names)}")
    return "".join(f"{line}\n" for line in lines)


def blocks(connection: Connection, patterns: Sequence[str] | None, at: str | None) -> str:
    """Return topology.conf with a block for each NVLink domain.

    The block size is that of the smallest domain, since Slurm before 25.05 refuses a block that is smaller.
    """
    nvlink_domains = domains.of_hosts(connection, patterns, at)
    if not nvlink_domains:
        raise InputError("no host's GPUs are in an NVLink domain, so there are no blocks; leave out --blocks")
    node_names = _node_names(connection, at)
    names = _unique_names([f"nvl-{domain.cluster[:8]}-{domain.clique}" for domain in nvlink_domains])
    lines = [
        f"BlockName={name} Nodes={_hostlist(node_names.get(host, host) for host in domain.hosts)}"
        for name, domain in zip(names, nvlink_domains, strict=True)
    ]
    lines.append(f"BlockSizes={min(len(domain.hosts) for domain in nvlink_domains)}")
    return "".join(f"{line}\n" for line in lines)


def _compute_fabric(walked: Sequence[Fabric], name: str | None) -> Fabric:
    """Return the fabric that is named, or else the one that has the most adapters for each host."""
    by_name = {fabric.name: fabric for fabric in walked}
    if name and name not in by_name:
        raise InputError(unknown("fabric", name, by_name, "`inv topo` lists them"))
    if (name or COMPUTE) in by_name:
        return by_name[name or COMPUTE]
    first, *others = sorted(walked, key=_most_adapters_of_a_host, reverse=True)
    if others and _most_adapters_of_a_host(others[0]) == _most_adapters_of_a_host(first):
        raise InputError(
            f"cannot tell whether jobs use the fabric {first.name} or {others[0].name};"
            " choose one with --fabric"
        )
    return first


def _most_adapters_of_a_host(fabric: Fabric) -> int:
    """Return the greatest number of adapter cables that any one host has to this fabric."""
    counts: dict[str, int] = defaultdict(int)
    for cables in fabric.adapter_cables.values():
        for host in filter(None, map(fabric.host_of, cables)):
            counts[host] += 1
    counts.pop(NAMELESS_HOST, None)
    return max(counts.values(), default=0)


def _leaves_by_walk(
    connection: Connection, fabric: Fabric, patterns: Sequence[str] | None, until: datetime | None
) -> Leaves:
    """Return the names of the leaf switches that each host is cabled to, according to `ibnetdiscover`.

    If a host or its switch is down, the last known cabling is used.
    """
    leaves: Leaves = defaultdict(set)
    for guid, cables in fabric.adapter_cables.items():
        for host in fabric.hosts_of(cables):
            leaves[host].add(fabric.title(guid))
    leaves.pop(NAMELESS_HOST, None)

    listed = inventories.current(connection).hosts
    known = set(state.select_hosts(connection, None, until, untried=listed))
    # If the archive knows none of these hosts, use the names that the adapters give.
    names = known if known & leaves.keys() else leaves.keys() - observations.retired(connection, until).keys()
    if patterns:
        names = set(state.select_hosts(connection, patterns, until, untried=names))
    return {host: leaves[host] for host in names if host in leaves}


def _leaves_by_lldp(connection: Connection, patterns: Sequence[str] | None, at: str | None) -> Leaves:
    """Return the switches of each host's fastest ports, which leaves out its management network."""
    leaves = {}
    for host, known in state.of_hosts(connection, patterns, at, [Port]).items():
        ports = known.records(Port)
        top_rate = max((port.rate or 0 for port in ports), default=0)
        if switches := {port.switch for port in ports if port.switch and (port.rate or 0) == top_rate}:
            leaves[host] = switches
    return leaves


def _groups(leaves: Mapping[str, set[str]]) -> dict[frozenset[str], list[str]]:
    """Group the hosts that are cabled to the same leaf switches. `leaves` has each host's switches.

    A host with a missing or misplaced cable joins a larger group if that group uses more than half of the
    host's switches.
    """
    by_leaves = defaultdict(list)
    for host in sorted(leaves, key=hostsets.natural_order):
        by_leaves[frozenset(leaves[host])].append(host)

    groups: dict[frozenset[str], list[str]] = {}
    groups_by_leaf: dict[str, list[frozenset[str]]] = defaultdict(list)
    for its_leaves, hosts in sorted(by_leaves.items(), key=lambda item: (-len(item[1]), -len(item[0]))):
        neighbours = [group for leaf in sorted(its_leaves) for group in groups_by_leaf[leaf]]
        nearest = max(neighbours, key=lambda group: len(group & its_leaves), default=frozenset())
        if 2 * len(nearest & its_leaves) > len(its_leaves):
            groups[nearest] += hosts
            continue
        groups[its_leaves] = hosts
        for leaf in its_leaves:
            groups_by_leaf[leaf].append(its_leaves)
    return dict(sorted(groups.items(), key=lambda item: hostsets.natural_order(item[1][0])))


def _node_names(connection: Connection, at: str | None) -> dict[str, str]:
    """Return the scheduler's name for each host, if a node list has given a valid one."""
    known = state.of_hosts(connection, None, at, [Scheduler])
    nodes = {host: scheduler_of(facts.facts).node for host, facts in known.items()}
    return {host: node for host, node in nodes.items() if node and hostsets.NAME.fullmatch(node)}


def _unique_names(titles: Collection[str]) -> list[str]:
    """Return a valid and unique Slurm name for each title. Slurm does not start if a name is repeated."""
    names: dict[str, None] = {}
    for title in titles:
        name = plain_name = re.sub(r"[^A-Za-z0-9_.-]+", "-", title)[:MAX_NAME]
        number = 1
        while name in names:
            number += 1
            name = f"{plain_name}-{number}"
        names[name] = None
    return list(names)


def _hostlist(names: Iterable[str]) -> str:
    """Return host names as a Slurm host list, such as "gpu[01-04]".

    Only a number at the end of a name becomes a range, since Slurm refuses a range that has text after it.
    """
    by_stem = defaultdict(set)
    for name in names:
        by_stem[name.rstrip("0123456789")].add(name)
    return ",".join(hostsets.fold(by_stem[stem]) for stem in sorted(by_stem, key=hostsets.natural_order))
