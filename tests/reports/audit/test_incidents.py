"""A critical incident is a finding until what it asks for has been seen done."""

import pytest

from tests.lab import machines
from tests.lab.nights import DAY, Nights, events, xid

ADDRESS = "0000:47:00.0"


@pytest.fixture
def node():
    return machines.h100("node")


@pytest.fixture
def nights(site, node, nvml_header):
    return Nights(site, node, with_nvml=True)


def happen(nights, *codes, gpu=2):
    node = nights.fleet[0]
    nights.log(node, *(xid(node.gpus[gpu], code) for code in codes))
    nights.next()


def advice(site):
    return [each["advice"].split(".")[0] for each in site.json("audit")["findings"]]


@pytest.mark.parametrize(("code", "words"), [(79, "reboot it"), (119, "reset the device, or reboot")])
def test_it_stands_until_a_later_boot_and_never_ends_by_age(site, nights, node, code, words):
    happen(nights, code)
    site.nights += 100
    node.uptime += 100 * DAY
    nights.next()
    assert nights.findings() == [("node", "incident", f"Xid {code}", ADDRESS)]
    assert advice(site) == [f"Drain the node, and {words}"]
    nights.reboot(node)
    nights.next()
    assert nights.findings() == []
    assert (len(nights.findings("--at", "2025-03-05")), nights.findings("--at", "2025-03-01T03:00Z")) == (
        1,
        [],
    )


def test_a_warning_or_a_jobs_crash_is_no_finding(nights):
    happen(nights, 13, 92, 999)
    assert nights.findings() == []


def test_a_reset_in_the_log_ends_it_if_it_asked_for_no_more(nights, node):
    happen(nights, 119)
    happen(nights, 79, gpu=3)
    cleared = "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"
    nights.log(node, xid(node.gpus[0], 154, cleared), xid(node.gpus[3], 154, cleared))
    nights.next()
    assert len(nights.findings()) == 2
    nights.log(node, xid(node.gpus[2], 154, cleared))
    nights.next()
    assert [each[2] for each in nights.findings()] == ["Xid 79"]


def test_a_hives_reset_ends_it(site):
    nights = Nights(site, node := machines.mi300x("node"))
    first, last = (f"amdgpu {gpu.address}: amdgpu: " for gpu in (node.gpus[0], node.gpus[7]))
    nights.log(node, first + "uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!")
    nights.next()
    assert len(nights.findings()) == 1
    nights.log(node, last + "GPU reset begin!", first + "MODE1 reset", last + "GPU reset(1) succeeded!")
    nights.next()
    assert nights.findings() == []


def test_the_drivers_state_says_more_and_shows_the_reset(nights, node):
    gpu = node.gpus[2]
    gpu.ecc_uncorrected = 1
    happen(nights, 48)
    assert [each[1] for each in nights.findings()] == ["uncorrected-errors"]
    gpu.ecc_since_reset = 0
    nights.next()
    assert nights.findings() == []


def test_a_reset_before_the_night_shows_in_the_counts(nights, node):
    node.gpus[2].ecc_uncorrected, node.gpus[2].ecc_since_reset = 1, 0
    happen(nights, 48)
    assert nights.findings() == []


@pytest.mark.parametrize(("code", "standing"), [(119, ["Xid 119"]), (48, [])])
def test_the_reboot_before_it_is_no_reset(nights, node, code, standing):
    gpu = node.gpus[2]
    gpu.ecc_uncorrected = 1
    happen(nights, 48)
    nights.reboot(node, hour=8)
    gpu.ecc_since_reset = 0
    happen(nights, code)
    assert [each[2] for each in nights.findings()] == standing


@pytest.mark.slow
@pytest.mark.parametrize(
    ("codes", "gpus", "swap", "last"),
    [
        ((79, 79, 79), (2, 2, 2), False, "replace"),
        ((79, 79, 79), (1, 2, 3), False, "reboot"),
        ((79, 79, 79), (2, 2, 2), True, "reboot"),
        ((48, 95, 79), (2, 2, 2), False, "reboot"),
        ((119, 119, 119), (2, 2, 2), False, "reset"),
    ],
)
def test_only_the_same_fault_on_the_same_part_blames_it(site, nights, node, codes, gpus, swap, last):
    for code, gpu in zip(codes, gpus, strict=True):
        assert nights.findings() == []
        happen(nights, code, gpu=gpu)
        nights.reboot(node)
        if swap:
            node.replace_gpu(gpu)
        nights.next()
    actions = [action for (action,) in events(site, keys=["action"])]
    assert "replace" not in actions[:2]
    assert actions[2] == last
    assert advice(site) == ["Drain the node, and replace the part"] * (last == "replace")


def test_a_fault_that_goes_on_within_one_boot_blames_nothing(site, nights):
    for _ in range(3):
        happen(nights, 79)
    assert advice(site) == ["Drain the node, and reboot it"]


def test_what_came_before_the_first_probed_boot_is_history(site, nights, node):
    (site.folder / "old.log").write_text(f"2025-01-01T12:00:00+0000 node kernel: {xid(node.gpus[2], 64)}\n")
    site.run("ingest", "old.log")
    assert (len(events(site)), nights.findings()) == (1, [])


def test_a_waiver_ends_it(site, nights, node):
    happen(nights, 79)
    site.inventory(hosts=["node"], waive=[{"hosts": "node", "rule": "incident", "reason": "known"}])
    found = site.json("audit")
    assert (found["findings"], len(found["waived"])) == ([], 1)
    assert site.run("status")[:2] == (0, "")
