"""One sheet of every part."""

import copy
from collections import Counter

import pytest

from collector.inventory.model import Fleet
from tests.lab import bmc, machines
from tests.site import night


def two_gpus(name):
    machine = machines.mi300x(name)
    del machine.gpus[2:]
    return machine


def test_every_part_once_with_its_parent_and_labels(site):
    machine = two_gpus("n1")
    site.stored_fleet = Fleet(["n1"], labels={"n1": {"rack": "r1"}})
    site.night_of([machine])
    tree = bmc.server_tree(serial := f"SYS{machine.serial}", [gpu.serial for gpu in machine.gpus])
    site.run("ingest", tree.write(site.folder / "n1"), "--at", night(1))
    rows = site.json("export", "assets")
    assert list(rows[0])[:8] == [
        "host",
        "type",
        "component",
        "model",
        "part_number",
        "serial",
        "firmware",
        "first_seen",
    ]
    counts = {"chassis": 1, "board": 3, "gpu": 2, "nic": 2, "disk": 2, "dimm": 4, "psu": 4}
    assert Counter(row["type"] for row in rows) == counts
    assert len({row["id"] for row in rows}) == len(rows)
    assert (rows[0]["serial"], rows[0]["parent"]) == (serial, None)
    assert {(row["parent"], row["label.rack"], row["first_seen"]) for row in rows[1:]} == {
        (serial, "r1", night(1))
    }
    chosen = site.json(
        "export", "assets", "--where", "type=dimm", "--where", "rack=r1", "--columns", "slot,rack"
    )
    machine.gpus.pop()
    site.night_of([machine])
    gpus = site.json("export", "assets", "--where", "type=gpu")
    assert [row["component"] for row in gpus] == ["0000:05:00.0", "GPU1"]
    assert chosen == [{"slot": f"DIMM_{slot}1", "rack": "r1"} for slot in "ABCD"]


@pytest.mark.both_engines
def test_first_seen_follows_a_part(site):
    n1, n2 = fleet = [two_gpus("n1"), two_gpus("n2")]
    n1.as_root = False
    site.night_of(fleet)
    n1.as_root, moved = True, copy.copy(n1.gpus[0])
    n1.replace_gpu(0)
    site.night_of(fleet)
    n2.gpus[1].serial, n2.gpus[1].unique_id = moved.serial, moved.unique_id
    n1.upgrade_driver("6.10.5")
    site.night_of(fleet)

    def dates(kind, *more):
        return [row["first_seen"] for row in site.json("export", "assets", "--where", f"type={kind}", *more)]

    assert dates("gpu") == [night(2), night(1), night(1), night(1)]
    assert dates("gpu", "--at", night(1)) == [night(1)] * 4
    assert dates("chassis") == [night(1)] * 2
