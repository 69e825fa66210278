"""The mail, and `inv status`: worst first, each cause once, on one screen."""

import copy
import re
import shlex

import pytest

from reports.news import screen
from tests import PROJECT
from tests.lab import machines, month, sickness
from tests.lab.maintenance import small
from tests.lab.nights import Nights, xid

LOCKUP = "watchdog: BUG: soft lockup - CPU#7 stuck for 26s! [python:4711]"
PLANTS = {each.plant.__name__: each.plant for each in sickness.FAULTS}


@pytest.fixture
def nights(site):
    nights = Nights(site, *(machines.h100(f"n{number}") for number in range(1, 6)))
    assert nights.mail() == ""
    return nights


def next_mail(nights, **options):
    """It is told once."""
    nights.next(**options)
    lines = nights.mail().splitlines()
    nights.next(**options)
    assert nights.mail() == ""
    return lines


@pytest.mark.slow
def test_a_month(site, nvml_header):
    mails = month.mails(site)
    print(*(f"March {day}\n{text}" for day, text in mails.items() if text), sep="\n")
    assert [day for day, text in mails.items() if text] == [3, 5, 7, 9, 12, 13, 14, 17, 20, 24, 28]
    assert mails[12] in (PROJECT / "README.md").read_text()
    for line in "".join(mails.values()).splitlines():
        assert site.run(*shlex.split(re.fullmatch(r".*\. See `inv (.*)`", line)[1])).status in (0, 1), line


def test_a_jobs_crash_is_no_news(nights):
    nights.log(node := nights.fleet[0], xid(node.gpus[0], 13))
    assert next_mail(nights) == []


def test_an_incident_that_is_a_finding_is_one_entry_and_then_clears(nights):
    nights.log(node := nights.fleet[0], xid(node.gpus[0], 79))
    (line,) = next_mail(nights)
    assert line.startswith("n1: critical: reboot the node: Xid 79")
    nights.reboot(node)
    assert next_mail(nights) == [
        "n1: cleared: incident Xid 79 (0000:05:00.0), after 2 days. See `inv audit n1 --since 2025-03-02`"
    ]


def test_a_lost_gpu_is_one_entry_with_its_xid_and_its_change(nights):
    nights.log(node := nights.fleet[0], xid(node.gpus.pop(2), 79))
    (line,) = next_mail(nights)
    assert ("missing-device" in line, "Xid 79" in line) == (True, True)


def test_a_gpu_that_was_expected_is_one_entry(site):
    node = machines.h100("node")
    expected = {"all": {"hosts": ["node"], "expect": {"host.gpu_count": 8}}}
    for _ in range(2):
        site.inventory(node, groups=expected)
        lines = site.run("scan", "--quiet").out.splitlines()
        node.gpus.pop()
    assert ["expected-device-missing" in line for line in lines] == [True]


@pytest.mark.parametrize(
    "plant",
    [
        PLANTS["driver_gave_a_gpu_up"],
        PLANTS["adapter_at_generation_3"],
        lambda node, _: setattr(node, "driver_loaded", False),
    ],
)
def test_a_fault_and_its_end_take_in_the_changes_that_they_bring(site, plant):
    nights = Nights(site, sound := small("node"))
    nights.mail()
    nights.fleet[0] = copy.deepcopy(sound)
    plant(nights.fleet[0], 1)
    assert len(next_mail(nights)) == 1
    nights.fleet[0] = sound
    assert ["cleared" in line for line in next_mail(nights)] == [True]


def test_an_incident_clears_though_another_stands(nights):
    nights.log(node := nights.fleet[0], xid(node.gpus[0], 79))
    next_mail(nights)
    nights.reboot(node)
    nights.log(node, xid(node.gpus[0], 119), hour=20)
    new, cleared = next_mail(nights)
    assert ("Xid 119" in new, "cleared: incident Xid 79" in cleared) == (True, True)


def test_a_line_that_a_later_scan_brings_is_news_however_it_is_dated(nights):
    nights.fleet[0].kmsg.append((900, LOCKUP))
    assert ["warning incident" in line for line in next_mail(nights)] == [True]


def test_an_outlier_is_not_put_down_to_a_change_in_something_else(site, nights):
    nights.fleet[0].bios = "9.9"
    next_mail(nights)
    nights.fleet[0].kernel = "6.8.0"
    nights.next()
    outlier, change = site.run("status").out.splitlines()
    assert ("host.bios_version" in outlier, "bios" in change) == (True, False)


def test_parts_that_are_back_in_many_hosts_are_still_told(nights):
    gpus = [node.gpus[0] for node in nights.fleet]
    for node in nights.fleet:
        nights.log(node, xid(node.gpus[0], 64))
    next_mail(nights)
    for node, gpu in zip(nights.fleet, gpus[1:] + gpus[:1], strict=True):
        node.gpus[0] = gpu
    assert next_mail(nights) == [
        "n[1-5]: gpu replaced; parts that inv has seen before were put in; findings have cleared."
        " See `inv drift 'n[1-5]' --since 2025-03-04`"
    ]


def test_a_note_stays_as_it_was_typed(site, nights):
    site.run("note", "n1", "do not scan HOSTS")
    assert "do not scan HOSTS]" in next_mail(nights, down=["n1"])[0]


def test_a_swapped_baseboard_is_one_entry(nights):
    node = nights.fleet[0]
    for number, gpu in enumerate(node.gpus):
        node.replace_gpu(number)
        gpu.vbios = "96.00.99.00.01"
    (line,) = next_mail(nights)
    assert ("8 GPUs replaced" in line, "gpu.vbios" in line) == (True, True)


def test_a_batchs_upgrade_is_one_entry(nights):
    for batch in (nights.fleet[:1], nights.fleet[1:3], nights.fleet[3:]):
        for node in batch:
            node.bios = "6.8.0"
            node.upgrade_driver("570.86.15")
        (line,) = next_mail(nights)
        assert ("6.8.0" in line, "570.86.15" in line) == (True, True)


def test_a_finding_does_not_clear_because_it_cannot_be_seen(nights):
    node = nights.fleet[0]
    node.gpus[0].slot_width = 8
    assert len(next_mail(nights)) == 1
    assert next_mail(nights, down=["n1"]) == ["n1: connection refused on port 22. See `inv hosts n1`"]
    assert next_mail(nights, down=["n1"]) == next_mail(nights, down=["n1"]) == []
    assert next_mail(nights) == ["n1: back again. See `inv hosts n1`"]
    node.left_out = {"*/current_link_width"}
    for _ in range(5):
        assert next_mail(nights) == []
    node.left_out, node.gpus[0].slot_width = set(), 16
    (line,) = next_mail(nights)
    assert line.startswith("n1: cleared: narrow-link")


def test_the_first_mail_after_an_upgrade_has_no_old_finding_and_no_old_incident(site):
    old, new = machines.h100("old"), machines.h100("new")
    old.gpus[0].slot_width, old.left_out = 8, {"/dev/kmsg", "*/boot_id", "/proc/uptime"}
    nights = Nights(site, old, new)
    nights.mail()
    site.sql("DELETE FROM bookmarks WHERE name != 'news'")
    site.sql("UPDATE bookmarks SET set_at = '2025-03-01 03:00:00.000000'")
    for table in ("ledger", "announcements", "judgements"):
        site.sql(f"DELETE FROM {table}")
    assert site.run("db", "upgrade").status == 0
    old.left_out, old.kmsg = set(), [(day * 86400, LOCKUP) for day in range(1, 20)]
    new.gpus[0].slot_width = 8
    assert [line.split(":")[0] for line in next_mail(nights)] == ["new"]


def test_the_json_of_a_quiet_scan(site):
    node, other = machines.h100("node"), machines.cpu_only("other")
    site.inventory(node)
    site.run("scan", "--quiet")
    node.uptime, node.kmsg = 9e6, [(9e6 - 1, xid(node.gpus[0], 79))]
    site.inventory(node, other)
    found = site.json("scan", "--quiet")
    assert [found["findings"][0]["value"], found["events"][0]["code"], found["new"]] == [
        "Xid 79",
        "79",
        ["other"],
    ]
    assert not any(site.json("scan", "--quiet").values())


def test_status_is_the_present_and_repeats_itself(site, nights):
    assert site.run("status")[:2] == (0, "")
    nights.fleet[0].gpus[0].slot_width, nights.fleet[3].bios = 8, "9.9"
    nights.log(nights.fleet[2], LOCKUP)
    nights.next(down=["n2"])
    result = site.run("status")
    assert (result.status, result.out) == (1, nights.mail())
    assert [line[:2] for line in result.out.splitlines()] == ["n2", "n1", "n3", "n4"]
    assert site.run("status") == result
    assert [site.run("status", host).status for host in ("n3", "n5")] == [1, 0]
    assert all(site.json("status")[key] for key in ("failed", "findings", "events", "changes"))


@pytest.mark.slow
def test_a_fleet_that_is_sick_in_many_ways_fits_one_screen(site):
    nights = Nights(site, *(small(f"r{number * 7 % 13}-n{number}") for number in range(60)))
    nights.mail()
    for number, node in enumerate(nights.fleet):
        node.gpus[number % 2].slot_width, node.bios = 2 ** (number % 4), f"9.{number}"
        node.packages[f"mft{number}"] = "1"
        nights.log(node, xid(machines.h100("x").gpus[7], 200 + number))
    lines = next_mail(nights, down=[node.name for node in nights.fleet[::9]])
    assert len(lines) <= screen.MAX_ENTRIES
    assert max(map(len, lines)) < 240
    assert all(any(words in line for line in lines) for words in ("refused", "narrow-link", "Xid", "bios"))
