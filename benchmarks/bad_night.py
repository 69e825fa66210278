"""200 hosts over a real sshd, healthy and then with 50 failing: `python -m benchmarks.bad_night [TIMEOUT]`.

Both scans are a first night's, with the default workers and retries.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle
from pathlib import Path
from typing import Any

from tests.lab import bad_night, machines, roots
from tests.lab.sshd import Sshd

HOSTS = 200


def scan(folder: Path, defaults: dict[str, Any], failing: dict[str, Any]) -> tuple[float, dict[str, str]]:
    folder.mkdir()
    hosts = [{"name": name} | failing.get(name, {}) for name in map("n{:03}".format, range(HOSTS))]
    (folder / "inventory.yaml").write_text(json.dumps({"defaults": defaults, "hosts": hosts}))
    start = time.perf_counter()
    command = [sys.executable, "-m", "inv", "scan", "--format", "json", "-i", folder / "inventory.yaml"]
    done = subprocess.run(command, capture_output=True)
    seconds, answer = time.perf_counter() - start, json.loads(done.stdout)
    print(f"{folder.name}: {seconds:.1f} s, {len(answer['stored'])} stored, exit {done.returncode}")
    return seconds, {failure["host"]: failure["reason"] for failure in answer["failed"]}


def main(folder: Path, timeout: float) -> bool:
    with Sshd(folder / "sshd") as sshd, bad_night.faults(sshd) as faults:
        root = roots.write(machines.mi300x("node"), folder / "root")
        defaults = sshd.settings() | {"root": str(root), "timeout": timeout}
        del defaults["retries"]
        planted = {f"n{number:03}": reason for number, reason in zip(range(3, HOSTS, 4), cycle(faults))}
        healthy, _ = scan(folder / "healthy", defaults, {})
        bad, reasons = scan(folder / "bad", defaults, {host: faults[why] for host, why in planted.items()})
    print("reasons:", dict(Counter(reasons.values())), "as planted" if reasons == planted else "WRONG")
    print(f"the bad night took {bad - healthy:.1f} s longer; a host's deadline is {timeout:g} s")
    return reasons == planted and bad <= healthy + timeout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(temporary), float(sys.argv[1]) if sys.argv[1:] else 60))
