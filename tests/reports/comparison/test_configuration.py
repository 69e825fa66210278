"""Working once for hosts that are alike must give what working for each gives."""

from dataclasses import replace

import pytest

from reports.comparison.configuration import Configurations
from tests.lab import faults, machines


@pytest.mark.slow
def test_a_diff_is_the_same_either_way(site, monkeypatch):
    fleet = [machines.mi300x(f"n{number}") for number in range(1, 17)]
    for host in fleet:
        del host.gpus[4:]
    for host in fleet[1:3]:
        faults.old_vbios(host)
        host.disks.append(replace(host.disks[0], serial=f"EXTRA{host.name}", bus=0x55))
    for host in fleet[3:5]:
        host.gpus[2].hive = 1
    for host in fleet[5:7]:
        host.memory_kib = host.memory_kib * 3 // 4
    fleet[8].gpus[0].serial = fleet[7].gpus[0].serial
    site.night_of(fleet)
    keys, of = [], Configurations.of
    monkeypatch.setattr(Configurations, "of", lambda *both: keys.append(of(*both)) or keys[-1])
    shared = site.json("diff", "n1", "n[2-16]")
    assert len(set(keys[:16])) < 8
    monkeypatch.setattr(Configurations, "of", lambda _, facts: id(facts))
    assert site.json("diff", "n1", "n[2-16]") == shared
