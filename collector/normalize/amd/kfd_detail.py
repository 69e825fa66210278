"""Make records of the memory banks, kinds of cache and links of KFD agents."""

from collections import Counter, defaultdict
from typing import Any

from collector.normalize.amd.kfd import Properties, Topology, quantity
from collector.schema import Agent, Bank, CacheKind, Host, KfdLink, Record

_COPIED_LINES: dict[type[Record], list[tuple[str, str]]] = {
    subject: [(name, fact.copy_of) for name, fact in subject.declared().items() if fact.copy_of]
    for subject in (Agent, Bank, CacheKind, KfdLink)
}


def copied_fields(subject: type[Record], properties: Properties) -> dict[str, Any]:
    """Return those fields of a subject that are copied directly from a line of a `properties` file."""
    return {name: quantity(properties, line) for name, line in _COPIED_LINES[subject]}


def derive(topology: Topology) -> tuple[list[Record], Host]:
    """Return the records of all memory banks, caches and links, and a Host with the number of each.

    A number is None if a read failed.
    """
    banks, caches, links = _banks(topology), _caches(topology), _links(topology)

    def count(records: int, *folders: str) -> int | None:
        """Return the number of records, or None unless these folders were read on every node."""
        read = (getattr(node, folder) is not None for node in topology.agents.values() for folder in folders)
        return records if topology.complete and all(read) else None

    return [*banks, *caches, *links], Host(
        kfd_banks=count(len(banks), "banks"),
        kfd_caches=count(len(caches), "caches"),
        kfd_links=count(len(links), "io_links", "p2p_links"),
    )


def _banks(topology: Topology) -> list[Bank]:
    """Return a record for each memory bank of each agent."""
    return [
        Bank(component=component, bank=f"{partition}/{number}", **copied_fields(Bank, bank))
        for (component, partition), node in topology.agents.items()
        for number, bank in enumerate(node.banks or ())
    ]


def _caches(topology: Topology) -> list[CacheKind]:
    """Return a record for each kind of cache of each agent. Equal caches share one record."""
    records = []
    for (component, partition), node in topology.agents.items():
        kinds = defaultdict(list)
        for cache in node.caches or ():
            kinds[tuple(copied_fields(CacheKind, cache).items())].append(quantity(cache, "processor_id_low"))
        names: Counter[str] = Counter()
        for kind in sorted(kinds, key=repr):
            lowest = min(
                (processor_id for processor_id in kinds[kind] if processor_id is not None), default=None
            )
            fields = dict(kind, count=len(kinds[kind]), processor_id_low=lowest)
            name = f"{partition}/L{fields['level']}/{fields['type']}/{fields['size_kib']}"
            names[name] += 1  # Kinds that differ only in other properties get a numeric suffix.
            unique = name if names[name] == 1 else f"{name}/{names[name]}"
            records.append(CacheKind(component=component, cache=unique, **fields))
    return records


def _links(topology: Topology) -> list[KfdLink]:
    """Return one record for each linked pair of GPUs or CPU sockets, with the values of their best link."""
    records = []
    for (component, target), candidates in _links_by_pair(topology).items():
        direct, link = min(candidates, key=_link_rank)
        fields = copied_fields(KfdLink, link)
        records.append(
            KfdLink(component=component, target=target, direct=direct, count=len(candidates), **fields)
        )
    return records


def _links_by_pair(topology: Topology) -> dict[tuple[str, str], list[tuple[bool, Properties]]]:
    """Group KFD's links by the GPU or CPU socket at each end. Each link comes with whether it is direct."""
    links_by_pair = defaultdict(list)
    # Skip a GPU that has unread links, since one of those could be the nearest.
    partly_read = {
        place.component for place, node in topology.agents.items() if None in (node.io_links, node.p2p_links)
    }
    for (component, _), node in sorted(topology.agents.items()):
        if component in partly_read:
            continue
        for direct, links in ((True, node.io_links), (False, node.p2p_links)):
            for link in links or ():
                if target := topology.components.get(link["node_to"]):
                    links_by_pair[component, target].append((direct, link))
    return links_by_pair


def _link_rank(candidate: tuple[bool, Properties]) -> tuple[bool, int, int]:
    """Return a sort key that puts the best link first. It uses only values, as a reboot reorders links."""
    direct, link = candidate
    return not direct, link.get("weight", 0), -link.get("max_bandwidth", 0)
