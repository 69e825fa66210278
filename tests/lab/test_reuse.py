"""A reused result equals a fresh one, and no test can change what another gets."""

import pytest

from tests.lab import archives, machines, reuse, roots
from tests.lab.maintenance import small
from tests.lab.pci import Link


def without_times(document):
    document["readings"].pop("log.cursor")
    return document | {"taken_at": None}


def test_a_result_is_computed_once_and_each_caller_gets_a_copy():
    cache = reuse.Cache(size=2)
    cache.get("inputs", lambda: ["first"]).append("changed")
    assert cache.get("inputs", lambda: ["second"]) == ["first"]


def test_equal_inputs_of_another_type_are_other_inputs():
    cache = reuse.Cache(size=2)
    cache.get("../target", lambda: "a file")
    assert cache.get(Link("../target"), lambda: "a link") == "a link"


def test_a_test_that_can_patch_reuses_nothing(monkeypatch):
    cache = reuse.Cache(size=2)
    cache.get("inputs", lambda: "first")
    assert cache.get("inputs", lambda: "second") == "second"


@pytest.mark.parametrize("build", [machines.mi300x, machines.h100])
def test_a_reused_capture_equals_a_fresh_one(build, tmp_path, nvml_header):
    machine = build("node")
    machine.kmsg = [(50, "EDAC MC0: 1 CE memory read error on DIMM_A1")]
    for uptime in (None, 100, 86_400.5):
        machine.uptime = uptime
        reused = roots.capture(machine, tmp_path)
        with reuse.switched(is_on=False):
            fresh = roots.capture(machine, tmp_path)
        assert without_times(reused) == without_times(fresh)


def test_a_step_is_reused_only_on_the_same_archive(site):
    node = small("node")

    def history(*bios_versions):
        site.start_afresh()
        site.nights = 0
        for node.bios in bios_versions:
            changes = site.observe(node)
        return [(change["old"], change["new"]) for change in changes], archives.contents(site.db)

    with reuse.switched(is_on=False):
        expected = history("2", "3")
    assert history("1", "3")[0] == [("1", "3")]
    assert history("2", "3") == expected
    first_bytes = site.db.read_bytes()
    assert history("2", "3") == expected
    assert site.db.read_bytes() == first_bytes  # A fresh run would have stored another time.
