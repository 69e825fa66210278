"""Memory and NUMA nodes."""

from collector.capture import Evidence
from collector.normalize.values import integer, listing, number_list, search, text
from collector.probe.host import NUMA
from collector.schema import ABSENT, Host, NumaNode
from collector.text import one_line

MAX_NUMA_NODES = 1024  # The kernel's own limit.


def host(evidence: Evidence) -> Host:
    return Host(
        memory_bytes=_total(evidence, "/proc/meminfo") or None, numa_nodes=len(_online(evidence)) or None
    )


def numa_nodes(evidence: Evidence, settings: Evidence) -> list[NumaNode]:
    nodes = []
    for name in _online(evidence):
        cpus = evidence.files.get(f"{NUMA}/{name}/cpulist")
        nodes.append(
            NumaNode(
                node=name,
                # A node without CPUs prints an empty line; a read that gave nothing at all is unknown.
                cpus=(one_line(cpus, 8192) or ABSENT) if cpus else None,
                memory_bytes=_total(evidence, f"{NUMA}/{name}/meminfo"),
                distances=text(settings, f"{NUMA}/{name}/distance"),
            )
        )
    return nodes


def _online(evidence: Evidence) -> list[str]:
    online = number_list(text(evidence, f"{NUMA}/online"), below=MAX_NUMA_NODES)
    names = [f"node{number}" for number in sorted(online or ())]
    return names or listing(evidence, NUMA, r"node\d{1,4}")


def _total(evidence: Evidence, path: str) -> int | None:
    kibibytes = integer(search(r"MemTotal:\s*(\d+) kB", evidence.files.get(path)))
    return kibibytes and kibibytes * 1024
