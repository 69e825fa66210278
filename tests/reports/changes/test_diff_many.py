"""Everyday questions take one command. test_manual.py checks the answers that the manual shows."""

from datetime import date, datetime, timedelta

import openpyxl
import pytest

from tests.lab import machines
from tests.site import night


@pytest.fixture
def lab(site, lab_fleet):
    site.copy_fleet(lab_fleet)
    return site


def test_a_first_scan_with_half_the_keys_unknown(site, sshd):
    (site.folder / "empty").touch()
    root = str(site.root(machines.cpu_only("node")))
    hosts = [{"name": "known", "root": root}, {"name": "new", "root": root, "known_hosts": "empty"}]
    site.inventory(settings=sshd.settings(), hosts=hosts)
    result = site.run("scan")
    assert result.status == 3
    assert result.err.startswith("new: host key is unknown; to trust it, scan with --accept-new-keys\n")
    result = site.run("scan", "--accept-new-keys")
    assert result == (0, "", "scan:2  2 hosts stored in inventory.db, 0 failed, 0 changes\n")


def test_a_weekday_is_the_latest_such_day(lab):
    today = datetime.now().astimezone().date()
    for day in (today - timedelta(days=ago) for ago in (0, 3, 6)):
        by_date = lab.run("drift", "--since", day)
        assert lab.run("drift", "--since", f"{day:%A}") == by_date
    assert "gpu.vbios" in by_date.out
    assert lab.run("drift", "--since", f"{day:%a}") == by_date


def test_many_hosts_and_a_known_good_one(lab):
    answer = lab.json("diff", "gpu001", "gpu[016-017]", "gpu002")
    assert [(each["host"], each["verdict"]) for each in answer["hosts"]] == [
        ("gpu002", "same"),
        ("gpu016", "same"),
        ("gpu017", "different"),
    ]
    assert answer["changes"] == lab.json("diff", "gpu001", "gpu017")["changes"]
    assert lab.run("diff", "gpu001", "gpu[001-003]") == (
        0,
        "",
        "same as gpu001: gpu[002-003] (2 of 2 hosts)\n",
    )
    result = lab.run("diff", "gpu001", "@mi300x&gpu[001-002]@10d")
    assert " ".join(result.out.split()).endswith("gpu.driver_version 16 GPUs 6.10.5 6.8.5 gpu[001-002]")
    assert "known on one side only" in lab.run("diff", "gpu001", "nv[01-02]").err
    lab.run("diff", "gpu001", "gpu[021-024]").assert_refused("unknown hosts gpu[023-024]")
    lab.run("diff", "gpu001", "gpu[001]").assert_refused("no host to compare")
    lab.run("diff", "gpu001", "gpu002", "gpu002@7d").assert_refused("two times")


def test_a_host_that_was_never_read_does_not_match(site):
    site.night_of([machines.cpu_only(f"n{number}") for number in (1, 2, 3)], down={"n3"})
    result = site.run("diff", "n1", "n[2-3]")
    assert result.status == 1
    assert result.err.endswith("not read, so not compared: n3 (1 of 2 hosts)\n")


def test_every_gpu_and_its_serial_as_of_a_date(lab):
    day = date.fromisoformat(lab.json("scans")[0]["started_at"][:10]) + timedelta(days=2)
    command = ["export", "gpus", "--columns", "host,serial", "-o", "gpus.xlsx", "--at"]
    assert lab.run(*command, day) == (0, "", "")
    rows = list(openpyxl.load_workbook("gpus.xlsx").active.values)
    assert len(rows) == 1 + 30 * 8
    for host in ("gpu004", "gpu017"):  # One has had a GPU replaced since, and the other has lost one.
        assert [serial for name, serial in rows if name == host] == [
            gpu.serial for gpu in machines.mi300x(host).gpus
        ]
    for result in (lab.run(*command, night(1)), lab.run("count", "gpu.vbios", "--at", night(1))):
        assert (result.status, "the archive begins on" in result.err) == (0, True)


def test_the_odd_device_stands_apart_in_an_explanation(lab):
    blocks = lab.run("explain", "nv03", "gpu.pcie_width").out.split("\n\n")[1:]
    assert [block.partition("  (read")[0] for block in blocks] == [
        "0000:05:00.0 and 6 more  16 lanes",
        "0000:a7:00.0  8 lanes",
    ]


def test_an_archive_that_the_user_may_not_read(lab, unprivileged):
    lab.db.chmod(0)
    lab.spawn("hosts", prefix=unprivileged).assert_refused("may not read")
