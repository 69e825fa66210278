"""Parse the output of ibnetdiscover, and work out what one walk changes."""

import lzma
import re

import pytest

from collector.errors import InputError
from collector.fabric import layout, walk
from tests.lab import fabric

NO_ANSWER = "src/query_smp.c:199; umad (DR path slid 0; dlid 0; 0,1,31,5 Attr 0x11:0) bad status 110; Connection timed out\n"  # noqa: E501


@pytest.fixture
def subnet():
    return fabric.on_rails(fabric.names(8))


def step(known, text):
    return layout.advance(known, walk.parse(text))


def first(subnet):
    return step(layout.Layout(), subnet.text()).layout


@pytest.mark.parametrize(
    ("name", "switches", "to_adapters", "between_switches"),
    [
        ("gb200-4-rails.txt.xz", 40, 542, 532),
        ("selene-8-rails.txt.xz", 666, 3675, 8511),
        ("lab-loopbacks.txt", 2, 12, 3),
        ("mixed-speeds.ports.txt.xz", 9, 125, 76),
    ],
)
def test_the_counts_of_real_walks(corpus, name, switches, to_adapters, between_switches):
    data = (corpus / "fabric/ibnetdiscover" / name).read_bytes()
    known = step(layout.Layout(), (lzma.decompress(data) if name.endswith(".xz") else data).decode()).layout
    adapter_count = sum(cable.adapter is not None for cable in known.cables)
    assert (len(known.switches), adapter_count) == (switches, to_adapters)
    assert len(known.cables) - adapter_count == between_switches


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: text.expandtabs(),
        lambda text: text.replace("\t", ""),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"Last login: today\n[root@n1 ~]# ibnetdiscover\n{text}[root@n1 ~]# ",
        lambda text: re.sub("(?m)^", "    ", text),
    ],
)
def test_a_copy_from_a_terminal_is_the_same_walk(subnet, paste):
    assert walk.parse(paste(subnet.text())) == walk.parse(subnet.text())


def test_a_walk_that_is_cut_off_anywhere_is_refused(subnet):
    text = subnet.text()
    for length in range(0, len(text) - 1, 7):
        with pytest.raises(InputError, match=r"cut off|no switch"):
            walk.parse(text[:length])


def test_new_lids_and_descriptions_are_no_change(subnet):
    known = first(subnet)
    subnet.first_lid = 500
    subnet.descriptions |= {"leaf-0-0": "MF0;renamed:MQM8700/U1", "n1 mlx5_0": "localhost HCA-1"}
    assert step(known, subnet.text()).changes == []


def test_a_replaced_switch_is_one_change_and_keeps_its_past(subnet):
    known, old = first(subnet), subnet.guid("leaf-0-0")
    subnet.replace_switch("leaf-0-0")
    new = subnet.guid("leaf-0-0")
    after, changes, _ = step(known, subnet.text())
    assert [(change.subject, change.kind, change.old, change.new) for change in changes] == [
        ("switch", "replaced", old, new)
    ]
    assert old not in after.switches
    assert after.switches[new].most_uplinks == 4


def test_a_moved_uplink_is_one_change(subnet):
    known = first(subnet)
    subnet.plug(("leaf-0-0", 31), ("spine2", 39))
    (change,) = step(known, subnet.text()).changes
    assert (change.kind, change.guid, change.port) == ("moved", subnet.guid("leaf-0-0"), 31)
    assert (change.old, change.new, change.new_port) == (subnet.guid("spine1"), subnet.guid("spine2"), 39)


def test_a_partial_walk_makes_nothing_disappear(subnet):
    known = first(subnet)
    assert step(known, NO_ANSWER + subnet.text(without=["leaf-0-0"])) == (known, [], True)


def test_a_walk_from_an_island_makes_nothing_disappear(subnet):
    known = first(subnet)
    assert step(known, subnet.text(without=set(subnet.switches) - {"leaf-0-0"})) == (known, [], True)


def test_a_host_that_is_off_keeps_its_cables_as_missing(subnet):
    after, changes, _ = step(first(subnet), subnet.text(without=["n1 mlx5_0", "n1 mlx5_1"]))
    assert changes == []
    assert [cable.adapter for cable in after.cables if cable.is_missing] == ["n1 mlx5_0", "n1 mlx5_1"]


@pytest.mark.parametrize(
    "description",
    ["n1 bad status 110", "# Topology file: generated on x", "# Initiated from node 1", "n1\fmlx5_0"],
)
def test_a_description_is_never_taken_for_the_programs_own_words(subnet, description):
    expected = walk.parse(subnet.text()).links
    subnet.descriptions["n1 mlx5_0"] = description
    stored = walk.parse(walk.WalkResult.of_text(None, None, subnet.text()).text)
    assert (stored.links, stored.is_partial) == (expected, False)
    assert not stored.nodes[subnet.guid("n1 mlx5_0")].is_switch


def test_two_walks_in_one_file_are_refused(subnet):
    text = "# Initiated from node b83fd20300000040 port b83fd20300000041\n" + subnet.text()
    assert walk.parse(text).links
    with pytest.raises(InputError, match="2 outputs of ibnetdiscover"):
        walk.parse(text + text)


def test_the_router_inside_a_spine_does_not_make_it_a_leaf(subnet):
    expected = first(subnet)
    subnet.add_adapter("MF0;spine1:Q3400_RA/U1/RT")
    subnet.plug(("spine1", 149), ("MF0;spine1:Q3400_RA/U1/RT", 1), "1xXDR")
    assert first(subnet) == expected


def test_a_new_adapter_on_another_port_ends_the_cable_of_the_old_one(subnet):
    known = first(subnet)
    subnet.add_adapter("n1 mlx5_0")
    subnet.plug(("leaf-1-0", 20), ("n1 mlx5_0", 1))
    cables = step(known, subnet.text()).layout.cables
    assert [cable.a_port for cable in cables if cable.adapter == "n1 mlx5_0"] == [20]


def test_a_switch_keeps_its_model_under_a_plain_name(subnet):
    known = first(subnet)
    subnet.descriptions["leaf-0-0"] = "rack 1, top"
    assert step(known, subnet.text()).layout.switches[subnet.guid("leaf-0-0")].model == "MQM8700"


def test_a_walk_without_device_ids_changes_no_row(subnet):
    known = first(subnet)
    assert step(known, re.sub("devid=.*", "", subnet.text())).layout == known
