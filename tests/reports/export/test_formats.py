"""Every format, and `import inv`."""

import io
import json
import re
from datetime import date, timedelta

import openpyxl
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import inv
from tests.lab import machines
from tests.site import night

HOSTILE = ['=cmd|" /C calc"!A0', "<script>alert(1)</script>", '\x1b]0;x\x07\\"} 1', "<r><t>x</t></r>"]


@pytest.fixture
def fleet(site):
    a, b = machines.mi300x("a"), machines.h100("b")
    a.driver_version, a.gpus[0].serial, a.gpus[1].slot_width = "6.10", "1650522003820", 8
    site.night_of([a, b])


@pytest.mark.slow
def test_every_table_in_every_format(site, fleet):
    for name in set(inv.tables()) - {"agent-info"}:
        rows, frame = site.json("export", name), inv.table(name)
        assert [
            json.loads(line) for line in site.run("export", name, "--format", "jsonl").out.splitlines()
        ] == rows
        site.run("export", name, "-o", "t.parquet")
        pd.testing.assert_frame_equal(pd.read_parquet("t.parquet"), frame)
        assert (len(frame), list(frame)) == (
            len(rows),
            site.run("export", name).out.splitlines()[0].split(","),
        )
    assert len(inv.table("agent-info", "a")) == 10
    site.run("export", "all", "-o", "all.xlsx")
    book = openpyxl.load_workbook("all.xlsx")
    assert book.sheetnames == inv.tables()[:-2]
    assert [book[name].max_row - 1 for name in ("gpus", "findings", "changes")] == [16, 1, 0]


def test_types_survive(site, fleet):
    columns = "serial,driver_version,compute_units,responding"
    site.run("export", "gpus", "--columns", columns, "-o", "g.XLSX")
    with open("g.XLSX", "rb") as file:
        assert list(openpyxl.load_workbook(file)["gpus"].values)[1] == ("1650522003820", "6.10", 304, True)
    frame = inv.table("gpus", columns=columns)
    assert list(map(str, frame.dtypes)) == ["string", "string", "Int64", "boolean"]
    assert (frame.compute_units[0], frame.compute_units.isna().sum()) == (304, 8)
    assert str(inv.table("hosts", at="2025-03-01").observed_at[0]) == "2025-03-01 02:00:00+00:00"


def test_where_and_columns(site, fleet):
    def export(table, *conditions, columns="host"):
        return site.run(
            "export", table, *(f"--where={each}" for each in conditions), "--columns", columns
        ).out.split()

    assert export("gpus", "gpu.pcie_width<16", columns="pci_address,gpu.vendor") == [
        "pci_address,vendor",
        "0000:27:00.0,amd",
    ]
    assert export("gpus", "pcie_width<16") == export("hosts", "gpu.vendor=amd") == ["host", "a"]
    assert export("firmware", "gpu.pcie_width<16", "name=mec", columns="component") == [
        "component",
        "0000:27:00.0",
    ]
    assert export("findings", "rule=narrow-*") == ["host", "a"]
    assert export("sysinfo", "host.gpu_count=8", columns="hostname") == ["hostname", "a"]
    assert export("hosts", "rocm_version=none") == ["host", "b"]
    assert len(export("gpus", "gpu.vendor=amd", columns="mclk_mhz")) == 9
    site.run("export", "gpus", "--columns", "vbois").assert_refused('did you mean "vbios"')
    site.run("export", "gpus,nics").assert_refused("only XLSX")
    with pytest.raises(inv.InputError, match="no such archive"):
        inv.table("gpus", db=site.folder / "other.db")


def test_prometheus(site, fleet):
    assert site.run("export", "prometheus", "-o", "inv.prom").status == 0
    families = {
        each.name: each.samples
        for each in text_string_to_metric_families((site.folder / "inv.prom").read_text())
    }
    assert [(each.labels, each.value) for each in families["inv_findings"]] == [
        ({"host": "a", "rule": "narrow-link", "severity": "warning"}, 1)
    ]
    assert [each.value for each in families["inv_host_gpus"]] == [8, 8]
    assert families["inv_gpu_info"][0].labels["driver_version"] == "6.10"
    for samples in families.values():
        assert len({frozenset(each.labels.items()) for each in samples}) == len(samples)
    assert 'host="a"' not in site.run("export", "prometheus", "--where", "gpu.vendor=nvidia").out


def test_a_file_is_replaced_whole_or_not_at_all(site, fleet, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (site.folder / "old.xlsx").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    site.run("export", "gpus", "-o", "old.xlsx").assert_refused("No space")
    assert [file.read_text() for file in site.folder.glob("*old*")] == ["old"]


@pytest.mark.slow
@pytest.mark.parametrize("text", HOSTILE)
def test_text_from_a_host_stays_text(site, text):
    fleet = [machines.mi300x(f"n{number}") for number in range(3)]
    fleet[0].gpus[0].model = fleet[0].gpus[0].vbios = fleet[0].bios = text
    site.night_of(fleet)
    root = site.root(fleet[0])
    (root / "proc/sys/kernel/hostname").write_text(text)
    site.ingest(root, "--host", "n0")
    plain = re.sub("[\x1b\x07]", "", text)

    site.run("export", "all", "-o", "all.xlsx")
    cells = [cell for sheet in openpyxl.load_workbook("all.xlsx") for row in sheet for cell in row]
    assert {cell.data_type for cell in cells if plain in str(cell.value)} == {"s"}
    assert "f" not in {cell.data_type for cell in cells}
    hostname = pd.read_csv(io.StringIO(site.run("export", "hosts").out)).hostname[0]
    assert hostname == ("'" + plain if plain.startswith("=") else plain)
    families = {
        each.name: each.samples
        for each in text_string_to_metric_families(site.run("export", "prometheus").out)
    }
    assert (
        families["inv_host_info"][0].labels["hostname"]
        == families["inv_gpu_info"][0].labels["model"]
        == plain
    )
    for command in (["audit"], ["history", "n0"], ["audit", "--pin", "n0", "--all"]):
        out = site.run(*command).out
        assert plain[-8:] in out
        assert out.replace("\n", "").isprintable()


def test_every_gpu_and_its_serial_as_of_a_date(lab):
    day = date.fromisoformat(lab.json("scans")[0]["started_at"][:10]) + timedelta(days=2)
    command = ["export", "gpus", "--columns", "host,serial", "-o", "gpus.xlsx", "--at"]
    assert lab.run(*command, day) == (0, "", "")
    rows = list(openpyxl.load_workbook("gpus.xlsx").active.values)
    assert len(rows) == 1 + 30 * 8
    for host in ("gpu004", "gpu017"):  # One has had a GPU replaced since, and the other has lost one.
        assert [serial for name, serial in rows if name == host] == [
            gpu.serial for gpu in machines.mi300x(host).gpus
        ]
    for result in (lab.run(*command, night(1)), lab.run("count", "gpu.vbios", "--at", night(1))):
        assert (result.status, "the archive begins on" in result.err) == (0, True)
