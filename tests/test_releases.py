"""Every release's archive, capture and inventory give the answers that they gave, and its interface stays."""

import json

import pytest

import inv
from tests import contract, freeze

RELEASES = sorted(freeze.RELEASES.iterdir())


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def frozen(request, site):
    freeze.thaw(request.param, site.folder)
    with contract.in_utc():
        yield lambda name: with_changes_in_order(json.loads((site.folder / name).read_text()))


def with_changes_in_order(document):
    """Up to 0.2.0, `export changes` was in the order of fields. It is now in that of time."""
    if "export changes" in document:
        document["export changes"]["csv"].sort(key=lambda row: row["first_seen"])
    return document


def test_this_release_is_frozen():
    assert inv.__version__ in [release.name for release in RELEASES]


@pytest.mark.parametrize(
    "options", [[], pytest.param(["--replay"], marks=pytest.mark.slow)], ids=["upgraded", "replayed"]
)
def test_its_files_give_the_same_answers(site, frozen, options):
    assert site.run("db", "upgrade", *options).status == 0
    then = frozen("answers.json")
    assert list(contract.breaches(then, {line: contract.answer(line) for line in then})) == []


@pytest.mark.slow
def test_they_do_so_on_postgresql(site, frozen, postgres, monkeypatch):
    monkeypatch.setenv("INV_DB", postgres.copy_of(site.db))
    monkeypatch.setenv("INV_INVENTORY", "inventory.yaml")
    site.db.unlink()
    test_its_files_give_the_same_answers(site, frozen, [])


@pytest.mark.slow
def test_its_archive_can_be_merged_as_it_is(site, frozen):
    assert site.run("db", "merge", "inventory.db", "--db", "new.db").status == 0
    then = frozen("answers.json")
    for line in ("hosts --all --format json", "scans --format json", "export changes"):
        assert list(contract.breaches(then[line], contract.answer(f"{line} --db new.db"))) == []


def test_nothing_of_its_interface_has_gone_or_changed(site, frozen):
    assert site.run("db", "upgrade").status == 0
    assert list(contract.breaches(frozen("interface.json"), contract.interface())) == []


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({"rows": [{"gpus": 1, "more": 2}], "more": 3}, []),
        ({"rows": [{}]}, ["/rows/0/gpus is gone"]),
        ({"rows": [{"gpus": True}]}, ["/rows/0/gpus was 1, and is True"]),
        ({"rows": [{"gpus": 1}] * 2}, ["/rows had 1 rows, and has 2"]),
    ],
)
def test_only_additions_are_allowed(new, expected):
    assert list(contract.breaches({"rows": [{"gpus": 1}]}, new)) == expected
