"""HSA, AMD SMI, ROCm SMI and RDC: the real libraries for the failing path, and stand-ins for the rest."""

import ctypes
import json
import os
import subprocess

import pytest

from collector.probe import hsa, vendor_library
from collector.probe.options import Options
from collector.probe.root import Root
from collector.probe.run import take_capture
from tests.lab import machines, standins
from tests.site import brief

pytestmark = pytest.mark.usefixtures("rocm_headers")

BOTH = ("--with", "runtime", "--with", "counters")
LIBRARIES = ("hsa", "amd_smi", "rocm_smi", "rdc")


def install(site, machine, settings=None, without=None, **options):
    """List a machine with its libraries. `options` has the compiler's defines for each."""
    libraries = {
        f"{name}_library": standins.build(site.folder, name, machine, **options.get(name, {}))
        for name in LIBRARIES
        if name != without
    }
    site.inventory(machine, settings=(settings or {"transport": "local"}) | libraries)


def gpu_agents(site):
    return [agent for agent in site.json("show", "node")["agents"] if agent["type"] == "gpu"]


def statuses(site):
    return {row["section"]: (row["status"], row["reason"]) for row in site.json("show", "node")["sections"]}


def test_each_buffer_has_the_size_that_the_headers_type_has(site):
    library = ctypes.CDLL(standins.build(site.folder, "hsa", machines.mi300x("node")))
    first_cpu, first_gpu, first_pool = os.getpid(), os.getpid() + 2, 0
    for function, handle, (name, number, kind) in (
        *((hsa.GET_INFO, first_gpu, each) for each in hsa.ATTRIBUTES + hsa.GPU_ATTRIBUTES),
        *((hsa.GET_INFO, first_cpu, each) for each in hsa.CPU_ATTRIBUTES),
        *((hsa.POOL_INFO, first_pool, each) for each in (hsa.POOL_SEGMENT, hsa.POOL_FLAGS, hsa.POOL_SIZE)),
    ):
        assert library[function](ctypes.c_uint64(handle), number, ctypes.create_string_buffer(256)) == 0, name
        assert ctypes.c_size_t.in_dll(library, "last_size").value == ctypes.sizeof(kind), name
        check = f'#include <hsa/hsa_ext_amd.h>\n_Static_assert({name} == {number}, "");'
        subprocess.run(["cc", "-fsyntax-only", "-x", "c", "-"], input=check.encode(), check=True)


@pytest.mark.parametrize(
    "options",
    [{}, {"hsa": {"ONE_LOCATION": 1}, "without": "amd_smi", "rocm_smi": {"PARTITION_SHIFT": 0}}],
    ids=["new", "old"],
)
def test_all_that_the_runtime_reports(site, monkeypatch, options):
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0")
    machine = machines.mi300x("node", "DPX")
    machine.gpus[7].compute_partition = "SPX"
    install(site, machine, **options)
    assert site.run("scan", "--with", "runtime").status == 0
    agents = gpu_agents(site)
    assert [agent["hsa_compute_units"] for agent in agents] == [152] * 14 + [304]
    assert [agent["hsa_index"] for agent in agents] == list(range(16, 1, -1))
    assert [agent["smi_index"] for agent in agents] == list(range(14, -1, -1))
    assert {name: value for name, value in agents[0].items() if name.startswith("hsa_")} | {
        "hsa_handle": 0
    } == {
        "hsa_name": "gfx942",
        "hsa_version": "1.14",
        "hsa_wave_size": 64,
        "hsa_workgroup_max_size": 1024,
        "hsa_workgroup_max_dim": "1024 1023 1022",
        "hsa_grid_max_size": 2**32 - 1,
        "hsa_grid_max_dim": "4294967295 65535 65534",
        "hsa_compute_units": 152,
        "hsa_simds_per_cu": 4,
        "hsa_waves_per_cu": 32,
        "hsa_queue_max_size": 131072,
        "hsa_shared_memory_bytes": 65536,
        "hsa_numa_node": None,
        "hsa_index": 16,
        "hsa_handle": 0,
    }
    assert agents[0]["smi_pci_id"] == "0000000000000500"
    listed = site.json("export", "agent-info", "node")[2]
    assert (listed["MaxQueueSize"], listed["handle"]) == ("131072", agents[0]["hsa_handle"])
    assert listed["handle"].isdigit()
    explained = site.run("explain", "node", "agent.hsa_queue_max_size", "--component", "0000:05:00.0").out
    assert "hsa_agent_get_info/16/HSA_AGENT_INFO_QUEUE_MAX_SIZE and 1 more\n    131072" in explained


def test_memory_pools_and_numa_nodes(site):
    machine = machines.mi300x("node", "DPX")
    install(site, machine, hsa={"EXTENDED_POOL": 1})
    site.run("scan", "--with", "runtime")

    def pools(component, *arguments):
        rows = (row for row in site.json("export", "pools", *arguments) if row["component"] == component)
        return [(row["pool"], row["kind"], row["size_bytes"], row["kernarg"]) for row in rows]

    assert pools("cpu1") == [
        ("0/0", "global fine-grained", 2**40, False),
        ("0/1", "global fine-grained", 2**40, True),
        ("0/2", "global coarse-grained", 2**40, False),
    ]
    assert pools("0000:05:00.0")[3:] == [
        ("1/0", "global coarse-grained", 2**37, False),
        ("1/1", "global extended fine-grained", 2**37, False),
        ("1/2", "group", 65536, False),
    ]
    assert site.json("export", "hosts")[0]["hsa_pools"] == 2 * 3 + 16 * 3
    cpus = (agent for agent in site.json("export", "agents") if agent["type"] == "cpu")
    assert {agent["component"]: agent["hsa_numa_node"] for agent in cpus} == {"cpu0": 0, "cpu1": 1}
    explained = site.run("explain", "node", "pool.size_bytes", "--component", "0000:05:00.0").out
    assert "/17/2/HSA_AMD_MEMORY_POOL_INFO_SIZE and 1 more\n    65536\n" in explained

    (site.folder / "redacted.json").write_text(site.run("export", "capture", "node", "--redact").out)
    assert site.run("ingest", "redacted.json", "--db", "redacted.db").status == 0
    assert pools("cpu1", "--db", "redacted.db") == pools("cpu1")


def test_pools_are_drift_only_if_nothing_explains_them(site):
    machine = machines.mi300x("node")
    del machine.gpus[1:]

    def changed(**defines):
        install(site, machine, hsa=defines)
        return {change["field"] for change in site.json("scan", "--with", "runtime")["changes"]}

    changed()
    assert changed(HOST_BYTES=2**40 - 2**20) == set()
    assert changed(AT_POOLS="return HSA_STATUS_ERROR") == set()
    assert len(site.json("export", "pools")) == 2 * 3 + 2
    machine.rocm = "7.0.0-38"
    assert changed(EXTENDED_POOL=1) == {"host.rocm_version"}
    assert changed() == {"pool", "pool.kind", "pool.size_bytes"}


def test_the_default_scan_opens_no_library(site):
    install(site, machines.mi300x("node"), **{name: {"AT_START": "CRASH"} for name in LIBRARIES})
    site.run("scan")
    assert not set(LIBRARIES) & statuses(site).keys()


def test_switching_it_on_and_off_is_no_drift(site):
    machine = machines.mi300x("node")
    install(site, machine)
    for extras in ((), BOTH, (), BOTH, BOTH):
        assert site.run("scan", "--quiet", *extras) == (0, "", "")
    assert site.json("drift", "--all") == {"changes": []}
    assert site.run("diff", "node@scan:1", "node").status == 0


def test_what_changed_on_a_night_without_it_is_not_told_again(site):
    machine = machines.mi300x("node")
    install(site, machine)
    site.run("scan", *BOTH)
    machine.partition("DPX")
    machine.rocm = "7.0.0-38"
    install(site, machine, hsa={"GRID": 2**31 - 1})
    assert {change["field"] for change in site.json("scan")["changes"]} == {
        "gpu.compute_partition",
        "host.rocm_version",
    }
    assert site.json("scan", *BOTH)["changes"] == []
    assert (gpu_agents(site)[0]["hsa_grid_max_size"], gpu_agents(site)[0]["grid_max_size"]) == (
        2**31 - 1,
        2**32 - 1,
    )


def test_where_the_runtime_and_the_kernel_disagree_both_are_kept(site):
    machine = machines.mi300x("node")
    install(site, machine)
    site.run("scan", "--with", "runtime")
    install(site, machine, hsa={"hidden": [machine.gpus[2]]})
    assert brief(site.json("scan", "--with", "runtime")["changes"]) == [
        ("agent.in_hsa", "changed", "0000:47:00.0", True, False)
    ]
    (host,) = site.json("export", "hosts")
    assert (host["gpu_count"], host["hsa_gpus"]) == (8, 7)


@pytest.mark.slow
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("fault", "status", "reason"),
    [
        ({"AT_START": "HANG"}, "timeout", "did not answer"),
        ({"AT_THIRD": "CRASH"}, "error", "crashed with signal 11"),
        ({"AT_START": "EXIT"}, "error", "ended its process"),
        ({"AT_START": "return 1"}, "error", "_init: "),
        ({"AT_START": "CHATTER"}, "ok", None),
    ],
    ids=["hang", "crash", "exit", "error", "chatter"],
)
def test_a_sick_library_leaves_the_rest_whole(site, library, fault, status, reason):
    machine = machines.mi300x("node")
    del machine.gpus[3:]
    install(site, machine)
    site.run("scan", *BOTH)
    install(site, machine, {"transport": "local", "timeout": 6}, **{library: fault})
    result = site.json("scan", *BOTH)
    assert (result["stored"], result["changes"]) == (["node"], [])
    found = statuses(site)
    assert found[library][0] == status
    assert reason is None or reason in found[library][1]
    assert {status for name, (status, _) in found.items() if name != library} == {"ok", "absent"}
    assert site.json("export", "hosts")[0][f"{library}_status"].startswith(status)


def test_one_gpu_that_answers_with_errors_leaves_the_others_whole(site):
    install(site, machines.mi300x("node"), hsa={"AT_THIRD": "return HSA_STATUS_ERROR"})
    site.run("scan", "--with", "runtime")
    assert [agent["in_hsa"] for agent in gpu_agents(site)] == [True] * 5 + [None] + [True] * 2


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="needs a machine with no AMD GPU")
def test_the_real_libraries_say_why_they_cannot_start(site):
    site.inventory(hosts=["node"])
    assert site.run("scan", *BOTH).status == 0
    found = statuses(site)
    assert found["hsa"] == ("error", "hsa_init: HSA_STATUS_ERROR_OUT_OF_RESOURCES")
    assert found["rdc"] == ("absent", "librdc_bootstrap.so is not installed")
    # It starts if the machine has a /sys/class/drm to search, and then finds nothing.
    assert found["rocm_smi"][0] == "ok" or found["rocm_smi"][1].startswith("rsmi_init: ")
    assert site.json("export", "hosts")[0]["hsa_gpus"] is None


def test_a_swapped_root_loads_only_the_libraries_that_are_named(site):
    (site.folder / "broken.so").write_text("not a library")
    site.inventory(machines.mi300x("node"), settings={"transport": "local", "rdc_library": "broken.so"})
    site.run("scan", *BOTH)
    assert statuses(site)["hsa"] == ("absent", "libraries are not loaded under a swapped root")
    assert statuses(site)["rdc"][0] == "error"


@pytest.mark.parametrize(("release", "elapsed"), [({}, 7007), ({"FIRST_RELEASE": 1}, None)])
def test_counters(site, release, elapsed):
    install(site, machines.mi300x("node"), rdc=release)
    site.run("scan", "--with", "counters")
    gpus = site.json("export", "gpus", "--all")
    names = "cu_utilization cu_occupancy flops_16 flops_32 flops_64 active_cycles active_waves elapsed_cycles"
    assert [gpus[0][name] for name in names.split()] == [
        7000.5,
        7001.5,
        7002.5,
        7003.5,
        None,
        7005,
        7006,
        elapsed,
    ]
    assert [gpu["active_waves"] for gpu in gpus] == [1000 * index + 6 for index in reversed(range(8))]
    assert "RDC_FI_PROF_ACTIVE_WAVES\n    7006" in site.run("explain", "node", "gpu.active_waves").out
    site.run("scan")
    assert site.json("export", "gpus", "--all")[0]["active_waves"] is None


@pytest.mark.slow
def test_the_first_release_samples_in_hsas_order_and_later_ones_in_smis(site):
    machine = machines.mi300x("node")
    del machine.gpus[3:]

    def waves(rdc, **hsa):
        install(site, machine, rdc=rdc, hsa={"order": list} | hsa)
        site.run("scan", "--with", "counters")
        return [gpu["active_waves"] for gpu in site.json("export", "gpus", "--all")]

    first = {"FIRST_RELEASE": 1}
    assert waves({}) == [2006, 1006, 6]
    assert waves(first) == [6, 1006, 2006]
    assert waves(first, AT_START="return 1") == [None] * 3
    assert waves(first, hidden=machine.gpus[:1]) == [None, 6, 1006]
    assert waves(first, AT_THIRD="return HSA_STATUS_ERROR") == [6, 1006, None]
    machine.partition("DPX")
    assert waves(first | {"DEVICES": 3}) == [None] * 3
    assert [agent["active_waves"] for agent in gpu_agents(site)] == [6, 1006, 2006, None, None, None]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "tools", "waves"),
    [
        ({"FIRST_RELEASE": 1}, "", None),
        ({"FIRST_RELEASE": 1}, "/home/ann/libtracer.so", None),
        ({"FIRST_RELEASE": 1}, "/home/ann/rocm/lib/librocprofiler64.so.1", 0),
        ({}, "", 0),
    ],
)
def test_a_zero_is_unknown_without_the_tools_library(site, monkeypatch, release, tools, waves):
    monkeypatch.setenv("HSA_TOOLS_LIB", tools)
    install(site, machines.mi300x("node"), rdc=release | {"ZEROS": 1})
    site.run("scan", "--with", "counters")
    gpu = site.json("export", "gpus", "--all")[0]
    assert (gpu["active_waves"], gpu["flops_32"], gpu["active_cycles"]) == (waves, waves, 7005)
    assert "/home/ann" not in site.run("export", "capture", "node").out


def test_counters_of_a_partitioned_gpu_go_to_what_rdc_sampled(site):
    machine = machines.mi300x("node", "DPX")
    del machine.gpus[2:]

    def waves(**defines):
        install(site, machine, rdc=defines)
        site.run("scan", "--with", "counters")
        return [
            [row["active_waves"] for row in rows]
            for rows in (site.json("show", "node")["gpus"], gpu_agents(site))
        ]

    assert waves() == [[None] * 2, [3006, 2006, 1006, 6]]
    assert waves(DEVICES=2) == [[1006, 6], [None] * 4]
    assert waves(DEVICES=3) == [[None] * 2, [None] * 4]


@pytest.mark.parametrize("missing", ["rocm_smi", "amd_smi"])
def test_either_smi_library_alone_places_the_counters(site, missing):
    machine = machines.mi300x("node", "DPX")
    del machine.gpus[2:]
    install(site, machine, without=missing)
    site.run("scan", "--with", "counters")
    assert statuses(site)[missing][0] == "absent"
    assert [(agent["smi_index"], agent["active_waves"]) for agent in gpu_agents(site)] == [
        (3, 3006),
        (2, 2006),
        (1, 1006),
        (0, 6),
    ]
    call = "rsmi_dev_pci_id_get" if missing == "amd_smi" else "amdsmi_get_gpu_bdf_id"
    assert call in site.run("explain", "node", "agent.smi_pci_id").out


@pytest.mark.parametrize(
    ("fault", "indexes"), [({}, [0, 1, 2]), ({"AT_THIRD": "return AMDSMI_STATUS_INVAL"}, [2, 1, 0])]
)
def test_amd_smis_order_counts_unless_rocm_smi_knows_more(site, fault, indexes):
    machine = machines.mi300x("node")
    del machine.gpus[3:]
    install(site, machine, amd_smi={"order": list} | fault)
    site.run("scan", "--with", "runtime")
    assert [agent["smi_index"] for agent in gpu_agents(site)] == indexes


def test_libraries_are_found_in_the_highest_core_folder(site, monkeypatch):
    machine, rocm = machines.mi300x("node"), site.folder / "rocm"
    for release, hidden in (("7.14", machine.gpus[1:]), ("10.0", [])):
        (folder := rocm / f"core-{release}/lib").mkdir(parents=True)
        os.rename(standins.build(site.folder, "amd_smi", machine, hidden), folder / "libamd_smi.so.27")
    monkeypatch.setattr(vendor_library, "ROCM", str(rocm))
    capture = take_capture(Root("/"), Options(opt_in=["runtime"], only=["amd_smi"]))
    assert capture["sections"]["amd_smi"]["files"]["amdsmi_get_processor_handles"] == "8"


def test_over_ssh_under_python_3_6(site, sshd, python36):
    (sshd.bin / "python3").unlink()
    (sshd.bin / "python3").symlink_to(python36)
    install(site, machines.mi300x("node"), sshd.settings())
    assert site.run("scan", *BOTH).status == 0
    assert [statuses(site)[name] for name in LIBRARIES] == [("ok", None)] * 4
    assert len(json.loads(site.run("export", "capture", "node").out)["readings"]) > 64


def test_a_gpu_that_hsa_loses_shows_whatever_modes_came_between(site):
    machine = machines.mi300x("node")
    for mode, extras in (("SPX", BOTH), ("DPX", ()), ("SPX", ())):
        machine.partition(mode)
        install(site, machine)
        site.run("scan", *extras)
    install(site, machine, hsa={"hidden": [machine.gpus[2]]})
    assert [change["field"] for change in site.json("scan", *BOTH)["changes"]] == ["agent.in_hsa"]
    job = site.json("show", "node", "--env", "ROCR_VISIBLE_DEVICES=2")
    assert job["visible"]["hip"][0]["pci_address"] == "0000:65:00.0"
    assert "(HSA) did not list the GPU 0000:47:00.0" in job["warnings"][0]
