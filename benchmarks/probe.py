"""The probe beside `cat` of the same files and Python's start: `python -m benchmarks.probe ROOT`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import cost, median
from collector.probe.options import Options
from collector.scan.script import probe_script

PYTHON = (sys.executable, "-IBS")


def main(root: Path, script: Path) -> None:
    script.write_text(probe_script(Options(root=str(root))))
    answer = json.loads(subprocess.run([*PYTHON, script], capture_output=True, check=True).stdout)
    paths = [path for section in answer["sections"].values() for path in section["files"]]
    files = [file for path in [*paths, *answer["readings"]] if (file := Path(f"{root}{path}")).is_file()]
    commands = {"probe": [*PYTHON, script], "cat": ["cat", *files], "Python's start": [*PYTHON, "-c", ""]}
    rounds = [[cost(command) for command in commands.values()] for _ in range(21)]
    probe, cat, start = (median(costs).seconds * 1000 for costs in zip(*rounds, strict=True))
    print(f"{len(files)} files: the probe {probe:.0f} ms, cat {cat:.0f} ms, Python's start {start:.0f} ms")
    print(f"ratio: {probe / (cat + start):.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).absolute(), Path(temporary) / "probe.py")
