import pytest

from collector import hostsets


@pytest.mark.parametrize(
    ("names", "folded"),
    [
        (["gpu017", "gpu001", "gpu002", "login"], "gpu[001-002,017],login"),
        (["r1n1", "r1n2", "r2n1", "r2n2"], "r[1-2]n[1-2]"),
        ([f"r{rack}n{node}-ib" for rack in (9, 10) for node in range(200)], "r9n[0-199]-ib,r10n[0-199]-ib"),
    ],
)
def test_folding_and_expanding(names, folded):
    assert hostsets.fold(names) == folded
    assert sorted(hostsets.expand(folded)) == sorted(names)


def test_a_groups_members_that_were_never_scanned_are_passed_over():
    assert hostsets.select(["@g!n2", "m"], {"m", "n2", "n9", "n10"}, {"g": ["n1", "n2", "n9", "n10"]}) == [
        "m",
        "n9",
        "n10",
    ]


def test_a_long_list_folds_to_the_same_hosts():
    names = [f"gpu{n:03d}" for n in range(990, 1300)] + [
        "gpu",
        "gpu7",
        "gpu07",
        "r1n2-ib",
        "r1n3-ib",
        "r2n3-ib",
        "42",
    ]
    folded = hostsets.fold(names)
    assert sorted(hostsets.expand(folded)) == sorted(names)
    assert folded == "42,gpu,gpu[7,07,990-1299],r1n[2-3]-ib,r2n3-ib"
