"""After any sequence of events, the stored audit equals a fresh one, and the mail tells each thing once."""

import json
import random

import pytest

from db.archive import reading
from db.queries import observations
from reports import ledger
from reports.ledger import basis, rows
from reports.news import mail
from tests.lab import roots
from tests.lab.ward import Ward
from tests.site import night

STEPS = 40
#: By the field of its finding: the part and the attribute that a fault sets, its sick and its sound value.
FAULTS = {
    "gpu.pcie_width": (lambda machine: machine.gpus[0], "slot_width", 8, 16),
    "gpu.ecc_uncorrected": (lambda machine: machine.gpus[1], "ecc_uncorrected", 2, 0),
    "gpu.driver": (lambda machine: machine.gpus[0], "bound", False, True),
    "port.state": (lambda machine: machine.nics[1], "up", False, True),
    "host.bios_version": (lambda machine: machine, "bios", "9.9", "2.4.1"),
}
#: These need no peer, and nothing can hide them. So the simulation knows exactly when they must be reported.
PLAIN_FAULTS = ("gpu.ecc_uncorrected", "port.state")


class Story:
    def __init__(self, site, seed):
        self.site, self.chance, self.ward = site, random.Random(seed), Ward(site, 5)
        #: The host and the field of each fault that is there, and of each that a last capture showed.
        self.planted, self.observed = set(), set()
        self.retired, self.minutes = set(), 0
        #: The ids of the parts that the mail has told as open and as cleared, and of those silenced since.
        self.opened, self.cleared, self.silenced = {}, set(), set()

    def take_a_step(self):
        steps = [self.plant_or_repair] * 6 + [self.scan_and_mail] * 5 + [self.scan, self.ingest_one] * 2
        steps += [self.edit_inventory, self.acknowledge, self.take_back, self.forget_a_wrong_run]
        steps += [self.prune, self.replay, self.merge_a_copy, self.rename_and_back, self.retire_or_restore]
        self.chance.choice(steps)()

    def run(self, *arguments):
        result = self.site.run(*arguments)
        assert result.status == 0, result

    def any_host(self):
        return self.chance.choice(
            [machine for machine in self.ward.fleet if machine.name not in self.retired]
        )

    def plant_or_repair(self):
        fault = self.any_host().name, self.chance.choice(list(FAULTS))
        if self.planted and self.chance.random() < 0.4:
            fault = self.chance.choice(sorted(self.planted))
        self.planted ^= {fault}
        part_of, attribute, sick, sound = FAULTS[fault[1]]
        setattr(part_of(self.ward[fault[0]]), attribute, sick if fault in self.planted else sound)

    def observe(self, hosts):
        self.observed = {fault for fault in self.observed if fault[0] not in hosts}
        self.observed |= {fault for fault in self.planted if fault[0] in hosts}

    def scan(self):
        names = {machine.name for machine in self.ward.fleet}
        down = self.retired | {name for name in sorted(names) if self.chance.random() < 0.1}
        self.ward.next(down)
        self.observe(names - down)
        self.minutes = 0

    def ingest(self, machine, host):
        self.minutes += 1
        (self.site.folder / "one.json").write_text(json.dumps(roots.capture(machine)))
        at = night(self.site.nights).replace("02:00:00", f"03:{self.minutes:02d}:00")
        self.run("ingest", "one.json", "--host", host, "--at", at)

    def ingest_one(self):
        machine = self.any_host()
        self.ingest(machine, machine.name)
        self.observe({machine.name})

    def forget_a_wrong_run(self):
        self.ingest(self.any_host(), self.any_host().name)
        self.run("db", "forget", "--yes", self.site.sql("SELECT max(id) FROM scans")[0][0])

    def edit_inventory(self):
        host = self.any_host().name
        self.ward.declare(
            **self.chance.choice(
                [
                    {},
                    {"waive": [{"hosts": host, "field": "port.*", "reason": "recabling"}]},
                    {"groups": {"new": {"hosts": [host], "expect": {"host.bios_version": "9.9"}}}},
                ]
            )
        )
        self.ingest_one()  # This stores the inventory.

    def acknowledge(self):
        if findings := self.ward.audit()["findings"]:
            self.ward.ack(self.chance.choice(findings)["host"])

    def take_back(self):
        if acknowledged := self.site.json("ack"):
            self.run("ack", "--remove", self.chance.choice(acknowledged)["id"])

    def prune(self):
        self.run("db", "prune", "--before", "now")

    def replay(self):
        self.run("db", "upgrade", "--replay")

    def merge_a_copy(self):
        """Merge the copy that was made last time, and make a new one."""
        if (self.site.folder / "copy.db").exists() and not self.retired:
            self.run("db", "merge", "copy.db")
        self.run("db", "backup", "--force", "copy.db")

    def rename_and_back(self):
        host = self.any_host().name
        self.run("hosts", "--rename", host, "other")
        self.run("hosts", "--rename", "other", host)

    def retire_or_restore(self):
        if self.retired:
            self.run("hosts", "--restore", self.retired.pop())
        else:
            self.retired.add(self.any_host().name)
            self.run("hosts", "--retire", *self.retired)

    def scan_and_mail(self):
        self.scan()
        with reading(str(self.site.db)) as connection:
            news, _ = mail.gather(connection)
        self.ward.mail()
        self.check_openings(news)
        self.check_ends(news)

    def check_openings(self, news):
        for row in news.findings:
            ids = {part.entry.id for part in row.parts}
            assert not ids <= self.opened.keys() - self.silenced, f"told twice: {row.row()}"
            self.opened |= {part.entry.id: part.entry.key for part in row.parts}
            self.silenced -= ids
        for row in news.listing.without_repeated_outages():
            assert row.entry.id in self.opened, f"never told: {row.row()}"
        for row in (*news.listing.acknowledged, *news.listing.waived):
            self.silenced.update(part.entry.id for part in row.parts)

    def check_ends(self, news):
        for row in news.cleared:
            for _, entry in row.parts:
                assert entry.id not in self.cleared, f"cleared twice: {entry}"
                self.cleared.add(entry.id)
        for finding_id, ended_by, state in self.site.sql("SELECT id, ended_by, state FROM ledger"):
            if ended_by is None:
                assert finding_id not in self.cleared
            elif ended_by == "repair" and finding_id in self.opened and state != "waived":
                assert finding_id in self.cleared
        # One that is closed without a repair is news if it opens again.
        self.silenced.update(part.entry.id for row in news.closed for part in row.parts)

    def check_audit(self):
        with reading(str(self.site.db)) as connection:
            assert basis.is_up_to_date(connection, basis.Basis.of(connection, observations.fleet(connection)))
            stored = ledger.read(connection, ledger.Request())
            fresh, _ = ledger.read_afresh(connection, ledger.Request())
        assert answer(stored) == answer(fresh)
        listed = {(row.host, row.field) for row in (*stored.findings, *stored.acknowledged, *stored.waived)}
        expected = {
            fault for fault in self.observed if fault[1] in PLAIN_FAULTS and fault[0] not in self.retired
        }
        assert {fault for fault in listed if fault[1] in PLAIN_FAULTS} == expected


def answer(listing):
    lists = listing.findings, listing.acknowledged, listing.waived
    tables = [rows.table(findings, with_acknowledgements=True).rows for findings in lists]
    splits = [split.document() for split in listing.splits]
    return tables, splits, listing.unchecked, listing.outages, list(listing.notes())


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))])
def test_any_sequence(site, seed):
    story = Story(site, seed)
    for _ in range(STEPS):
        story.take_a_step()
        story.check_audit()
    story.scan_and_mail()
    assert story.opened
