"""`inv ack` silences what someone knows of, and nothing else."""

import pytest

from tests.lab import machines
from tests.lab.nights import xid
from tests.lab.ward import Ward
from tests.site import night


@pytest.fixture
def ward(site):
    return Ward(site)


def places(rows):
    return [(row["rule"], row["components"]) for row in rows]


@pytest.mark.both_engines
def test_it_leaves_the_exit_code_the_drain_list_and_the_mail_until_the_repair(site, ward):
    port = ward["n1"].nics[1]
    port.up = False
    ward.next()
    (acknowledged,) = ward.ack("n1")
    assert site.run("audit", "--severity", "critical", "--format", "nodeset")[:2] == (0, "")
    assert ward.audit()["acknowledged"] == site.json("ack") == [acknowledged]
    status = site.run("status")
    assert (status.status, status.out) == (0, "1 acknowledged finding on n1. See `inv ack`\n")
    assert ward.next_mail() == []

    port.up = True
    assert ["cleared: port-down" in line for line in ward.next_mail()] == [True]
    assert site.json("ack") == []
    port.up = False
    assert ["critical: port-down" in line for line in ward.next_mail()] == [True]


def test_the_repair_is_mailed_though_a_worse_fault_hid_the_finding_meanwhile(ward):
    gpu = ward["n1"].gpus[0]
    gpu.slot_width = 8
    ward.next_mail()
    ward.ack("n1")
    ward.next_mail()
    gpu.responding = False
    ward.next_mail()
    gpu.responding, gpu.slot_width = True, 16
    assert [row["rule"] for row in ward.next_news()["cleared"]] == ["off-bus", "narrow-link"]


def test_it_covers_no_other_part(ward):
    first, second = ward["n1"].nics[:2]
    first.up = False
    ward.next_mail()
    ward.ack("n1")
    second.up = False
    assert places(ward.next_news()["findings"]) == [("port-down", second.address)]
    assert places(ward.audit()["acknowledged"]) == [("port-down", first.address)]


def test_it_covers_no_further_loss_of_parts(site):
    ward = Ward(site, 3, machines.mi300x)
    ward["n1"].gpus.pop()
    ward.next()
    ward.ack("n1")
    second = ward["n1"].gpus.pop()
    assert places(ward.next_news()["findings"]) == [("missing-device", second.address)]


def test_each_lost_part_keeps_its_own_reason(site):
    ward = Ward(site, 3, machines.mi300x)
    reasons = {}
    for reason in ("RMA 1", "RMA 2"):
        reasons[ward["n1"].gpus.pop().address] = reason
        ward.next()
        assert site.run("ack", "n1", "--reason", reason).status == 0
    for listed in (ward.audit()["acknowledged"], site.json("ack")):
        assert {row["components"]: row["reason"] for row in listed} == reasons


def test_a_host_that_is_down_leaves_the_exit_code_once_it_is_acknowledged_as_not_seen(site, ward):
    ward.next(down=["n1"])
    site.run("ack", "n1", "--reason", "x").assert_refused("no open finding", "add the host under `waive:`")
    for _ in range(3):
        ward.next(down=["n1"])
    assert site.run("status").status == 1
    assert places(ward.ack("n1")) == [("not-seen", None)]
    status = site.run("status")
    assert (status.status, "connection refused" in status.out) == (0, True)


def test_an_intention_is_among_the_mails_closed_findings_and_rests_while_its_host_is_retired(site, ward):
    ward["n1"].nics[1].up = False
    ward.next_mail()
    intended = ward.ack("n1", "--intended")
    assert [row["ended_by"] for row in ward.next_news()["closed"]] == ["intended"]
    site.run("hosts", "--retire", "n1")
    assert site.json("ack") == []
    site.run("hosts", "--restore", "n1")
    assert (site.json("ack"), ward.audit()["findings"]) == (intended, [])


def test_it_covers_no_further_loss_of_lanes(site, ward):
    gpu = ward["n1"].gpus[0]
    gpu.slot_width = 4
    ward.next_mail()
    ward.ack("n1")
    counts = []
    for gpu.slot_width in (8, 2, 4):
        ward.next()
        counts.append((len(ward.audit()["findings"]), len(site.json("ack"))))
    assert counts == [(0, 1), (1, 0), (0, 1)]


def test_an_acknowledged_loss_hides_no_new_fault_that_it_could_explain(ward):
    node = ward["n1"]
    node.lose_dimm("DIMM_C1")
    ward.next()
    ward.ack("n1")
    ward.next()
    assert ward.audit()["findings"] == []
    node.memory_kib -= 64 << 20
    ward.next()
    assert [row["rule"] for row in ward.audit()["findings"]] == ["missing-memory"]


def test_rule_and_component_choose_among_the_findings(site, ward):
    node = ward["n1"]
    node.nics[1].up = False
    node.gpus[0].slot_width = node.gpus[1].slot_width = 8
    ward.next()
    as_nvidia_smi_writes = f"0000{node.gpus[1].address.upper()}"
    assert places(ward.ack("n1", "--component", as_nvidia_smi_writes)) == [
        ("narrow-link", node.gpus[1].address)
    ]
    assert places(ward.ack("n1", "--rule", "Port-Down")) == [("port-down", node.nics[1].address)]
    assert places(ward.audit()["findings"]) == [("narrow-link", node.gpus[0].address)]
    site.run("ack", "n1", "--rule", "off-bus", "--reason", "x").assert_refused("off-bus", "narrow-link")


def test_it_holds_from_the_hosts_newest_observation(ward):
    ward["n1"].nics[1].up = False
    ward.next()
    ward.next()
    ward.ack("n1")
    assert [len(ward.audit("--at", night(number))["acknowledged"]) for number in (2, 3)] == [0, 1]


def test_it_is_news_again_when_its_time_is_up(site, ward):
    ward["n1"].nics[1].up = False
    ward.next_mail()
    ward.ack("n1", "--until", "7d")
    assert ward.next_mail() == []
    site.sql("UPDATE acknowledgements SET until = '2025-03-04 00:00:00.000000'")
    assert (site.run("audit").status, site.json("ack")) == (1, [])
    assert ["port-down" in line for line in ward.next_mail()] == [True]


@pytest.mark.parametrize("options", [[], ["--intended"]])
def test_it_can_be_taken_back(site, ward, options):
    for gpu in ward["n1"].gpus:
        gpu.vbios = "113-M3000100-103"
    ward.next()
    before = ward.audit()
    (acknowledged,) = ward.ack("n1", *options)
    ward.next()
    assert site.run("ack", "--remove", acknowledged["id"]).status == 0
    assert (ward.audit()["findings"], site.json("ack")) == (before["findings"], [])


def test_an_intended_state_is_normal_also_against_peers_and_a_further_loss_is_not(site):
    ward = Ward(site, 4, machines.mi300x)
    ward["n1"].gpus.pop()
    ward.next_mail()
    ward.ack("n1", "--intended")
    assert ward.next_mail() == []
    assert (ward.audit()["findings"], ward.audit()["acknowledged"]) == ([], [])
    assert ward.lifetimes() == [("missing-device", 2, 2, "intended")]
    second = ward["n1"].gpus.pop()
    (finding,) = ward.next_news()["findings"]
    assert (finding["components"], finding["value"], finding["expected"]) == (second.address, 6, 7)


@pytest.mark.parametrize("hosts", [["n1"], ["n1", "n2", "n3", "n4"]])
def test_a_further_loss_is_counted_from_the_intended_state_whatever_the_peers_have(ward, hosts):
    for host in hosts:
        ward[host].lose_dimm("DIMM_C1")
    ward.next_mail()
    ward.ack(*hosts, "--intended")
    ward["n1"].lose_dimm("DIMM_B1")
    (finding,) = ward.next_news()["findings"]
    assert [finding[key] for key in ("components", "value", "expected", "peers")] == ["DIMM_B1", 2, 3, None]


def test_taking_back_an_outgrown_intention_leaves_one_finding(site, ward):
    gpu = ward["n1"].gpus[0]
    gpu.slot_width = 8
    ward.next_mail()
    (intended,) = ward.ack("n1", "--intended")
    gpu.slot_width = 4
    ward.next_mail()
    assert site.run("ack", "--remove", intended["id"]).status == 0
    assert ward.next_mail() == []
    assert ward.lifetimes() == [("narrow-link", 2, 2, "intended"), ("narrow-link", 3, None, None)]


def test_a_new_intention_replaces_the_old_one(site, ward):
    for width in (8, 4):
        ward["n1"].gpus[0].slot_width = width
        ward.next()
        ward.ack("n1", "--intended")
    assert [row["value"] for row in site.json("ack")] == [4]


def test_an_intention_ends_when_the_host_leaves_that_state(site, ward):
    port = ward["n1"].nics[1]
    port.up = False
    ward.next()
    ward.ack("n1", "--intended")
    port.up = True
    ward.next()
    assert site.json("ack") == []
    port.up = False
    assert places(ward.next_news()["findings"]) == [("port-down", port.address)]


def test_errors_and_incidents_cannot_be_intended(site):
    ward = Ward(site, 2, machines.h100)
    ward.log(ward["n1"], xid(ward["n1"].gpus[0], 79))
    ward["n2"].memory_errors = {"DIMM_A1": (0, 1)}
    ward.next()
    for host, rule in [("n1", "incident"), ("n2", "uncorrected-errors")]:
        site.run("ack", host, "--intended", "--reason", "x").assert_refused(rule, "--intended")
    assert site.json("ack") == []
    ward.ack("n[1-2]")
    assert (ward.mail(), site.run("status").status) == ("", 0)


def test_the_advice_has_a_command_that_works(site, ward):
    ward["n1"].nics[1].up = False
    ward.next()
    command = ward.audit()["findings"][0]["advice"].split("`")[1]
    assert f"`{command}`" in site.run("audit").out
    assert (site.run(*command.split()[1:]).status, site.run("audit").status) == (0, 0)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["n1"], "--reason"),
        (["--reason", "x"], "name the hosts"),
        (["n1", "--reason", " "], "characters"),
        (["n2", "--reason", "x"], "no open finding"),
        (["n9", "--reason", "x"], "unknown host"),
        (["n1", "--reason", "x", "--rule", "port-dwn"], "port-down"),
        (["n1", "--reason", "x", "--until", "2020-01-01"], "has passed"),
        (["n1", "--reason", "x", "--until", "7d", "--intended"], "--until"),
        (["n1", "--reason", "x", "--until", "0d"], "an empty span of time"),
        (["n1", "--reason", "x", "--component", ""], "--component is empty"),
        (["n1", "--reason", "x", "--component", "ff:00.0"], "no open finding is on ff:00.0"),
        (["--remove", "fabc"], "`inv ack` lists"),
    ],
)
def test_bad_input_acknowledges_nothing(site, ward, arguments, words):
    ward["n1"].nics[1].up = False
    ward.next()
    site.run("ack", *arguments).assert_refused(words)
    assert site.json("ack") == []
