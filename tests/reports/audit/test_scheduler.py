"""What a scheduler offers against what is there: each rule, and the healthy host that looks most like it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from collector.inventory.load import load
from tests import PROJECT
from tests.lab import machines
from tests.lab.nights import Nights
from tests.lab.node_lists import ingest, kubernetes, kubernetes_node, slurm, slurm_node
from tests.lab.slurm import Slurm
from tests.site import night

GPU = "nvidia.com/gpu"


def small(build, name="n1", gpus=2):
    machine = build(name)
    del machine.gpus[gpus:]
    return machine


def findings(site, *arguments):
    found = site.json("audit", *arguments, "--db", site.db)["findings"]
    return [(each["host"], each["rule"], each["value"], each["expected"]) for each in found]


def unchecked(site):
    return [each["field"] for each in site.json("audit")["unchecked"] if each["rule"].startswith("offered")]


def conf(site, text):
    (site.folder / "slurm.conf").write_text(text)
    return "-i", "slurm.conf"


@pytest.mark.parametrize(
    ("mode", "gres", "offered"),
    [
        ("SPX", "gpu:2,mps:400,shard:64", None),
        ("SPX", "gpu:1", None),
        ("SPX", "gpu:mi300x:3", 3),
        ("SPX", "GPU:2080:2,gpu:other", 3),
        ("CPX", "gpu:16", None),
        ("DPX", "gpu:16", 16),
    ],
)
def test_the_gpus_of_a_slurm_conf(site, mode, gres, offered):
    machine = small(machines.mi300x)
    machine.partition(mode)
    site.night_of([machine])
    expected = [("n1", "offered-gpu-missing", offered, 2 * machines.PARTITIONS[mode])] if offered else []
    assert findings(site, *conf(site, f"NodeName=DEFAULT Gres={gres}\nNodeName=n1,unread")) == expected


def test_cpus_and_memory(site):
    machine = machines.cpu_only("n1")
    site.night_of([machine])
    own = site.json("export", "hosts")[0]["memory_bytes"]
    fits, over = f"RealMemory={own >> 20}", f"RealMemory={(own >> 20) + 1}"
    for line in (f"CPUs=16 {fits}", "CPUs=8 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2", ""):
        assert findings(site, *conf(site, f"NodeName=n1 {line}")) == []
    for line in ("CPUs=32", "Procs=32", "Boards=1 SocketsPerBoard=2 CoresPerSocket=8 ThreadsPerCore=2"):
        assert findings(site, *conf(site, f"NodeName=n1 {line}")) == [("n1", "offered-too-much", 32, 16)]
    assert [each[1::2] for each in findings(site, *conf(site, f"NodeName=n1 {over}"))] == [
        ("offered-too-much", own)
    ]
    ingest(site, slurm(slurm_node(machine, cpus=32.0, real_memory=None)))
    assert findings(site) == [("n1", "offered-too-much", 32, 16)]
    assert unchecked(site) == ["scheduler.memory_bytes"]
    # Slurm has let the megabyte pass, but a DIMM is too much.
    ingest(site, slurm(slurm_node(machine, real_memory=(own >> 20) + 1)))
    assert findings(site) == []
    ingest(site, slurm(slurm_node(machine, real_memory=(own >> 20) + 65536)))
    assert [each[1] for each in findings(site)] == ["offered-too-much"]
    (warning,) = load(Path(conf(site, "NodeName=n1 RealMemory=2T")[1])).warnings
    assert ':1: realmemory is "2T"' in warning


def test_a_scan_keeps_what_slurm_conf_offers(site):
    site.stored_fleet = load(Path(conf(site, "NodeName=n1 Gres=gpu:4")[1])).fleet
    site.night_of([small(machines.mi300x)])
    assert "offers 4 GPUs, but the host has 2  (offered by slurm.conf)" in site.run("audit").out


def test_a_loss_is_one_finding_until_it_is_expected(site):
    machine = small(machines.mi300x)
    nights, listed = Nights(site, machine), slurm(slurm_node(machine))
    machine.gpus.pop()
    nights.next()
    ingest(site, listed)
    assert [each[1] for each in findings(site)] == ["missing-device"]
    (site.folder / "inventory.yaml").write_text("hosts: [{name: n1, expect: {host.gpu_count: 1}}]")
    assert findings(site, "-i", "inventory.yaml") == [("n1", "offered-gpu-missing", 2, 1)]


def test_mig(site, nvml_header):
    machine = small(machines.h100)
    machine.gpus[0].mig = ["1g.10gb"] * 7
    site.night_of([machine], with_nvml=True)
    for slices, expected in [(7, []), (8, [("n1", "offered-gpu-missing", 9, 8)])]:
        for text in (
            slurm(slurm_node(machine, gres=f"gpu:h100:1,gpu:1g.10gb:{slices}")),
            kubernetes(kubernetes_node(machine, {GPU: 1, "nvidia.com/mig-1g.10gb": slices})),
        ):
            ingest(site, text)
            assert [each for each in findings(site) if each[1].startswith("offered")] == expected


@pytest.mark.parametrize(
    ("gpus", "labels", "offered", "unknown"),
    [
        ({GPU: 2}, {}, None, []),
        ({}, {}, None, ["scheduler.gpus"]),
        ({GPU: 0}, {}, None, ["scheduler.gpus"]),
        ({GPU: 3}, {}, 3, []),
        ({GPU: 4}, {f"{GPU}.replicas": "1"}, 4, []),
        ({GPU: 8}, {f"{GPU}.replicas": "4"}, None, []),
        ({GPU: 0, f"{GPU}.shared": 12}, {f"{GPU}.replicas": "4"}, 3, []),
        ({GPU: 8}, {}, None, ["scheduler.replicas"]),
        ({GPU: 14}, {f"{GPU}.product": "NVIDIA-H100-MIG-1g.10gb"}, None, ["gpu.mig_layout"]),
    ],
)
def test_kubernetes_with_time_slicing_and_without_nvml(site, gpus, labels, offered, unknown):
    site.night_of([machine := small(machines.h100)])
    ingest(site, kubernetes(kubernetes_node(machine, gpus, labels)))
    assert findings(site) == ([("n1", "offered-gpu-missing", offered, 2)] if offered else [])
    assert unchecked(site) == unknown


def test_a_gpu_that_the_device_plugin_withholds(site):
    site.night_of([machine := small(machines.mi300x)])
    for ready, expected in [("True", [("n1", "gpu-withheld", 1, 0)]), ("Unknown", [])]:
        node = kubernetes_node(machine, {"amd.com/gpu": 2}, allocatable={"amd.com/gpu": 1}, ready=ready)
        ingest(site, kubernetes(node))
        assert findings(site) == expected


def test_a_node_without_gpus_needs_no_device_plugin(site):
    site.night_of([machine := machines.cpu_only("n1")])
    ingest(site, kubernetes(kubernetes_node(machine, {})))
    assert unchecked(site) == []


@pytest.mark.parametrize(("allocatable", "withheld"), [(8, None), (7, 1), (4, 1), (3, 2)])
def test_one_unhealthy_replica_withholds_its_gpu(site, allocatable, withheld):
    site.night_of([machine := small(machines.h100)])
    ingest(site, kubernetes(kubernetes_node(machine, {GPU: 8}, {f"{GPU}.replicas": "4"}, {GPU: allocatable})))
    assert findings(site) == ([("n1", "gpu-withheld", withheld, 0)] if withheld else [])


@pytest.mark.parametrize(
    "register",
    [
        "GPU-0a,10,81559,100,NVIDIA-H100,0,true,0,hami-core:" * 3,
        json.dumps([{"id": "GPU-0a", "count": 10, "devmem": 81559}] * 3),
    ],
)
@pytest.mark.parametrize(("capacity", "offered"), [(20, None), (30, 3), (3, 3)])
def test_gpus_that_hami_shares_or_once_shared(site, register, capacity, offered):
    site.night_of([machine := small(machines.h100)])
    node = kubernetes_node(machine, {GPU: capacity}, {f"{GPU}.replicas": "1"})
    node["metadata"]["annotations"] = {"hami.io/node-nvidia-register": register}
    ingest(site, kubernetes(node))
    assert findings(site) == ([("n1", "offered-gpu-missing", offered, 2)] if offered else [])


@pytest.mark.parametrize(
    ("flags", "state"),
    [
        (["IDLE"], "down"),
        (["ALLOCATED", "POWERING_UP"], "in service"),
        (["IDLE", "CLOUD", "POWERED_DOWN"], "in service"),
        (["DOWN", "POWERED_DOWN"], "down"),
    ],
)
def test_a_node_that_slurm_has_powered_down_need_not_respond(site, flags, state):
    site.night_of([machine := machines.cpu_only("n1")])
    ingest(site, slurm(slurm_node(machine, [*flags, "NOT_RESPONDING"])))
    assert site.json("export", "schedulers")[0]["state"] == state


def test_the_share_of_its_memory_that_a_node_must_have(site):
    site.night_of([machine := machines.cpu_only("n1")])
    own = site.json("export", "hosts")[0]["memory_bytes"] >> 20
    lenient = "SlurmctldParameters=idle_on_node_suspend,node_reg_mem_percent=75"
    for state, parameters, percent, is_too_much in [
        ("CLOUD", "", 95, False),
        ("CLOUD", "", 85, True),
        ("UNKNOWN", "", 95, True),
        ("UNKNOWN", lenient, 80, False),
        ("CLOUD", lenient, 70, True),
    ]:
        text = f"NodeName=n1 RealMemory={own * 100 // percent} State={state}\n{parameters}"
        assert bool(findings(site, *conf(site, text))) == is_too_much, text
    for flags, is_too_much in [(["IDLE", "CLOUD"], False), (["IDLE"], True)]:
        ingest(site, slurm(slurm_node(machine, flags, real_memory=own * 100 // 95)))
        assert bool(findings(site)) == is_too_much


def test_sick_and_taking_jobs_or_drained(site):
    *sick, well = fleet = [small(machines.mi300x, f"n{number}") for number in (1, 2, 3, 4)]
    for machine in sick:
        machine.gpus[0].ecc_uncorrected = 2
    nights = Nights(site, *fleet)

    def tell(*states):
        ingest(site, slurm(*map(slurm_node, [*sick[:2], well], [*states, ["IDLE", "DRAIN"]])))
        return nights.mail()

    tell(["MIXED"], ["IDLE", "DRAIN"])
    status = site.json("status")
    assert [(each["host"], each["takes_jobs"], each["scheduler_state"]) for each in status["findings"]] == [
        ("n1", True, "in service"),
        ("n2", False, "drained"),
        ("n3", None, None),
    ]
    assert status["to_drain"] == ["n1"]
    _, out, err = site.run("status")
    assert re.fullmatch(r"n1: .*; takes jobs\).*\nn2: .*; drained\).*\nn3: .*\n", out)
    assert "critical, and still taking jobs: n1\n" in err
    # Neither work nor a drain is news. A sick node's return to service is.
    assert tell(["IDLE"], ["IDLE", "DRAIN"]) == tell(["MIXED", "DRAIN"], ["DOWN"]) == ""
    assert re.fullmatch(r"n2: critical: .*takes jobs.*\n", tell(["IDLE", "DRAIN"], ["IDLE"]))
    assert site.json("drift", "--since", night(1))["changes"] == []

    site.nights += 2
    nights.next()
    assert "drained as of 2025-0" in site.run("status").out
    site.nights += 7
    nights.next()
    assert {each["takes_jobs"] for each in site.json("status")["findings"]} == {None}


@pytest.mark.both_engines
def test_a_list_neither_ends_an_outage_nor_makes_up_for_a_scan(site):
    nights = Nights(site, machine := machines.cpu_only("n1.example.org"))
    nights.next(down=[machine.name])
    site.nights += 5
    listed = ingest(site, slurm(slurm_node(machine, name="n1"), slurm_node(machine, name="other")))
    assert sorted(listed["stored"]) == ["n1.example.org", "other"]
    assert site.json("hosts", machine.name)[0]["status"] == "refused"
    assert findings(site) == []
    (clue,) = site.json("explain", machine.name, "scheduler.cpus")["values"][0]["evidence"]
    assert (clue["source"], clue["text"]) == ("slurm/cpus", "16")


def test_the_corpus(site, corpus):
    folder = corpus / "schedulers"
    fleet = [small(machines.h100, name, gpus) for name, gpus in [("gpu1", 4), ("gpu3", 2), ("turing", 1)]]
    fleet += [machines.cpu_only("cn1"), small(machines.h100, "ip-172-31-21-92", 1)]
    for number, machine in enumerate(fleet):
        machine.threads_per_socket, machine.product = 64, f"Model {number}"
    site.night_of(fleet)
    ingested = site.json(
        "ingest", folder / "slurm-25.11-nodes.json", folder / "k8s-nodes.json", "--at", night(1)
    )
    assert len(ingested["stored"]) == 10
    assert findings(site, "-i", folder / "slurm-nodes.conf", "turing") == [
        ("turing", "offered-gpu-missing", 2, 1)
    ]
    assert findings(site) == [("gpu3", "offered-gpu-missing", 4, 2)]
    said = {row["host"]: row for row in site.json("export", "schedulers")}
    keys = ("state", "reason", "gpus", "cpus", "memory_bytes")
    assert {host: tuple(map(said[host].get, keys)) for host in ("cn1", "cn2", "gpu1", "ip-172-31-21-92")} == {
        "cn1": ("drained", "ECC memory error", 0, 64, 128 << 30),
        "cn2": ("down", "CPU dead", 0, 64, 128 << 30),
        "gpu1": ("in service", None, 4, 32, 512 << 30),
        "ip-172-31-21-92": ("in service", None, 1, 1, 16167160 << 10),
    }
    offers = load(folder / "slurm-nodes.conf").fleet.offers
    assert {host: each.gpus for host, each in offers.items()} == {
        "goedel": 8,
        "turing": 2,
        "hydra": 2,
        "fear": 1,
    }
    assert load(folder / "slurm-25.11-nodes.json").fleet.groups["gpu"] == ["gpu1", "gpu2", "gpu3", "gpu4"]
    assert [each.address for each in load(folder / "k8s-nodes.json").targets.values()] == [
        None,
        "172.31.21.92",
    ]


@pytest.fixture(scope="module")
def cluster(namespaces, program):
    cluster = Slurm(program, ["n1", "n2", "n3"], gpus=2)
    yield cluster
    cluster.stop()


def test_the_manuals_line_drains_a_real_slurm(site, cluster):
    short, drained, well = fleet = [small(machines.mi300x, name) for name in ("n1", "n2", "n3")]
    short.gpus.pop()
    short.product = "As built"
    drained.gpus[0].ecc_uncorrected = 2
    site.night_of(fleet)
    cluster.run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=ticket 7")
    expected = ("n1", "offered-gpu-missing", 2, 1)
    assert findings(site, "-i", cluster.folder / "slurm.conf", "n1", well.name) == [expected]

    ingest(site, cluster.run("sinfo", "--json"))
    assert site.json("status")["to_drain"] == ["n1"]
    line = re.search(
        r"(?s)```sh\n(inv export findings.*?)```", (PROJECT / "docs/site/schedulers.md").read_text()
    )[1]
    path = f"{cluster.bin}:{os.environ['PATH']}"
    subprocess.run(
        ["sh", "-c", f'inv() {{ "$0" -m inv "$@"; }}\n{line}', sys.executable],
        env=os.environ | {"PATH": path},
        check=True,
    )
    listed = cluster.run("sinfo", "--json")
    assert [node["reason"] for node in json.loads(listed)["nodes"]] == [
        "inv: offered-gpu-missing,scheduler.gpus,2,1",
        "ticket 7",
        "",
    ]
    ingest(site, listed)
    assert [each["scheduler_state"] for each in site.json("status")["findings"]] == ["drained"] * 2


@pytest.mark.parametrize("names", ["a[1-2]b[1-2]c[1-2]", "a[2,1]b[08-10]c[1-2]d[5,4],login", "r[1-2]n[1-3]"])
def test_names_expand_in_slurms_order(site, cluster, names):
    expected = cluster.run("scontrol", "show", "hostnames", names).split()
    targets = load(Path(conf(site, f"NodeName={names} NodeAddr=x[1-{len(expected)}]")[1])).targets
    assert [(host, each.address) for host, each in targets.items()] == [
        (host, f"x{number}") for number, host in enumerate(expected, 1)
    ]
