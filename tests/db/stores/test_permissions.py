import os

import pytest

from tests.lab import machines
from tests.lab.maintenance import mode


@pytest.mark.parametrize(("umask", "expected"), [(0o022, 0o640), (0o077, 0o640), (0o002, 0o660)])
def test_a_new_archive_is_for_its_group_and_not_for_others(site, umask, expected):
    site.inventory(machines.cpu_only("node"))
    former = os.umask(umask)
    try:
        assert site.run("scan").status == 0
    finally:
        os.umask(former)
    assert [mode(file) for file in site.folder.glob("inventory.db*")] == [expected] * 2
    site.db.chmod(0o600)
    site.run("scan")
    assert mode(site.db) == 0o600


def test_an_archive_that_the_user_may_not_read(lab, unprivileged):
    lab.db.chmod(0)
    lab.spawn("hosts", prefix=unprivileged).assert_refused("may not read")
