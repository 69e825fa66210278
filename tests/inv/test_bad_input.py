import pytest


def test_bad_input(site, mixed_fleet):
    before = site.db.read_bytes()
    for arguments, complaint in [
        (["show", "gpu1"], 'unknown host "gpu1" (did you mean "gpu10"?)'),
        (["diff", "gpu9", "logn"], 'did you mean "login"'),
        (["diff", "@group", "gpu9"], "unknown group"),
        (["diff", "gpu9", "@group"], "unknown group"),
        (["diff", "gpu9@2020-01-01", "gpu9"], "first seen on 2025-0"),
        (["show", "gpu9@"], "bad time"),
        (["drift", "gpu[9-12]"], "unknown hosts gpu[11-12]"),
        (["drift", "--field", "gpu.vbois"], 'did you mean "gpu.vbios"'),
        (["drift", "--field", "gpus.*"], "unknown field"),
        (["drift", "--since", "2026-13-45"], 'bad time "2026-13-45"'),
        (["drift", "--since", "01/02/2026"], "bad time"),
        (["drift", "--since", "99999999999d"], "bad time"),
        (["drift", "--since", "1d", "--until", "7d"], "is after"),
        (["drift", "--since", "scan:99"], "no scan:99"),
        (["drift", "--field", "gpu.sclk_mhz"], "keeps no history of it"),
        (["count", "gpu.*"], "wildcards cannot be used here"),
        (["count", "vbios"], 'did you mean "gpu.vbios"'),
        (["count", "gpu.firmware.mecc"], 'did you mean "gpu.firmware.mec"'),
        (["drift", "--field", "gpu.firmware.mecc"], 'did you mean "gpu.firmware.mec"'),
        (["count", "gpu.vbios", "gpu.modl"], 'did you mean "gpu.model"'),
        (["count", "gpu.vbios", "gpu11"], 'unknown host "gpu11"'),
        (["count", "gpu9"], "name a field too"),
        (["count", "gpu.vbios", "--where", "vendor=amd"], 'did you mean "gpu.vendor"'),
        (["count", "label.rack"], "labels come from the inventory"),
        (["show", "gpu9", "vbios"], 'did you mean "gpu.vbios"'),
        (["show", "gpu9", "gpu10"], "inv diff gpu9 gpu10"),
        (["history", "gpu1"], 'unknown host or part "gpu1" (did you mean "gpu10"?)'),
        (["history", "@group"], "unknown group"),
        (["drift", "--since", "last"], "bad time"),
        (["drift", "--since", "3M"], "bad time"),
        (["export", "gpu"], 'did you mean "gpus"'),
        (["export", "gpus", "--format", "xml"], "xml"),
        (["ingest", "roots/login", "--at", "soon"], "bad time"),
        (["diff", "gpu9"], "Missing argument"),
        (["scan", "--quite"], "--quiet"),
    ]:
        site.run(*arguments).assert_refused(complaint)
    assert site.db.read_bytes() == before


@pytest.mark.parametrize("command", [["audit", "far"], ["diff", "far", "gpu10"], ["history", "far"]])
def test_an_unknown_host_names_the_archive_that_was_searched(site, mixed_fleet, command):
    site.run(*command).assert_refused("unknown host", "inv looked in the archive inventory.db")
