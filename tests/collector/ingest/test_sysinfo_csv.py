"""Reading a sysinfo.csv, in each layout and as people and Excel save it."""

import csv
import io

import pytest

from tests.lab import machines
from tests.lab.sysinfo_files import OLD_LAYOUT, save


def test_an_old_layout_says_what_it_says_and_no_more(site):
    assert site.json("ingest", save(site, OLD_LAYOUT))["stored"] == ["node.example.org"]
    (host,), (row,) = site.json("export", "hosts"), site.json("export", "sysinfo")
    assert (host["observed_at"], host["kernel"], host["rocm_version"]) == (
        "2023-03-07T08:30:00Z",
        "4.18.0",
        "5.4.3",
    )
    assert (host["gpu_count"], host["memory_bytes"], site.json("export", "gpus")) == (None, None, [])
    assert (row["cu_per_gpu"], row["total_l2_chan"], row["hbm_bw"], row["num_xcd"]) == (110, 32, 1638.4, None)
    assert "hunter2" not in site.run("export", "capture", "node.example.org").out
    assert "sysinfo.csv/numCU\n    110" in site.run("explain", "node.example.org", "sysinfo.cu_per_gpu").out


def test_our_own_export_of_many_hosts_can_be_read_back(site):
    for machine in (machines.mi300x("a"), machines.instinct("b", "738c", "MI100"), machines.h100("c")):
        machine.distro = "=odd"
        site.observe(machine)
    exported = site.run("export", "sysinfo").out
    assert site.json("ingest", save(site, exported), "--db", "other.db")["stored"] == ["a", "b"]
    assert site.run("export", "sysinfo", "--db", "other.db").out == exported
    assert site.run("diff", "a", "b", "--db", "other.db").status == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace("1638.4", "1.6384E+03"),
        lambda text: "Profile of a node\n\n" + text + ",,,\n",
        lambda text: text.replace(",110,", ", 110.0 ,").replace("numCU", "NumCU "),
    ],
)
def test_a_file_as_people_save_it(site, change):
    site.run("ingest", save(site, OLD_LAYOUT), "--db", "clean.db")
    assert site.run("ingest", save(site, change(OLD_LAYOUT))).status == 0
    assert site.json("export", "sysinfo") == site.json("export", "sysinfo", "--db", "clean.db")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (OLD_LAYOUT[:-40], "line 2: the row has"),
        (OLD_LAYOUT.splitlines()[0], "no row"),
        (OLD_LAYOUT.replace("1638.4", '"1,638"'), 'line 2: hbm_bw is "1,638"'),
        (OLD_LAYOUT + "Total" + "," * 10 + "110" + "," * 16, "line 3: the row has neither"),
        (OLD_LAYOUT.replace("numSE", "numCU"), "there twice"),
        (OLD_LAYOUT.replace("Tue Mar  7 09:30:00 2023", "03/07/23"), "--at"),
    ],
    ids=["cut off", "empty", "separator", "totals", "twice", "time"],
)
def test_a_bad_file(site, text, complaint):
    site.run("ingest", save(site, text)).assert_refused(complaint)
    assert not site.db.exists()


CLEAN = {
    "timestamp": "Thu 21 Mar 2024 03:54:18 PM  (CDT)",
    "hostname": "node",
    "sbios": 'Maker, "LLC";1.2',
    "amd_gpu_kernel_version": "6.10.5",
    "cpu_memory": "527651008",
    "rocm_version": "6.0.2-115",
    "vbios": "N/A",
    "gpu_arch": "gfx942",
    "gpu_l2": "4096",
    "max_sclk": "2100",
    "hbm_bw": "5324.8",
    "num_xcd": "8",
}


def sheet(delimiter=",", quoting=csv.QUOTE_MINIMAL, **cells):
    file, row = io.StringIO(), CLEAN | cells
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([row, row.values()])
    return file.getvalue()


AFTER_EXCEL = {
    "semicolons and decimal commas": sheet(";", hbm_bw="5324,8").encode("utf-8-sig"),
    "a decimal comma in quotes": sheet(hbm_bw="5324,8").encode(),
    "unicode text": sheet("\t", hbm_bw="5324,8").encode("utf-16"),
    "sep=": ("sep=;\r\n" + sheet(";")).encode(),
    "macintosh": sheet().replace("\r\n", "\r").encode(),
    "all in quotes": sheet(quoting=csv.QUOTE_ALL).encode(),
    "all in one column": "".join(
        '"' + line.replace('"', '""') + '"\n' for line in sheet().splitlines()
    ).encode(),
    "empty columns": sheet(";").replace("num_xcd", "num_xcd;;").encode(),
    "english thousands": sheet(cpu_memory="527,651,008", gpu_l2="4,096", hbm_bw="5,324.80").encode(),
    "german thousands": sheet(";", cpu_memory="527.651.008", gpu_l2="4.096", hbm_bw="5.324,80").encode(),
    "french thousands": sheet(";", cpu_memory="527\xa0651\xa0008", hbm_bw="5\xa0324,8").encode("cp1252"),
    "two decimals": sheet(";", num_xcd="8,00", gpu_l2="4096.00").encode(),
    "exponents": sheet(";", cpu_memory="5,27651008E+08", hbm_bw="5,3248E+03").encode(),
    "formulas": sheet(amd_gpu_kernel_version='="6.10.5"', vbios="#N/A").encode(),
}


@pytest.mark.parametrize("form", AFTER_EXCEL)
def test_a_file_after_excel(site, form):
    site.run("ingest", save(site, sheet()), "--db", "clean.db")
    (site.folder / "sysinfo.csv").write_bytes(AFTER_EXCEL[form])
    assert site.run("ingest", "sysinfo.csv").status == 0
    (row,) = site.json("export", "sysinfo")
    assert (row["hbm_bw"], row["cpu_memory"], row["sbios"]) == (5324.8, 527651008, CLEAN["sbios"])
    assert [row] == site.json("export", "sysinfo", "--db", "clean.db")


@pytest.mark.parametrize(
    ("column", "cells", "complaint"),
    [
        ("cpu_memory", ["5.28E+08", "5,27651E+08"], "rounded"),
        ("hbm_bw", ["5.32E+03", "5,325E+03"], "rounded"),
        ("hbm_bw", ["5.325", "5,325"], "two ways"),
        ("max_sclk", ["2.000", "2,000"], "two ways"),
        ("max_sclk", ["2100,5", "21,00,0", "####", "TRUE", "1905-09-30", "2100 MHz"], "not a plain number"),
        ("amd_gpu_kernel_version", ["06.10.2005", "06.10.05", "6/10/2005", "2005-10-06"], "original"),
        ("rocm_version", ["06. Okt", "Jun-10", "38631", "6,1"], "original"),
        ("hostname", ["1.00E+05", "TRUE", "#NAME?"], "original"),
    ],
)
def test_a_value_that_excel_destroyed_is_not_stored(site, column, cells, complaint):
    for cell in cells:
        result = site.run("ingest", save(site, sheet(";", **{column: cell})))
        result.assert_refused(f'line 2: {column} is "{cell}"', complaint)
    assert not site.db.exists()


def test_a_zone_that_could_be_several_is_said_to_be_a_guess(site):
    assert (
        'assumed that its time zone "CST" is UTC-6'
        in site.run("ingest", save(site, OLD_LAYOUT.replace("CET", "CST"))).err
    )
