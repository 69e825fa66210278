"""Whatever is done to an archive, in whatever order, it equals one that got the same nights in order."""

import json
import os
import random

import pytest

from tests.lab import machines, roots
from tests.lab.archives import contents, sql
from tests.lab.maintenance import WHOLE
from tests.lab.upkeep import NIGHTS, Operator, simulated_files
from tests.site import night

SEEDS = 3 * int(os.environ.get("INV_EXAMPLES", "1"))


def write(site, name, number, bios):
    machine = machines.cpu_only(name)
    machine.bios = bios
    (path := site.folder / f"{name}.{number}.json").write_text(json.dumps(roots.capture(machine)))
    return path


@pytest.mark.both_engines
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, SEEDS))]
)
def test_any_upkeep_equals_the_kept_runs_in_order(site, seed):
    chance = random.Random(seed)
    operator = Operator(site, chance, simulated_files(site.folder, chance))
    while operator.waiting:
        operator.take_a_step()
    operator.forget_mistakes()
    operator.merge_backup()
    clean = site.new_archive("clean.db")
    for file in sorted(set(operator.kept_runs.values())):
        operator.ingest(file, clean)

    assert site.json("db", "check") == WHOLE
    assert history(site.db) == history(clean)
    for number in chance.sample(range(1, NIGHTS + 1), 2):
        question = "hosts", "--all", "--at", night(number), "--db"
        assert last_seen(site.json(*question, site.db)) == last_seen(site.json(*question, clean))
    in_service = {operator.names[host] for host in operator.names.keys() - operator.retired}
    assert {row["host"] for row in site.json("hosts")} == in_service
    assert sorted(note["text"] for note in site.json("note")) == sorted(operator.notes)


def history(archive):
    """Return what is derived of each host. Any copy of a line may be kept, so only incidents count."""
    of_upkeep = {"readings", "former_names", "pruned_nights", "retirements", "notes"}
    derived = {}
    for name, held in contents(archive).items():
        tables = {table: rows for table, rows in held.history.items() if table not in of_upkeep}
        derived[name] = held.awaits_replay, tables
    boots = "SELECT name, boot_id, started_at, probed_at FROM boots JOIN host_names h ON h.id = host_id"
    return derived, sorted(sql(archive, boots))


def last_seen(hosts):
    return [(row["host"], row["last_seen"], row["last_tried"], row["bmc"]) for row in hosts]


@pytest.mark.both_engines
def test_two_captures_of_one_instant_merge_alike_in_either_order(site):
    parts = [site.folder / f"{bios}.db" for bios in "21"]
    for part in parts:
        site.run("ingest", write(site, "node", 1, part.stem), "--at", night(1), "--db", part)
    merged = []
    for order in (parts, parts[::-1]):
        site.start_afresh()
        assert site.run("db", "merge", *order).status == 0
        merged.append(contents(site.db))
    assert (merged[0], site.json("export", "hosts")[0]["bios_version"]) == (merged[1], "1")


def test_a_merge_brings_a_retirement_and_a_renaming_without_any_new_night(site, four_nights):
    site.run("db", "backup", "other.db")
    site.run("hosts", "--retire", "n2", "--db", "other.db")
    site.run("hosts", "--rename", "n3", "n9", "--db", "other.db")
    site.run("db", "merge", "other.db")
    assert [each["host"] for each in site.json("hosts")] == ["n1", "n9"]
