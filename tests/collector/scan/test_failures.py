"""Whatever a host does, the scan ends, says why, and keeps the rest."""

import pytest

from tests.lab import bad_night, machines


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["ssh", "openssh"])
def test_each_fault_has_its_own_reason_and_costs_the_others_nothing(site, sshd, transport):
    root = str(site.root(machines.mi300x("node")))
    with bad_night.faults(sshd) as faults:
        hosts = [
            {"name": f"{reason}[1-2]", **settings, "timeout": 6 if reason in bad_night.SLOW else 60}
            for reason, settings in faults.items()
        ]
        settings = sshd.settings() | {"root": root, "transport": transport}
        site.inventory(settings=settings, hosts=["good[1-4]", *hosts])
        result = site.run("scan")
    expected = {f"{reason}{number}": reason for reason in faults for number in (1, 2)}
    expected |= {f"good{number}": "ok" for number in (1, 2, 3, 4)}
    if transport == "openssh":  # ssh does not say how far it has come.
        expected |= {f"{reason}{number}": "timeout" for reason in bad_night.SLOW[:3] for number in (1, 2)}
    assert {row["host"]: row["status"] for row in site.json("hosts")} == expected
    assert result.status == 3
    for reason in faults:
        assert result.err.count(f"{reason}[1-2]") == 1 + (reason == "changed_key")  # Its cure names them.
    assert "pam_access or pam_listfile" in result.err
    assert len(site.json("export", "gpus")) == 4 * 8
    assert site.run("db", "check").status == 0
