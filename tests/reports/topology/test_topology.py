from xml.etree import ElementTree

import pytest

from tests.lab import machines

SVG = "{http://www.w3.org/2000/svg}"


def test_64_partitions_read_as_8_gpus(site):
    site.observe(machines.mi300x("node", "CPX"))
    lines = [" ".join(line.split()) for line in site.run("topo", "node").out.splitlines()]
    assert lines[:2] == [" ".join(f"GPU{n}" for n in range(8)), "GPU0 . " + " ".join(["XGMI15"] * 7)]
    assert "GPU4 0000:85:00.0 AMD Instinct MI300X OAM 8 1 8-15 mlx5_1 (NUMA node)" in lines
    topology = site.json("topo", "node")
    assert (len(topology["gpus"]), len(topology["links"]), len(topology["hives"])) == (8, 28, 1)
    assert len(site.json("export", "agents")) == 66
    assert {row["count"] for row in site.json("export", "kfd_links") if row["type"] == 11} == {64, 56}
    assert {row["nearest_cpu"] for row in site.json("export", "agents")} == {"cpu0", "cpu1", None}


def test_the_two_hives_of_a_real_node(site, corpus):
    site.run("ingest", corpus / "hosts/mi210-8x.tar.gz")
    topology = site.json("topo", "mi210-8x")
    assert [len(gpus) for gpus in topology["hives"].values()] == [4, 4]
    assert [gpu["numa_node"] for gpu in topology["gpus"]] == [0] * 4 + [1] * 4
    kinds = [(link["type"], link["direct"]) for link in topology["links"]]
    assert (kinds.count(("xgmi", True)), kinds.count(("pcie", False))) == (12, 16)


def test_the_picture_has_each_gpu_and_link_and_no_markup_from_the_host(site):
    machine = machines.mi300x("node")
    machine.gpus[0].model = "<script>&"
    machine.cut_links.add(frozenset(gpu.address for gpu in machine.gpus[:2]))
    site.observe(machine)
    picture = ElementTree.fromstring(site.run("topo", "node", "--format", "svg").out)
    assert len(picture.findall(f"{SVG}line")) == 27
    assert {gpu.address for gpu in machine.gpus} | {"<script>&"} <= {
        text.text for text in picture.iter(f"{SVG}text")
    }


@pytest.mark.parametrize("machine", [machines.h100("node"), machines.cpu_only("node")], ids=["nvidia", "cpu"])
def test_a_host_without_kfd(site, machine):
    site.observe(machine)
    assert len(site.json("topo", "node")["gpus"]) == len(machine.gpus)
    assert site.run("topo", "node").status == site.run("topo", "node", "--format", "svg").status == 0
    site.run("export", "agent-info", "node").assert_refused("no KFD topology")
