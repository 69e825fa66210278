"""`inv db check`, and the replay that repairs what it finds."""

import zlib

import pytest

from tests.lab import machines
from tests.lab.archives import contents, image, is_url
from tests.lab.crashes import write_first_schema
from tests.lab.maintenance import WHOLE, small
from tests.lab.sysinfo_files import OLD_LAYOUT


@pytest.mark.slow
@pytest.mark.both_engines
def test_check_raises_no_false_alarm(site):
    def is_whole():
        before = image(site.db)
        return site.json("db", "check") == WHOLE and image(site.db) == before

    if is_url(site.db):
        write_first_schema(site.folder / "old.db")
        site.run("db", "merge", "old.db")
    else:
        write_first_schema(site.db)
    assert is_whole()
    site.nights = 2
    node, other = small("node"), machines.h100("nv")
    del other.gpus[2:]
    site.night_of([node, other])
    spare = node.gpus.pop()
    other.unreadable = {"/proc/sys/kernel/osrelease"}
    site.observe(other)
    site.night_of([node, other], down=["nv"])
    node.gpus.append(spare)
    node.replace_gpu(0)
    node.renumber_buses(1)
    site.night_of([node])
    (site.folder / "sysinfo.csv").write_text(OLD_LAYOUT)
    site.ingest("sysinfo.csv")
    site.ingest("sysinfo.csv", "--host", "only-imported")
    site.night_of([small("successor")])
    for edit in (["--rename", "node", "successor"], ["--rename", "nv", "nv2"], ["--retire", "nv2"]):
        assert site.run("hosts", *edit).status == 0
    assert is_whole()


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM gpus WHERE valid_to IS NULL",
        "DELETE FROM gpus WHERE valid_to IS NOT NULL",
        "DELETE FROM changes",
        "UPDATE gpus SET valid_from = 'no time'",
    ],
)
@pytest.mark.both_engines
def test_check_finds_damaged_history_and_a_replay_mends_it(site, pair, damage):
    if is_url(site.db):  # Its columns take only times.
        damage = damage.replace("no time", "2001-01-01 00:00:00")
    before = contents(site.db)
    site.sql(damage)
    result = site.run("db", "check")
    assert (result.status, result.out.count("\n")) == (1, 1)
    assert result.out.startswith("node: ") and "--replay" in result.out
    assert "rebuilt the history of 2 hosts" in site.run("db", "upgrade", "--replay").err
    assert (site.json("db", "check"), contents(site.db)) == (WHOLE, before)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (
            "UPDATE sections SET body = CAST(substr(body, 1, 9) || x'ff' || substr(body, 11) AS BLOB)",
            "match its digest",
        ),
        (f"UPDATE sections SET body = x'{zlib.compress(b'{}').hex()}' WHERE id = 1", "match its digest"),
        ("DELETE FROM capture_sections WHERE name = 'cpu'", "does not have the sections"),
        ("DELETE FROM sections WHERE id = 1", "not there"),
        ("UPDATE readings SET body = x'00'", "readings are damaged"),
        ("UPDATE observations SET observed_at = 'no time'", "cannot be read"),
    ],
)
def test_check_finds_a_damaged_record(site, pair, damage, words):
    site.sql(damage)
    result = site.run("db", "check")
    assert result.status == 1 and words in result.out


@pytest.mark.both_engines
def test_a_replay_keeps_the_history_of_a_damaged_capture(site, pair):
    site.sql("UPDATE sections SET body = (SELECT substr(body, 1, 1) FROM sections WHERE id = 1)")
    before = contents(site.db)
    assert site.run("db", "upgrade", "--replay").status == 0
    assert contents(site.db) == before


def test_check_finds_damaged_pages_and_a_cut(site, pair):
    whole = site.db.read_bytes()
    ((size,),) = site.sql("PRAGMA page_size")
    pages = [page for (page,) in site.sql("SELECT rootpage FROM sqlite_master WHERE rootpage")][::9]
    damaged = [whole[: (page - 1) * size] + b"\xa5" * size + whole[page * size :] for page in pages]
    damaged += [whole.replace(b"vbios", b"vbiot"), whole.replace(b"CREATE TABLE", b"CREATE TABL\xc5")]
    for content in (*damaged, whole[:200], whole[: len(whole) // 2], whole[:-size]):
        site.db.write_bytes(content)
        result = site.run("db", "check")
        assert result.status == 1 and result.out, result
