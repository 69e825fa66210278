"""What an unchanged night of one 8-GPU host costs: `python -m benchmarks.unchanged_night`.

The host is simulated, and is scanned through a real sshd. Its clocks and uptime move each night.
SQLite grows by whole pages, so the answers are then stored in turn for many nights.
Then the same is measured for a host on which one GPU corrects more errors every night.
"""

import tempfile
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import migrations
from collector import capture
from collector.inventory.model import Fleet, Target
from collector.scan.attempt import Attempt
from collector.scan.script import probe_script
from collector.scan.ssh import Ssh
from collector.scan.transport import ScanSettings
from db.maintenance.prune import prune
from db.write.writer import ScanWriter
from tests.lab import machines, roots
from tests.lab.sshd import Sshd

SCANS = 10
NIGHTS, TICKING_NIGHTS = 2000, 365


def measure(folder: Path, server: Sshd, mode: str) -> str:
    machine = machines.mi300x("node", mode)
    target = Target("node", root=str(folder / mode), **server.settings())
    answers, captures, stored_digests = [], [], {}
    for _ in range(1 + SCANS):
        machine.idle()
        roots.write(machine, target.root)
        script = partial(probe_script, target.options()._replace(stored_digests=stored_digests))
        answers.append(Ssh(ScanSettings(workers=1)).run(target, script, Attempt(target.timeout)))
        captures.append(capture.from_answer(answers[-1], stored_digests))
        stored_digests = captures[-1].digests
    path = folder / f"{mode}.db"
    grown = growth(path, [captures[0], *islice(cycle(captures[1:]), NIGHTS)])
    return (
        f"8 x MI300X in {mode}: first answer {len(answers[0])} bytes,"
        f" later ones at most {max(map(len, answers[1:]))}; the archive grows by {grown:.0f} bytes a night,"
        f" of which a prune frees {freed_by_prune(path) / NIGHTS:.0f}"
    )


def freed_by_prune(path: Path) -> int:
    size = path.stat().st_size
    with migrations.writing(str(path)) as archive:
        prune(archive, datetime.now(UTC), retired=False, dry_run=False)
    return size - path.stat().st_size


def ticking() -> Iterator[capture.Capture]:
    machine = machines.mi300x("node")
    for _ in range(1 + TICKING_NIGHTS):
        machine.gpus[0].ecc_corrected += 3
        yield capture.from_document(roots.capture(machine))


def growth(path: Path, nights: Iterable[capture.Capture]) -> float:
    sizes = []
    with migrations.writing(str(path)) as archive:
        for night in nights:
            writer = ScanWriter(archive, "scan", Fleet())
            writer.store("node", datetime.now(UTC), night)
            writer.finish()
            sizes.append(archive.path.stat().st_size)
    return (sizes[-1] - sizes[0]) / (len(sizes) - 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sshd = Sshd(temporary)
        try:
            for partition_mode in ("SPX", "CPX"):
                print(measure(Path(temporary), sshd, partition_mode))
        finally:
            sshd.stop()
        print(
            f"with a counter that rises: {growth(Path(temporary, 'ticking.db'), ticking()):.0f} bytes a night"
        )
