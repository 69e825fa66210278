"""Many hosts to a transaction, and several cores, must give what one host at a time gives."""

import pytest

import migrations
from collector import normalize
from collector.errors import Reason
from collector.schema import HOST
from db.write import derivation, worker, worker_pool
from db.write.writer import ScanWriter
from tests.lab import machines
from tests.lab.archives import contents
from tests.lab.observations import DOWN, START


def store(path, batches):
    with migrations.writing(str(path)) as archive:
        writer = ScanWriter(archive, "scan", None, START)
        failed = [writer.store_all(batch) for batch in batches]
        writer.finish()
    return failed


@pytest.mark.slow
def test_batches_and_cores_give_the_same_history(tmp_path, nights, monkeypatch):
    store(tmp_path / "singly.db", [[visit] for night in nights for visit in night])
    monkeypatch.setattr(worker_pool, "MIN_ITEMS", 2)
    monkeypatch.setattr(worker_pool, "_processes", lambda: 2)
    monkeypatch.setattr(normalize, "derive", None)  # So only other processes can do it.
    assert store(tmp_path / "together.db", nights) == [{}, {"gpu2": DOWN}, {}]
    expected = contents(tmp_path / "singly.db")
    assert expected["gpu0"].history["changes"]
    assert contents(tmp_path / "together.db") == expected
    with migrations.writing(str(tmp_path / "together.db")) as archive:
        assert derivation.replay_all(archive, normalize.VERSION + 1) == 4
    assert contents(tmp_path / "together.db") == expected


def test_a_host_that_makes_no_sense_costs_its_batch_nothing(tmp_path, nights, monkeypatch):
    def derive(evidence, derive=normalize.derive):
        if "gpu1\n" in evidence["system"].files.values():
            raise ValueError("odd")
        return derive(evidence)

    monkeypatch.setattr(normalize, "derive", derive)
    (failed,) = store(tmp_path / "x.db", nights[:1])
    assert {host: error.reason for host, error in failed.items()} == {"gpu1": Reason.BAD_ANSWER}
    held = contents(tmp_path / "x.db")
    assert [bool(held[f"gpu{number}"].history) for number in range(4)] == [True, False, True, True]


def test_a_host_whose_history_cannot_be_made_costs_its_batch_nothing(tmp_path, nights, monkeypatch):
    def advance(known, snapshot, *rest, advance=worker.advance):
        if snapshot[HOST].hostname == "gpu1":
            raise KeyError("odd")
        return advance(known, snapshot, *rest)

    monkeypatch.setattr(worker, "advance", advance)
    (failed,) = store(tmp_path / "x.db", nights[:1])
    assert {host: error.reason for host, error in failed.items()} == {"gpu1": Reason.BAD_ANSWER}
    assert contents(tmp_path / "x.db")["gpu2"].history


@pytest.mark.both_engines
def test_hosts_that_are_loaded_as_twins_keep_their_own_facts(site, monkeypatch):
    fleet = [machines.instinct(f"gpu{number}", "740f", "MI210") for number in range(5)]
    site.night_of(fleet)
    fleet[1].gpus[1].firmware["mec"] += 1
    fleet[2].cut_links.add(frozenset(gpu.address for gpu in fleet[2].gpus))
    fleet[3].modules["mlx5_core"]["prof_sel"] = 3
    site.night_of(fleet)

    def tables():
        names = ("firmware", "links", "modules", "parameters", "packages")
        return [site.json("export", name, *at) for name in names for at in ((), ("--at", "scan:1"))]

    one_by_one = tables()
    assert all(one_by_one) and one_by_one[0] != one_by_one[1] and one_by_one[2] != one_by_one[3]
    monkeypatch.setattr("db.queries.versions.MANY_HOSTS", 2)
    assert tables() == one_by_one


def test_what_another_process_stores_meanwhile_is_not_overwritten(tmp_path, nights, monkeypatch):
    store(tmp_path / "in_turn.db", nights)
    store(tmp_path / "raced.db", nights[:1])

    def derive(work, real=derivation.derive):
        monkeypatch.setattr(derivation, "derive", real)
        store(tmp_path / "raced.db", nights[1:2])
        return real(work)

    monkeypatch.setattr(derivation, "derive", derive)
    store(tmp_path / "raced.db", nights[2:])
    assert contents(tmp_path / "raced.db") == contents(tmp_path / "in_turn.db")
