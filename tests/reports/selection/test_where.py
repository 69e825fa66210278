import pytest

from tests.lab import machines
from tests.site import night, nodeset

pytestmark = pytest.mark.both_engines


def test_where(site, four_nights):
    assert nodeset(site, "gpu.driver_version<6.10") == "n[2-3]\n"
    assert nodeset(site, "gpu.driver_version < 6.10", more=["--at", night(1)]) == "n[1-3]\n"
    assert nodeset(site, "gpu.model=*mi300x*", "port.state!=up", "host.cmdline.iommu=pt") == "n3\n"
    assert nodeset(site, "nic.firmware>=28.41", "nic.numa_node=0") == "n3\n"
    assert nodeset(site, "nic.firmware>=28.41", "nic.numa_node=1") == ""  # Not one and the same NIC.
    assert nodeset(site, "status!=ok", more=["--at", night(3)]) == "n2\n"
    assert nodeset(site, f"last_seen<{night(3)}", more=["--at", night(3)]) == "n2\n"
    assert nodeset(site, f"last_seen>={night(4)}, <2026-01-01", "host.cmdline.nosmt=none") == "n[1-3]\n"
    assert [row["component"] for row in site.json("export", "nics", "--where", "port.state=down")] == [
        "0000:91:00.0"
    ]
    for bad, words in {
        "gpu.vbois=1": "did you mean",
        "gpu.vbios": "in quotes",
        "gpu.driver_version<6.10 and gpu.vendor=nvidia": "give each its own --where",
        "host.kernel>=6,7": "not a valid range",
        "host.gpu_count>x": "a number",
        "stats=ok": "status",
    }.items():
        site.run("hosts", "--where", bad).assert_refused(words)
    assert [row["count"] for row in site.json("count", "gpu.driver_version", "--at", "2025-03-01")] == [6]


def test_a_column_refuses_a_value_that_it_can_never_have(site):
    site.night_of([machines.cpu_only("n1")])
    site.run("hosts", "--where", "status=dwon").assert_refused("ok, retired")
    for table in ("findings", "events"):
        site.run("export", table, "--where", "severity=critcal").assert_refused("critical")
        assert site.json("export", table, "--where", "severity=Critical") == []


def test_a_range_of_driver_versions_is_of_one_vendor(site):
    amd, nvidia = machines.mi300x("amd"), machines.h100("nv")
    site.night_of([amd])
    assert nodeset(site, "gpu.driver_version<590") == ""
    site.night_of([amd, nvidia])
    for condition, hosts in {
        "<590": "nv\n",
        "<550": "",
        ">=6.8": "amd\n",
        ">=6.8, <7": "amd\n",
        ">0": "amd,nv\n",
        "!=6.8.5": "nv\n",
    }.items():
        assert nodeset(site, f"gpu.driver_version{condition}") == hosts
    assert nodeset(site, "gpu.driver_version<590", more=["--since", night(1)]) == "nv\n"
    for table in ("gpus", "fleet"):
        assert {row["host"] for row in site.json("export", table, "--where", "driver_version<590")} == {"nv"}
    site.run("hosts", "--where", "gpu.driver_version>=6.8, <590").assert_refused("ambiguous")


@pytest.mark.parametrize(
    ("allowed", "at_fault"),
    [([">=560", ">=6.8"], {"nv"}), (">=550", set()), (">=6.10", {"amd"}), ("550.90.07", {"amd"})],
)
def test_an_expected_range_is_of_one_vendor(site, allowed, at_fault):
    site.night_of([machines.mi300x("amd"), machines.h100("nv")])
    site.inventory(groups={"all": {"hosts": ["amd", "nv"], "expect": {"gpu.driver_version": allowed}}})
    findings = site.json("audit", "-i", "inventory.yaml")["findings"]
    assert {row["host"] for row in findings if row["rule"] == "expectation"} == at_fault


def test_a_package_that_inv_never_looks_for_is_unknown(site):
    machine = machines.mi300x("n1")
    machine.packages["openssh-server"] = "9.6"
    site.night_of([machine])
    for condition in ("=none", "!=none", "=*", "<9.8"):
        site.run("hosts", "--where", f"package.openssh-server{condition}").assert_refused("GPU stack")
    for more in ([], ["--since", night(1)]):
        assert nodeset(site, "package.openssh-server=unknown", more=more) == "n1\n"
        assert nodeset(site, "package.libnccl2=none", more=more) == "n1\n"
        assert nodeset(site, "package.libnccl2=unknown", more=more) == ""
    assert site.run("hosts", "--where", "package.libnccl2>2").status == 0
    site.run("hosts", "--where", "package.rocm*=none").assert_refused("wildcards cannot be used here")


def test_a_kernel_parameter_that_no_host_has(site):
    machine = machines.mi300x("n1")
    machine.cmdline += " pci-stub.ids=10de:2330"
    site.night_of([machine])
    for condition in ("host.cmdline.nosmt=set", "host.cmdline.hugepages>1", "parameter.amdgpu.mes=1"):
        assert site.run("hosts", "--where", condition) == (0, "", "no host matches\n")
    assert nodeset(site, "host.cmdline.nosmt!=set") == "n1\n"
    assert [
        (row["host.cmdline.nosmt"], row["hosts"]) for row in site.json("count", "host.cmdline.nosmt")
    ] == [(None, "n1")]
    assert nodeset(site, "host.cmdline.pci-stub.ids=10de:*") == "n1\n"
    assert nodeset(site, "host.cmdline.pci-stub.ids=none") == ""
