"""Read the files of endoflife.date, which are Markdown with the data in YAML at the top."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from collector.advisories.model import DRIVER, Conditions, Release, on_driver
from collector.errors import InputError
from collector.inventory import document, intentions

#: For each file name at endoflife.date, a glob for the start of `host.distro`.
DISTROS = {
    "almalinux": "AlmaLinux",
    "amazon-linux": "Amazon Linux",
    "centos": "CentOS Linux",
    "centos-stream": "CentOS Stream",
    "debian": "Debian*",
    "opensuse": "openSUSE Leap",
    "oracle-linux": "Oracle Linux*",
    "rhel": "Red Hat Enterprise Linux*",
    "rocky-linux": "Rocky Linux",
    "sles": "SUSE Linux Enterprise*",
    "ubuntu": "Ubuntu",
}
PRODUCTS = {DRIVER, *DISTROS}


class Calendar(NamedTuple):
    """The end-of-life dates of one product's release cycles."""

    product: str
    #: The day on which each cycle ends. It is empty if the cycle has ended on a day that is not known.
    ends: dict[str, str]
    newest_release: str

    def ended_by(self, today: str) -> Iterator[Release]:
        """Yield the release cycles whose end of life is on or before `today`."""
        for cycle, end in self.ends.items():
            if end <= today and (when := self._conditions(cycle)):
                yield Release(self.product, when, f"its life ended on {end}" if end else "its life has ended")

    def _conditions(self, cycle: str) -> Conditions | None:
        """Return the conditions that select the hosts with one release of the product, such as Ubuntu 22.04.

        Return None for a branch of NVIDIA's driver that is not for Linux.
        """
        if self.product == DRIVER:
            branch = re.fullmatch(r"r(\d+)-linux", cycle.lower())
            return on_driver([f"{branch[1]}.*"]) if branch else None
        if self.product == "sles":
            cycle = cycle.removesuffix(".0").replace(".", " SP")
        name = f"{DISTROS[self.product]} {cycle}"
        # "[!S]" keeps the cycle "15" from matching "15 SP5".
        return {"host.distro": [name, f"{name}.*", f"{name} [!S]*"]}


def read(text: str, path: Path, problems: list[str]) -> Calendar:
    """Parse a product's file. A release that has a mistake is skipped, and added to `problems`."""
    front_matter = re.match(r"(?s)\s*---.*?\n(?=---)", text)
    top = (
        document.parse(front_matter[0], path).mapping(["releases", "eoesColumn"], skip_others=True)
        if front_matter
        else {}
    )
    if "releases" not in top:
        raise InputError(f'{path}: not an endoflife.date file: it has no "releases" between two lines of ---')
    end_keys = ["eoes", "eol"] if _has_free_extended_support(path.stem, top) else ["eol"]
    ends: dict[str, str] = {}
    days = [""]
    for item in top["releases"].some():
        try:
            release_ends, release_days = _parse_cycle(item, end_keys)
        except InputError as error:
            problems.append(str(error))
            continue
        ends |= release_ends
        days += release_days
    return Calendar(path.stem, ends, max(days))


def _has_free_extended_support(product: str, top: Mapping[str, document.Item]) -> bool:
    """Return whether a product's extended support is free, as Debian's LTS is.

    The key `eoes` gives the end of that support.
    """
    column = top["eoesColumn"].text() if "eoesColumn" in top else ""
    return product == "debian" and not re.search(r"(?i)extended|ELTS", column)


def _parse_cycle(item: document.Item, end_keys: list[str]) -> tuple[dict[str, str], list[str]]:
    """Parse one release of a product, such as Ubuntu 22.04.

    Return {release: end of life}, and its release dates.

    The end is taken from the first of `end_keys` that is present. It is "" if the life has ended on an
    unknown date, and the mapping is empty if no end is set.
    """
    keys = item.mapping(["releaseCycle", *end_keys, "releaseDate", "latestReleaseDate"], skip_others=True)
    if "releaseCycle" not in keys:
        raise item.error('this release has no "releaseCycle"')
    ends = {}
    end = next((keys[key] for key in end_keys if key in keys), None)
    if end and end.text().lower() != "false":
        ends[keys["releaseCycle"].text()] = "" if end.text().lower() == "true" else end.parse(intentions.day)
    days = [keys[key].parse(intentions.day) for key in ("releaseDate", "latestReleaseDate") if key in keys]
    return ends, days
