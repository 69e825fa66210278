"""Input past a limit is refused in one line. Where reaching a limit would be slow, the test lowers it."""

import io
import json
import re
import tarfile

import pytest

from collector import normalize
from collector.ingest import parallel_shell, reader, tarball
from collector.probe import wire
from tests.lab import machines
from tests.lab.fan_out import text_of


def ingest_capture(site, sections=1, names=0):
    body = {"status": "ok", "reason": None, "files": {}, "links": {}, "unread": {}}
    body["dirs"] = {"/folder": list(map(str, range(names)))}
    section = body | {"digest": wire.digest(wire.canonical(body))}
    whole = {"inv_capture": 1, "taken_at": 1, "readings": {}}
    whole["sections"] = {f"s{number}": section for number in range(sections)}
    (site.folder / "node.json").write_text(json.dumps(whole))
    return site.run("ingest", "node.json")


def test_a_capture(site, monkeypatch):
    ingest_capture(site, names=20_001).assert_refused("over 20,000 files in one folder")
    ingest_capture(site, sections=257).assert_refused("over 256 sections")
    assert not site.db.exists()
    assert ingest_capture(site, names=20_000).status == ingest_capture(site, sections=256).status == 0
    monkeypatch.setattr(reader, "MAX_CAPTURE_BYTES", 1 << 20)
    ingest_capture(site, sections=10, names=20_000).assert_refused(
        "over 1 MiB, which is the limit for a capture"
    )


def ingest_tarball(site, files, format=tarfile.PAX_FORMAT):
    with tarfile.open(site.folder / "node.tgz", "w:gz", format=format) as archive:
        for name, size in files.items():
            member = tarfile.TarInfo(name)
            member.size = size
            archive.addfile(member, io.BytesIO(bytes(size)))
    result = site.run("ingest", "node.tgz")
    assert not site.db.exists()
    return result


def test_a_tarball(site, monkeypatch):
    ingest_tarball(site, {"a/" * 100 + "b": 0}).assert_refused("deeper than 100 folders")
    monkeypatch.setattr(tarball, "MAX_MEMBERS", 3)
    ingest_tarball(site, {f"etc/{n}": 0 for n in range(4)}).assert_refused("over 3 files")
    monkeypatch.setattr(tarball, "MAX_UNPACKED_BYTES", 100_000)
    ingest_tarball(site, {"etc/a": 60_000, "etc/b": 60_000}).assert_refused("the tarball has over")


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_a_tarballs_header(site, format):
    ingest_tarball(site, {"a" * (2 << 20): 0}, format).assert_refused("a header of over 1 MiB")


def test_too_many_members_are_refused_before_they_are_read(site, monkeypatch):
    monkeypatch.setattr(tarball, "MANY_MEMBERS", 2)
    monkeypatch.setattr(tarball, "MAX_MEMBERS", 5)
    files = {f"etc/{'long' * 30}{n}": 700 * n for n in range(4)} | {"../never read": 0}
    ingest_tarball(site, files).assert_refused("leads outside the tarball")
    ingest_tarball(site, files | {"etc/last": 0}).assert_refused("over 5 files")


def test_each_kind_of_device_has_a_limit_of_its_own(site, monkeypatch):
    monkeypatch.setattr(normalize, "MAX_DEVICES", 12)
    root = site.root(machines.h100("node"))
    assert site.json("ingest", root)["stored"] == ["node"]
    monkeypatch.setattr(normalize, "MAX_DEVICES", 7)
    (failure,) = site.json("ingest", root, "--host", "other")["failed"]
    assert re.fullmatch(r"it has \d+ [A-Za-z, ]+, and the limit is 7", failure["detail"])


@pytest.mark.parametrize("start", [b"", b'{"inv_capture": 1, "x": "'])
@pytest.mark.parametrize("line_end", [b"", b"\nn1: "])
def test_an_endless_first_host_costs_only_itself(site, monkeypatch, start, line_end):
    for module in (reader, parallel_shell):
        monkeypatch.setattr(module, "MAX_CAPTURE_BYTES", 1 << 20)
    flood = b"n1: " + start + (b"x" * 1000 + line_end) * 3000
    (site.folder / "out").write_bytes(flood + f"\nn2: {text_of('n2')}\n".encode())
    answer = site.json("ingest", "out")
    assert (answer["stored"], [each["host"] for each in answer["failed"]], answer["refused"]) == (
        ["n2"],
        ["n1"],
        [],
    )
