"""Kill real inv processes, or fill their disk, and compare what is left with what a clean run gives."""

import contextlib
import gzip
import io
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import migrations
from db.archive import Archive
from inv import cli
from tests import PROJECT
from tests.lab import machines, roots
from tests.lab.archives import contents

FIRST_SCHEMA = PROJECT / "tests/fixtures/0001.db.gz"
JOBS = ("scan", "ingest", "upgrade")

#: SQLite writes this at the head of a journal just before it starts to overwrite the archive.
HOT = bytes.fromhex("d9d505f920a163d7")


def write_first_schema(path):
    """Write an archive that has had only the first migration."""
    path.write_bytes(gzip.decompress(FIRST_SCHEMA.read_bytes()))


class Kill(NamedTuple):
    """What one kill hit, and what it left."""

    #: Whether the command was still running.
    landed: bool
    in_transaction: bool
    hot_journal: bool
    #: Whether it left neither what there was before nor what a clean run gives.
    part_way: bool


class Trial:
    """A small fleet that changes before each round. An archive that is not whole is an AssertionError."""

    def __init__(self, folder, seed, hosts=3):
        self.folder, self.random = Path(folder), random.Random(seed)
        self.fleet = [machines.mi300x("node"), machines.h100("nv"), machines.cpu_only("cpu")][:hosts]
        for machine in self.fleet:
            del machine.gpus[2:]
        self.db, self.journal = self.folder / "inventory.db", self.folder / "inventory.db-journal"
        self.inventory = self.folder / "inventory.yaml"
        entries = [{"name": machine.name, "root": f"roots/{machine.name}"} for machine in self.fleet]
        self.inventory.write_text(json.dumps({"defaults": {"transport": "local"}, "hosts": entries}))
        self.rounds, self.spans = 0, {}
        self._change()
        self._run(["scan"], self.db)
        self.scanned = self.db.read_bytes()

    def kill(self, job):
        """Kill a job at a random moment between its first write and its last."""
        arguments, states = self._prepare(job)
        if job not in self.spans:
            self.spans[job] = self._span(arguments)
        delay = self.random.uniform(0, self.spans[job])
        # Most of a job's time is outside transactions, so two kills in three wait for the next one.
        then = self.random.choice([lambda: True, self.journal.exists, self._is_hot])
        with self._start(arguments) as child:
            _wait(child, self._is_writing)
            time.sleep(delay)
            _wait(child, then)
            child.kill()
            errors = child.communicate()[1]
        assert child.returncode in (0, -signal.SIGKILL), errors
        left = self.journal.exists(), self._is_hot()
        return Kill(child.returncode != 0, *left, self._verify(states))

    def fill(self, job, share):
        """Run a job whose files cannot grow past a share of the archive's size. Return its error, if any."""
        arguments, states = self._prepare(job)
        limit = int(self.db.stat().st_size * share)
        with self._start(
            arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        ) as child:
            errors = child.communicate()[1]
        if child.returncode:
            assert (child.returncode, errors.count("\n")) == (2, 1), errors
            assert "inventory.db" in errors and "full" in errors, errors
        assert not list(self.folder.glob(".*.draft*"))
        self._verify(states)
        return errors.strip() if child.returncode else None

    def _change(self):
        """Change every host, and write its root."""
        self.rounds += 1
        for machine in self.fleet:
            machine.kernel = f"6.8.{self.rounds}"
            machine.packages = {"rdma-core": f"50.{self.rounds}"}
            for gpu in machine.gpus:
                gpu.vbios = f"113-{self.random.randrange(3)}"
            machine.reboot()
            roots.write(machine, self.folder / "roots" / machine.name)

    def _prepare(self, job):
        """Set the archive up for a job. Return its arguments, and the states of a clean run."""
        self._change()
        for backup in self.folder.glob("*.bak"):
            backup.unlink()
        clean = self.folder / "clean" / "inventory.db"
        clean.parent.mkdir(exist_ok=True)
        if job == "upgrade":
            write_first_schema(self.db)
        else:
            self.db.write_bytes(self.scanned)
        shutil.copy(self.db, clean)
        states = [contents(clean, times=False)]
        arguments = ["db", job] if job in ("upgrade", "backup") else [job]
        if job == "upgrade":
            with contextlib.closing(Archive(str(clean), write=True)) as archive:
                migrations.upgrade(archive)
            states.append(contents(clean, times=False))
        if job == "ingest":
            arguments += [str(self.folder / "roots" / machine.name) for machine in self.fleet]
            if self.random.random() < 0.5:  # They arrive late, and so their hosts are replayed.
                arguments += ["--at", (datetime.now(UTC) - timedelta(days=1)).isoformat()]
        self._run(arguments, clean)
        return arguments, [*states, contents(clean, times=False)]

    def _verify(self, states):
        """Assert that each host is in one of the states, and that the next scan works.

        Return whether the job had stopped part of the way.
        """
        self._run(["db", "check"], self.db)
        left = contents(self.db, times=False)
        for host in {*left, *states[0]}:
            whole = [state.get(host) for state in states]
            if host in left and left[host].awaits_replay:
                whole = [states[-1][host]._replace(history=states[0][host].history, awaits_replay=True)]
            assert left.get(host) in whole, f"{host} is there in part"
        for backup in self.folder.glob("*.bak"):
            self._run(["db", "check"], backup)
            assert contents(backup, times=False) == states[0]
        self._run(["scan"], self.db)
        self._run(["db", "check"], self.db)
        for host, held in contents(self.db).items():
            assert len(held.record) == 1 + len(left[host].record if host in left else ())
            assert not held.awaits_replay
        return left not in (states[0], states[-1])

    def _run(self, arguments, archive):
        """Run a command in this process, and assert that it succeeds."""
        said = io.StringIO()
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            status = cli.run([*arguments, "-i", str(self.inventory), "--db", str(archive)])
        assert status == 0, f"inv {' '.join(arguments)}: {said.getvalue()}"

    def _start(self, arguments, **options):
        """Start a command in a process of its own."""
        # With -B, since a limit on the size of files would cut Python's caches short too.
        return subprocess.Popen(
            [sys.executable, "-Bm", "inv", *arguments, "-i", self.inventory, "--db", self.db],
            env=os.environ | {"PYTHONPATH": str(PROJECT)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def _span(self, arguments):
        """Return the seconds from a job's first write to its last. The archive is then put back."""
        before, writes = self.db.read_bytes(), []
        with self._start(arguments) as child:
            _wait(child, lambda: self._is_writing() and writes.append(time.monotonic()))
        self.db.write_bytes(before)
        return writes[-1] - writes[0] if writes else 0

    def _is_writing(self):
        return self.journal.exists() or any(self.folder.glob(".*.draft"))

    def _is_hot(self):
        """Return whether SQLite has begun to overwrite the archive."""
        try:
            with self.journal.open("rb") as journal:
                return journal.read(len(HOT)) == HOT
        except FileNotFoundError:
            return False


def _wait(child, condition):
    """Wait until a condition holds, or the child has ended."""
    while child.poll() is None and not condition():
        time.sleep(0.0001)
