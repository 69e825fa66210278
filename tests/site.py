"""Drive inv as an operator would, in a folder of its own."""

import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import yaml

import migrations
from collector.errors import HostError, Reason
from db.write.writer import ScanWriter
from inv import cli
from inv.options import UNUSED_INVENTORY
from reports import ledger
from tests.lab import archives, reuse, roots
from tests.lab.observations import store_run, taken
from tests.lab.standins import nvml

FIRST_NIGHT = datetime(2025, 3, 1, 2, tzinfo=UTC)
INV = [sys.executable, "-m", "inv"]
#: The commands that read the archive and those that write it, for a host named `node`.
READERS = [
    ["hosts"],
    ["scans"],
    ["show", "node"],
    ["diff", "node", "node"],
    ["drift"],
    ["count", "gpu.vbios"],
    ["export", "gpus"],
    ["audit"],
    ["history", "node"],
]
WRITERS = [["scan"], ["ingest", "roots/node"], ["db", "upgrade"]]

#: What each step of `Site.reuse_step` returned, and the archive that it left.
_STEPS = reuse.Cache(size=50)
#: Tests seldom share more than this many nights, so later ones are not kept.
_SHARED_NIGHTS = 4


def night(number):
    """Return the time of a night, counted from 1, as inv prints it."""
    return (FIRST_NIGHT + timedelta(days=number - 1)).isoformat().replace("+00:00", "Z")


def brief(changes):
    """Return the field, the kind, the component, the old and the new value of each change."""
    return [
        (change["field"], change["kind"], change["component"], change["old"], change["new"])
        for change in changes
    ]


def nodeset(site, *conditions, more=()):
    """Return the hosts that meet all conditions, as `inv hosts` folds them. `more` are further arguments."""
    options = [f"--where={condition}" for condition in conditions]
    return site.run("hosts", *options, *more, "--format", "nodeset").out


class Result(NamedTuple):
    """A command's exit status, standard output and standard error."""

    status: int
    out: str
    err: str

    def assert_refused(self, *words):
        """Assert that the command exited with 2, and printed only one line of error, with these words."""
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self
        for word in words:
            assert word in self.err, self


class Site:
    """A folder with an archive, in which a test runs commands and stores simulated machines."""

    def __init__(self, folder, capfd, postgres=None):
        """With a `postgres` server, the archive is there, and INV_DB must name it."""
        self.folder = folder
        self.db = postgres.emptied_archive() if postgres else folder / "inventory.db"
        #: How many nights have been stored.
        self.nights = 0
        #: The inventory that `night_of` stores, if any.
        self.stored_fleet = None
        self._postgres = postgres
        self._capfd = capfd

    def new_archive(self, name):
        """Return a location for another archive of the same engine."""
        return self._postgres.new_archive() if self._postgres else self.folder / name

    def start_afresh(self):
        """Empty the archive."""
        if self._postgres:
            self._postgres.emptied_archive()
        else:
            self.db.unlink(missing_ok=True)

    def sql(self, statement):
        """Run a statement on the archive, and return its rows."""
        return archives.sql(self.db, statement)

    def run(self, *arguments):
        """Run a command in the test's process."""
        self._capfd.readouterr()
        status = cli.run([str(argument) for argument in arguments])
        out, err = self._capfd.readouterr()
        if self._postgres:  # There INV_DB is always set, and a test has the same output on both engines.
            err = err.replace(f". Also, {UNUSED_INVENTORY}", "").replace(f"{UNUSED_INVENTORY}\n", "")
        return Result(status, out, err)

    def spawn(self, *arguments, prefix=(), **options):
        """Run a command in a process of its own. `options` are for `subprocess.run`."""
        done = subprocess.run(
            [*prefix, *INV, *map(str, arguments)], capture_output=True, text=True, **options
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def json(self, *arguments):
        """Run a command with `--format json`, and return what it printed, parsed."""
        result = self.run(*arguments, "--format", "json")
        assert result.out, result
        return json.loads(result.out)

    def reasons(self, *arguments):
        """Scan, and return why each host failed."""
        return {failure["host"]: failure["reason"] for failure in self.json("scan", *arguments)["failed"]}

    def copy_fleet(self, built):
        """Take a copy of a fleet's inventory and archive. Its roots are shared, and only to be read."""
        for path in built.iterdir():
            if path.is_dir():
                (self.folder / path.name).symlink_to(path)
            else:
                shutil.copy(path, self.folder)

    def root(self, machine):
        """Write a machine's files, and return their root folder."""
        return roots.write(machine, self.folder / "roots" / machine.name)

    def source(self, machine):
        """Write a machine for `inv ingest`, and return the path: its capture, or its root if reads fail."""
        if machine.unreadable or machine.hanging:
            return self.root(machine)
        path = self.folder / "observed.json"
        path.write_text(json.dumps(roots.capture(machine)))
        return path

    def ingest(self, root, *arguments):
        """Store a root as the next night's, and return the changes that it brought."""
        self.nights += 1
        return self.json("ingest", root, "--at", night(self.nights), *arguments)["changes"]

    def observe(self, machine):
        """Store a machine as the next night's with `inv ingest`, and return the changes that it brought."""
        self.nights += 1
        command = ["ingest", self.source(machine), "--at", night(self.nights), "--host", machine.name]
        return self.reuse_step(("observe", self.nights, machine), lambda: self.json(*command)["changes"])

    def night_of(self, fleet, down=(), with_nvml=False):
        """Store many machines as the next night's. Those named in `down` cannot be reached."""
        self.nights += 1
        fleet = list(fleet)
        self.reuse_step(
            ("night", self.nights, fleet, sorted(down), with_nvml),
            lambda: self._store_tonight(fleet, down, with_nvml),
        )

    def _store_tonight(self, fleet, down, with_nvml):
        at = datetime.fromisoformat(night(self.nights))
        nvml_folder = self.folder / "nvml" if with_nvml else None
        outcomes = {}
        for machine in fleet:
            if machine.name in down:
                outcomes[machine.name] = HostError(Reason.REFUSED, "connection refused on port 22")
            else:
                outcomes[machine.name] = taken(machine, nvml_folder)
        with migrations.writing(str(self.db)) as archive:
            store_run(ScanWriter(archive, "scan", self.stored_fleet, at), at, outcomes)
            ledger.update(archive)

    def reuse_step(self, inputs, step):
        """Run `step()`, which writes to the archive, and return its result.

        If an earlier test took the step with equal `inputs` on an archive with the same bytes, copy the
        archive that it left instead. `inputs` must have all else that the step depends on, and the test
        must need no other file that the step writes.
        """
        is_usual_file = self.db == self.folder / "inventory.db"
        # An inventory can name further files, which may differ from test to test.
        has_inventory = self.stored_fleet or (self.folder / "inventory.yaml").exists()
        if has_inventory or not is_usual_file or self.nights > _SHARED_NIGHTS or not reuse.is_on():
            return step()
        before = self.db.read_bytes() if self.db.exists() else None
        result, after = _STEPS.get((inputs, before), lambda: (step(), self.db.read_bytes()))
        if not self.db.exists():
            self.db.touch(0o640)
        if self.db.read_bytes() != after:
            self.db.write_bytes(after)
        return result

    def scan(self, machine, **settings):
        """Scan one machine, with a stand-in NVML if it has NVIDIA's GPUs, and return the changes."""
        if any(gpu.vendor == "nvidia" for gpu in machine.gpus) and "nvml_library" not in settings:
            settings["nvml_library"] = nvml.install(self.folder / "nvml.so", nvml.table_of(machine))
        self.inventory(machine, settings={"transport": "local"} | settings)
        answer = self.json("scan")
        assert answer["failed"] == []
        return answer["changes"]

    def inventory(self, *machines, settings=None, hosts=(), **top):
        """Write an inventory of machines and of any other `hosts`. `top` are its further keys.

        The machines are local roots, unless `settings` say otherwise.
        """
        entries = [{"name": machine.name, "root": str(self.root(machine))} for machine in machines]
        document = {"defaults": settings or {"transport": "local"}, "hosts": [*entries, *hosts], **top}
        (self.folder / "inventory.yaml").write_text(yaml.safe_dump(document))
