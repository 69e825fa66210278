"""The HTML report of a large fleet, in a browser: `python -m benchmarks.large_report ARCHIVE`.

It takes an archive that `benchmarks.large_archive` has filled, and needs the test extra and Chromium.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.timing import INV, cost


def browse(file: Path) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        steps = {
            "open": lambda: page.goto(file.as_uri()),
            "colour by VBIOS": lambda: page.select_option("#colour-by", "gpu.vbios"),
            "first search": lambda: page.fill("#search", "550.90"),
            "open a host": lambda: (page.click("#list a"), page.wait_for_selector("dialog svg")),
        }
        for title, step in steps.items():
            start = time.perf_counter()
            step()
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            print(f"{title}: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "fleet.html")
        cost([*INV, "report", "-o", report, "--db", sys.argv[1]], fine=(0, 1))
        print(f"{report.name}: {report.stat().st_size / 1e6:.2f} MB")
        browse(report)
