import subprocess
import sys


def test_the_simulated_fleet_has_its_story(site, monkeypatch):
    subprocess.run([sys.executable, "-m", "tests.lab"], check=True)
    monkeypatch.setenv("INV_INVENTORY", "lab-fleet/inventory.yaml")
    assert [row["labels"] for row in site.json("hosts")] == ["simulated=yes"] * 32
    assert len(site.run("drift", "--since", "30d").out.splitlines()) == 8
    assert {change["field"] for change in site.json("diff", "gpu016", "gpu017")["changes"]} == {
        "gpu",
        "gpu.vbios",
    }
    assert site.json("scan", "gpu017", "@login")["changes"] == []
    assert {each["host"] for each in site.json("audit")["findings"]} >= {"gpu009", "gpu017", "nv03"}
