import shutil

import pytest

from collector.probe import sudo
from collector.probe.options import Options
from collector.probe.root import Root
from collector.probe.run import take_capture
from collector.probe.section import Job, Section
from tests.lab import machines
from tests.lab.sysfs import EACCES, Sysfs, adapter, amd_gpu


def test_root_on_alternate_nights_is_no_drift(site):
    machine = machines.mi300x("node")
    machine.gpus[0].acs = True
    for machine.as_root in (False, True, False, True, False):
        assert site.observe(machine) == []
    assert site.json("drift", "--since", "2025-01-01", "--all") == {"changes": []}
    assert len(site.json("export", "dimms")) == 4
    assert {"acs", "pcie_max_payload"} <= set(site.json("export", "gpus")[0]["stale_fields"].split())


def test_root_is_asked_only_for_what_needs_it(monkeypatch):
    """Unreadable product data must not make root read a port's counters again."""
    asked = []
    monkeypatch.setattr(sudo, "read_as_root", lambda _, names, __: asked.extend(names) or {})
    files = adapter({"counters/link_downed": 0}, vpd=EACCES) | amd_gpu({"ras/aca_umc": EACCES})
    take_capture(Sysfs(files), Options(sudo=True))
    assert set(asked) == {"smbios", "pci.acs", "pci.control", "nvme.errors", "amdgpu.errors", "lldp", "log"}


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
        assert ("node: sudo: a password is required; the scan went on without root" in result.err) == (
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
