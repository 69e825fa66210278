"""Exports, counts and listings."""

import csv
import io
import json
import time

import pytest

from collector.schema import SUBJECTS, Agent, Dimm, Gpu, Host, Nic, fields
from reports import field_reference
from tests import PROJECT
from tests.lab import machines
from tests.site import night

pytestmark = pytest.mark.both_engines

CONTRACT = {
    "hosts": "host observed_at hostname distro kernel cpu_model cpu_sockets cpu_cores cpu_threads numa_nodes"
    " memory_bytes bios_vendor bios_version system_product rocm_version gpu_count",
    "gpus": "host pci_address vendor device_id model arch compute_units memory_bytes vbios driver_version"
    " serial uuid numa_node partitions compute_partition memory_partition hive_id pcie_width",
    "links": "host source target type",
    "firmware": "host component name version",
    "changes": "host component field kind old new",
}


def rows(site, *arguments):
    return list(csv.DictReader(io.StringIO(site.run("export", *arguments).out)))


@pytest.fixture
def fleet(site):
    odd = machines.mi300x("gpu10")
    odd.gpus[0].vbios = "113-M3000100-103"
    odd.gpus[0].firmware["mec"] = 0xB2
    for machine in (machines.mi300x("gpu9"), odd, machines.h100("nv1"), machines.cpu_only("login")):
        site.observe(machine)


def test_an_empty_table_still_has_the_contracts_columns(site):
    site.run("db", "upgrade")
    for table, columns in CONTRACT.items():
        assert set(columns.split()) <= set(site.run("export", table).out.strip().split(","))
        assert site.json("export", table) == []


def test_integers_stay_integers_beside_a_gap(site, fleet):
    assert [row["compute_units"] for row in rows(site, "gpus")] == ["304"] * 16 + [""] * 8
    assert [row["compute_units"] for row in site.json("export", "gpus")] == [304] * 16 + [None] * 8
    assert [row["host"] for row in rows(site, "hosts")] == ["gpu9", "gpu10", "login", "nv1"]
    assert [row["host"] for row in rows(site, "hosts", "gpu[9-10]", "--at", night(1))] == ["gpu9"]


@pytest.mark.parametrize("text", ["=cmd|' /C calc'!A0", "+1+1", "-2+3", "@SUM(A1)", '=HYPERLINK("x","a,b")'])
def test_a_formula_stays_text_in_csv_and_is_unchanged_in_json(site, text):
    machine = machines.mi300x("node")
    site.observe(machine)
    machine.gpus[0].vbios, machine.gpus[0].numa_node = text, -2
    site.observe(machine)
    assert (rows(site, "gpus")[0]["vbios"], rows(site, "gpus")[0]["numa_node"]) == ("'" + text, "-2")
    assert [row["new"] for row in rows(site, "changes")][:2] == ["'" + text, "-2"]
    assert site.json("export", "gpus")[0]["vbios"] == text


@pytest.mark.sqlite_only
def test_export_to_a_file(site, fleet):
    assert site.run("export", "gpus", "-o", "gpus.csv") == (0, "", "")
    assert (site.folder / "gpus.csv").read_text() == site.run("export", "gpus").out
    site.run("export", "gpus", "-o", "gpus.json")
    assert len(json.loads((site.folder / "gpus.json").read_text())) == 24
    site.run("export", "gpus", "-o", "nowhere/gpus.csv").assert_refused("nowhere/gpus.csv")
    site.run("export", "gpus", "-o", "inventory.db").assert_refused("will not be overwritten")


def test_count(site, fleet):
    assert site.run("count", "gpu.model", "gpu.vbios").out.splitlines() == [
        "gpu.model                gpu.vbios         GPUs  hosts",
        "AMD Instinct MI300X OAM  113-M3000100-102  15    gpu[9-10]",
        "NVIDIA H100 80GB HBM3    96.00.74.00.0D    8     nv1",
        "AMD Instinct MI300X OAM  113-M3000100-103  1     gpu10",
    ]
    assert site.json("count", "host.rocm_version", "gpu.firmware.mec", "--hosts", "gpu10") == [
        {
            "host.rocm_version": "6.2.0-66",
            "gpu.firmware.mec": version,
            "count": gpus,
            "host_count": 1,
            "hosts": "gpu10",
        }
        for version, gpus in (("0x000000b1", 7), ("0x000000b2", 1))
    ]


def test_count_takes_memory_that_jitters_for_one_value(site, fleet):
    assert [row["hosts"] for row in site.json("count", "host.memory_bytes")] == ["gpu[9-10],nv1", "login"]


def test_every_field_is_listed_and_can_be_counted(site, fleet):
    listed = site.json("fields")
    assert len(listed) == len(fields.all_fields())
    assert all(row["help"] and row["source"] for row in listed)
    for subject in (Host, Gpu, Nic, Dimm, Agent):
        assert site.json("count", *(f"{subject.subject}.{name}" for name in subject.declared()))
    assert site.json("count", "gpu.firmware.mec", "host.cmdline.iommu", "package.amdgpu-dkms")
    assert [row["field"] for row in site.json("fields", "gpu.firmware.mec")] == ["gpu.firmware.*"]


def test_what_a_field_follows_exists():
    devices = {subject.subject for subject in SUBJECTS}
    for subject in SUBJECTS:
        for fact in subject.declared().values():
            assert all(name.split()[0] in devices or fields.lookup(name) for name in fact.follows), fact


def test_the_field_reference_is_up_to_date():
    page = (PROJECT / "docs/reference/fields.md").read_text()
    assert page == field_reference.markdown(), (
        "run: python -m reports.field_reference > docs/reference/fields.md"
    )
    assert all(f"| `{name}` |" in page for name in fields.all_fields())


def test_show(site, fleet):
    lines = [" ".join(line.split()) for line in site.run("show", "gpu10").out.splitlines()]
    assert "gpu.compute_units 304" in lines
    assert "gpu.firmware.mec 0x000000b2 0000:05:00.0" in lines
    assert any(line.startswith("0000:05:00.0 113-M3000100-103") for line in lines)
    shown = site.json("show", "gpu10")
    assert [len(shown[table]) for table in ("hosts", "gpus", "links", "agents")] == [1, 8, 28, 10]


@pytest.mark.sqlite_only
def test_bad_input(site, fleet):
    before = site.db.read_bytes()
    for arguments, complaint in [
        (["show", "gpu1"], 'unknown host "gpu1" (did you mean "gpu10"?)'),
        (["diff", "gpu9", "logn"], 'did you mean "login"'),
        (["diff", "@group", "gpu9"], "name one host"),
        (["diff", "gpu9", "@group"], "unknown group"),
        (["diff", "gpu9@2020-01-01", "gpu9"], "first seen on 2025-0"),
        (["show", "gpu9@"], "bad time"),
        (["drift", "gpu[9-12]"], "unknown hosts gpu[11-12]"),
        (["drift", "--field", "gpu.vbois"], 'did you mean "gpu.vbios"'),
        (["drift", "--field", "gpus.*"], "unknown field"),
        (["drift", "--since", "2026-13-45"], 'bad time "2026-13-45"'),
        (["drift", "--since", "01/02/2026"], "bad time"),
        (["drift", "--since", "99999999999d"], "bad time"),
        (["drift", "--since", "1d", "--until", "7d"], "is after"),
        (["drift", "--since", "scan:99"], "no scan:99"),
        (["drift", "--field", "gpu.sclk_mhz"], "never drifts"),
        (["count", "gpu.*"], "no globs"),
        (["count", "vbios"], 'did you mean "gpu.vbios"'),
        (["count", "gpu.firmware.mecc"], 'did you mean "gpu.firmware.mec"'),
        (["drift", "--field", "gpu.firmware.mecc"], 'did you mean "gpu.firmware.mec"'),
        (["count", "gpu.vbios", "pci.driver"], "cannot be counted together"),
        (["export", "gpu"], 'did you mean "gpus"'),
        (["export", "gpus", "--format", "xml"], "xml"),
        (["ingest", "roots/login", "--at", "soon"], "bad time"),
        (["diff", "gpu9"], "Missing argument"),
        (["scan", "--quite"], "--quiet"),
    ]:
        site.run(*arguments).assert_refused(complaint)
    assert site.db.read_bytes() == before


def test_a_date_is_a_local_day(site, monkeypatch, request):
    machine = machines.cpu_only("node")
    site.observe(machine)
    machine.kernel = "6.8.0"
    site.observe(machine)  # 2 March, 02:00 UTC, which is still 1 March eight hours to the west.
    request.addfinalizer(lambda: (monkeypatch.undo(), time.tzset()))
    monkeypatch.setenv("TZ", "WEST+8")
    time.tzset()
    assert site.run("drift", "--since", "2025-03-01", "--until", "2025-03-01").out.startswith("2025-03-01")
    assert site.run("drift", "--since", "2025-03-02").status == 0
    assert "6.8.0" in site.run("show", "node@2025-03-01").out
