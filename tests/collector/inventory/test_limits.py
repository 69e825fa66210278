"""Input past a limit is refused in one line. Where reaching a limit would be slow, the test lowers it."""

import pytest
import yaml

from collector import hostsets
from collector.errors import HostError, Reason
from collector.inventory import document
from collector.inventory.load import load
from collector.scan.ssh import Ssh

HOSTS = "over 200,000 hosts"
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
ALIASES_IN_DEPTH = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60))
MERGES = "hosts:\n- &a0 {name: a}\n" + "".join(f"- &a{n + 1} {{<<: *a{n}}}\n" for n in range(11))
GROUPS = "[g0]\na\n" + "".join(f"[g{n + 1}:children]\ng{n}\n" for n in range(101))
EXTRAS = "hosts: [a]\nextra:\n" + "".join(f"  e{n}: {{file: /e}}\n" for n in range(101))


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(*_):
        raise HostError(Reason.REFUSED, "a limit let this host through")

    monkeypatch.setattr(Ssh, "run", refuse)


def scan(site, text):
    (site.folder / "hosts").write_text(text)
    result = site.run("scan", "-i", "hosts")
    assert not site.db.exists()
    return result


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("n[1-200001]", HOSTS),
        ("r[1-500]n[1-500]", HOSTS),
        (f"n[{10**25}-{10**25 + 300_000}]", HOSTS),
        ("n[1-300_000]", "bad host range"),
        ("n[-300000--1]", "bad host range"),
        ("[g]\nn[1:200001]", HOSTS),
        (f"[g]\nn[1:{10**25}]", HOSTS),
        ("[g]\n[a:z][a:z][a:z][a:z]x", HOSTS),
        ("all:\n  hosts:\n    r[1:500]n[1:500]:", HOSTS),
        ("NodeName=n[1-200001]", HOSTS),
        ("NodeName=a NodeAddr=n[1-200001]", HOSTS),
        ("NodeName=a\nPartitionName=p Nodes=n[1-200001]", HOSTS),
        ("[g]\nn" + "[1:1]" * 2000, "over 20 ranges"),
        ("NodeName=n" + "[1]x" * 2000, "over 20 ranges"),
        ("n" * 254, "not a valid host name"),
        ("hosts: " + "[" * 51 + "]" * 51, "over 50 levels"),
        ("hosts: &a [*a]", "over 50 levels"),
        (ALIASES_IN_DEPTH, "over 50 levels"),
        (ALIASES, "over 2,000,000 values"),
        (MERGES, "merges (<<) are nested too deeply"),
        (GROUPS, "nest over 100 deep"),
        ("NodeName=a\nInclude hosts", "nest over 10 deep"),
        (EXTRAS, "over 100 entries"),
    ],
    ids=lambda value: value[:30],
)
def test_an_inventory(site, text, complaint):
    scan(site, text).assert_refused(complaint)


def test_the_size_of_an_inventory(site):
    scan(site, "#" * (document.MAX_FILE_BYTES + 1)).assert_refused("over 16 MiB")


def test_too_many_values_are_refused_before_any_is_built(site, monkeypatch):
    monkeypatch.setattr(document, "MAX_NODES", 10)
    monkeypatch.delattr(yaml, "compose")
    scan(site, "hosts:\n" + "- a\n" * 20).assert_refused("hosts:9: this file expands to over 10 values")


def test_the_files_that_a_slurm_conf_includes(site):
    (site.folder / "empty").touch()
    scan(site, "NodeName=a\n" + "Include empty\n" * 1001).assert_refused("hosts:1002: ", "over 1,000")


def test_a_range_on_the_command_line(site):
    site.run("scan", "n[1-9999999999]").assert_refused(HOSTS)


@pytest.mark.parametrize(
    "template",
    [
        "a[1-5]\nb[1-{}]",
        "[g]\na[1:5]\nb[1:{}]",
        "NodeName=a[1-5]\nNodeName=b[1-{}]",
        "hosts:\n- a[1-5]\n- b[1-{}]",
    ],
)
def test_ranges_count_together(site, monkeypatch, template):
    monkeypatch.setattr(hostsets, "MAX_HOSTS", 10)
    scan(site, template.format(6)).assert_refused("the list has over 10 hosts")
    (site.folder / "hosts").write_text(template.format(5))
    assert len(load(site.folder / "hosts").targets) == 10
