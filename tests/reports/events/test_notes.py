import pytest

from tests.lab import machines
from tests.lab.maintenance import WHOLE, small
from tests.lab.nights import Nights, events

pytestmark = pytest.mark.both_engines
FATAL = "amdgpu 0000:05:00.0: amdgpu: uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"


@pytest.fixture
def nights(site):
    nights = Nights(site, node := small("node"), machines.cpu_only("cpu"))
    nights.next()
    nights.log(node, FATAL)
    for _ in range(3):
        nights.next()
    assert site.run("note", "node", "ticket", "4711").status == 0
    assert site.run("note", node.gpus[0].serial, "=RMA\x1b[2J <b>88213").status == 0
    return nights


def kept(site, *options):
    return [(note["host"], note["text"]) for note in site.json("note", *options)], events(
        site, *options, keys=["host", "serial", "at", "count"]
    )


def test_a_note_is_shown_wherever_its_host_or_part_is(site, nights):
    for command in (
        "show node",
        "history node",
        "audit",
        "events",
        "status",
        "hosts",
        "export notes",
        "note node",
    ):
        assert "88213" in (out := site.run(*command.split()).out), command
        assert "\x1b" not in out
        assert "4711" in out or command in ("status", "hosts"), command
    assert "'=RMA" in site.run("export", "notes").out
    assert "88213" not in site.run("show", "cpu").out + site.run("show", "node@2025-03-03").out
    assert "<b>88213" not in (page := site.run("report").out)
    assert "88213" in page
    assert "fatal GPU error (" in page


def test_a_note_can_be_taken_back(site, nights):
    assert "ticket 4711" in site.run("note", "--remove", "1").err
    assert [note["id"] for note in site.json("note")] == [2]
    site.run("note", "--remove", "1").assert_refused("no note 1")
    site.run("note", "--remove", "9" * 30).assert_refused("no note")


def test_bad_notes_are_refused(site, nights):
    site.run("note", "nod", "text").assert_refused('did you mean "node"')
    site.run("note", "node", " ").assert_refused("1 to 1,000")
    site.run("note", "node", "x" * 1001).assert_refused("1 to 1,000")
    site.run("note", "node", "--remove", "1").assert_refused("only the note's id")


def test_events_and_notes_survive_prune_backup_merge_and_rename(site, nights, engine):
    before = kept(site)
    assert list(map(len, before)) == [2, 1]
    assert site.run("db", "prune", "--before", "2026-01-01").status == 0
    assert (kept(site), site.json("db", "check")) == (before, WHOLE)
    copy = ["backup", "copy.db"] if engine == "sqlite" else ["merge", site.db, "--db", "copy.db"]
    assert site.run("db", *copy).status == 0
    assert kept(site, "--db", "copy.db") == before
    site.start_afresh()
    for _ in range(2):
        assert site.run("db", "merge", "copy.db").status == 0
        assert (kept(site), site.json("db", "check")) == (before, WHOLE)
    site.run("note", "--remove", "1")
    site.run("db", "merge", "copy.db")
    assert len(site.json("note")) == 1

    site.run("note", "node", "moved")
    nights.fleet[0].name = "new"
    nights.fleet[0].files["/proc/sys/kernel/random/boot_id"] = site.sql("SELECT boot_id FROM log_lines")[0][0]
    nights.next()
    assert site.run("hosts", "--rename", "node", "new").status == 0
    notes, found = kept(site)
    assert ([host for host, _ in notes], found) == (["new", "new"], [("new", *before[1][0][1:])])
    assert site.json("db", "check") == WHOLE
