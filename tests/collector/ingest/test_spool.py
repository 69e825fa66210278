import os
import time
from pathlib import Path

from tests.lab.fan_out import observations, text_of


def test_a_spool_with_nothing_finished_says_so(site):
    Path("spool").mkdir()
    site.run("ingest", "spool").assert_refused("no finished capture")
    Path("spool/.gpu1.4242").write_text(text_of("gpu1")[:900])
    site.run("ingest", "spool").assert_refused("no finished capture")


def test_a_file_that_is_half_written_is_stored_once_it_is_whole(site):
    Path("spool").mkdir()
    text = text_of("clone")
    Path("spool/a@1.json").write_text(text)
    for size, status in ((0, 3), (5, 3), (len(text) - 1, 3), (len(text), 0)):
        Path("spool/b@1.json").write_text(text[:size])
        assert (site.run("ingest", "spool").status, observations(site)) == (status, 1 if status else 2)


def test_a_spool(site):
    spool = site.folder / "spool"
    (spool / "older").mkdir(parents=True)
    files = {
        "a@1.json": text_of("clone", taken_at=1_700_000_000),
        "a@2.json": text_of("clone", taken_at=1_700_000_300),
        "ahead.json": text_of("b", taken_at=time.time() + 86400),
        "cut.json": text_of("c")[:900],
        **dict.fromkeys([".d.json", "d.json.tmp", "older/d.json"], text_of("d")),
    }
    for name, text in files.items():
        (spool / name).write_text(text)
    os.mkfifo(spool / "pipe")
    for _ in range(2):
        answer = site.json("ingest", "spool")
        assert (set(answer["stored"]), observations(site)) == ({"a", "b"}, 3)
        assert [refusal["path"] for refusal in answer["refused"]] == ["spool/cut.json"]
    assert all((spool / name).read_text() == text for name, text in files.items())
