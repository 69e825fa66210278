import shutil
import subprocess
import sys

from tests.lab import machines


def test_the_simulated_fleet_has_its_story(site, lab_fleet, monkeypatch):
    monkeypatch.setenv("INV_INVENTORY", str(lab_fleet / "inventory.yaml"))
    assert len(site.json("hosts")) == 32
    monkeypatch.setenv("INV_DB", str(shutil.copy(lab_fleet / "inventory.db", site.db)))
    assert site.json("hosts")[0]["labels"] == "rack=r1,simulated=yes"
    assert len(site.run("drift", "--since", "30d").out.splitlines()) == 9
    assert {change["field"] for change in site.json("diff", "gpu016", "gpu017")["changes"]} == {
        "gpu",
        "gpu.vbios",
    }
    assert site.json("scan", "gpu017", "@login")["changes"] == []
    assert {each["host"] for each in site.json("audit")["findings"]} >= {"gpu009", "gpu017", "nv03"}


def test_help_builds_nothing(site):
    done = subprocess.run([sys.executable, "-m", "tests.lab", "--help"], capture_output=True, text=True)
    assert done.stdout.startswith("usage: python -m tests.lab")
    assert not (site.folder / "--help").exists()


def test_no_two_parts_of_a_large_fleet_share_a_serial():
    serials = []
    for number in range(2500):
        machine = machines.mi300x(f"gpu{number:05d}")
        serials.append(machine.gpus[0].serial)
        machine.replace_gpu(0)
        parts = [machine, *machine.gpus, *machine.disks, *filter(None, machine.dimms.values())]
        serials += [part.serial for part in parts]
    assert len(set(serials)) == len(serials)
