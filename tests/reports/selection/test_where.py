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
        "gpu.driver_version<6.10 and gpu.vendor=nvidia": "repeat --where",
        "host.kernel>=6,7": "no range",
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
