"""DIMMs and slots from the whole table, on a host without the dmi_sysfs module."""

import shutil

import pytest

from tests.lab import machines

BIOS, END = b"\0\4\0\0Simulated\0\0", b"\x7f\4\0\0\0\0"


def with_table(site, machine, damage=lambda table: table):
    root = site.root(machine)
    dmi = root / "sys/firmware/dmi"
    structures = b"".join(file.read_bytes() for file in sorted(dmi.glob("entries/*/raw")))
    shutil.rmtree(dmi / "entries")
    (dmi / "tables").mkdir()
    (dmi / "tables/DMI").write_bytes(damage(BIOS + structures + END))
    return root


def test_the_table_says_what_the_entries_do(site):
    machine = machines.mi300x("node")
    site.observe(machine)
    before = site.json("export", "dimms"), site.json("export", "gpus")
    assert site.ingest(with_table(site, machine)) == []
    assert (site.json("export", "dimms"), site.json("export", "gpus")) == before
    machine.lose_dimm("DIMM_C1")
    (change,) = site.ingest(with_table(site, machine))
    assert (change["field"], change["kind"], change["component"]) == ("dimm", "removed", "DIMM_C1")


@pytest.mark.parametrize(
    "damage", [lambda table: table[:150], lambda table: b"\x11\1" + table, lambda _: b""]
)
def test_a_damaged_table_loses_no_dimm(site, damage):
    machine = machines.cpu_only("node")
    site.observe(machine)
    assert site.ingest(with_table(site, machine, damage)) == []
