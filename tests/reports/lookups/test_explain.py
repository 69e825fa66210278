"""Every stored fact can be traced to its bytes."""

import pytest

from db import archive
from reports.lookups import explain
from reports.selection import state
from tests.lab import machines
from tests.site import night

GPU = "0000:47:00.0"


@pytest.mark.slow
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
        f"{GPU}  304  (read 2025-03-01 02:00)",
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


def test_the_odd_device_stands_apart_in_an_explanation(lab):
    blocks = lab.run("explain", "nv03", "gpu.pcie_width").out.split("\n\n")[1:]
    assert [block.partition("  (read")[0] for block in blocks] == [
        "0000:05:00.0 and 6 more  16 lanes",
        "0000:a7:00.0  8 lanes",
    ]
