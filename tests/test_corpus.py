"""Real machines, against their known answers."""

import json
import subprocess
from collections import Counter

TABLES = ("hosts", "gpus", "links", "firmware", "nics", "dimms")


def tarballs(corpus):
    return sorted((corpus / "hosts").glob("*.tar.gz"))


def test_exports_agree_with_the_expected_answers(site, corpus):
    assert site.run("ingest", *tarballs(corpus)).status == 0
    expected = json.loads((corpus / "expected.json").read_text())
    assert {row["host"] for row in site.json("export", "hosts")} == set(expected)
    for host, tables in expected.items():
        for table in tables.keys() & set(TABLES):
            rows, answers = site.json("export", table, host), tables[table]
            assert len(rows) == answers["rows"], (host, table)
            for column, value in answers.get("each", {}).items():
                assert [row[column] for row in rows] == [value] * len(rows), (host, column)
            for column, values in answers.get("column", {}).items():
                assert Counter(row[column] for row in rows) == Counter(values), (host, column)


def test_the_same_roots_over_ssh_give_the_same_facts(site, corpus, sshd):
    hosts = []
    for tarball in tarballs(corpus):
        name = tarball.name.removesuffix(".tar.gz")
        (site.folder / name).mkdir()
        subprocess.run(["tar", "-xzf", tarball, "--no-same-owner", "-C", site.folder / name], check=True)
        hosts.append({"name": name, "root": str(site.folder / name)})
    site.inventory(settings=sshd.settings(), hosts=hosts)
    assert site.run("scan").status == 0
    assert site.run("ingest", *tarballs(corpus), "--db", "ingested.db").status == 0
    for table in (
        *TABLES,
        "agents",
        "banks",
        "caches",
        "kfd_links",
        "numa",
        "pci",
        "ports",
        "disks",
        "cmdline",
    ):
        scanned, ingested = (
            [
                row | {"observed_at": None, "extra_count": None}
                for row in site.json("export", table, "--db", db)
            ]
            for db in ("inventory.db", "ingested.db")
        )
        assert scanned
        for live, copy in zip(scanned, ingested, strict=True):
            # A partial copy is ingested as a bundle, whose folders may lack any entry.
            live |= {
                name: None
                for name in ("nic_count", "disk_count", "paths", "kernel_log")
                if copy.get(name, 0) is None
            }
        assert scanned == ingested
