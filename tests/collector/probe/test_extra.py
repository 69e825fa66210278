"""A site's own facts."""

import os
from pathlib import Path

import pytest

from collector.inventory.load import load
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
        ("extra: {a b: {file: /a}}", "not a valid field name"),
        ("extra: {a: {comand: b}}", 'did you mean "command"'),
        ("defaults: {sudo: maybe}", "true or false"),
    ],
)
def test_mistakes(site, entry, words):
    (site.folder / "inventory.yaml").write_text(f"hosts: [a]\n{entry}\n")
    site.run("scan").assert_refused("inventory.yaml:2", words)
