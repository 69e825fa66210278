"""A reported change is real, and a real change is reported."""

import shutil

import pytest

from tests.lab import amd, machines
from tests.site import brief, night

GPU = "0000:47:00.0"
FOLDER = f"/sys/bus/pci/devices/{GPU}"
MODEL = "AMD Instinct MI300X OAM"
OLD_VBIOS, NEW_VBIOS = "113-M3000100-102", "113-M3000100-103"


@pytest.fixture
def node(site):
    """An 8 x MI300X that has been seen once."""
    machine = machines.mi300x("node")
    assert site.observe(machine) == []
    return machine


@pytest.mark.slow
@pytest.mark.parametrize(
    "machine",
    [machines.mi300x("a"), machines.mi300x("a", "CPX"), machines.h100("a"), machines.cpu_only("a")],
    ids=["mi300x", "partitioned", "nvidia", "cpu"],
)
def test_reboots_are_no_drift(site, machine):
    site.observe(machine)
    for _ in range(3):
        machine.reboot()
        assert site.observe(machine) == []
    assert site.run("drift", "--since", night(1), "--all").status == 0
    assert site.run("diff", f"a@{night(1)}", "a").status == 0
    assert len({site.json("export", "hosts", "--at", night(n))[0]["memory_bytes"] for n in (1, 2, 3)}) > 1


def test_this_machine_twice_is_no_drift(site):
    site.inventory(hosts=["localhost"])
    assert site.run("scan").status == site.run("scan").status == 0
    assert site.json("export", "hosts")[0]["cpu_threads"] >= 1
    assert site.json("drift") == {"changes": []}


@pytest.mark.both_engines
def test_a_new_vbios_is_one_change_that_names_the_gpu(site, node):
    node.gpus[2].vbios = NEW_VBIOS
    node.reboot()
    assert brief(site.observe(node)) == [("gpu.vbios", "changed", GPU, OLD_VBIOS, NEW_VBIOS)]
    assert site.run("drift").status == 1
    assert site.observe(node) == []
    assert site.run("drift").status == 0


def test_a_driver_upgrade_on_30_hosts_is_one_line(site):
    machine = machines.mi300x("gpu")
    for number, version in ((1, "6.8.5"), (2, "6.10")):
        machine.upgrade_driver(version)
        (site.folder / "capture.json").write_text(site.run("probe", "--root", site.root(machine)).out)
        (spool := site.folder / f"spool{number}").mkdir()
        for host in range(1, 31):
            (spool / f"gpu{host:03d}@").symlink_to(site.folder / "capture.json")
        site.run("ingest", spool, "--at", night(number))
    (line,) = site.run("drift").out.splitlines()
    assert line.endswith("gpu[001-030]  gpu.driver_version  6.8.5 -> 6.10  (240 GPUs)")
    assert len(site.json("drift")["changes"]) == 240


@pytest.mark.parametrize("build", [machines.mi300x, machines.h100, lambda name: machines.mi300x(name, "QPX")])
@pytest.mark.both_engines
def test_a_gpu_that_goes_and_comes_back_is_one_change_each_time(site, build):
    machine = build("node")
    site.observe(machine)
    gpu = machine.gpus.pop(2)
    machine.reboot()
    (removal,) = brief(site.observe(machine))
    assert removal[:3] == ("gpu", "removed", GPU)
    assert removal[3].startswith(gpu.model)
    assert len(site.json("export", "gpus")) == 7
    assert len(site.json("export", "gpus", "--at", night(1))) == 8
    machine.gpus.append(gpu)
    assert brief(site.observe(machine)) == [("gpu", "added", GPU, None, removal[3])]


@pytest.mark.both_engines
def test_a_filter_that_leaves_out_the_cause_shows_the_consequence(site, node):
    gone = node.gpus.pop(2)
    site.observe(node)
    assert brief(site.json("drift", "--field", "gpu.*")["changes"]) == [
        ("gpu", "removed", GPU, f"{MODEL} {gone.serial}", None)
    ]
    assert brief(site.json("drift", "--field", "host.gpu_count")["changes"]) == [
        ("host.gpu_count", "changed", None, 8, 7)
    ]
    assert site.run("drift", "--field", "gpu.vbios").status == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    [
        f"{FOLDER}/vbios_version",
        f"{FOLDER}/serial_number",
        f"{FOLDER}/unique_id",
        f"{FOLDER}/product_name",
        f"{FOLDER}/mem_info_vram_total",
        f"{FOLDER}/fw_version",
        f"{FOLDER}/fw_version/mec_fw_version",
        f"{FOLDER}/pp_dpm_sclk",
        f"{FOLDER}/uevent",
        FOLDER,
        "/sys/bus/pci/devices/0000:11:00.0",
        "/sys/bus/pci/devices",
        f"{amd.NODES}/0/properties",
        f"{amd.NODES}/4/properties",
        f"{amd.NODES}/4/io_links",
        f"{amd.NODES}/4/io_links/3/properties",
        f"{amd.NODES}/4/caches/1/properties",
        f"{amd.NODES}/4/caches",
        f"{amd.NODES}/4/mem_banks/0/properties",
        amd.NODES,
        "/sys/module/amdgpu/version",
        "/sys/module",
        "/sys/devices/system/cpu/online",
        "/sys/devices/system/cpu/cpu3/topology/thread_siblings_list",
        "/sys/devices/system/node",
        "/sys/devices/virtual/dmi/id",
        "/opt/rocm-6.2.0/.info/version",
        "/opt",
        "/proc",
        "/etc",
        "/sys",
    ],
)
def test_an_unreadable_path_changes_nothing(site, node, path):
    def facts():
        return [
            {name: value for name, value in row.items() if not name.startswith(("stale_", "observed_"))}
            for table in ("hosts", "gpus", "links", "firmware")
            for row in site.json("export", table)
        ]

    before = facts()
    node.unreadable.add(path)
    assert site.observe(node) == []
    assert facts() == before
    node.unreadable.clear()
    assert site.observe(node) == []
    assert site.json("drift", "--since", night(1), "--all") == {"changes": []}


@pytest.mark.parametrize(
    "path", [f"{FOLDER}/vbios_version", amd.NODES, "/sys/bus/pci/devices", "/sys", "/opt"]
)
def test_what_is_first_read_later_was_not_added(site, path):
    machine = machines.mi300x("node")
    machine.unreadable.add(path)
    site.observe(machine)
    machine.unreadable.clear()
    assert site.observe(machine) == []


@pytest.mark.parametrize(
    "name", ["vbios_version", "serial_number", "fw_version/smc_fw_version", "product_name"]
)
def test_a_drivers_file_that_is_missing_is_unknown(site, node, name):
    root = site.root(node)
    (root / FOLDER[1:] / name).unlink()
    assert site.ingest(root) == []
    assert site.json("export", "gpus")[2]["model"] == MODEL


@pytest.mark.both_engines
def test_a_change_across_unreadable_nights_shows_once_with_its_times(site, node):
    site.observe(node)
    node.unreadable.add(f"{FOLDER}/vbios_version")
    for _ in range(3):
        assert site.observe(node) == []
    row = site.json("export", "gpus")[2]
    assert (row["vbios"], row["stale_fields"], row["stale_since"]) == (OLD_VBIOS, "vbios", night(2))
    assert "last read" in site.run("show", "node", "--all").out
    assert "(last known)" in site.run("show", "node").out
    node.unreadable.clear()
    node.gpus[2].vbios = NEW_VBIOS
    site.observe(node)
    (change,) = site.json("drift", "--since", night(1))["changes"]
    assert (change["old"], change["new"]) == (OLD_VBIOS, NEW_VBIOS)
    assert (change["last_seen_old"], change["first_seen"]) == (night(2), night(6))
    assert site.json("export", "gpus")[2]["stale_since"] is None
    assert "some time after 2025-03-0" in site.run("drift").out


@pytest.mark.both_engines
def test_a_change_across_an_outage_shows(site):
    machine = machines.mi300x("node")
    site.inventory(machine)
    site.run("scan")
    shutil.rmtree(site.folder / "roots")
    assert site.run("scan").status == 2
    assert len(site.json("export", "gpus")) == 8
    machine.kernel = "6.8.0-40-generic"
    site.root(machine)
    (change,) = site.json("scan")["changes"]
    assert (change["field"], change["new"]) == ("host.kernel", "6.8.0-40-generic")
    assert change["last_seen_old"] == site.json("export", "hosts", "--at", "scan:1")[0]["observed_at"]


@pytest.mark.parametrize(("build", "module"), [(machines.mi300x, "amdgpu"), (machines.h100, "nvidia")])
def test_an_unloaded_driver_is_one_change(site, build, module):
    machine = build("node")
    site.observe(machine)
    vbios = site.json("export", "gpus")[0]["vbios"]
    machine.driver_loaded = False
    assert brief(site.observe(machine)) == [("host.gpu_modules", "changed", None, module, None)]
    assert [(row["driver"], row["vbios"]) for row in site.json("export", "gpus")] == [(None, vbios)] * 8
    machine.driver_loaded = True
    assert brief(site.observe(machine)) == [("host.gpu_modules", "changed", None, None, module)]


def unbind(node):
    node.gpus[2].bound = False


def drop_out_of_kfd(node):
    node.gpus[2].missing_partitions = 1


def fall_off_the_bus(node):
    node.gpus[2].responding = False


def train_down(node):
    node.gpus[2].slot_width = 8


def cut_a_link(node):
    node.cut_links.add(frozenset([GPU, "0000:e5:00.0"]))


def update_firmware(node):
    node.gpus[2].firmware["mec"] = 0xB2


def lose_a_dimm(node):
    node.memory_kib -= 64 << 20


def move_a_gpu(node):
    node.gpus[2].bus = 0x57


def remove_rocm(node):
    node.rocm = None


def upgrade_rocm(node):
    node.rocm = "6.3.1-48"


def update_bios(node):
    node.bios = "2.5.0"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("happen", "change"),
    [
        (unbind, ("gpu.driver_state", "changed", GPU, "bound", "unbound")),
        (drop_out_of_kfd, ("gpu.driver_state", "changed", GPU, "bound", "missing from KFD")),
        (fall_off_the_bus, ("gpu.responding", "changed", GPU, True, False)),
        (train_down, ("gpu.pcie_width", "changed", GPU, 16, 8)),
        (cut_a_link, ("link", "removed", GPU, "xgmi to 0000:e5:00.0", None)),
        (update_firmware, ("gpu.firmware.mec", "changed", GPU, "0x000000b1", "0x000000b2")),
        (move_a_gpu, ("gpu", "moved", "0000:57:00.0", GPU, "0000:57:00.0")),
        (remove_rocm, ("host.rocm_version", "changed", None, "6.2.0-66", None)),
        (upgrade_rocm, ("host.rocm_version", "changed", None, "6.2.0-66", "6.3.1-48")),
        (update_bios, ("host.bios_version", "changed", None, "2.4.1", "2.5.0")),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_one_event_is_one_change_and_so_is_its_undoing(site, node, happen, change):
    happen(node)
    node.reboot()
    assert brief(site.observe(node)) == [change]
    assert brief(site.json("diff", f"node@{night(1)}", "node")["changes"]) == [change]
    assert [undone["field"] for undone in site.observe(machines.mi300x("node"))] == [change[0]]


@pytest.mark.both_engines
def test_a_lost_dimm_is_a_change(site, node):
    lose_a_dimm(node)
    (change,) = site.observe(node)
    assert (change["field"], change["old"] - change["new"]) == ("host.memory_bytes", 64 << 30)


@pytest.mark.both_engines
def test_a_replaced_gpu_keeps_nothing_of_the_old_one(site, node):
    old_serial = node.gpus[2].serial
    node.replace_gpu(2)
    node.unreadable = {f"{FOLDER}/vbios_version", f"{FOLDER}/fw_version"}
    assert brief(site.observe(node)) == [("gpu", "replaced", GPU, old_serial, node.gpus[2].serial)]
    assert site.json("export", "gpus")[2]["vbios"] is None
    assert GPU not in {row["component"] for row in site.json("export", "firmware")}


def test_a_replacement_with_another_vbios_says_so_too(site, node):
    node.replace_gpu(2)
    node.gpus[2].vbios = NEW_VBIOS
    assert [change["field"] for change in site.observe(node)] == ["gpu", "gpu.vbios"]


@pytest.mark.both_engines
def test_two_gpus_that_swap_slots_have_moved(site, node):
    first, second = node.gpus[:2]
    second.firmware["smc"] += 1
    site.observe(node)
    first.bus, second.bus = second.bus, first.bus
    assert [(change["field"], change["kind"]) for change in site.observe(node)] == [("gpu", "moved")] * 2


def test_a_gpu_that_moves_into_the_slot_of_one_that_left(site, node):
    gone = node.gpus.pop(2)
    node.gpus[0].bus = gone.bus
    assert sorted(change["kind"] for change in site.observe(node)) == ["moved", "removed"]
    assert len(site.json("export", "links")) == 21


def test_two_dies_that_share_a_serial_stay_apart(site):
    machine = machines.mi300x("node")
    machine.gpus[1].serial = machine.gpus[0].serial
    site.observe(machine)
    machine.reboot()
    assert site.observe(machine) == []
    machine.gpus[0].bus, machine.gpus[1].bus = machine.gpus[1].bus, 0x37
    assert [change["kind"] for change in site.observe(machine)] == ["moved"] * 2
    del machine.gpus[0]
    assert [change[:3] for change in brief(site.observe(machine))] == [("gpu", "removed", "0000:27:00.0")]


def test_a_serial_file_that_holds_the_unique_id_replaces_nothing(site, node):
    node.gpus[2].serial = f"{node.gpus[2].unique_id:016x}"
    assert site.observe(node) == []


def test_new_partitions_and_new_ids_for_them_replace_no_gpu(site, node):
    node.partition("CPX")
    node.ids_for_partitions = True
    assert {change["field"] for change in site.observe(node)} == {"gpu.compute_partition"}
    assert [(row["partitions"], row["compute_units"]) for row in site.json("export", "gpus")] == [
        (8, 304)
    ] * 8


@pytest.mark.both_engines
def test_a_lost_partition_shows(site):
    machine = machines.mi300x("node", "QPX")
    site.observe(machine)
    machine.gpus[2].missing_partitions = 1
    assert brief(site.observe(machine)) == [
        ("gpu.compute_units", "changed", GPU, 304, 228),
        ("gpu.partitions", "changed", GPU, 4, 3),
    ]


def test_a_sleeping_gpu_is_no_drift(site, node):
    node.gpus[2].asleep = True
    assert site.observe(node) == []
    row = site.json("export", "gpus")[2]
    assert {"max_sclk_mhz", "pcie_width"} <= set(row["stale_fields"].split())
    assert "vbios" not in row["stale_fields"]


def test_virtual_functions_are_no_drift(site, node):
    node.virtual_functions = 16
    assert site.observe(node) == []


def test_a_new_model_name_is_no_drift(site, node):
    node.gpus[2].model = "AMD Instinct MI300X"
    assert site.observe(node) == []


def test_an_nvidia_gpu_that_prints_question_marks_is_no_drift(site):
    machine = machines.h100("node")
    site.observe(machine)
    root = site.root(machine)
    (root / f"proc/driver/nvidia/gpus/{GPU}/information").write_text(
        "Model: \t\t Unknown\nGPU UUID: \t GPU-????????-????-????-????-????????????\n"
        "Video BIOS: \t ??.??.??.??.??\n"
    )
    assert site.ingest(root) == []
    assert site.json("export", "gpus")[2]["vbios"] == "96.00.74.00.0D"


class TestKnownOnlyFromKfd:
    def observe(self, site, machine):
        root = site.root(machine)
        shutil.rmtree(root / "sys/bus")
        return site.ingest(root)

    def test_a_denied_partition_is_not_a_lost_one(self, site):
        machine = machines.mi300x("node", "QPX")
        self.observe(site, machine)
        for denied in ([7], [6, 7, 8, 9]):
            machine.unreadable = {f"{amd.NODES}/{number}/properties" for number in denied}
            assert self.observe(site, machine) == []
            assert [row["partitions"] for row in site.json("export", "gpus")] == [4] * 8

    def test_a_gpu_that_is_gone_is_removed(self, site):
        machine = machines.mi300x("node")
        self.observe(site, machine)
        del machine.gpus[2]
        assert brief(self.observe(site, machine)) == [("gpu", "removed", GPU, "AMD Instinct MI300X", None)]

    def test_new_ids_replace_no_gpu(self, site):
        machine = machines.mi300x("node")
        self.observe(site, machine)
        machine.ids_for_partitions = True
        assert self.observe(site, machine) == []


@pytest.mark.both_engines
def test_spans_of_time(site, node):
    for kernel in ("6.1", "6.2", "6.3"):
        node.kernel = kernel
        site.observe(node)

    def kernels(*span):
        return [change["new"] for change in site.json("drift", *span)["changes"]]

    assert kernels() == ["6.3"]
    assert kernels("--since", night(3)) == ["6.2", "6.3"]
    assert kernels("--until", night(3)) == ["6.1", "6.2"]
    assert kernels("--since", "scan:2", "--until", "scan:3") == ["6.2"]
    assert kernels("--since", "7d") == []


def test_a_gpu_that_comes_back_leaves_the_rest_of_the_host_known(site):
    machine = machines.h100("node")
    site.observe(machine)
    before, gpu = site.json("export", "hosts"), machine.gpus.pop()
    site.observe(machine)
    machine.gpus.append(gpu)
    site.observe(machine)
    assert site.json("export", "hosts") == [before[0] | {"observed_at": night(3)}]
