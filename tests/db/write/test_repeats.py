import random

import pytest

import migrations
from db.write import repeats


@pytest.mark.both_engines
def test_any_set_of_runs_is_read_as_it_was_stored(site):
    chance = random.Random(0)
    with migrations.writing(str(site.db)) as archive, archive.transaction(write=True) as connection:
        for _ in range(300):
            first = chance.choice([1, 90, 990])  # The number of digits changes within each.
            runs = set(chance.sample(range(first, first + 25), chance.randrange(25)))
            repeats_id = repeats.id_of(connection, runs)
            assert repeats.load(connection, [repeats_id])[repeats_id] == runs
            assert repeats.id_of(connection, runs) == repeats_id
