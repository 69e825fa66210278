"""NICs, PCIe paths, disks, DIMMs, the platform and software."""

import contextlib

import pytest

from tests.lab import machines
from tests.lab import node as lab_node
from tests.lab.faults import host, nic, on
from tests.lab.pci import Link
from tests.site import brief, night

NIC, NVME = "0000:91:00.0", "0000:31:00.0"


def small(name):
    machine = machines.mi300x(name)
    del machine.gpus[1:]
    return machine


def nvme(**values):
    return on(lambda machine: machine.disks[0], **values)


def sata(**values):
    return on(lambda machine: machine.disks[1], **values)


def move_dimm(machine):
    machine.dimms["DIMM_A2"], machine.dimms["DIMM_B1"] = machine.dimms["DIMM_B1"], None


def load_peermem(machine):
    machine.modules["nvidia_peermem"] = {"peerdirect_support": 0}


def set_by_cmdline(machine):
    machine.cmdline += " mlx5-core.prof_sel=1"
    machine.modules["mlx5_core"]["prof_sel"] = 1


# Each: what happens, then its one change as field, kind, and new value if that is worth checking.
EVENTS = [
    (nic(firmware="28.41.1000"), "nic.firmware", "changed", "28.41.1000"),
    (nic(up=False), "port.state", "changed", "down"),
    (nic(rate=200), "port.rate", "changed", 200),
    (nic(mtu=2044), "port.mtu", "changed", 2044),
    (nic(width=8), "nic.pcie_width", "changed", 8),
    (nic(speed=16.0), "nic.pcie_speed", "changed", 16),
    (nic(responding=False, up=False), "nic.responding", "changed", False),
    (nic(driver="vfio-pci"), "nic.driver", "changed", "vfio-pci"),
    (nic(guid=0xA088C20300001234), "nic", "replaced", "0xa088c20300001234"),
    (nic(bus=0x92), "nic", "moved", "0000:92:00.0"),
    (lambda machine: machine.nics.pop(), "nic", "removed", None),
    (nvme(firmware="GDC5902Q"), "disk.firmware", "changed", "GDC5902Q"),
    (nvme(serial="S64HNEW"), "disk", "replaced", "S64HNEW"),
    (nvme(width=2), "disk.pcie_width", "changed", 2),
    (nvme(state="dead"), "disk.state", "changed", "failed"),
    (nvme(driver=None), "disk.driver", "changed", None),
    (sata(firmware="XCV20132"), "disk.firmware", "changed", "XCV20132"),
    (sata(serial="BTYFNEW"), "disk", "replaced", "BTYFNEW"),
    (lambda machine: machine.disks.pop(), "disk", "removed", None),
    (lambda machine: machine.disks.pop(0), "disk", "removed", None),
    (lambda machine: machine.lose_dimm("DIMM_C1"), "dimm", "removed", None),
    (on(lambda machine: machine.dimms["DIMM_B1"], serial="0BADCAFE"), "dimm", "replaced", "0BADCAFE"),
    (on(lambda machine: machine.dimms["DIMM_B1"], speed=4400), "dimm.speed", "changed", 4400),
    (move_dimm, "dimm", "moved", "DIMM_A2"),
    (on(lambda machine: machine.gpus[0], acs=True), "gpu.acs", "changed", True),
    (host(cmdline="ro"), "host.cmdline.iommu", "removed", None),
    (host(cmdline="ro iommu=pt nokaslr"), "host.cmdline.nokaslr", "added", "set"),
    (set_by_cmdline, "host.cmdline.mlx5_core.prof_sel", "added", "1"),
    (host(kernel="6.8.0-45-generic"), "host.kernel", "changed", "6.8.0-45-generic"),
    (host(bmc="7.20"), "host.bmc_firmware", "changed", "7.20"),
    (host(microcode="0xa101154"), "host.cpu_microcode", "changed", "0xa101154"),
    (host(governor="powersave"), "host.cpu_governor", "changed", "powersave"),
    (host(numa_balancing=1), "host.numa_balancing", "changed", 1),
    (host(huge_pages=520, surplus_pages=8), "host.huge_pages", "changed", "512 x 2 MiB"),
    (host(ofed="24.10-1.1.4.0"), "host.ofed_version", "changed", "24.10-1.1.4.0"),
    (host(driver_on_disk="6.10.5"), "gpu.driver_on_disk", "changed", "6.10.5"),
    (host(packages={"libnccl2": "2.21.5-1", "vim": "9"}), "package.libnccl2", "added", "2.21.5-1"),
    (host(packages={"rccl6.2.0": "2.20.5-99"}), "package.rccl6.2.0", "changed", "2.20.5-99"),
    (host(packages={"libcublas-12-4": "12.4.5.8-1"}), "package.libcublas-12-4", "added", "12.4.5.8-1"),
    (load_peermem, "host.rdma_modules", "changed", "mlx5_ib nvidia_peermem"),
    (
        on(lambda m: m, modules={"mlx5_ib": {}, "mlx5_core": {"prof_sel": 0}}),
        "parameter.mlx5_core.prof_sel",
        "changed",
        "0",
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize(("happen", "field", "kind", "new"), EVENTS, ids=[f"{e[1]} {e[2]}" for e in EVENTS])
def test_one_event_is_one_change_and_one_difference(site, happen, field, kind, new):
    machine, twin = small("node"), small("twin")
    site.observe(twin)
    site.observe(machine)
    happen(machine)
    machine.reboot()
    assert [(each["field"], each["kind"], each["new"]) for each in site.observe(machine)] == [
        (field, kind, new)
    ]
    found = [each["field"] for each in site.json("diff", "twin", "node")["changes"]]
    if (field, kind) == ("dimm", "moved"):  # Which slots are filled is a difference.
        assert found == ["dimm", "dimm"]
    else:
        assert found == ([] if kind in ("replaced", "moved") else [field])


def test_the_facts_of_a_node(site):
    machine = small("node")
    machine.nics[0].bus = machine.gpus[0].bus + 1
    site.observe(machine)
    shown = site.json("show", "node")
    wanted = {
        "gpus": {
            "slot": "7",
            "slot_label": "OAM 0",
            "pcie_path": "0000:03:01.1 0000:04:00.0 0000:05:00.0",
            "acs": False,
            "pcie_speed": 32,
        },
        "nics": {
            "name": "mlx5_0",
            "driver": "mlx5_core",
            "board_id": "MT_0000000838",
            "pcie_speed": 32,
            "driver_version": "in-kernel",
        },
        "ports": {"state": "up", "rate": 400, "mtu": 4092, "guid": f"0x{machine.nics[0].guid:016x}"},
        "disks": {"type": "ssd", "serial": machine.disks[1].serial, "firmware": "XCV10132"},
        "dimms": {"slot": "DIMM_A1", "size_bytes": 512 << 30, "type": "DDR5", "speed": 4800},
        "hosts": {
            "system_serial": f"SYS{machine.serial}",
            "bios_date": "2024-01-15",
            "iommu": "passthrough",
            "smt": True,
            "dimm_count": 4,
            "reboot_pending": False,
        },
    }
    assert {table: {name: shown[table][0][name] for name in row} for table, row in wanted.items()} == wanted
    (gpu,) = site.json("topo", "node")["gpus"]
    assert (gpu["nics"], gpu["nics_through"]) == (["mlx5_0"], "PCIe switch")
    machine.cmdline = "ro"
    site.observe(machine)
    row = site.run("diff", f"node@{night(1)}", "node").out.splitlines()[1]
    assert row.split() == ["host.cmdline.iommu", "pt", "not", "set"]
    assert site.json("count", "host.cmdline.iommu", "--at", night(1))[0]["host.cmdline.iommu"] == "pt"


def test_containers_and_guests_are_no_drift(site):
    machine = small("node")
    machine.veths, machine.loops, machine.virtual_functions = 500, 200, 128
    site.observe(machine)
    before = site.json("export", "capture", "node")["sections"]
    machine.idle()
    machine.veths, machine.loops, machine.virtual_functions = 470, 210, 120
    assert site.observe(machine) == []
    after = site.json("export", "capture", "node")["sections"]
    assert [name for name in before if before[name] != after[name]] == ["pci"]
    machine.nics[1].in_container = True
    machine.modules["ib_core"] = {"netns_mode": "Y"}
    machine.huge_pages = machine.surplus_pages = 40
    assert site.observe(machine) == []
    assert site.json("drift", "--since", night(1), "--all") == {"changes": []}
    assert [len(site.json("export", table)) for table in ("nics", "ports", "disks")] == [2, 2, 2]


def test_disks_keep_their_identity_as_their_names_go_round(site):
    machine = machines.cpu_only("node")
    machine.disks += [machines.Disk(None, f"ZA{n}", "ST8000", "E004") for n in range(3)]
    machine.disks += [machines.Disk(None, "", model, "1.0") for model in ("VIRTUAL A", "VIRTUAL B")]
    names = set()
    for _ in range(5):
        machine.reboot()
        assert site.observe(machine) == []
        names.add(next(row["name"] for row in site.json("export", "disks") if row["serial"] == "ZA0"))
    assert len(names) > 1
    machine.disks[2].serial = "ZA9"
    machine.reboot()
    assert [change[3:] for change in brief(site.observe(machine))] == [("ZA0", "ZA9")]


def test_a_new_distro_release_hides_no_package(site):
    machine = machines.cpu_only("node")
    machine.packages = {"libnccl2": "2.18"}
    site.observe(machine)
    machine.distro, machine.packages = "Ubuntu 22.04.5 LTS", {"libnccl2": "2.27"}
    assert [change["field"] for change in site.observe(machine)] == ["host.distro", "package.libnccl2"]


def test_slots_that_a_bios_renames_have_not_moved(site):
    machine = machines.cpu_only("node")
    site.observe(machine)
    machine.dimms = {f"P1-{slot}": dimm for slot, dimm in machine.dimms.items()}
    assert site.observe(machine) == []


def add_entry(root, kind, name, **attributes):
    """An interface or an RDMA device of the second NIC."""
    files = {}
    lab_node._class_entry(files, kind, f"/sys/devices/pci0000:91/{NIC}", name, attributes)
    for path, text in files.items():
        file = root / path[1:]
        file.parent.mkdir(parents=True, exist_ok=True)
        file.symlink_to(text) if isinstance(text, Link) else file.write_text(f"{text}\n")


def test_sub_devices_and_switchdev_ports_are_no_ports(site):
    machine = machines.cpu_only("node")
    site.observe(machine)
    root = site.root(machine)
    for name, ports in (("smi0", range(1, 5)), ("mlx5_1", range(2, 130))):
        with contextlib.suppress(FileNotFoundError):
            (root / "sys/class/infiniband" / name).unlink()
        add_entry(root, "infiniband", name, **{f"ports/{number}/rate": "200 Gb/sec" for number in ports})
    assert site.ingest(root) == []
    assert [row["rdma_name"] for row in site.json("export", "ports")] == ["mlx5_0", "mlx5_1"]


def test_ethernet_ports_in_a_bond_or_a_container(site):
    machine = machines.cpu_only("node")
    machine.nics[1].driver = "mlx4_core"
    for taken, bonded in ((None, False), (0, False), (None, True), (1, True)):
        root = site.root(machine)
        for port in {0, 1} - {taken}:
            own = f"00:02:c9:00:00:0{port + 1}"
            mac = (
                {"address": "00:02:c9:00:00:01", "bonding_slave/perm_hwaddr": own}
                if bonded
                else {"address": own}
            )
            link = {"type": 1, "operstate": "up", "speed": 10_000 + port * 30_000, "addr_assign_type": 0}
            add_entry(root, "net", f"eth{port}", dev_port=port, **link, **mac)
        assert site.ingest(root) == []
    ports = site.json("export", "ports", "--where", "port.link_layer=Ethernet")
    assert [(row["port"], row["rate"], row["mac"][-2:]) for row in ports] == [(1, 10, "01"), (2, 40, "02")]


def test_a_port_that_comes_back_slower(site):
    machine = machines.cpu_only("node")
    site.observe(machine)
    machine.nics[1].up = False
    site.observe(machine)
    vars(machine.nics[1]).update(up=True, rate=100)
    assert [change[3:] for change in brief(site.observe(machine))] == [("down", "up"), (400, 100)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    [
        "/sys/class",
        "/sys/class/net",
        "/sys/class/infiniband/mlx5_1",
        "/sys/class/nvme",
        "/sys/block",
        "/sys/firmware/dmi/entries/17-1/raw",
        "/proc/cmdline",
        "/var/lib/dpkg/status",
        "/sys/module/mlx5_core/parameters",
        "/usr",
        "/lib",
        f"/sys/bus/pci/devices/{NIC}",
        f"/sys/bus/pci/devices/{NVME}",
    ],
)
def test_an_unreadable_path_changes_nothing(site, path):
    machine = small("node")
    site.observe(machine)
    for unreadable in ({path}, set()):
        machine.unreadable = unreadable
        site.observe(machine)
    assert site.json("drift", "--since", night(1), "--all") == {"changes": []}


def test_hosts_with_other_bus_numbers_and_names_do_not_differ(site):
    a, b = small("a"), small("b")
    for part in (*b.nics, b.disks[0]):
        part.bus += 3
    b.reboot()
    site.observe(a)
    site.observe(b)
    assert site.json("diff", "a", "b")["changes"] == []


def test_values_that_differ_only_past_their_limit_still_differ(site):
    node = machines.cpu_only("node")
    node.bios = "x" * 300 + "1"
    site.observe(node)
    node.bios = "x" * 300 + "2"
    (change,) = site.observe(node)
    assert (change["field"], len(change["new"]) <= 256) == ("host.bios_version", True)
