"""The memory banks, kinds of cache and links of KFD agents."""

from collections import Counter, defaultdict
from typing import Any

from collector.normalize.amd.kfd import Properties, Topology, quantity
from collector.schema import Agent, Bank, CacheKind, Host, KfdLink, Record

_COPIED_LINES: dict[type[Record], list[tuple[str, str]]] = {
    subject: [(name, fact.copy_of) for name, fact in subject.declared().items() if fact.copy_of]
    for subject in (Agent, Bank, CacheKind, KfdLink)
}


def copies(subject: type[Record], properties: Properties) -> dict[str, Any]:
    """The fields of a subject that are just a line of a `properties` file."""
    return {name: quantity(properties, line) for name, line in _COPIED_LINES[subject]}


def derive(topology: Topology) -> tuple[list[Record], Host]:
    """The records, and a Host with each subject's count. A count is None if a read failed."""
    banks, caches, links = _banks(topology), _caches(topology), _links(topology)

    def count(records: int, *folders: str) -> int | None:
        read = (getattr(node, folder) is not None for node in topology.agents.values() for folder in folders)
        return records if topology.complete and all(read) else None

    return [*banks, *caches, *links], Host(
        kfd_banks=count(len(banks), "banks"),
        kfd_caches=count(len(caches), "caches"),
        kfd_links=count(len(links), "io_links", "p2p_links"),
    )


def _banks(topology: Topology) -> list[Bank]:
    return [
        Bank(component=component, bank=f"{partition}/{number}", **copies(Bank, bank))
        for (component, partition), node in topology.agents.items()
        for number, bank in enumerate(node.banks or ())
    ]


def _caches(topology: Topology) -> list[CacheKind]:
    records = []
    for (component, partition), node in topology.agents.items():
        kinds = defaultdict(list)
        for cache in node.caches or ():
            kinds[tuple(copies(CacheKind, cache).items())].append(quantity(cache, "processor_id_low"))
        names: Counter[str] = Counter()
        for kind in sorted(kinds, key=repr):
            lowest = min((each for each in kinds[kind] if each is not None), default=None)
            fields = dict(kind, count=len(kinds[kind]), processor_id_low=lowest)
            name = f"{partition}/L{fields['level']}/{fields['type']}/{fields['size_kib']}"
            names[name] += 1  # Kinds that differ only in other properties get a numeric suffix.
            unique = name if names[name] == 1 else f"{name}/{names[name]}"
            records.append(CacheKind(component=component, cache=unique, **fields))
    return records


def _links(topology: Topology) -> list[KfdLink]:
    found = defaultdict(list)
    # Skip a GPU that has unread links, since one of those could be the nearest.
    partial = {
        place.component for place, node in topology.agents.items() if None in (node.io_links, node.p2p_links)
    }
    for (component, _), node in sorted(topology.agents.items()):
        for direct, links in ((True, node.io_links), (False, node.p2p_links)):
            for link in links or ():
                if component not in partial and (target := topology.components.get(link["node_to"])):
                    found[component, target].append((direct, link))
    records = []
    for (component, target), candidates in found.items():
        # Choose the link by its values, since a reboot changes the order of links.
        direct, link = min(
            candidates,
            key=lambda each: (not each[0], each[1].get("weight", 0), -each[1].get("max_bandwidth", 0)),
        )
        count, fields = len(candidates), copies(KfdLink, link)
        records.append(KfdLink(component=component, target=target, direct=direct, count=count, **fields))
    return records
