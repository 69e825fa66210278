"""A source speaks only of what it covers, and only the probe makes a host up or down."""

import contextlib
import shutil
import sqlite3
from types import SimpleNamespace

import pytest
from alembic import command, config

from collector import ingest, sources
from collector.capture import Capture, Evidence
from collector.ingest.reader import FileCapture
from collector.schema import SUBJECTS_BY_NAME, Gpu, Host, fields
from collector.sources.source import Source
from db.archive import Archive
from tests import PROJECT
from tests.lab import machines
from tests.site import brief, night


@pytest.fixture
def down(site):
    """A host that was read on the first night, and has been down on the five since."""
    node, other = machines.cpu_only("node"), machines.cpu_only("other")
    for number in range(6):
        site.night_of([node, other], down=["node"] if number else [])
    return node


def is_down(site):
    """By `hosts`, `history` and the audit."""
    return [
        site.json("hosts", "node")[0]["status"] == "refused",
        site.json("history", "node")["outages"][-1]["back_at"] is None,
        "not-seen" in [finding["rule"] for finding in site.json("audit", "node")["findings"]],
    ]


@pytest.mark.both_engines
@pytest.mark.parametrize("missing", ["etc", "proc", "sys/bus/pci"])
def test_a_partial_copy_is_stored_and_ends_no_outage(site, down, missing):
    down.bios = "9.9.9"
    shutil.rmtree((root := site.root(down)) / missing)
    assert ("host.bios_version", "9.9.9") in [(each["field"], each["new"]) for each in site.ingest(root)]
    assert is_down(site) == [True] * 3


def test_a_whole_root_ends_an_outage(site, down):
    site.ingest(site.root(down))
    assert is_down(site) == [False] * 3


def test_a_bundle_is_no_news_of_a_hosts_return(site, down):
    site.inventory(machines.cpu_only("other"))
    assert site.json("scan", "--quiet")["failed"][0]["host"] == "node"
    shutil.rmtree((root := site.root(down)) / "sys/bus/pci")
    site.ingest(root)
    assert site.json("scan", "--quiet")["back"] == []


def test_a_bundle_stays_one_through_export_and_merge(site, down):
    shutil.rmtree((root := site.root(down)) / "sys/bus/pci")
    site.run("ingest", root, "--db", "bundle.db")
    (site.folder / "node.json").write_text(site.run("export", "capture", "node", "--db", "bundle.db").out)
    site.ingest("node.json")
    assert site.run("db", "merge", "bundle.db").status == 0
    assert is_down(site) == [True] * 3


def test_a_host_that_is_known_from_a_bundle_alone(site):
    shutil.rmtree((root := site.root(machines.cpu_only("node"))) / "etc")
    site.ingest(root)
    assert site.json("hosts")[0]["status"] == "ok"
    life = site.json("history", "node")
    assert (life["first_seen"], life["outages"]) == (night(1), [])


def test_a_new_source_changes_only_what_it_covers(site, monkeypatch):
    """Its parser says more than it covers, and lists one of the host's eight GPUs."""
    machine = machines.mi300x("node")
    address, old = machine.gpus[0].address, machine.gpus[0].vbios
    site.observe(machine)

    def parse(sections):
        vbios = sections["flash"].files["flash"].split()[1]
        return [Host(hostname="node", kernel="other", gpu_count=1), Gpu(pci_address=address, vbios=vbios)]

    reader = SimpleNamespace(
        KIND="a flash log",
        recognises=lambda file: file.text.startswith("flashed"),
        read=lambda file: [
            FileCapture(Capture.of_sections({"flash": Evidence("ok", files={"flash": file.text})}), False)
        ],
    )
    monkeypatch.setattr(
        sources, "SOURCES", (*sources.SOURCES, Source("flash", parse, {"host.hostname", "gpu.vbios"}))
    )
    monkeypatch.setattr("collector.ingest.batch.READERS", (*ingest.READERS, reader))
    (site.folder / "log").write_text("flashed 113-NEW")
    assert brief(site.ingest("log")) == [("gpu.vbios", "changed", address, old, "113-NEW")]
    assert len(site.json("export", "gpus")) == 8
    assert site.run("db", "check").status == 0


def test_what_sources_cover_exists():
    for source in sources.SOURCES:
        assert {*source.covers} <= {*SUBJECTS_BY_NAME, *fields.all_fields()}


def test_observations_of_schema_0004_get_their_sources(site):
    with contextlib.closing(Archive("old.db", write=True)) as old, old.transaction(write=True) as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(PROJECT / "migrations"))
        command.upgrade(settings, "0004")
    with contextlib.closing(sqlite3.connect("old.db", isolation_level=None)) as raw:
        raw.executescript(
            "INSERT INTO host_names (name, derived_with) VALUES ('node', 2);"
            "INSERT INTO scans (command, started_at) VALUES ('ingest', '2026-01-01 00:00:00');"
            "INSERT INTO observations (host_id, scan_id, observed_at, imported)"
            " VALUES (1, 1, '2026-01-01 00:00:00', NULL), (1, 1, '2026-01-02 00:00:00', 1);"
        )
        assert site.run("db", "upgrade", "--db", "old.db").status == 0
        assert raw.execute("SELECT source FROM observations ORDER BY id").fetchall() == [
            ("probe",),
            ("sysinfo",),
        ]
