"""History depends on the observations alone, and not on their order or on the release that stored them."""

import itertools
import json

import pytest

from collector import normalize
from db.write import derivation
from tests.lab import machines
from tests.site import night

pytestmark = pytest.mark.both_engines


@pytest.mark.slow
def test_any_order_of_arrival_gives_the_same_history(site):
    machine = machines.mi300x("node")
    del machine.gpus[2:]
    vbios = f"{machine.gpus[0].folder}/vbios_version"
    for number, (version, unreadable) in enumerate(
        [("A", set()), ("A", set()), ("B", {vbios}), ("B", set())], 1
    ):
        machine.gpus[0].vbios, machine.unreadable = version, unreadable
        (site.folder / f"{number}.json").write_text(site.run("probe", "--root", site.root(machine)).out)
    histories = set()
    for order in list(itertools.permutations((1, 2, 3, 4)))[::3]:
        site.start_afresh()
        for number in (*order, order[0]):
            site.run("ingest", f"{number}.json", "--at", night(number))
        assert site.sql("SELECT count(*) FROM observations") == [(4,)]
        (change,) = site.json("export", "changes")
        assert (change["last_seen_old"], change["first_seen"]) == (night(2), night(4))
        histories.add(json.dumps([site.json("export", "gpus", "--at", night(n)) for n in (1, 2, 3, 4)]))
    assert len(histories) == 1


@pytest.mark.parametrize("command", [["db", "upgrade"], ["scan"]])
def test_a_better_parser_is_no_drift(site, node, monkeypatch, command):
    monkeypatch.setattr(normalize.system, "_distro", lambda evidence: "Ubuntu, better spelled")
    monkeypatch.setattr(normalize, "VERSION", normalize.VERSION + 1)
    assert site.run(*command).status == 0
    assert site.json("export", "hosts", "--at", night(1))[0]["distro"] == "Ubuntu, better spelled"
    assert site.json("export", "changes") == []


def test_a_section_that_an_older_probe_lacked_is_no_drift(site, node):
    for section in ("amdgpu", "kfd", "pci", "rocm", "drivers"):
        document = json.loads(site.run("probe", "--root", site.root(node)).out)
        del document["sections"][section]
        (site.folder / "old.json").write_text(json.dumps(document))
        assert site.ingest("old.json") == []
        assert site.observe(node) == []


def test_many_late_captures_cost_one_replay(site, node, monkeypatch):
    replays, replay = [], derivation.replay
    monkeypatch.setattr(derivation, "replay", lambda *arguments: replays.append(replay(*arguments)))
    for day in range(3):
        node.kernel = f"5.{day}"
        document = json.loads(site.run("probe", "--root", site.root(node)).out) | {
            "taken_at": 1.7e9 + day * 86400
        }
        (site.folder / f"{day}.json").write_text(json.dumps(document))
    site.run("ingest", "0.json", "1.json", "2.json")
    assert len(replays) == 1
    assert [change["old"] for change in site.json("export", "changes")] == ["5.0", "5.1", "5.2"]
