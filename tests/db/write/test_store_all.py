"""Many hosts to a transaction, and several cores, must give what one host at a time gives."""

import os
import select
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

import migrations
from collector import capture, normalize
from collector.capture import Observation
from collector.errors import HostError, InputError, Reason
from collector.schema import HOST
from db.write import derivation, worker, worker_pool
from db.write.write_queue import WriteQueue
from db.write.writer import ScanWriter
from tests import PROJECT
from tests.lab import machines, roots
from tests.lab.archives import contents

START = datetime(2026, 1, 1, tzinfo=UTC)
DOWN = HostError(Reason.UNREACHABLE, "no route")


def taken(machine):
    return capture.from_document(roots.capture(machine))


@pytest.fixture(scope="module")
def nights():
    """Among them a rollout, a GPU that goes and comes back, a value that cannot be read, and an outage."""
    fleet = [machines.instinct(f"gpu{number}", "740f", "MI210") for number in range(4)]
    found = []

    def night(down=()):
        at = START + timedelta(days=len(found))
        found.append(
            [Observation(each.name, at, DOWN if each.name in down else taken(each)) for each in fleet]
        )

    night()
    gone = fleet[0].gpus.pop()
    fleet[1].driver_loaded = False
    night(down=["gpu2"])
    gone.vbios, fleet[1].driver_loaded = "113-NEW", True
    fleet[0].gpus.append(gone)
    for machine in fleet[:3]:
        machine.upgrade_driver("6.10.5")
    night()
    return found


def store(path, batches):
    with migrations.writing(str(path)) as archive:
        writer = ScanWriter(archive, "scan", None, START)
        failed = [writer.store_all(batch) for batch in batches]
        writer.finish()
    return failed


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


@pytest.fixture
def two_cores(monkeypatch):
    worker_pool.stop()
    monkeypatch.setattr(worker_pool, "_processes", lambda: 2)
    yield
    worker_pool.stop()


@pytest.mark.parametrize("python", ["/no/such/python", "false"])
def test_without_other_processes_the_work_is_still_done(monkeypatch, two_cores, python):
    monkeypatch.setattr(sys, "executable", python)
    assert worker_pool.spread(list, range(100)) == list(range(100))


def test_other_processes_import_nothing_from_the_current_folder(tmp_path, monkeypatch, two_cores):
    """It may be an unpacked support bundle."""
    for name in ("pickle", "signal", "threading", "struct"):
        (tmp_path / f"{name}.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(filter(os.path.isabs, sys.path)))  # As in an installed script.
    assert worker_pool.spread(sorted, range(20, 0, -1)) == [*range(11, 21), *range(1, 11)]  # So it was split.
    assert not (tmp_path / "ran").exists()


def test_the_other_processes_end_with_a_parent_that_is_killed():
    code = (
        "from db.write import worker_pool as cores; cores._processes = lambda: 2;"
        " cores.spread(list, range(100));"
        " print(*(process.pid for process in cores._workers), flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=PROJECT,
    ) as parent:
        # The output of a process has its end when the process has.
        pipes = [Path(f"/proc/{int(pid)}/fd/1").open("rb") for pid in parent.stdout.readline().split()]  # noqa: SIM115
        parent.kill()
    for pipe in pipes:
        with pipe:
            assert select.select([pipe], [], [], 120)[0] and pipe.read() == b""
    assert len(pipes) == 2


def test_a_host_whose_history_cannot_be_made_costs_its_batch_nothing(tmp_path, nights, monkeypatch):
    def advance(known, snapshot, *rest, advance=worker.advance):
        if snapshot[HOST].hostname == "gpu1":
            raise KeyError("odd")
        return advance(known, snapshot, *rest)

    monkeypatch.setattr(worker, "advance", advance)
    (failed,) = store(tmp_path / "x.db", nights[:1])
    assert {host: error.reason for host, error in failed.items()} == {"gpu1": Reason.BAD_ANSWER}
    assert contents(tmp_path / "x.db")["gpu2"].history


def test_a_feed_stores_without_waiting_for_the_next_host(tmp_path, nights, monkeypatch):
    monkeypatch.setattr("db.write.write_queue.LINGER_SECONDS", 0.01)
    stored = threading.Event()
    with migrations.writing(str(tmp_path / "x.db")) as archive:
        writer = ScanWriter(archive, "scan", None)
        store_all = writer.store_all
        writer.store_all = lambda batch: (store_all(batch), stored.set())[0]
        with WriteQueue(writer) as feed:
            feed.put(nights[0][0])
            assert stored.wait(120)
            assert list(contents(tmp_path / "x.db")) == ["gpu0"]


def test_an_interrupted_feed_keeps_all_that_was_put(tmp_path, nights):
    with migrations.writing(str(tmp_path / "x.db")) as archive:
        feed = WriteQueue(ScanWriter(archive, "scan", None))
        with pytest.raises(KeyboardInterrupt), feed:
            for visit in (visit for night in nights for visit in night):
                feed.put(visit)
            raise KeyboardInterrupt
    assert (len(feed.stored), feed.failed) == (11, {"gpu2": DOWN})
    assert [len(each.record) for each in contents(tmp_path / "x.db").values()] == [3] * 4


def test_ctrl_c_during_the_last_batch_waits_for_it(nights, monkeypatch):
    monkeypatch.setattr("db.write.write_queue.LINGER_SECONDS", 600)
    has_left = threading.Event()

    def store_all(batch):
        has_left.wait(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        has_left.wait(0.2)
        return {}

    feed = WriteQueue(SimpleNamespace(store_all=store_all))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
    with pytest.raises(KeyboardInterrupt), feed:
        feed.put(nights[0][0])
    stored = list(feed.stored)
    has_left.set()
    signal.signal(signal.SIGINT, before)
    assert stored == ["gpu0"]


def test_a_feed_that_cannot_store_says_so(tmp_path, nights):
    def refuse(batch):
        raise InputError("the disk is full")

    with migrations.writing(str(tmp_path / "x.db")) as archive:
        writer = ScanWriter(archive, "scan", None)
        writer.store_all = refuse
        with pytest.raises(InputError, match="full"), WriteQueue(writer) as feed:
            for _ in range(1000):
                feed.put(nights[0][0])
    assert feed.stored == []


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
