"""Text fits a terminal, and no value is cut or broken."""

import sys

import pytest

from inv.render import layout
from reports import phrases

COMMANDS = [
    "diff gpu016 nv01",
    "diff gpu001 gpu[016-017]",
    "drift --since 30d",
    "history gpu004",
    "show gpu017",
    "show gpu017 --all",
    "topo gpu017",
    "hosts",
    "count gpu.model gpu.vbios gpu.driver_version host.kernel host.cpu_model --hosts gpu017",
]


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_a_terminal_gets_every_word_whole(command, site, lab_fleet, monkeypatch):
    site.copy_fleet(lab_fleet)
    piped = site.run(*command.split()).out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "1")
    for width in (80, 160):
        monkeypatch.setenv("COLUMNS", str(width))
        shown = site.run(*command.split()).out
        assert set(shown.split()) == set(piped.split()) != set()
        assert max(map(len, shown.splitlines())) <= width
        assert "\x1b" not in shown


def test_a_long_list_of_hosts_can_be_copied():
    hosts = f"gpu[{','.join(map(str, range(100, 200, 2)))}]"
    rows = [["version", "pending", "hosts"], ["6.8.5", "yes", hosts]]
    assert list(layout.table(rows, 80)) == ["version  pending  hosts", f"6.8.5    yes      {hosts}"]
    assert list(layout.lines([[hosts, "gpu.vbios", "A -> B"]], 80)) == [f"{hosts}  gpu.vbios", "    A -> B"]


def test_rounding_hides_no_difference():
    sizes = [2**30, 2**30 + 1, 2**31, 2**31, None]
    assert phrases.values("disk.size_bytes", sizes) == [
        *map(str, sizes[:2]),
        "2.00 GiB",
        "2.00 GiB",
        "unknown",
    ]
