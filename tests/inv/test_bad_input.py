def test_bad_input(site, mixed_fleet):
    before = site.db.read_bytes()
    for arguments, complaint in [
        (["show", "gpu1"], 'unknown host "gpu1" (did you mean "gpu10"?)'),
        (["diff", "gpu9", "logn"], 'did you mean "login"'),
        (["diff", "@group", "gpu9"], "name one host"),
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
        (["drift", "--field", "gpu.sclk_mhz"], "never drifts"),
        (["count", "gpu.*"], "no globs"),
        (["count", "vbios"], 'did you mean "gpu.vbios"'),
        (["count", "gpu.firmware.mecc"], 'did you mean "gpu.firmware.mec"'),
        (["drift", "--field", "gpu.firmware.mecc"], 'did you mean "gpu.firmware.mec"'),
        (["count", "gpu.vbios", "pci.driver"], "cannot be counted together"),
        (["export", "gpu"], 'did you mean "gpus"'),
        (["export", "gpus", "--format", "xml"], "xml"),
        (["ingest", "roots/login", "--at", "soon"], "bad time"),
        (["diff", "gpu9"], "Missing argument"),
        (["scan", "--quite"], "--quiet"),
    ]:
        site.run(*arguments).assert_refused(complaint)
    assert site.db.read_bytes() == before
