"""Whatever is done to an archive, in whatever order, it equals one that got the same nights in order."""

import json
import os
import random

import pytest

from tests.lab import machines, roots
from tests.lab.archives import contents
from tests.site import night


def history(archive):
    """Readings are only those of a host's last capture, and go when that is forgotten."""
    return {
        name: (
            held.awaits_replay,
            {
                table: rows
                for table, rows in held.history.items()
                if table not in ("readings", "former_names")
            },
        )
        for name, held in contents(archive).items()
    }


def write(site, name, number, bios):
    machine = machines.cpu_only(name)
    machine.bios = bios
    (path := site.folder / f"{name}.{number}.json").write_text(json.dumps(roots.capture(machine)))
    return path


@pytest.mark.parametrize("seed", range(int(os.environ.get("INV_EXAMPLES", "1")) * 6))
def test_ingest_rename_retire_merge_prune_and_forget(site, seed):
    chance, names, retired = random.Random(seed), {"a": "a", "b": "b"}, set()
    files = {(host, n): write(site, host, n, chance.choice("1112")) for host in names for n in range(1, 8)}
    waiting, stored, is_inexact = chance.sample(sorted(files), len(files)), set(), False

    def run(*arguments, db=site.db):
        nonlocal is_inexact
        result = site.run(*arguments, "--db", db)
        assert result.status == 0, result
        is_inexact |= "were pruned" in result.err

    def ingest(key, db=site.db, *more):
        run("ingest", files[key], "--at", night(key[1]), *more, db=db)

    while waiting:
        step = (
            chance.choice(["ingest"] * 3 + ["merge", "rename", "retire", "prune", "forget"])
            if stored
            else "ingest"
        )
        host = chance.choice(sorted(stored))[0] if stored else None
        if step in ("ingest", "merge"):
            stored.add(key := waiting.pop())
            ingest(key, other := site.folder / f"{len(waiting)}.db" if step == "merge" else site.db)
            if step == "merge":
                run("db", "merge", other)
        elif step == "rename":
            run("hosts", "--rename", names[host], names[host] + "x")
            names[host] += "x"
        elif step == "retire":
            run("hosts", "--retire", names[host])
            retired.add(host)
        elif step == "prune":
            run("db", "prune", "--before", night(chance.randrange(3, 9)))
        else:
            held = site.sql(
                "SELECT scan_id, name, observed_at FROM observations JOIN host_names h ON h.id = host_id"
            )
            scan, name, at = chance.choice(held)
            if sum(each[1] == name for each in held) > 1:
                run("db", "forget", f"scan:{scan}", "--yes")
                stored.remove((name[0], int(at[8:10])))
    clean = site.folder / "clean.db"
    for key in sorted(stored):
        ingest(key, clean, "--host", names[key[0]])
    run("db", "check")
    assert {each["host"] for each in site.json("hosts")} == {names[host] for host in names.keys() - retired}
    assert is_inexact or history(site.db) == history(clean)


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


def test_a_late_capture_among_pruned_nights_says_so_unless_it_is_one_of_them(site):
    for number in range(1, 6):
        site.run("ingest", write(site, "node", number, "1"), "--at", night(number))
    site.run("db", "prune")
    assert "pruned" not in site.run("ingest", "node.2.json", "--at", night(2)).err
    assert "were pruned" in site.run("ingest", write(site, "node", 3, "2"), "--at", night(3)).err
