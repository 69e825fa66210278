"""Simulated nights of two hosts, and an operator who stores them in any order, with upkeep in between."""

import json
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from tests.lab import bmc, machines, roots
from tests.lab.archives import is_url
from tests.lab.nights import DAY, HOUR
from tests.site import night

NIGHTS = 8
FAULTS = [
    "EDAC MC0: 1 CE memory read error on DIMM_A1 (channel:0 slot:0 page:0x12 offset:0x0 grain:32)",
    "EDAC MC0: 1 UE memory read error on DIMM_A1 (channel:0 slot:0 page:0x12 offset:0x0 grain:32)",
    "nvme nvme0: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0xffff",
]


class File(NamedTuple):
    """A file to ingest, with its time and its host."""

    at: str
    host: str
    path: Path


def simulated_files(folder, chance):
    """Write each night's capture of the hosts `a` and `b`, with the whole ring, and mockups of a's BMC."""
    files = []
    for name in "ab":
        machine = machines.cpu_only(name)
        machine.uptime, errors = DAY, 0
        for number in range(1, NIGHTS + 1):
            machine.uptime += DAY
            event = chance.choice(["bios", "reboot", "fault", "fault", "count", *["nothing"] * 7])
            if event == "bios":
                machine.bios = f"2.{number}"
            elif event == "reboot":
                machine.reboot()
                machine.uptime, errors = 6 * HOUR, 0
            elif event == "fault":
                machine.kmsg.append((machine.uptime - HOUR, chance.choice(FAULTS)))
                if chance.random() < 0.5:
                    files.append(_syslog(folder, machine, number))
            elif event == "count":
                errors += chance.randrange(1, 50)
            machine.memory_errors = {"DIMM_A1": (errors, 0)}
            path = folder / f"{name}.{number}.json"
            path.write_text(json.dumps(roots.capture(machine)))
            files.append(File(night(number), name, path))
    tree = bmc.server_tree("S1")
    for number in range(1, NIGHTS + 1, 2):
        if chance.random() < 0.4:
            tree.log(night(number - 1), f"Power supply {number} failed")
        files.append(File(night(number), "a", tree.write(folder / f"bmc.{number}")))
    return files


def _syslog(folder, machine, number):
    """Write the machine's last line as its logger would, in a file that is saved before a night."""
    uptime, text = machine.kmsg[-1]
    logged_at = datetime.fromisoformat(night(number)) - timedelta(seconds=machine.uptime - uptime)
    path = folder / f"{machine.name}.{number}.log"
    path.write_text(f"{logged_at.isoformat()} {machine.name} kernel: [{uptime:.6f}] {text}\n")
    return File((logged_at + timedelta(minutes=30)).isoformat(), machine.name, path)


class Operator:
    """Does one thing after another to a site's archive, and notes what the archive should then have."""

    def __init__(self, site, chance, files):
        self.site, self.chance, self.files = site, chance, files
        self.waiting = chance.sample(files, len(files))
        self.names = {file.host: file.host for file in files}
        self.retired, self.notes = set(), []
        #: The file of each run that counts, and the runs that stored a file for the wrong host or time.
        self.kept_runs, self.mistakes = {}, []
        self._backup, self._archives = None, 0
        for host in self.names:
            first = next(file for file in self.waiting if file.host == host and file.path.suffix == ".json")
            self.waiting.remove(first)
            self._store(first)
        #: These runs are never forgotten, so that each host keeps its name and its notes.
        self._first_runs = set(self.kept_runs)

    def take_a_step(self):
        """Do one thing, chosen at random."""
        steps = [self.store_next] * 6 + [self.prune, self.forget] * 2
        steps += [self.merge_next, self.store_again, self.make_a_mistake, self.forget_mistakes]
        steps += [self.back_up, self.merge_backup, self.rename, self.retire, self.note, self.take_note_back]
        self.chance.choice(steps)()

    def run(self, *arguments, db=None):
        """Run a command, and assert that it succeeds."""
        result = self.site.run(*arguments, "--db", db or self.site.db)
        assert result.status == 0, result

    def ingest(self, file, db=None):
        """Ingest a file under its host's present name."""
        self.run("ingest", file.path, "--host", self.names[file.host], "--at", file.at, db=db)

    def _last_run(self):
        return self.site.sql("SELECT max(id) FROM scans")[0][0]

    def _new_archive(self):
        self._archives += 1
        return self.site.folder / f"{self._archives}.db"

    def _any_host(self):
        return self.chance.choice(sorted(self.names))

    def _store(self, file):
        """Ingest a file, and note that its run counts."""
        self.ingest(file)
        self.kept_runs[self._last_run()] = file

    def store_next(self):
        self._store(self.waiting.pop())

    def store_again(self):
        """Store a file that the archive has already, up to three times."""
        file = self.chance.choice(list(self.kept_runs.values()))
        for _ in range(self.chance.randint(1, 3)):
            self._store(file)

    def merge_next(self):
        """Store the next file in an archive of its own, and merge that."""
        file, other = self.waiting.pop(), self._new_archive()
        self.ingest(file, other)
        self.run("db", "merge", other)
        self.kept_runs[self._last_run()] = file

    def make_a_mistake(self):
        """Store any file for any host, at a wrong time."""
        at = datetime.fromisoformat(night(self.chance.randrange(NIGHTS + 1)))
        at += timedelta(hours=5, minutes=self._last_run())
        self.ingest(File(at.isoformat(), self._any_host(), self.chance.choice(self.files).path))
        self.mistakes.append(self._last_run())

    def forget_mistakes(self):
        while self.mistakes:
            self.run("db", "forget", self.mistakes.pop(), "--yes")

    def forget(self):
        """Forget one of the runs that count."""
        if candidates := sorted(self.kept_runs.keys() - self._first_runs):
            run = self.chance.choice(candidates)
            self.run("db", "forget", run, "--yes")
            del self.kept_runs[run]

    def prune(self):
        self.run("db", "prune", "--before", night(self.chance.randrange(5, NIGHTS + 2)))

    def back_up(self):
        self._backup = self._new_archive()
        if is_url(self.site.db):
            self.run("db", "merge", self.site.db, db=self._backup)
        else:
            self.run("db", "backup", self._backup)

    def merge_backup(self):
        if self._backup:
            self.run("db", "merge", self._backup)

    def rename(self):
        host = self._any_host()
        self.run("hosts", "--rename", self.names[host], self.names[host] + "x")
        self.names[host] += "x"

    def retire(self):
        """Retire a host, or restore it if it is retired."""
        host = self._any_host()
        self.run("hosts", "--restore" if host in self.retired else "--retire", self.names[host])
        self.retired ^= {host}

    def note(self):
        self.notes.append(f"ticket {self.chance.getrandbits(32)}")
        self.run("note", self.names[self._any_host()], self.notes[-1])

    def take_note_back(self):
        if self.notes:
            text = self.notes.pop()
            (note_id,) = [note["id"] for note in self.site.json("note") if note["text"] == text]
            self.run("note", "--remove", note_id)
