import pytest

from collector import normalize
from db.write import history
from tests.lab import machines
from tests.site import night

pytestmark = pytest.mark.both_engines


def test_only_what_changed_gets_a_new_row(site, node):
    node.gpus[0].vbios = "113-M3000100-103"
    site.observe(node)
    assert site.sql("SELECT count(*), count(valid_to) FROM gpus") == [(9, 1)]
    assert site.sql("SELECT host, vbios, count(*) FROM current_gpus GROUP BY 1, 2 ORDER BY 2") == [
        ("node", "113-M3000100-102", 7),
        ("node", "113-M3000100-103", 1),
    ]


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_an_unchanged_night_adds_at_most_200_bytes(site, node):
    site.run("scan")
    before, nights = site.db.stat().st_size, 50
    for number in range(nights):
        if number % 5 == 0:
            node.idle()
            site.root(node)
        assert site.run("scan", "--quiet") == (0, "", "")
    assert (site.db.stat().st_size - before) / nights <= 200


def test_hosts_share_their_equal_sections(site, node):
    site.observe(machines.mi300x("twin"))
    shared = site.sql("SELECT name FROM capture_sections GROUP BY name HAVING count(DISTINCT section_id) = 1")
    assert {("cpu",), ("pci",), ("kfd.links",), ("kfd.caches",)} <= set(shared)


def test_readings_are_kept_for_the_latest_observation_only(site, node):
    node.idle()
    site.observe(node)
    assert site.json("show", "node")["gpus"][0]["mclk_mhz"] in (900, 1100, 1200, 1300)
    assert site.json("show", f"node@{night(1)}")["gpus"][0]["mclk_mhz"] is None


def test_a_host_is_stored_whole_or_not_at_all(site, node, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    node.kernel = "6.8.0"
    monkeypatch.setattr(history, "save_changes", interrupt)
    assert site.run("ingest", site.root(node)).status == 130
    assert site.sql("SELECT count(*) FROM observations") == site.sql("SELECT count(*) FROM hosts") == [(1,)]


def test_evidence_that_breaks_a_parser_costs_only_its_host(site, monkeypatch):
    derive = normalize.derive
    monkeypatch.setattr(
        normalize, "derive", lambda sections: 1 / 0 if sections["kfd"].files else derive(sections)
    )
    site.inventory(machines.mi300x("odd"), machines.cpu_only("plain"))
    assert site.run("scan").status == 3
    assert {row["host"]: row["status"] for row in site.json("hosts")} == {"odd": "bad_answer", "plain": "ok"}
