"""Every stored fact can be traced to its bytes, and the bytes can be had back."""

import json

import pytest

from db import archive
from reports import explain
from reports.selection import state
from tests.lab import machines
from tests.site import night

GPU = "0000:47:00.0"


@pytest.mark.parametrize("build", [machines.mi300x, machines.h100])
def test_every_known_value_has_evidence(site, build, nvml_header):
    machine = build("node")
    del machine.gpus[2:]
    machine.gpus[1].mig = ["7g.80gb"]
    site.scan(machine, extra={"release": {"file": "/etc/os-release"}})
    traced = 0
    with archive.reading(str(site.db)) as connection:
        host = state.of_host(connection, "node")
        names = {each.field_name(name) for each in host.known.facts.values() for name in each.declared()}
        for name in sorted(names - {"host.probed"}):
            for each in explain.explain(connection, host, name, None)[1]:
                is_known = isinstance(each.value, str | int | float)
                assert not is_known or any(clue.text is not None for clue in each.evidence), name
                traced += is_known
    assert traced > 300


def test_the_file_the_raw_text_and_the_formula(site):
    site.observe(machines.mi300x("node", "DPX"))
    assert site.run("explain", "node", "gpu.compute_units", "--component", GPU).out.splitlines()[1:][:3] == [
        "formula: the sum of simd_count / simd_per_cu",
        "",
        f"{GPU}  304  (read {site.run('show', 'node').out.splitlines()[0][-16:]})",
    ]
    (value,) = site.json("explain", "node", "gpu.compute_units", "--component", GPU)["values"]
    assert [(clue["source"][-12:], clue["text"]) for clue in value["evidence"]] == [
        (f"{node}/properties", "simd_count 608\nsimd_per_cu 4") for node in (6, 7)
    ]
    site.run("explain", "node", "gpu.vbois").assert_refused("did you mean")
    site.run("explain", "node", "gpu.vbios", "--component", "0000:48:00.0").assert_refused("did you mean")


def test_a_last_known_value_is_traced_to_the_night_that_read_it(site):
    machine = machines.mi300x("node")
    machine.gpus[2].vbios = "113-\x1b[2J"
    machine.unreadable = {f"{machine.gpus[3].folder}/vbios_version"}
    site.observe(machine)
    machine.unreadable.add(f"{machine.gpus[2].folder}/vbios_version")
    site.observe(machine)
    *_, stale, never = site.json("explain", "node", "gpu.vbios")["values"][:4]
    assert (stale["read_at"], stale["evidence"][0]["text"]) == (night(1), "113-\x1b[2J")
    assert never["value"] is None
    assert never["evidence"][0]["problem"].startswith("error: ")
    assert "113-\\x1b[2J" in site.run("explain", "node", "gpu.vbios").out


def test_the_stored_capture_comes_back(site):
    machine = machines.mi300x("node")
    original = site.run("probe", "--root", site.root(machine)).out
    (site.folder / "capture.json").write_text(original)
    site.run("ingest", "capture.json")
    assert site.json("export", "capture", "node") == json.loads(original)
    site.run("export", "capture").assert_refused("name one host")
    site.run("export", "gpus", "--redact").assert_refused("only a capture")


@pytest.mark.parametrize("build", [machines.mi300x, machines.h100])
def test_a_redacted_capture_has_the_same_specs_and_none_of_the_ids(site, build):
    machine = build("secret7.example.org")
    machine.kernel = "6.1.0-secret7"
    machine.cmdline += " ip=10.1.2.3::10.1.2.1:255.255.255.0:secret7 url=http://acme/image console=tty0"
    root = site.root(machine)
    (root / "proc/driver/nvidia").mkdir(parents=True, exist_ok=True)
    (root / "proc/driver/nvidia/version").write_text("NVRM version: 550.90.07 (alice@buildbox)\n")
    (root / "opt").mkdir(exist_ok=True)
    (root / "opt/rocm").unlink(missing_ok=True)
    (root / "opt/rocm").symlink_to("/nfs/acme/alice/rocm")
    site.ingest(root)
    redacted = site.run("export", "capture", machine.name, "--redact").out
    hive = site.json("export", "gpus")[0]["hive_id"]
    secrets = ["secret7", "example.org", "alice", "acme", "buildbox", *([str(int(hive, 16))] if hive else [])]
    for gpu in machine.gpus:
        secrets += [gpu.serial, str(gpu.unique_id), f"{gpu.unique_id:016x}"[:8]]
    secrets += ["10.1.2.3", machine.serial, machine.disks[0].serial]
    secrets += [part.serial.encode().hex() for part in (machine.disks[1], machine.dimms["DIMM_A1"])]
    guid = machine.nics[0].guid.to_bytes(8)
    secrets += [guid.hex(":"), guid.hex(":", 2)]
    assert [secret for secret in secrets if secret in redacted] == []
    (site.folder / "bug.json").write_text(redacted)
    assert site.json("ingest", "bug.json")["stored"] == ["redacted-host"]
    assert [change["field"] for change in site.json("diff", machine.name, "redacted-host")["changes"]] == [
        "host.kernel",
        "host.cmdline.url",
    ]
    assert len({gpu["uuid"] for gpu in site.json("export", "gpus", "redacted-host")}) == 8
