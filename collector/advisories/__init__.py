"""Read advisories from the folders that a site keeps. inv fetches nothing, and ships none."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from collector.advisories import csaf, end_of_life, site_yaml
from collector.advisories.model import Advisory, Release
from collector.errors import InputError
from collector.inventory.document import read_text


@dataclass
class Feed:
    """All the advisories and end-of-life dates that were read from a site's folders."""

    bulletins: dict[str, csaf.Bulletin] = field(default_factory=dict)
    calendars: dict[str, end_of_life.Calendar] = field(default_factory=dict)
    site_advisories: list[Advisory] = field(default_factory=list)
    #: A line for each file, or entry of a file, that could not be read.
    problems: list[str] = field(default_factory=list)
    #: The configured paths that do not exist, or that contain no file which inv can read.
    lost: list[str] = field(default_factory=list)

    def complaints(self) -> list[str]:
        """Return one message for each path, file or entry that could not be read."""
        lines = []
        for problem in self.problems:
            is_lost = problem.startswith(tuple(f"{path}: " for path in self.lost))
            lines.append(
                f"no advisory could be read from {problem}"
                if is_lost
                else f"some advisories could not be read from {problem}"
            )
        return lines

    @property
    def is_empty(self) -> bool:
        return not (self.bulletins or self.calendars or self.site_advisories)

    def advisories(self) -> list[Advisory]:
        """Return the advisories of all bulletins, followed by the site's own."""
        published = [advisory for bulletin in self.bulletins.values() for advisory in bulletin.advisories]
        return published + self.site_advisories

    def unsupported(self, today: str) -> list[Release]:
        """Return the releases that are past their end of life, or that NVIDIA's bulletins no longer list."""
        ended = (release for calendar in self.calendars.values() for release in calendar.ended_by(today))
        return [*ended, *csaf.dropped_branches(self.bulletins.values())]

    def add(self, path: Path) -> bool:
        """Read a file into the feed. Return False if it is not a kind of file that has advisories."""
        suffix = path.suffix.lower()
        if suffix == ".json":
            text = read_text(path)
            if _is_cve_record(text, path):
                return False
            bulletin = csaf.read(text, path, self.problems)
            # If there are two copies of a bulletin, keep the later revision.
            if self.bulletins.get(bulletin.id, bulletin).revised <= bulletin.revised:
                self.bulletins[bulletin.id] = bulletin
        elif suffix in (".yaml", ".yml"):
            self.site_advisories += site_yaml.read(read_text(path), path, self.problems)
        elif suffix == ".md" and path.stem in end_of_life.PRODUCTS:
            self.calendars[path.stem] = end_of_life.read(read_text(path), path, self.problems)
        elif _is_misnamed_yaml(path):
            raise InputError(
                f"{path}: this file has advisories; rename it to end in .yaml, so that inv reads it"
            )
        else:
            return False
        return True


def _is_cve_record(text: str, path: Path) -> bool:
    """Return whether a JSON file is one of the CVE records that lie beside each of NVIDIA's bulletins."""
    is_in_record_format = re.search(r'"CVE_RECORD"|"cveMetadata"\s*:', text)
    return path.name.startswith("CVE-") and bool(is_in_record_format or text.strip() == "{}")


def _is_misnamed_yaml(path: Path) -> bool:
    """Return whether a file has a site's advisories but lacks ".yaml" in its name.

    A backup such as `site.yaml.bak` does not count.
    """
    if re.search(r"(?i)\.(ya?ml|md|sha256)", path.name):
        return False
    with contextlib.suppress(InputError):
        return bool(re.search(r"(?m)^advisories\s*:", read_text(path)))
    return False


def read(paths: Iterable[str | Path]) -> Feed:
    """Read the given files and folders into a feed. Problems are recorded in the feed, and not raised."""
    feed = Feed()
    for top in map(Path, paths):
        if _add_files(feed, top):
            continue
        feed.lost.append(str(top))
        if top.exists():
            feed.problems.append(f"{top}: it contains no bulletin, end-of-life file or YAML advisory")
    return feed


def _add_files(feed: Feed, top: Path) -> bool:
    """Add a file, or a folder's files, to the feed. Return whether any was an advisory file, valid or not."""
    has_advisory_file = False
    for path in _files(top, feed.problems):
        try:
            has_advisory_file |= feed.add(path)
        except InputError as error:
            feed.problems.append(str(error))
            has_advisory_file = True
    return has_advisory_file


def file_states(paths: Iterable[str | Path]) -> list[object]:
    """Return the size, change time and readability of each advisory file, without reading any of them.

    Two results differ if a file has changed, so a caller can tell that an earlier audit is out of date.
    """
    states: list[object] = []
    for top in map(Path, paths):
        problems: list[str] = []
        for path in _files(top, problems):
            with contextlib.suppress(OSError):
                status = path.stat()
                states.append((str(path), status.st_size, status.st_ctime_ns, os.access(path, os.R_OK)))
        states.append(problems)
    return states


def _files(top: Path, problems: list[str]) -> Iterator[Path]:
    """Yield `top` if it is a file, or else the files below it. Unreadable folders are added to `problems`."""
    if top.is_file():
        yield top
        return

    def report(error: OSError) -> None:
        problems.append(f"{error.filename}: {error.strerror}")

    visited = set()  # Symbolic links can form a loop.
    for folder, subfolders, names in os.walk(top, onerror=report, followlinks=True):
        visited.add(os.path.realpath(folder))
        unvisited = [name for name in subfolders if os.path.realpath(Path(folder, name)) not in visited]
        if "products" in unvisited and "_config.yml" in names:
            # This is a clone of endoflife.date. Its data is in products/, and the rest is its web site.
            subfolders[:] = ["products"]
        else:
            subfolders[:] = sorted(name for name in unvisited if not name.startswith("."))
            yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))
