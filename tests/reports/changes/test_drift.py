"""The order of drift's lines, and when they say that a change may be older."""

import pytest

from tests.lab import machines


def lines(site):
    return site.run("drift", "--since", "2025-01-01").out.splitlines()


def test_a_rollback_is_told_in_order(site):
    n1, n2 = fleet = [machines.cpu_only(name) for name in ("n1", "n2")]
    for n1.bios, n2.bios in ("1.1", "1.1"), ("2.1", "2.1"), ("1.1", "2.1"), ("2.1", "2.1"):
        site.night_of(fleet)
    assert [line.split() for line in lines(site)] == [
        ["2025-03-02", "n[1-2]", "host.bios_version", "1.1", "->", "2.1"],
        ["2025-03-03", "n1", "host.bios_version", "2.1", "->", "1.1"],
        ["2025-03-04", "n1", "host.bios_version", "1.1", "->", "2.1"],
    ]


def test_a_part_that_is_lost_twice_ends_as_lost(site):
    machine = machines.cpu_only("node")
    both = machine.nics
    for machine.nics in both, both[:1], both, both[:1]:
        site.observe(machine)
    assert [line.split()[3] for line in lines(site)] == ["removed:", "added:", "removed:"]


@pytest.mark.parametrize(
    ("nights", "is_gap"),
    [([1, 2, 3], False), ([1, 8, 15], False), ([1, 8], False), ([1, 2, 3, 9], True), ([1, 8, 15, 36], True)],
)
def test_a_gap_is_a_wait_that_the_schedule_does_not_explain(site, nights, is_gap):
    machine = machines.cpu_only("node")
    for number in nights:
        site.nights, machine.bios = number - 1, "2.1" if number == nights[-1] else "1.1"
        site.observe(machine)
    (line,) = lines(site)
    assert ("some time after" in line) == is_gap


def test_only_the_host_that_was_down_has_a_gap(site):
    fleet = [machines.cpu_only(name) for name in ("n1", "n2")]
    for down in (), {"n2"}, {"n2"}:
        site.night_of(fleet, down)
    for machine in fleet:
        machine.bios = "2.5.1"
    site.night_of(fleet)
    (line,) = lines(site)
    assert "on n2 some time after 2025-03-0" in line


def test_equal_parts_that_came_or_went_are_one_line(site):
    fleet = [machines.cpu_only(f"n{number}") for number in (1, 2, 3)]
    fleet[2].nics[1].firmware = "28.36.1010"
    site.night_of(fleet)
    cards = [machine.nics.pop() for machine in fleet]
    site.night_of(fleet)
    for machine, card in zip(fleet[:2], cards, strict=False):
        machine.nics.append(card)
    site.night_of(fleet)
    lines = site.run("drift", "--since", "2025-03-01").out.splitlines()
    assert [line.split()[1:4] for line in lines] == [
        ["n[1-2]", "nic", "removed:"],
        ["n3", "nic", "removed:"],
        ["n[1-2]", "nic", "added:"],
    ]
    changes = site.json("drift", "--since", "2025-03-01")["changes"]
    assert len({change["old"] for change in changes if change["kind"] == "removed"}) == 3
    assert (
        changes[2]["old"] in lines[1] and changes[0]["old"] not in lines[0]
    )  # Only a single part has its id.
