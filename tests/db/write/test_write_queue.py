import signal
import threading
from types import SimpleNamespace

import pytest

import migrations
from collector.errors import InputError
from db.write.write_queue import WriteQueue
from db.write.writer import ScanWriter
from tests.lab.archives import contents
from tests.lab.observations import DOWN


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
