import itertools
import subprocess

import pytest

from collector.schema import version_order


@pytest.mark.parametrize(
    "rising",
    [
        "5.13.20.22.10 6.3.6 6.8.5 6.10 6.10.5 6.12.12",
        "418.43 470.256.02 535.54.03 535.183.01 550.90.07 550.127.05 580.178.04",
        "4.18.0-513.5.1.el8_9.x86_64 4.18.0-513.24.1.el8_9.x86_64"
        " 5.15.0-91-generic 5.15.0-119-generic 6.11.0-rc7 6.11.0",
        "5.7.1-98 6.0.2-115 6.2.0-66 6.2.0-139 6.10.0-1",
        "96.00.74.00.0D 96.00.99.00.0d 96.00.A8.00.01 96.00.DA.00.0C 96.00.DA.00.10",
        "113-M3000100-99 113-M3000100-102 113-M3000100-103",
        "0x0000009f 0x000000a0 0x000000b1",
        "1.0~rc1 1.0 1.0a",
    ],
)
def test_versions_are_ordered(rising):
    for older, newer in itertools.combinations(rising.split(), 2):
        assert version_order.compare(older, newer) < 0 < version_order.compare(newer, older), (older, newer)


def test_kernels_are_ordered_as_by_rpm(program):
    builds = (
        "513.24.1.el8_9 553.el8_10 553.0.1.el8_10 553.5.1.el8_10 553.16.1.el8_10 553.16.1.el8_10.1 1160.el7"
    )
    pairs = list(itertools.product(builds.split(), repeat=2))
    macros = " ".join(f'%{{lua: print(rpm.vercmp("{a}", "{b}"))}}' for a, b in pairs)
    by_rpm = subprocess.run([program("rpm"), "--eval", macros], capture_output=True, text=True).stdout.split()
    assert [version_order.compare(f"4.18.0-{a}", f"4.18.0-{b}") for a, b in pairs] == list(map(int, by_rpm))
