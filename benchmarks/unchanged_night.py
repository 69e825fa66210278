"""What an unchanged night of one 8-GPU host costs: `python -m benchmarks.unchanged_night`.

The host is simulated, and is scanned through a real sshd. Its clocks and uptime move each night.
SQLite grows by whole pages, so the answers are then stored in turn for many nights.
"""

import tempfile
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
from db.write.writer import ScanWriter
from tests.lab import machines, roots
from tests.lab.sshd import Sshd

SCANS = 10
NIGHTS = 2000


def measure(folder: Path, server: Sshd, mode: str) -> str:
    machine = machines.mi300x("node", mode)
    target = Target("node", root=str(folder / mode), **server.settings())
    answers, captures, held = [], [], {}
    for _ in range(1 + SCANS):
        machine.idle()
        roots.write(machine, target.root)
        script = partial(probe_script, target.options()._replace(held=held))
        answers.append(Ssh(ScanSettings(workers=1)).run(target, script, Attempt(target.timeout)))
        captures.append(capture.from_answer(answers[-1], held))
        held = captures[-1].digests
    sizes = []
    with migrations.writing(str(folder / f"{mode}.db")) as archive:
        for night in [captures[0], *islice(cycle(captures[1:]), NIGHTS)]:
            writer = ScanWriter(archive, "scan", Fleet())
            writer.store(target.name, datetime.now(UTC), night)
            writer.finish()
            sizes.append(archive.path.stat().st_size)
    return (
        f"8 x MI300X in {mode}: first answer {len(answers[0])} bytes,"
        f" later ones at most {max(map(len, answers[1:]))};"
        f" the archive grows by {(sizes[-1] - sizes[0]) / NIGHTS:.0f} bytes a night"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sshd = Sshd(temporary)
        try:
            for partition_mode in ("SPX", "CPX"):
                print(measure(Path(temporary), sshd, partition_mode))
        finally:
            sshd.stop()
