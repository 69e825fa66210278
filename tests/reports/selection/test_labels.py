"""Labels as fields."""

import pytest

from collector.inventory.load import load
from tests.lab import machines
from tests.site import night, nodeset

pytestmark = pytest.mark.both_engines


@pytest.fixture
def racks(site):
    """n1 moves from r1 to r2 on night 3. n3 has no rack, and n4 has never answered."""
    fleet = [machines.cpu_only(f"n{number}") for number in range(1, 5)]
    for first in ("r1", "r1", "r2"):
        hosts = [
            {"name": "n1", "labels": {"rack": first, "status": "leased", "kernel": "own"}},
            {"name": "n2", "labels": {"rack": "r1", "example.com/zone": "a"}},
            "n3",
            {"name": "n4", "labels": {"rack": "r2"}},
        ]
        site.inventory(hosts=hosts)
        site.stored_fleet = load(site.folder / "inventory.yaml").fleet
        site.night_of(fleet, down={"n4"})
    return hosts


def test_conditions_and_counts(site, racks):
    assert nodeset(site, "rack=r2") == nodeset(site, "label.rack=R2") == "n[1,4]\n"
    assert nodeset(site, "rack=r2", "host.kernel=*") == "n1\n"
    assert nodeset(site, "rack!=r2") == "n[2-3]\n"
    assert nodeset(site, "rack=none") == "n3\n"
    assert nodeset(site, "example.com/zone=a") == "n2\n"
    assert nodeset(site, "rack=r1", more=["--at", night(2)]) == "n[1-2]\n"
    assert [(row["label.rack"], row["hosts"]) for row in site.json("count", "rack")] == [
        *(("r2", "n[1,4]"), ("r1", "n2"), (None, "n3"))
    ]
    assert [row["hosts"] for row in site.json("count", "rack", "nic.firmware", "--where", "rack=r1")] == [
        "n2"
    ]
    site.run("hosts", "--where", "label.rak=r1").assert_refused('did you mean "label.rack"')
    site.run("count", "rak").assert_refused('did you mean "rack"')


def test_a_column_keeps_its_name(site, racks):
    assert nodeset(site, "status=ok") == "n[1-3]\n"
    assert nodeset(site, "label.status=leased") == "n1\n"
    rows = site.json("export", "hosts", "--where", "kernel=5.*", "--columns", "kernel,label.kernel,rack")
    assert [(row["kernel"][:2], row["label.kernel"], row["rack"]) for row in rows] == [
        *(("5.", "own", "r2"), ("5.", None, "r1"), ("5.", None, None))
    ]
    assert {row["host"] for row in site.json("export", "nics", "--where", "rack=r1")} == {"n2"}
    site.run("export", "nics", "--columns", "label.rak").assert_refused("unknown column")


def test_labels_over_time(site, racks):
    assert site.run("drift", "--since", night(1)).status == 0
    moved = site.json("drift", "--since", night(1), "--field", "rack")["changes"]
    assert [(e["host"], e["field"], e["old"], e["new"], e["last_seen_old"]) for e in moved] == [
        ("n1", "label.rack", "r1", "r2", night(2))
    ]
    assert site.json("history", "n1", "--field", "label.*")["changes"] == moved
    found = site.json("hosts", "--where", "rack=r1", "--since", night(1))
    assert [[(e["from"], e["to"]) for e in row["intervals"]] for row in found] == [
        [(night(1), night(3))],
        [(night(1), None)],
    ]


def test_show_and_fields(site, racks):
    assert site.run("show", "n1", "rack").out.split() == ["label.rack", "r2"]
    assert site.json("show", f"n1@{night(1)}")["labels"]["rack"] == "r1"
    assert [row["field"] for row in site.json("fields", "rack")] == ["label.rack"]
    assert len(site.json("fields", "label.*")) == 4
    site.run("explain", "n1", "rack").assert_refused("comes from the inventory")


def test_expectations_waivers_and_rollouts(site, racks):
    site.inventory(
        hosts=racks,
        groups={"all": {"hosts": ["n[1-3]"], "expect": {"rack": "r2"}}},
        waive=[{"hosts": "n2", "field": "rack", "reason": "moves next week"}],
    )
    found = site.json("audit", "--by", "label.rack", "-i", "inventory.yaml")
    assert [(e["host"], e["field"]) for e in found["findings"]] == [("n3", "label.rack")]
    assert [each["host"] for each in found["waived"]] == ["n2"]
    site.inventory(hosts=racks, rollouts=[{"name": "move", "hosts": "n[1-2]", "set": {"rack": "r2"}}])
    (rollout,) = site.json("rollout", "-i", "inventory.yaml")["rollouts"]
    assert (rollout["done"], rollout["behind"]) == (["n1"], ["n2"])
