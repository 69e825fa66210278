"""NVIDIA's signs of health, through the stand-in NVML. Numbers are those of nvml.h."""

import pytest

from collector import capture, normalize
from tests.lab import machines, roots, views
from tests.lab.standins.nvml import HANG, NO_PERMISSION, Status

pytestmark = pytest.mark.usefixtures("nvml_header")

SICK = "0000:47:00.0"


def fabric(state=3, status=0, clique=0, mask=0, summary=0):
    return {"fabric": f"{state} {status} {clique} {mask} {summary} {'ab' * 16}"}


@pytest.fixture
def node():
    machine = machines.h100("node")
    del machine.gpus[4:]
    return machine


def night(site, node, **answers):
    node.gpus[-2].nvml = answers
    site.night_of([node], with_nvml=True)
    findings = site.json("audit")["findings"]
    return [(each["rule"], each["field"], each["value"], each["components"]) for each in findings]


FAULTS = [
    ({"field230": 1}, "gpu-needs-reset", "recovery_action", "reset"),
    ({"field230": 2}, "gpu-needs-reboot", "recovery_action", "reboot"),
    ({"field230": 3}, "gpu-needs-reset", "recovery_action", "drain P2P"),
    ({"field230": 4}, "gpu-needs-reset", "recovery_action", "drain and reset"),
    ({"field230": 5}, "fabric-fault", "recovery_action", "recover IMEX"),
    ({"field230": 99}, "gpu-needs-reset", "recovery_action", "action 99"),
    ({"field230": Status(2), "field226": 1}, "gpu-needs-reset", "recovery_action", "reset"),
    ({"repairs": "0 1", "field230": 1}, "gpu-needs-reset", "repair_pending", True),
    ({"remapped": "0 1 1 0", "field230": 4}, "uncorrected-errors", "remap_pending", True),
    ({"field30": 1, "field31": 1}, "uncorrected-errors", "retirement_pending", True),
    ({"sram": 1, "volatile": 3, "field230": 1}, "gpu-worn-out", "sram_threshold_exceeded", True),
    ({"unrepairable": 1}, "gpu-worn-out", "memory_unrepairable", True),
    ({"field29": 55, "field30": 5}, "gpu-worn-out", "retired_pages_corrected", 55),
    ({"reasons": 0x88}, "hardware-slowdown", "power_brake", True),
    ({"reasons": 0x4C}, "hardware-slowdown", "hw_thermal_slowdown", True),
    ({"reasons": 0x08}, "hardware-slowdown", "hw_slowdown", True),
    (fabric(state=2), "fabric-fault", "fabric_state", "in progress"),
    (fabric(status=999), "fabric-fault", "fabric_state", "failed"),
    (fabric(mask=0xA9) | {"fabric_v2": 1}, "fabric-fault", "fabric_health", "degraded bandwidth"),
    (fabric(mask=0x4AA, summary=2), "fabric-fault", "fabric_health", "misconfigured"),
    (fabric(summary=3), "fabric-fault", "fabric_health", "limited capacity"),
    (fabric(clique=7), "fabric-fault", "fabric_clique", 7),
    ({"inforom_image": None, "inforom_valid": Status(14)}, "corrupt-inforom", "inforom_corrupt", True),
    ({"inforom_image": Status(14)}, "corrupt-inforom", "inforom_corrupt", True),
    ({"handle": Status(999)}, "gpu-fault", "nvml_state", "unknown error"),
    ({"handle": Status(6)}, "gpu-fault", "nvml_state", "not found"),
]


def judged_without_archive(folder, node, answers):
    """Probe the node, and give its records straight to the rules."""
    node.gpus[-2].nvml = answers
    evidence = capture.from_document(roots.capture(node, folder)).evidence()
    host = views.view(normalize.derive(evidence))
    return [
        (finding.rule.name, finding.field, finding.value, *finding.components)
        for finding in views.findings(host)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("answers", "rule", "field", "value"), FAULTS, ids=[str(each[0]) for each in FAULTS])
def test_each_answer_of_nvml_reaches_its_rule(tmp_path, node, answers, rule, field, value):
    assert judged_without_archive(tmp_path, node, answers) == [(rule, f"gpu.{field}", value, SICK)]


def test_a_fault_is_one_finding_from_the_first_night_until_it_is_repaired(site, node):
    assert night(site, node, reasons=0x88) == [("hardware-slowdown", "gpu.power_brake", True, SICK)]
    assert night(site, node) == []


@pytest.mark.parametrize(
    "answers",
    [
        {"reasons": 0x137},  # idle, clock settings, the software's power cap and its thermal limit
        {"field29": 3, "field30": 1, "field31": 0},
        {"replays": 174, "field163/5": 9000, "field162": 4},
        fabric(mask=0x1AA, summary=1),
        {"inforom_valid": HANG},  # The slow check is not made.
        {"handle": NO_PERMISSION},
        {"serial": Status(999), "module": Status(6)},
    ],
    ids=str,
)
def test_what_only_looks_like_a_fault(tmp_path, node, answers):
    assert judged_without_archive(tmp_path, node, answers) == []


@pytest.mark.parametrize(
    ("answers", "finding"),
    [
        ({"replays": 106}, None),  # It has rebooted.
        ({"replays": 5000}, ("pcie-errors", "gpu.pcie_replays", 5000)),
        ({"field163/17": 20}, None),
        ({"field163/17": 90, "field161/3": 30}, ("nvlink-errors", "gpu.nvlink_errors", 120)),
        ({"field221/4": 500}, ("nvlink-errors", "gpu.nvlink_errors", 500)),
        ({"field162/9": 1}, ("nvlink-errors", "gpu.nvlink_recoveries", 1)),
        ({"field213": 2, "field214": 1, "field215": 3}, ("nvlink-errors", "gpu.nvlink_recoveries", 3)),
    ],
    ids=str,
)
def test_link_errors_are_judged_by_their_rise_and_cost_no_capture(site, node, answers, finding):
    answers = {"replays": 174} | answers
    night(site, node, **dict.fromkeys(answers, 0) | {"replays": 174})
    assert night(site, node, **answers) == ([(*finding, SICK)] if finding else [])
    assert site.sql("select count(*) from captures") == [(1,)]


@pytest.mark.parametrize("answer", [NO_PERMISSION, None])
def test_mig_hides_a_gpus_memory_errors_so_they_are_unchecked(site, node, answer):
    node.gpus[2].mig = ["7g.80gb"]
    assert night(site, node, remapped=answer, memory=NO_PERMISSION) == []
    gaps = {each["rule"] for each in site.json("audit")["unchecked"] if "MIG" in each["reason"]}
    assert gaps == {"uncorrected-errors", "corrected-errors"}


def test_two_gpus_with_one_serial_are_two_parts(site, node):
    first, second = node.gpus[:2]
    second.serial = first.serial
    assert night(site, node) == []
    del node.gpus[:2]
    night(site, node)
    first.bus, second.bus = first.bus + 4, second.bus + 4
    node.gpus[:0] = [first, second]
    assert night(site, node) == []
    changes = site.json("drift", "--since", "2025-03-01")["changes"]
    assert (
        sorted((each["field"], each["kind"]) for each in changes)
        == [("gpu", "added")] * 2 + [("gpu", "removed")] * 2
    )
    stays = site.json("history", "--serial", first.serial)
    assert len(stays["stays"] if isinstance(stays, dict) else stays) == 4
    arrivals = site.json("history", "node")["arrivals"]
    assert [len(each["earlier"]) for each in arrivals] == [1, 1]
