"""A GPU's memory that is onlined as a NUMA node is not the host's."""

import pytest

from collector.schema import Host, NumaNode
from tests.lab import parts

NUMA, GIB = "/sys/devices/system/node", 1 << 30
GRACE, POWER9 = "CPU implementer\t: 0x41\nCPU part\t: 0xd4f", "cpu\t\t: POWER9, altivec supported"
XEON, GPU = "model name\t: Intel(R) Xeon(R) Platinum 8480+", "0009:01:00.0"


def host_with(cpu, gpu, *gibibytes):
    """Only the first node has CPUs."""
    machine = parts.empty_host()
    machine.files |= parts.function(GPU, f"10de:{gpu}", "030200", None)[0] if gpu else {}
    machine.files |= {
        "/proc/cpuinfo": f"processor\t: 0\n{cpu}\n",
        "/proc/meminfo": f"MemTotal: {sum(gibibytes) << 20} kB",
        f"{NUMA}/online": f"0-{len(gibibytes) - 1}",
    }
    for node, size in enumerate(gibibytes):
        machine.files |= {
            f"{NUMA}/node{node}/cpulist": "" if node else "0-15",
            f"{NUMA}/node{node}/meminfo": f"Node {node} MemTotal: {size << 20} kB",
            f"{NUMA}/node{node}/distance": " ".join(
                "10" if n == node else "80" for n in range(len(gibibytes))
            ),
        }
    return machine


# Each: the machine, and the host's GiB and NUMA nodes.
CASES = {
    "GH200": (host_with(GRACE, "2342", 480, 96, *[0] * 7), 480, 1),
    "GB200": (host_with(GRACE, "2941", 480, 184), 480, 1),
    "GB300": (host_with(GRACE, "31c3", 480, 279), 480, 1),
    "a GPU that is newer than inv": (host_with(GRACE, "4000", 480, 288, *[0] * 7), 480, 1),
    "a GPU that has left the bus": (host_with(GRACE, None, 480, *[0] * 8), 480, 1),
    "V100 on POWER9": (host_with(POWER9, "1db1", 256, 16), 256, 1),
    "CXL memory beside an H100": (host_with(XEON, "2330", 512, 128), 640, 2),
    "CXL memory on Arm": (host_with(GRACE, "2330", 512, 128), 640, 2),
    "POWER9 without GPUs": (host_with(POWER9, None, 256, 64), 320, 2),
}


@pytest.mark.parametrize(("machine", "gibibytes", "nodes"), CASES.values(), ids=CASES)
def test_the_hosts_own_memory(machine, gibibytes, nodes):
    (host,) = parts.found(machine, Host)
    assert (host.memory_bytes, host.numa_nodes) == (gibibytes * GIB, nodes)
    assert [len(node.distances.split()) for node in parts.found(machine, NumaNode)] == [nodes] * nodes


def test_only_the_cpus_memory_is_a_change(site):
    site.observe(host_with(GRACE, "2342", 480, 96))
    assert site.observe(host_with(GRACE, "2342", 480, 0)) == []
    (change,) = site.observe(host_with(GRACE, "2342", 360, 96))
    assert (change["field"], change["new"]) == ("host.memory_bytes", 360 * GIB)


def test_a_failed_read_is_no_change(site):
    machine = host_with(GRACE, "2342", 480, 96)
    site.observe(machine)
    files = (f"{NUMA}/{name}" for name in ("node0/cpulist", "node1/cpulist", "node1/meminfo"))
    for path in (*files, NUMA, "/sys/bus/pci/devices"):
        machine.unreadable = {path}
        assert site.observe(machine) == [], path
        assert site.json("export", "hosts")[0]["memory_bytes"] == 480 * GIB
