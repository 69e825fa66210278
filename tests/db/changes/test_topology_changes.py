"""Changes to links, hives and partitions."""

import pytest

from tests.lab import amd, machines
from tests.site import brief, night


def lose_a_link(machine):
    machine.cut_links.add(frozenset(gpu.address for gpu in machine.gpus[:2]))


def split_the_hive(machine):
    for gpu in machine.gpus[4:]:
        gpu.hive = 1


def split_its_links_alone(machine):
    machine.cut_links = {
        frozenset([a.address, b.address]) for a in machine.gpus[:3] for b in machine.gpus[3:]
    }


def change_the_mode(machine):
    machine.partition("SPX")


def upgrade_the_driver(machine):
    machine.upgrade_driver("6.16.6")
    machine.ids_for_partitions = True
    for gpu in machine.gpus:
        gpu.capability += 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("happen", "words"),
    [
        (lose_a_link, "link  removed: xgmi to 0000:27:00.0"),
        (split_the_hive, "host.xgmi_hives  0-7 -> 0-3 + 4-7"),
        (split_its_links_alone, "host.xgmi_hives  0-7 -> 0-2 + 3-7"),
        (change_the_mode, "gpu.compute_partition  QPX -> SPX  (8 GPUs)"),
        (upgrade_the_driver, "gpu.driver_version  6.8.5 -> 6.16.6  (8 GPUs)"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_one_event_is_one_line(site, happen, words):
    machine = machines.mi300x("node", "QPX")
    site.observe(machine)
    happen(machine)
    site.observe(machine)
    (line,) = site.run("drift").out.splitlines()
    assert words in line
    site.observe(machines.mi300x("twin", "QPX"))
    for other in (f"node@{night(1)}", "twin"):
        _, *rows = site.run("diff", other, "node").out.splitlines()
        assert len([row for row in rows if "no finding" not in row]) == 1


def test_a_lost_gpu_does_not_hide_a_lost_link_elsewhere(site):
    machine = machines.mi300x("node")
    site.observe(machine)
    lose_a_link(machine)
    del machine.gpus[5]
    assert [change[:2] for change in brief(site.observe(machine))] == [
        ("gpu", "removed"),
        ("link", "removed"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "field"),
    [
        ("properties", "num_cp_queues 24", "num_cp_queues 8", "agent.cp_queues"),
        ("mem_banks/0/properties", "width 8192", "width 4096", "bank.width"),
        ("mem_banks/0/properties", "mem_clk_max 1300", "mem_clk_max 900", "gpu.memory_clock_mhz"),
        ("caches/4/properties", "size 4096", "size 2048", "gpu.l2_kib"),
        ("caches/4/properties", "line_size 128", "line_size 64", "cache.line_bytes"),
        ("io_links/0/properties", "max_bandwidth 64000", "max_bandwidth 32000", "kfd_link.max_bandwidth"),
    ],
)
def test_a_change_in_kfds_detail_shows_once(site, file, old, new, field):
    root = site.root(machines.mi300x("node"))
    site.ingest(root)
    path = root / amd.NODES[1:] / "4" / file
    path.write_text(path.read_text().replace(old, new))
    assert [(change["field"], change["component"]) for change in site.ingest(root)] == [
        (field, "0000:47:00.0")
    ]


def test_a_split_hides_no_link_lost_within_a_hive_and_shows_in_topo(site):
    machine = machines.mi300x("node")
    site.observe(machine)
    first, *others = (gpu.address for gpu in machine.gpus)
    machine.cut_links = {frozenset([first, other]) for other in others} | {frozenset(others[4:6])}
    assert brief(site.observe(machine)) == [
        ("link", "removed", others[4], f"xgmi to {others[5]}", None),
        ("host.xgmi_hives", "changed", None, "0-7", "0 + 1-7"),
    ]
    assert list(site.json("topo", "node")["hives"].values()) == [[first], others]


def test_gpus_that_change_hives_are_one_line(site):
    machine = machines.mi300x("node")
    split_the_hive(machine)
    site.observe(machine)
    machine.gpus[3].hive, machine.gpus[4].hive = 1, 0
    assert [change["new"] for change in site.observe(machine)] == ["0-2,4 + 3,5-7"]


def new_kernel(machine):
    machine.kernel = "6.8.0"


def lose_a_gpu(machine):
    del machine.gpus[7]


@pytest.mark.slow
@pytest.mark.parametrize(
    "happen", [new_kernel, upgrade_the_driver, lambda machine: machine.partition("DPX"), lose_a_gpu]
)
@pytest.mark.parametrize(
    ("file", "old", "new", "field"),
    [
        ("io_links/0/properties", "bandwidth 64000", "bandwidth 8000", "kfd_link.max_bandwidth"),
        ("properties", "fcompute 2100", "fcompute 1200", "gpu.engine_clock_mhz"),
    ],
)
def test_another_event_does_not_hide_one_gpus_fault(site, happen, file, old, new, field):
    machine = machines.mi300x("node")
    site.observe(machine)
    happen(machine)
    root = site.root(machine)
    for node in (root / amd.NODES[1:]).iterdir():
        if (
            f"location_id {0x4700}" in (text := (node / "properties").read_text())
            or f"location_id {0x4701}" in text
        ):
            (node / file).write_text((node / file).read_text().replace(old, new))
    found = site.ingest(root)
    assert [change["component"] for change in found if change["field"] == field] == ["0000:47:00.0"]
    assert len({change["field"] for change in found}) == 2
