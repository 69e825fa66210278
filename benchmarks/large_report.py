"""Audit and report on a large simulated fleet: `python -m benchmarks.large_report HOSTS [FOLDER]`.

The fleet has three hardware classes and 20 faults, and is stored through the real write path. A FOLDER
keeps its archive for the next run. It needs the test extra, Chromium and a C compiler.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import sync_playwright

import migrations
from collector import capture
from db.writer import ScanWriter
from tests.lab import faults, roots


def build(folder: Path, size: int) -> None:
    fleet = faults.fleet(size)
    with migrations.writing(str(folder / "inventory.db")) as archive:
        for days_ago, names in ((1, list(fleet)), (0, [fault.host for fault in faults.FAULTS])):
            at = datetime.now(UTC) - timedelta(days=days_ago)
            writer = ScanWriter(archive, "simulated", None, at)
            for name in names:
                writer.store(name, at, capture.from_document(roots.capture(fleet[name], folder / "nvml")))
            writer.finish(at)
            for fault in faults.FAULTS if days_ago else ():
                fault.plant(fleet[fault.host])


def timed(*arguments: object) -> None:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "inv", *map(str, arguments)], capture_output=True, text=True)
    print(f"inv {arguments[0]}: {time.perf_counter() - start:.1f} s  {done.stderr.strip()}")


def browse(file: Path) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        steps = {
            "open": lambda: page.goto(file.as_uri()),
            "colour by VBIOS": lambda: page.select_option("#colour-by", "gpu.vbios"),
            "first search": lambda: page.fill("#search", "535.183"),
            "open a host": lambda: (page.click("#list a"), page.wait_for_selector("dialog svg")),
        }
        for title, step in steps.items():
            start = time.perf_counter()
            step()
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            print(f"{title}: {time.perf_counter() - start:.2f} s")


def main(size: int, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    if not (folder / "inventory.db").exists():
        build(folder, size)
    timed("audit", "--db", folder / "inventory.db")
    timed("report", "--db", folder / "inventory.db", "-o", folder / "fleet.html")
    print(f"the report for {size} hosts: {(folder / 'fleet.html').stat().st_size / 1e6:.2f} MB")
    browse(folder / "fleet.html")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(int(sys.argv[1]), Path(sys.argv[2] if sys.argv[2:] else temporary).absolute())
