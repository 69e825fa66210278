"""How long a scan of many slow BMCs takes: python -m benchmarks.bmcs MOCKUP.tar.gz"""

import contextlib
import os
import sqlite3
import sys
import tempfile
from pathlib import Path

import trustme
import yaml

from benchmarks.timing import INV, cost
from tests.lab import bmc as lab
from tests.lab import machines, roots

HOSTS, SECONDS_A_REQUEST = 200, 0.2


def main(mockup: Path) -> None:
    tree, ca = lab.of_mockup(mockup), trustme.CA()
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder, bmcs = Path(name), [stack.enter_context(lab.Bmc(tree, ca)) for _ in range(HOSTS)]
        ca.cert_pem.write_to_path(folder / "ca.pem")
        access = {"user": lab.USER, "password_env": "BMC_PASSWORD", "ca_file": "ca.pem"}
        root = roots.write(machines.cpu_only("node"), folder / "root")
        inventory = {
            "defaults": {"transport": "local", "root": str(root), "bmc": access},
            "hosts": [{"name": f"n{n}", "bmc": {"address": bmc.address}} for n, bmc in enumerate(bmcs)],
        }
        (folder / "inventory.yaml").write_text(yaml.safe_dump(inventory))
        for expands in (True, False):
            for bmc in bmcs:
                bmc.delay, bmc.expands, bmc.requests = SECONDS_A_REQUEST, expands, []
            archive = folder / f"{expands}.db"
            environment = os.environ | {"BMC_PASSWORD": lab.PASSWORD}
            took = cost([*INV, "scan", "--db", archive], cwd=folder, env=environment)
            with contextlib.closing(sqlite3.connect(archive)) as connection:
                (read,) = connection.execute("SELECT count(*) FROM bmcs").fetchone()
            print(
                f"{'with' if expands else 'without'} $expand: {read} of {HOSTS} BMCs,"
                f" {len(bmcs[0].requests)} requests each, {took.seconds:.0f} s,"
                f" {took.cpu_seconds:.0f} s of CPU, {took.peak_mb:.0f} MB"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
