import json

from tests.lab import machines


def test_the_stored_capture_comes_back(site):
    machine = machines.mi300x("node")
    original = site.run("probe", "--root", site.root(machine)).out
    (site.folder / "capture.json").write_text(original)
    site.run("ingest", "capture.json")
    assert site.json("export", "capture", "node") == json.loads(original)
    site.run("export", "capture").assert_refused("name one host")
    site.run("export", "gpus", "--redact").assert_refused("only a capture")
