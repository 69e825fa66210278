"""The columns and values of exported tables."""

import csv
import io
import json

import pytest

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


def test_an_empty_table_still_has_the_contracts_columns(site):
    site.run("db", "upgrade")
    for table, columns in CONTRACT.items():
        assert set(columns.split()) <= set(site.run("export", table).out.strip().split(","))
        assert site.json("export", table) == []


def test_integers_stay_integers_beside_a_gap(site, mixed_fleet):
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
def test_export_to_a_file(site, mixed_fleet):
    assert site.run("export", "gpus", "-o", "gpus.csv") == (0, "", "")
    assert (site.folder / "gpus.csv").read_text() == site.run("export", "gpus").out
    site.run("export", "gpus", "-o", "gpus.json")
    assert len(json.loads((site.folder / "gpus.json").read_text())) == 24
    site.run("export", "gpus", "-o", "nowhere/gpus.csv").assert_refused("nowhere/gpus.csv")
    site.run("export", "gpus", "-o", "inventory.db").assert_refused("will not be overwritten")
