"""One topology picture for all the hosts that are wired alike."""

from collections.abc import Mapping
from dataclasses import replace

from collector.schema import Gpu
from db.changes.history import KnownFacts
from reports import topology
from reports.topology import Topology, svg_picture


def distinct(known: Mapping[str, KnownFacts]) -> tuple[list[str], dict[str, int]]:
    """Return the distinct pictures, and for each host the index of its picture."""
    pictures: list[str] = []
    indexes: dict[object, int] = {}
    of_host = {}
    for host, each in known.items():
        if each.records(Gpu):
            layout = _anonymous(topology.of_host(each))
            key = repr(layout.gpus), tuple(layout.paths)
            if key not in indexes:
                indexes[key] = len(pictures)
                pictures.append(svg_picture.draw("", layout))
            of_host[host] = indexes[key]
    return pictures, of_host


def _anonymous(layout: Topology) -> Topology:
    """Replace the hive ids, which are unique to each host, and the NIC names, which a reboot may change."""
    hives = {hive: str(number) for number, hive in enumerate(layout.hives(), 1)}
    places = {nic.name: f"NIC {(nic.pci_address or '').partition(':')[2]}" for nic in layout.nics}
    gpus = [
        replace(gpu, hive_id=hives.get(gpu.hive_id or ""), nics=[places[name] for name in gpu.nics])
        for gpu in layout.gpus
    ]
    return replace(layout, gpus=gpus)
