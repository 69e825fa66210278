"""A fabric from night to night: its history, its mail, and the archive's upkeep."""

import pytest

from tests.lab import archives, fabric
from tests.lab.fabric import findings, ingest
from tests.lab.ward import Ward


class CabledWard(Ward):
    """Eight hosts in two racks, whose fabric is walked each night."""

    subnet = None

    def __init__(self, site):
        super().__init__(site, 8)
        self.subnet = fabric.on_rails(self.fleet)
        walk = self.subnet.text()
        site.reuse_step(("first walk", walk), lambda: ingest(site, walk, 1, "--fabric", "compute"))

    def next(self, down=(), without=()):
        super().next(down)
        if self.subnet:
            ingest(self.site, self.subnet.text(without), self.site.nights)

    def set_first_leaf(self, is_up):
        for machine in self.fleet[:4]:
            machine.nics[0].up = is_up


@pytest.fixture
def ward(site):
    return CabledWard(site)


@pytest.mark.both_engines
def test_a_dead_leaf_is_one_entry_and_its_hosts_are_on_the_drain_list(site, ward):
    ward.set_first_leaf(False)
    assert ward.next_mail(without=["leaf-0-0"]) == [
        "leaf-0-0: critical: switch-missing: gone (a leaf of n[1-4])"
    ]
    assert site.run("audit", "--severity", "critical", "--format", "nodeset").out == "n[1-4]\n"
    (finding,) = ward.audit("n2")["findings"]
    assert (finding["rule"], finding["switch"], finding["switch_port"]) == ("port-down", "leaf-0-0", "2")
    assert "port-down" not in site.run("audit").out
    assert ward.next_mail(without=["leaf-0-0"]) == []

    ward.set_first_leaf(True)
    assert ward.next_mail() == ["leaf-0-0: cleared: switch-missing (a leaf of n[1-4]), after 2 days"]
    (past,) = ward.audit("--since", "2025-01-01")["fabric"]
    assert (past["opened_at"][:10], past["cleared_at"][:10]) == ("2025-03-02", "2025-03-04")
    assert findings(site, "--at", "2025-03-03") == [("switch-missing", "leaf-0-0")]


def test_a_leaf_whose_hosts_ports_are_up_is_unknown(site, ward):
    assert ward.next_mail(without=["leaf-0-0"]) == []
    assert site.run("audit").status == 0
    assert any("leaf-0-0" in note for note in ward.audit()["notes"])


def test_hosts_that_do_not_answer_do_not_speak_for_their_leaf(site, ward):
    ward.next(down=fabric.names(4), without=["leaf-0-0"])
    assert findings(site) == [("switch-missing", "leaf-0-0")]


def test_one_port_that_is_down_names_its_switch(ward):
    ward["n3"].nics[1].up = False
    (line,) = ward.next_mail(without=["n3 mlx5_1"])
    assert line.startswith("n3: critical: port-down")
    assert "on leaf-1-0 port 3" in line


def test_a_moved_cable_and_a_replaced_switch_are_drift(site, ward):
    ward.subnet.plug(("leaf-0-1", 9), ("n1 mlx5_0", 1))
    old_guid = ward.subnet.guid("leaf-1-1")
    ward.subnet.replace_switch("leaf-1-1")
    assert ward.next_mail() == [
        f"leaf-1-1: switch replaced: {old_guid} -> {ward.subnet.guid('leaf-1-1')}",
        "n1: port.switch leaf-0-0 -> leaf-0-1 (0000:11:00.0)",
    ]
    assert [(row["host"], row["field"]) for row in site.json("drift")["changes"]] == [
        ("leaf-1-1", "switch"),
        ("n1", "port.switch"),
    ]
    assert site.json("status")["changes"] == site.json("drift")["changes"]
    assert [row["new"] for row in site.json("history", "n1")["changes"]] == ["leaf-0-1"]
    assert "leaf-0-0" in site.run("diff", "n1@2025-03-01", "n1").out
    assert ward.next_mail() == []


def test_each_view_has_a_ports_switch(site, ward):
    ports = site.json("export", "ports", "n6")
    assert [(port["switch"], port["switch_port"]) for port in ports] == [("leaf-0-1", "2"), ("leaf-1-1", "2")]
    assert "on leaf-0-1 port 2" in site.run("topo", "n6").out
    assert "leaf-0-1" in site.run("show", "n6", "--all").out
    assert site.run("diff", "n1", "n6").status == 0
    assert "rail 0000:11:00.0  2 leaves  8 hosts" in site.run("topo").out


def test_an_acknowledged_leaf_is_quiet_until_it_gets_worse(site, ward):
    ward.subnet.unplug(("leaf-0-0", 31))
    ward.next_mail()
    ward.ack("leaf-0-0")
    ward.subnet.descriptions["leaf-0-0"] = "MF0;renamed:MQM8700/U1"
    assert ward.next_mail() == []
    assert (site.run("audit").status, len(ward.audit()["acknowledged_fabric"])) == (0, 1)
    ward.subnet.unplug(("leaf-0-0", 32))
    assert ward.next_mail()[0].startswith("renamed: warning: missing-uplinks: 2 uplinks, was 4")


def test_a_leaf_that_was_taken_out_on_purpose(site, ward):
    ward.next(down=fabric.names(4), without=["leaf-0-0"])
    ward.ack("leaf-0-0", "--intended")
    ward.next(down=fabric.names(4), without=["leaf-0-0"])
    assert findings(site) == []


def test_crossed_rails_do_not_clear_while_their_host_is_off(site, ward):
    ward.subnet.swap(("n2 mlx5_0", 1), ("n2 mlx5_1", 1))
    assert "crossed-rails" in ward.next_mail()[0]
    assert ward.next_mail(down=["n2"], without=["n2 mlx5_0", "n2 mlx5_1"]) == [
        "n2: connection refused on port 22"
    ]
    assert ward.next_mail() == ["n2: back again"]
    ward.subnet.swap(("n2 mlx5_0", 1), ("n2 mlx5_1", 1))
    assert "cleared: crossed-rails" in ward.next_mail()[0]


def history(site):
    changes = site.json("drift", "--since", "2025-01-01")["changes"]
    return changes, site.json("export", "cables"), site.json("export", "switches"), findings(site)


def three_walks():
    subnet = fabric.on_rails(fabric.names(8))
    yield subnet.text()
    subnet.unplug(("leaf-0-0", 31))
    yield subnet.text()
    subnet.replace_switch("spine2")
    yield subnet.text()


@pytest.mark.both_engines
def test_the_order_of_arrival_a_replay_and_a_merge_change_nothing(site):
    walks = list(enumerate(three_walks(), 1))
    for number, text in walks:
        ingest(site, text, number, "--fabric", "compute")
    in_order = history(site)
    assert [row["kind"] for row in in_order[0]] == ["removed", "replaced"]

    site.start_afresh()
    other = site.new_archive("other.db")
    for number, text in reversed(walks):
        ingest(site, text, number, "--fabric", "compute", "--db", other)
    for command in (["merge", other], ["merge", other], ["upgrade", "--replay"], ["check"]):
        assert site.run("db", *command).status == 0
        assert history(site) == in_order
    assert site.sql("SELECT count(*) FROM walks") == [(3,)]


@pytest.mark.both_engines
def test_a_forgotten_walk_leaves_nothing(site):
    first, second, _ = three_walks()
    ingest(site, first, 1)
    before = history(site)
    ingest(site, second, 2)
    assert site.run("db", "forget", "scan:2", "--yes").status == 0
    assert history(site) == before
    assert findings(site, "--since", "2025-01-01") == []
    assert site.sql("SELECT count(*) FROM sections") == [(1,)]


def test_fabrics_are_known_by_their_switches_and_can_be_named_later(site):
    compute, storage = fabric.on_rails(fabric.names(4)), fabric.on_rails(fabric.names(4))
    storage.guids = {name: guid + (1 << 32) for name, guid in storage.guids.items()}
    assert ingest(site, compute.text(), 1)["fabrics"][0]["fabric"] == compute.guid("spine1")
    ingest(site, storage.text(), 1, "--fabric", "storage")
    ingest(site, compute.text(), 2, "--fabric", "compute")
    assert [row["name"] for row in site.json("topo")["fabrics"]] == ["compute", "storage"]
    result = site.run("ingest", "walk.txt", "--fabric", "storage")
    assert (result.status, 'the fabric "compute"' in result.err) == (2, True)


def test_another_subnet_is_never_taken_for_a_known_fabric(site):
    ours, theirs = fabric.on_rails(fabric.names(4)), fabric.on_rails(fabric.names(4))
    theirs.guids = {name: guid + (1 << 32) for name, guid in theirs.guids.items()}
    ingest(site, ours.text(), 1, "--fabric", "compute")
    ingest(site, theirs.text(), 2, "--fabric", "compute", "--db", "other.db")
    result = site.run("ingest", "walk.txt", "--fabric", "compute")
    assert (result.status, "none of the switches" in result.err) == (2, True)
    assert site.run("db", "merge", "other.db").status == 0
    assert [row["name"] for row in site.json("topo")["fabrics"]] == [theirs.guid("spine1"), "compute"]


def test_an_unchanged_walk_adds_one_row(site):
    text = fabric.on_rails(fabric.names(4)).text()
    counts = "SELECT (SELECT count(*) FROM sections), (SELECT count(*) FROM cables), count(*) FROM walks"
    ingest(site, text, 1)
    ingest(site, text.replace("Sat Mar  1", "Sun Mar  2"), 2)
    assert site.sql(counts) == [(1, 16, 2)]


def test_bad_input_is_refused_and_creates_no_archive(site):
    (site.folder / "cut.txt").write_text(fabric.on_rails(fabric.names(4)).text()[:2000])
    site.run("ingest", "cut.txt").assert_refused("cut.txt", "cut off")
    site.run("ingest", "cut.txt", "--host", "n1").assert_refused("--fabric")
    site.run("ingest", "cut.txt", "--fabric", "a b").assert_refused("not a valid fabric name")
    assert not site.db.exists()


def test_a_merge_keeps_the_walks_that_are_not_damaged(site):
    for number, text in enumerate(three_walks(), 1):
        ingest(site, text, number, "--fabric", "compute", "--db", "other.db")
    archives.sql(site.folder / "other.db", "UPDATE sections SET body = x'00' WHERE id = 3")
    result = site.run("db", "merge", "other.db")
    assert "fabric:compute" in result.err
    assert findings(site) == [("missing-uplinks", "leaf-0-0")]


def test_a_switch_with_a_new_name_is_no_difference_of_its_hosts(site, ward):
    ward.subnet.descriptions["leaf-0-0"] = "MF0;renamed:MQM8700/U1"
    assert ward.next_mail() == []
    assert "port.switch" not in site.run("diff", "n1@2025-03-01", "n1").out
