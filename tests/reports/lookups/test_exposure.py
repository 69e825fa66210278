"""`inv hosts --where --since`: who met a condition, and when."""

import pytest

from tests.lab.maintenance import small
from tests.site import night

pytestmark = pytest.mark.both_engines
BAD = "gpu.driver_version=6.9.0"


def intervals(site, *conditions, more=("--since", "2025-01-01")):
    def day(time):
        return time and int(time[8:10])

    return {
        row["host"]: [
            (
                day(each["from"]),
                day(each["to"]),
                *((day(gap["from"]), day(gap["to"])) for gap in each["gaps"]),
            )
            for each in row["intervals"]
        ]
        for row in site.json("hosts", *(f"--where={each}" for each in conditions), *more)
    }


def test_each_host_with_its_intervals(site):
    fleet = a, b, gone, _ = [small(name) for name in ("a", "b", "gone", "never")]
    for number in range(1, 7):
        a.driver_version = "6.9.0" if number in (2, 3, 5, 6) else "6.8.5"
        b.driver_version = "6.9.0" if number == 2 else "6.8.5"
        gone.driver_version, a.gpus[0].ecc_corrected = "6.9.0", number
        site.night_of([each for each in fleet if each is not gone or number < 4])
    site.sql(f"UPDATE host_names SET retired_at = '{night(4)[:10]} 00:00:00.000000' WHERE name = 'gone'")
    assert intervals(site, BAD) == {"a": [(2, 4), (5, None)], "b": [(2, 3)], "gone": [(1, 4, (3, None))]}
    assert intervals(site, BAD, more=["--since", night(3), "--until", night(4)]).keys() == {"a", "gone"}
    assert intervals(site, BAD, more=["a", "--until", night(3)]) == {"a": [(2, 4)]}
    assert site.run("hosts", "--where", BAD, "--since", night(5), "--format", "nodeset").out == "a\n"
    assert "2025-03-05  now" in site.run("hosts", "--where", BAD, "--since", night(1)).out
    assert (
        len(site.run("hosts", "--where", BAD, "--since", night(1), "--format", "csv").out.splitlines()) == 5
    )


def test_conditions_hold_for_one_device_at_one_time(site):
    node = small("node")
    for number in range(1, 6):
        node.gpus[0].vbios = "113-BAD" if number in (2, 3, 4) else "113-GOOD"
        node.gpus[0].firmware["mec"], node.gpus[1].firmware["mec"] = 7 if number >= 4 else 1, 7
        node.gpus[1].slot_width, node.kernel = 8, "6.8.0" if number >= 3 else "5.15.0"
        node.packages = {"rccl": "2.20"} if number in (2, 3) else {}
        site.night_of([node])
    assert intervals(site, "gpu.vbios=113-BAD", "gpu.pcie_width=8") == {}
    assert intervals(site, "gpu.vbios=113-BAD", "gpu.firmware.mec=0x00000007") == {"node": [(4, 5)]}
    assert intervals(site, "gpu.vbios=113-BAD", "host.kernel>=6") == {"node": [(3, 5)]}
    assert intervals(site, "package.rccl=none") == {"node": [(1, 2), (4, None)]}
    assert intervals(site, "package.rccl<3", "host.kernel<6") == {"node": [(2, 3)]}


def test_what_was_not_seen_is_marked(site):
    fleet = down, skipped, unread, _ = [small(name) for name in ("down", "skipped", "unread", "up")]
    for number in range(1, 9):
        is_away = number in (3, 4)
        unread.driver_loaded = not is_away
        for each in fleet:
            each.driver_version = "6.9.0" if each is not down or number > 2 else "6.8.5"
        site.night_of(
            [each for each in fleet if each is not skipped or not is_away],
            down=["down"] * (is_away or number == 8),
        )
    assert intervals(site, BAD) == {
        "down": [(5, None, (2, 5), (7, None))],
        "skipped": [(1, None, (2, 5))],
        "unread": [(1, None, (2, 5))],
        "up": [(1, None)],
    }


def test_a_weekly_scan_is_no_gap(site):
    for site.nights in (0, 7, 14, 21):
        site.night_of([small("node")])
    assert intervals(site, "gpu.vendor=amd") == {"node": [(1, None)]}


def test_refusals(site):
    site.night_of([small("node")])
    site.run("hosts", "--since", "7d").assert_refused("need a condition")
    site.run("hosts", "--since", "7d", "--at", "1d", "--where", BAD).assert_refused("--at")
    site.run("hosts", "--since", "1d", "--until", "7d", "--where", BAD).assert_refused("is after")
    site.run("hosts", "--since", "7d", "--where", "host.uptime_seconds<9").assert_refused(
        "past values cannot be searched"
    )
