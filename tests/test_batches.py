"""Many hosts to a transaction, and several cores, must give what one host at a time gives."""

import os
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import pytest

import migrations
from collector import capture, normalize
from collector.errors import HostError, InputError, Reason
from db import cores, derivation
from db.feed import Feed
from db.writer import ScanWriter, Visit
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
        found.append([Visit(each.name, at, DOWN if each.name in down else taken(each)) for each in fleet])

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
    monkeypatch.setattr(cores, "MIN_ITEMS", 2)
    monkeypatch.setattr(cores, "_processes", lambda: 2)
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


def test_without_other_processes_the_work_is_still_done(monkeypatch):
    def refuse():
        raise PermissionError

    monkeypatch.setattr(cores, "_pool", refuse)
    monkeypatch.setattr(cores, "_processes", lambda: 2)
    assert cores.spread(list, range(100)) == list(range(100))


def test_the_other_processes_end_with_a_parent_that_is_killed():
    code = "from db import cores; cores._pool().submit(int).result(); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=os.path.dirname(os.path.dirname(__file__)),
    ) as parent:
        assert parent.stdout.readline() == b"\n"
        parent.send_signal(signal.SIGKILL)
        assert parent.communicate(timeout=120) == (b"", None)  # They hold its output open while they live.


def test_a_feed_stores_without_waiting_for_the_next_host(tmp_path, nights, monkeypatch):
    monkeypatch.setattr("db.feed.LINGER_SECONDS", 0.01)
    stored = threading.Event()
    with migrations.writing(str(tmp_path / "x.db")) as archive:
        writer = ScanWriter(archive, "scan", None)
        store_all = writer.store_all
        writer.store_all = lambda batch: (store_all(batch), stored.set())[0]
        with Feed(writer) as feed:
            feed.put(nights[0][0])
            assert stored.wait(120)
            assert list(contents(tmp_path / "x.db")) == ["gpu0"]


def test_an_interrupted_feed_keeps_all_that_was_put(tmp_path, nights):
    with migrations.writing(str(tmp_path / "x.db")) as archive:
        feed = Feed(ScanWriter(archive, "scan", None))
        with pytest.raises(KeyboardInterrupt), feed:
            for visit in (visit for night in nights for visit in night):
                feed.put(visit)
            raise KeyboardInterrupt
    assert (len(feed.stored), feed.failed) == (11, {"gpu2": DOWN})
    assert [len(each.record) for each in contents(tmp_path / "x.db").values()] == [3] * 4


def test_a_feed_that_cannot_store_says_so(tmp_path, nights):
    def refuse(batch):
        raise InputError("the disk is full")

    with migrations.writing(str(tmp_path / "x.db")) as archive:
        writer = ScanWriter(archive, "scan", None)
        writer.store_all = refuse
        with pytest.raises(InputError, match="full"), Feed(writer) as feed:
            for _ in range(1000):
                feed.put(nights[0][0])
    assert feed.stored == []
