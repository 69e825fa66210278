"""A site's own facts, and root."""

import os
import shutil
from pathlib import Path

import pytest

from collector.inventory.load import load
from collector.probe import sudo
from collector.probe.options import Options
from collector.probe.root import Root
from collector.probe.section import Job, Section
from tests.lab import machines
from tests.site import brief


def scan_here(site, **extra):
    site.inventory(hosts=["here"], extra=extra)
    return brief(site.json("scan")["changes"])


def values(site):
    return {row["name"]: row["value"] for row in site.json("export", "extras")}


def test_files_and_commands_become_fields(site):
    image = site.folder / "image"
    image.write_text("2026.11\n\n  build 7\n")
    extra = {"image": {"file": str(image)}, "lines": {"command": f"wc -l < {image}"}}
    assert scan_here(site, **extra) == []
    assert values(site) == {"image": "2026.11 | build 7", "lines": "3"}
    image.write_text("")
    assert [change[3:] for change in scan_here(site, **extra)] == [("2026.11 | build 7", "empty"), ("3", "0")]
    image.unlink()  # The file is gone, which is a change. The command fails, which is none.
    assert scan_here(site, **extra) == [("extra.image", "changed", None, "empty", None)]
    assert site.json("count", "extra.lines")[0]["extra.lines"] == "0"
    assert scan_here(site, other={"command": "echo x"}) == []
    assert values(site) == {"other": "x"}


def test_a_change_at_the_end_of_a_long_text_is_seen(site):
    scan_here(site, long={"command": "seq 1000"})
    ((_, _, _, old, new),) = scan_here(site, long={"command": "seq 1001"})
    assert (old[:100], len(new) <= 256) == (new[:100], True)


def test_they_are_bounded(site):
    marker = site.folder / "pid"
    scan_here(
        site,
        endless={"command": "yes"},
        large={"command": "seq 20000"},
        slow={"command": f"sleep 600 & echo $! > {marker}; wait", "timeout": 0.3},
        reads={"command": "cat; echo done"},
        leaves={"command": "sleep 600 & echo left"},
        zeros={"file": "/dev/zero"},
        escape={"command": r"printf '\033[2Jx'"},
    )
    found = values(site)
    assert found.pop("escape").startswith("[2Jx")
    assert found == dict.fromkeys(["endless", "large", "slow", "zeros"]) | {"reads": "done", "leaves": "left"}
    assert "did not end in time" in site.run("explain", "here", "extra.slow").out
    state = f"/proc/{marker.read_text().strip()}/stat"
    assert not os.path.exists(state) or Path(state).read_text().split()[2] == "Z"


def test_under_a_swapped_root_files_are_its_own_and_no_command_runs(site):
    extra = {"release": {"file": "/etc/os-release"}, "touch": {"command": f"touch {site.folder}/ran"}}
    site.scan(machines.cpu_only("node"), extra=extra)
    assert values(site) == {"release": 'PRETTY_NAME="Ubuntu 22.04.4 LTS"', "touch": None}
    assert not (site.folder / "ran").exists()
    assert "extra/release" not in site.run("export", "capture", "node", "--redact").out


def test_a_host_has_the_extras_of_all_its_groups(site):
    (site.folder / "i.yaml").write_text(
        "extra: {a: {file: /a}, b: {file: /b}}\n"
        "groups: {x: {hosts: [h], extra: {b: {command: b}}}, y: {hosts: [h], extra: {c: {file: /c}}}}\n"
    )
    extras = load(site.folder / "i.yaml").targets["h"].extra
    assert [extra[:3] for extra in extras] == [
        ("a", "file", "/a"),
        ("b", "command", "b"),
        ("c", "file", "/c"),
    ]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("extra: {a: /etc/a}", "{file: PATH}"),
        ("extra: {a: {file: /a, command: b}}", "{file: PATH}"),
        ("extra: {a: {file: etc/a}}", "full path"),
        ("extra: {a b: {file: /a}}", "no name"),
        ("extra: {a: {comand: b}}", 'did you mean "command"'),
        ("defaults: {sudo: maybe}", "true or false"),
    ],
)
def test_mistakes(site, entry, words):
    (site.folder / "inventory.yaml").write_text(f"hosts: [a]\n{entry}\n")
    site.run("scan").assert_refused("inventory.yaml:2", words)


def test_root_on_alternate_nights_is_no_drift(site):
    machine = machines.mi300x("node")
    machine.gpus[0].acs = True
    for machine.as_root in (False, True, False, True, False):
        assert site.observe(machine) == []
    assert site.json("drift", "--since", "2025-01-01", "--all") == {"changes": []}
    assert len(site.json("export", "dimms")) == 4
    assert "acs" in site.json("export", "gpus")[0]["stale_fields"].split()


def test_sudo_granted_and_refused(site, sshd, python36, unprivileged):
    """A test may not touch the machine's sudoers. This sudo opens the files that the login cannot read."""
    machine = machines.cpu_only("node")
    site.inventory(machine, settings=sshd.settings() | {"sudo": True})
    root = site.folder / "roots/node"
    secret = [*root.glob("sys/firmware/dmi/entries/*/raw"), *root.glob("sys/devices/virtual/dmi/id/*_serial")]
    for file in secret:
        file.chmod(0)
    files, chmod = " ".join(map(str, secret)), shutil.which("chmod")
    granted = f'[ "$1" = -n ] || exit 9; shift; {chmod} 400 {files}; echo lecture; "$@"; {chmod} 0 {files}'
    refused = "echo 'sudo: a password is required' >&2; exit 1"
    (sshd.bin / "python3").unlink()
    for night, script in enumerate([refused, granted, refused, granted]):
        for name, body in (("python3", f'exec {" ".join(unprivileged)} {python36} "$@"'), ("sudo", script)):
            (sshd.bin / name).write_text(f"#!/bin/sh\n{body}\n")
            (sshd.bin / name).chmod(0o755)
        result = site.run("scan")
        assert (result.status, result.out) == (0, "")
        assert ("node: sudo: a password is required; went on without root" in result.err) == (
            script == refused
        )
        assert len(site.json("export", "dimms")) == (4 if night else 0)
        assert ("Permission denied" in site.run("show", "node").err) == (script == refused)
        assert "password is" not in site.run("export", "capture", "node", "--redact").out
    assert site.json("export", "hosts")[0]["system_serial"] == f"SYS{machine.serial}"


@pytest.mark.parametrize(
    ("by_root", "files", "status"),
    [
        ({"status": "absent"}, {"a": "1"}, "denied"),
        ({"status": "error", "files": {"b": "2"}, "unread": {"/": "error: crashed"}}, {"a": "1"}, "denied"),
        (
            {"status": "denied", "files": {"b": "2"}, "unread": {"a": "denied: squashed"}},
            {"a": "1", "b": "2"},
            "ok",
        ),
    ],
)
def test_root_only_adds_to_what_the_login_read(by_root, files, status):
    blank = {"files": {}, "links": {}, "dirs": {}, "unread": {}}
    by_user = blank | {"status": "denied", "files": {"a": "1"}, "unread": {"b": "denied: no"}}
    body = sudo.complete(Section(Job(Root(), Options())), by_user, blank | by_root)
    assert (body["files"], body["status"]) == (files, status)
