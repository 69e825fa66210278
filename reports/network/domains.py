"""The NVLink domains: the hosts whose GPUs reach each other without the network."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from collector import hostsets
from collector.schema import Gpu
from db.queries import Connection
from reports.selection import state


class Domain(NamedTuple):
    #: A clique's number repeats between clusters, so it takes both to name a domain.
    cluster: str
    clique: int
    hosts: list[str]


def of_hosts(connection: Connection, patterns: Sequence[str] | None, at: str | None) -> list[Domain]:
    """Return the NVLink domains of the chosen hosts, in the order of their first hosts.

    A host belongs to the domain that most of its GPUs are in.
    """
    hosts_by_domain = defaultdict(list)
    for host, known in state.of_hosts(connection, patterns, at, [Gpu]).items():
        counts = Counter(filter(None, map(_domain_of, known.records(Gpu))))
        if counts:
            hosts_by_domain[max(counts, key=counts.__getitem__)].append(host)
    return [
        Domain(cluster, clique, sorted(hosts, key=hostsets.natural_order))
        for (cluster, clique), hosts in hosts_by_domain.items()
    ]


def _domain_of(gpu: Gpu) -> tuple[str, int] | None:
    """Return a GPU's cluster and clique, or None. A server that is in no cluster reports an id of zeros."""
    cluster, clique = gpu.fabric_cluster, gpu.fabric_clique
    if isinstance(cluster, str) and isinstance(clique, int) and cluster.strip("0-"):
        return cluster, clique
    return None
