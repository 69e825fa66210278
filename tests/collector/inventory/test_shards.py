from collections import Counter

import pytest

from collector.inventory.shards import Shard


def test_a_hosts_shard_goes_by_its_name_alone():
    shards = [Shard(number, 4) for number in (1, 2, 3, 4)]
    owners = [[shard.number for shard in shards if shard.has(f"gpu{n:04}")] for n in range(4000)]
    assert all(len(each) == 1 for each in owners)
    assert all(900 < count < 1100 for count in Counter(each[0] for each in owners).values())
    assert [each[0] for each in owners[:8]] == [2, 4, 1, 2, 2, 4, 3, 3]


@pytest.mark.parametrize("text", ["", "1", "0/2", "3/2", "1/0", "a/b"])
def test_a_bad_shard(site, text):
    site.run("scan", "--shard", text).assert_refused("K/N")
