"""sysinfo.csv and agent_info.csv: simulated hosts against real files, and real files as history."""

import csv
import io

import pytest

from tests.lab import machines
from tests.site import brief, night

PROFILERS_OWN = {"workload_name", "command", "ip_blocks", "version"}
FILLED_BETTER = {"timestamp", "amd_gpu_kernel_version", "gpu_memory", "cur_sclk", "cur_mclk"}
BUILDS = {
    "mi100": lambda name: machines.instinct(name, "738c", "MI100"),
    "mi210": lambda name: machines.instinct(name, "740f", "MI210"),
    "mi300a": machines.mi300a,
    "mi300x": machines.mi300x,
}

OLD_LAYOUT = (
    "workload_name,command,host_name,host_cpu,host_distro,host_kernel,host_rocmver,date,gpu_soc,numSE,numCU,"
    "numSIMD,waveSize,maxWavesPerCU,maxWorkgroupSize,L1,L2,sclk,mclk,cur_sclk,cur_mclk,L2Banks,LDSBanks,name,"
    "numSQC,hbmBW,ip_blocks\n"
    'run,"./app --token hunter2",node.example.org,EPYC,Rocky 8.7,4.18.0,5.4.3,Tue Mar  7 09:30:00 2023 (CET),'
    "gfx90a,8,110,4,64,32,1024,16,8192,1700,1600,800,1600,32,32,mi200,56,1638.4,SQ|LDS\n"
)


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def without(row, columns):
    return {column: value for column, value in row.items() if column not in columns}


def save(site, text, name="sysinfo.csv"):
    (site.folder / name).write_text(text)
    return name


@pytest.mark.parametrize("model", BUILDS)
def test_a_simulated_host_gives_the_real_files_columns(site, corpus, model):
    (real,) = rows((corpus / f"sysinfo/{model}.csv").read_text())
    machine = BUILDS[model](real["hostname"])
    machine.cpu_model, machine.distro, machine.rocm = (
        real["cpu_model"],
        real["linux_distro"],
        real["rocm_version"],
    )
    machine.kernel = real["linux_kernel_version"]
    machine.bios_vendor, machine.bios = real["sbios"][:-4], real["sbios"][-4:]
    machine.gpus[0].vbios = real["vbios"]
    root = site.root(machine)
    (root / "proc/meminfo").write_text(f"MemTotal: {real['cpu_memory']} kB\n")
    site.ingest(root)
    (ours,) = rows(site.run("export", "sysinfo").out)
    assert list(ours) == list(real)
    assert without(ours, PROFILERS_OWN | FILLED_BETTER) == without(real, PROFILERS_OWN | FILLED_BETTER)
    assert all(ours[column] for column in FILLED_BETTER)
    assert {str(gpu["hbm_bandwidth"]) for gpu in site.json("export", "gpus")} == {real["hbm_bw"]}


def test_a_simulated_4_x_mi300a_gives_the_real_agent_listing(site, corpus):
    text = (corpus / "agent_info/mi300a-4x.csv").read_text()
    real = rows(text)
    machine = machines.mi300a("node")
    for gpu in machine.gpus:
        gpu.capability = int(real[-1]["Capability"])
        gpu.firmware |= {
            "mec": 0x8000 | int(real[-1]["Fw_Version"]),
            "sdma": int(real[-1]["Sdma_Fw_Version"]),
        }
    site.observe(machine)
    exported = site.run("export", "agent-info", "node").out
    assert exported.splitlines()[0] == text.splitlines()[0]
    of_that_boot = {"Gpu_Id", "Hive_Id", "Max_Engine_Clk_Ccompute"}
    assert [without(row, of_that_boot) for row in rows(exported)] == [
        without(row, of_that_boot) for row in real
    ]
    assert {row["Hive_Id"] for row in rows(exported)} == {
        str(int(site.json("export", "gpus")[0]["hive_id"], 16))
    }


@pytest.mark.parametrize("model", BUILDS)
def test_a_real_file_survives_ingest_and_export(site, corpus, model):
    file = corpus / f"sysinfo/{model}.csv"
    assert site.run("ingest", file).status == 0
    assert [without(row, PROFILERS_OWN) for row in rows(site.run("export", "sysinfo").out)] == [
        without(row, PROFILERS_OWN) for row in rows(file.read_text())
    ]


def test_a_partitions_figures_are_not_the_whole_gpus(site):
    site.observe(machines.mi300x("node", "QPX"))
    (row,), gpu = site.json("export", "sysinfo"), site.json("export", "gpus")[0]
    assert (row["cu_per_gpu"], row["num_xcd"], row["total_l2_chan"], row["hbm_bw"]) == (76, 2, 32, 1331.2)
    assert (gpu["compute_units"], gpu["xcds"], gpu["l2_channels"], gpu["hbm_bandwidth"]) == (
        304,
        8,
        128,
        5324.8,
    )
    assert "gpu.sqcs 160" in " ".join(site.run("show", "node").out.split())


def test_the_older_listing(site):
    site.observe(machines.mi300x("node"))
    cpu, _, gpu, *_ = site.json("export", "agent-info", "node")
    assert (cpu["type"], cpu["CUCount"], cpu["name"]) == ("CPU", "0", "AMD EPYC 9554 64-Core Processor")
    assert gpu == {
        "index": "2",
        "type": "GPU",
        "handle": "",
        "name": "gfx942",
        "gfxip": "gfx9",
        "MaxWaveSize": "64",
        "MaxQueueSize": "",
        "CUCount": "304",
        "SimdCountPerCU": "4",
        "ShaderEngineCount": "32",
        "ShaderArraysPerSE": "1",
        "MaxWavesPerCU": "32",
        "CUCountPerSH": "9",
        "WaveSlotsPerSimd": "8",
        "PCIDomain": "0",
        "PCILocationID": "1280",
        "XccCount": "8",
    }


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


def test_imports_are_history_and_can_be_diffed(site):
    later = OLD_LAYOUT.replace("09:30", "09:45").replace("5.4.3", "5.5.0").replace("1700", "1500")
    assert site.run("ingest", save(site, later, "b.csv"), save(site, OLD_LAYOUT, "a.csv")).status == 0
    expected = [
        ("host.rocm_version", "changed", None, "5.4.3", "5.5.0"),
        ("sysinfo.max_sclk", "changed", None, 1700, 1500),
    ]
    assert brief(site.json("drift")["changes"]) == expected
    assert (
        brief(site.json("diff", "node.example.org@2023-03-07T08:31Z", "node.example.org")["changes"])
        == expected
    )


def test_an_import_never_makes_drift_against_a_scan(site):
    machine = machines.mi300x("node")
    for _ in range(2):
        assert site.observe(machine) == []
        assert site.ingest(save(site, OLD_LAYOUT)) == []
    assert site.run("ingest", "sysinfo.csv").status == 0  # At its own time, before the first scan.
    assert site.observe(machine) == []
    assert [row["host"] for row in site.json("hosts")] == ["node"]
    assert site.json("export", "changes") == site.json("export", "profiles") == []
    assert site.json("export", "hosts", "--at", night(2))[0]["kernel"] == machine.kernel
    assert len(site.json("export", "gpus", "--at", night(2))) == 8
    machine.kernel = "6.8.0"
    site.ingest("sysinfo.csv")
    assert [change["old"] for change in site.observe(machine)] == ["5.15.0-119-generic"]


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
        'took its time zone "CST" for UTC-6'
        in site.run("ingest", save(site, OLD_LAYOUT.replace("CET", "CST"))).err
    )


def test_an_import_does_not_bring_a_failed_host_back(site):
    site.inventory(hosts=[{"name": "node", "root": "nowhere"}])
    assert site.run("scan", "--quiet").out
    site.run("ingest", save(site, OLD_LAYOUT), "--at", "now")
    assert [(row["host"], row["status"]) for row in site.json("hosts")] == [("node", "probe_failed")]


def test_a_new_partition_mode_between_imports_is_one_change(site):
    for mode in ("SPX", "QPX"):
        site.observe(machines.mi300x("node", mode))
        site.run("ingest", save(site, site.run("export", "sysinfo").out), "--db", "imports.db")
    assert [row["field"] for row in site.json("export", "changes", "--db", "imports.db")] == [
        "sysinfo.compute_partition"
    ]


def test_redaction_drops_columns_that_we_do_not_know(site):
    site.run(
        "ingest",
        save(site, OLD_LAYOUT.replace("ip_blocks", "user").replace("SQ|LDS", "alice")),
        "--host",
        "n",
    )
    redacted = site.run("export", "capture", "n", "--redact").out
    assert "gfx90a" in redacted
    assert "alice" not in redacted and "example.org" not in redacted
