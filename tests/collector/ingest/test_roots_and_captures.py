import gzip
import io
import json
import subprocess
import sys
import tarfile

import pytest

from collector.probe import wire
from tests.lab import machines


@pytest.fixture
def root(site):
    return site.root(machines.mi300x("node"))


@pytest.fixture
def capture(site, root):
    return site.run("probe", "--root", root).out


def pack(site, root, name="bundle.tar.gz", inside="."):
    with tarfile.open(site.folder / name, "w:" + name.partition(".tar")[2].lstrip(".")) as archive:
        archive.add(root, inside)
    return site.folder / name


def craft(site, *members):
    """A tarball of (name, bytes) files and (name, type, target) links."""
    with tarfile.open(site.folder / "crafted.tar", "w") as archive:
        for name, *rest in members:
            member = tarfile.TarInfo(name)
            if len(rest) == 1:
                member.size = len(rest[0])
                archive.addfile(member, io.BytesIO(rest[0]))
            else:
                member.type, member.linkname = rest
                archive.addfile(member)
    return "crafted.tar"


@pytest.mark.slow
def test_every_kind_of_source_gives_the_same_facts(site, root, capture):
    script = site.run("probe", "--script", "--root", root).out
    piped = subprocess.run(
        [sys.executable, "-"], input=script, text=True, capture_output=True, check=True
    ).stdout
    (site.folder / "plain.json").write_text(capture)
    (site.folder / "banner.json").write_bytes(b"Willkommen \xfc {\n" + piped.encode() + b"logout\n")
    (site.folder / "windows.json").write_text(
        json.dumps(json.loads(capture), indent=1), "utf-16", newline="\r\n"
    )
    tarballs = [pack(site, root), pack(site, root, "b.tar.xz", "support/node"), pack(site, root, "c.tar")]
    exports = []
    for number, source in enumerate([root, *tarballs, "plain.json", "banner.json", "windows.json"]):
        assert site.run("ingest", source, "--db", f"{number}.db").status == 0
        exports.append(site.json("export", "gpus", "--db", f"{number}.db"))
    assert site.spawn("ingest", "-", input=capture).status == 0
    assert len(exports[0]) == 8
    assert exports == [site.json("export", "gpus")] * len(exports)


def test_the_name_is_the_hostname_inside_else_the_files(site, root):
    assert site.json("ingest", pack(site, root))["stored"] == ["node"]
    (root / "proc/sys/kernel/hostname").write_text("=cmd|' /C calc'!A0\n")
    assert site.json("ingest", pack(site, root, "gpu7.example.tar.gz"))["stored"] == ["gpu7.example"]
    site.run("ingest", pack(site, root, "a b.tar")).assert_refused("--host")
    for name in ("n[1-2]", "n" + "1" * 120):
        site.run("ingest", root, "--host", name).assert_refused("not a valid host name")


def test_two_sources_that_claim_one_name_are_reported(site, root):
    first = pack(site, root)
    clone = site.root(machines.h100("node"))
    result = site.run("ingest", first, clone)
    assert result.status == 3
    assert 'also describes the host "node"' in result.err
    assert site.json("export", "gpus")[0]["vendor"] == "amd"


def test_captures_of_one_host_from_several_nights_are_its_history(site, capture):
    for day in (2, 0, 1):
        document = json.loads(capture) | {"taken_at": 1.7e9 + day * 86400}
        (site.folder / f"{day}.json").write_text(json.dumps(document))
    assert site.run("ingest", "2.json", "0.json", "1.json").status == 0
    assert site.json("hosts")[0]["last_seen"] == "2023-11-16T22:13:20Z"


def test_a_clock_that_is_ahead_does_not_hide_later_scans(site, capture):
    (site.folder / "ahead.json").write_text(json.dumps(json.loads(capture) | {"taken_at": 4e9}))
    site.run("ingest", "ahead.json")
    machine = machines.mi300x("node")
    machine.kernel = "6.8.0"
    site.run("ingest", site.root(machine))
    assert site.json("export", "hosts")[0]["kernel"] == "6.8.0"
    site.run("ingest", "ahead.json", "--at", "2099-01-01").assert_refused("future")


def edited(capture, **changes):
    return json.dumps(json.loads(capture) | changes).encode()


def with_section(capture, **changes):
    body = {"status": "ok", "reason": None, "files": {}, "links": {}, "dirs": {}, "unread": {}} | changes
    return edited(capture, sections={"pci": body | {"digest": wire.digest(wire.canonical(body))}})


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda capture: capture[: len(capture) // 2].encode(), "cut off"),
        (lambda capture: capture[:5].encode(), "cut off"),
        (lambda capture: b"", "does not know this kind of file"),
        (lambda capture: b"\x89PNG\0\xff", "does not know this kind of file"),
        (lambda capture: b'{"hosts": []}', "not a capture"),
        (lambda capture: b'{"inv_capture":' + b"[" * 200000, "not valid JSON"),
        (lambda capture: (capture * 2).encode(), "more than one"),
        (lambda capture: capture.replace("M3000100", "M3000101").encode(), "digest"),
        (lambda capture: edited(capture, inv_capture=99), "newer release"),
        (lambda capture: edited(capture, taken_at="noon"), "time"),
        (lambda capture: edited(capture, taken_at=1e300), "time"),
        (lambda capture: edited(capture, taken_at=-62135596800), "time"),
        (lambda capture: edited(capture, readings=[]), "readings"),
        (lambda capture: edited(capture, sections={"pci": {"digest": "0"}}), "section pci"),
        (lambda capture: with_section(capture, files={"/a": 1}), "section pci"),
        (lambda capture: with_section(capture, dirs={"/a": "b"}), "section pci"),
        (lambda capture: with_section(capture, status=[]), "section pci"),
        (lambda capture: gzip.compress(b"no tar" * 200), "tarball"),
    ],
)
def test_a_bad_file_is_one_line_and_nothing_is_stored(site, capture, damage, complaint):
    (site.folder / "bad").write_bytes(damage(capture))
    site.run("ingest", "bad").assert_refused("bad: ", complaint)
    assert not site.db.exists()


@pytest.mark.parametrize(
    ("name", "keep"), [("b.tar.gz", 0.5), ("b.tar.gz", 0.9999), ("b.tar", 0.5), ("b.tar", None)]
)
def test_a_cut_off_tarball_is_refused(site, root, name, keep):
    tarball = pack(site, root, name)
    with tarfile.open(tarball) as archive:
        between_members = archive.getmembers()[50].offset
    data = tarball.read_bytes()
    tarball.write_bytes(data[: int(len(data) * keep) if keep else between_members])
    site.run("ingest", tarball).assert_refused("cut off")
    assert not site.db.exists()


@pytest.mark.parametrize(
    ("headers", "complaint"),
    [
        ({"GNU.sparse.map": "x"}, "damaged"),
        ({"GNU.sparse.map": "0,0", "GNU.sparse.size": str(3 << 30)}, "2 GiB"),
    ],
)
def test_a_tarball_with_odd_headers_is_refused(site, headers, complaint):
    with tarfile.open(site.folder / "odd.tar", "w") as archive:
        member = tarfile.TarInfo("etc/hostname")
        member.pax_headers = headers
        archive.addfile(member)
    site.run("ingest", "odd.tar").assert_refused(complaint)


def test_what_is_no_root_is_refused(site):
    site.run("ingest", "missing").assert_refused("missing", "No such file")
    site.run("ingest", site.folder).assert_refused("nothing to ingest")
    site.run("ingest", craft(site, ("notes.txt", b"hello"))).assert_refused("not a filesystem root")
    site.run("probe", "--root", "missing").assert_refused("missing")


def test_one_bad_file_does_not_cost_the_others(site, root):
    assert site.run("ingest", "missing", root).status == 3
    assert len(site.json("export", "gpus")) == 8


class TestNothingLeadsOutside:
    @pytest.fixture
    def secret(self, site):
        (site.folder / "outside").mkdir()
        (site.folder / "outside/osrelease").write_text("SECRET")
        return site.folder / "outside/osrelease"

    def test_links_in_a_tarball(self, site, secret):
        for members in (
            [("proc/sys/kernel/osrelease", tarfile.SYMTYPE, str(secret))],
            [("proc/sys/kernel/osrelease", tarfile.SYMTYPE, "../" * 30 + str(secret))],
            [("proc/sys/kernel/osrelease", tarfile.LNKTYPE, str(secret))],
            [("proc/sys/kernel", tarfile.SYMTYPE, str(secret.parent)), ("proc/sys/kernel/planted", b"x")],
            [("proc", tarfile.SYMTYPE, "/proc"), (f"{secret.parent}/planted", b"x")],
        ):
            assert site.run("ingest", craft(site, ("etc/hostname", b"node"), *members)).status == 0
            assert site.json("export", "hosts")[0]["kernel"] is None
        assert [file.name for file in secret.parent.iterdir()] == ["osrelease"]

    def test_a_member_that_climbs(self, site):
        site.run("ingest", craft(site, ("etc/hostname", b"node"), ("../planted", b"x"))).assert_refused(
            "outside"
        )

    def test_links_in_a_folder(self, site, root, secret):
        link = root / "proc/sys/kernel/osrelease"
        for target in (secret, "../../../../../outside/osrelease"):
            link.unlink()
            link.symlink_to(target)
            assert "SECRET" not in site.run("probe", "--root", root).out

    def test_links_that_stay_inside_work(self, site):
        tarball = craft(
            site,
            ("usr/lib/release", b"6.8.0"),
            ("usr/lib/same", tarfile.LNKTYPE, "usr/lib/release"),
            ("proc/sys/kernel/osrelease", tarfile.SYMTYPE, "/../../usr/lib/same"),
        )
        site.run("ingest", tarball)
        assert site.json("export", "hosts")[0]["kernel"] == "6.8.0"
