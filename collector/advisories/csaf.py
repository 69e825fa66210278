"""Read NVIDIA's security bulletins in CSAF 2.0, for its Linux driver and its Container Toolkit.

The bulletins describe affected versions in free text, but give fixed versions in a regular form. So a version
counts as affected if it is below a fixed version.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from collector.advisories.model import DRIVER, SCORE, Advisory, Release, on_driver
from collector.errors import InputError
from collector.text import one_line

TOOLKIT = "nvidia-container-toolkit"
_RTX, _GEFORCE = ("*RTX*", "*Quadro*", "*NVS*"), ("*GeForce*", "*TITAN*")
#: NVIDIA's product lines, each with the conditions on gpu.model that select it. "Tesla" means every data
#: centre GPU.
LINES = {
    "Tesla": ["unknown", ", ".join(f"!={glob}" for glob in (*_RTX, *_GEFORCE))],
    "RTX": [", ".join([f"={glob}", *(f"!={other}" for other in _GEFORCE)]) for glob in _RTX],
    "GeForce": list(_GEFORCE),
}


class Bulletin(NamedTuple):
    id: str
    published: str
    revised: str
    advisories: list[Advisory]
    #: The driver branches that the bulletin lists, by product line.
    branches: dict[str, set[int]]


#: The exceptions that are raised when the JSON does not have the expected structure.
_WRONG_SHAPE = (LookupError, TypeError, AttributeError, ValueError, RecursionError)
#: By product id: the product lines (or the toolkit) that a row is about, and its version text.
_Rows = dict[str, tuple[list[str], str]]


def read(text: str, path: Path, problems: list[str]) -> Bulletin:
    """Parse a bulletin. A vulnerability that cannot be read is skipped, and added to `problems`."""
    try:
        document = json.loads(text)
        bulletin = _empty_bulletin(document["document"]["tracking"])
        rows = dict(_product_rows(document.get("product_tree", {}), ""))
        vulnerabilities = list(document.get("vulnerabilities", ()))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from error
    except _WRONG_SHAPE as error:
        raise InputError(f"{path}: not a bulletin in CSAF 2.0 ({type(error).__name__}: {error})") from error
    for number, vulnerability in enumerate(vulnerabilities, 1):
        try:
            _add_vulnerability(bulletin, vulnerability, rows)
        except InputError as error:
            problems.append(f"{path}: {error}")
        except _WRONG_SHAPE as error:
            problems.append(
                f"{path}: vulnerability {number} is not CSAF 2.0 ({type(error).__name__}: {error})"
            )
    return bulletin


def _empty_bulletin(tracking: Any) -> Bulletin:
    """Return a bulletin with the id and dates of CSAF's `tracking` object, and no advisories yet."""
    published, revised = _day(tracking["initial_release_date"]), _day(tracking["current_release_date"])
    return Bulletin(one_line(str(tracking["id"]), 64), published, revised, [], defaultdict(set))


def _day(time: str) -> str:
    """Return the day of an ISO time. Raise ValueError if it does not start with a valid one."""
    return date.fromisoformat(time[: len("YYYY-MM-DD")]).isoformat()


def _add_vulnerability(bulletin: Bulletin, vulnerability: Any, rows: _Rows) -> None:
    """Add a vulnerability's advisories to its bulletin.

    Afterwards, raise InputError if it affects a product line that has no fixed version.
    """
    cve = one_line(vulnerability.get("cve") or bulletin.id, 64)
    status = vulnerability.get("product_status", {})
    score = _worst_score(vulnerability)
    fixes = _fixed_versions(status, rows)
    for line, versions in fixes.items():
        if line == TOOLKIT:
            product = TOOLKIT
            fixed = {f"<{version}": version for version in versions}
            condition_sets = [{f"package.{name}": list(fixed)} for name in (TOOLKIT, f"{TOOLKIT}-base")]
        else:
            product = DRIVER
            fixed = {f">={version.partition('.')[0]}, <{version}": version for version in versions}
            condition_sets = [on_driver(list(fixed), LINES[line])]
            bulletin.branches[line].update(int(version.partition(".")[0]) for version in versions)
        for conditions in condition_sets:
            bulletin.advisories.append(Advisory(product, cve, score, bulletin.id, conditions, fixed))
    if unfixed := _affected_lines(status, rows) - fixes.keys():
        raise InputError(f"{cve} affects {min(unfixed)}, and has no fixed version")


def _affected_lines(status: Any, rows: _Rows) -> set[str]:
    """Return the product lines that a vulnerability is known to affect."""
    return {line for row in status.get("known_affected", ()) if row in rows for line in rows[row][0]}


def _worst_score(vulnerability: Any) -> float | None:
    """Return the highest of a vulnerability's CVSS scores, or None if it has none."""
    scores = [
        float(number)
        for score in vulnerability.get("scores", ())
        for key in score
        if key.startswith("cvss") and SCORE.fullmatch(number := str(score[key].get("baseScore")))
    ]
    return max(scores, default=None)


def _fixed_versions(status: Any, rows: _Rows) -> dict[str, list[str]]:
    """Return the versions that fix a vulnerability, by product line, such as GeForce or the toolkit.

    `status` is the vulnerability's `product_status`, and `rows` has the bulletin's products by id.
    """
    fixes = defaultdict(list)
    for lines, text in (rows[row] for row in status.get("fixed", ()) if row in rows):
        if version := re.search(r"\d{1,9}(?:\.\d{1,9})+", text):
            for line in lines:
                fixes[line].append(version[0])
    return fixes


def _product_rows(branch: Any, platform: str) -> Iterator[tuple[str, tuple[list[str], str]]]:
    """Yield (product id, (product lines, version text)) for each Linux product in CSAF's product tree.

    A product line is a family such as GeForce, or the Container Toolkit. `branch` is a node of the tree, and
    `platform` is the name of the nearest "architecture" node above it.
    """
    if branch.get("category") == "product_version" and re.search(r"(?i)\blinux|^all$", platform):
        name = branch["name"].lower()
        is_toolkit = "container toolkit" in name
        lines = (
            [TOOLKIT] if is_toolkit else [line for line in LINES if re.search(rf"\b{line.lower()}\b", name)]
        )
        # Other products have GeForce or RTX in their names too, but no branch such as R570.
        if is_toolkit or (re.search(r"\bR\d{3}\b", platform) and not re.search("vGPU|Gaming", platform)):
            yield branch["product"]["product_id"], (lines, branch["product"]["name"])
    for child in branch.get("branches", ()):
        child_platform = branch["name"] if branch.get("category") == "architecture" else platform
        yield from _product_rows(child, child_platform)


def _newest_by_product_line(bulletins: Iterable[Bulletin]) -> dict[str, Bulletin]:
    """Return the most recently published bulletin for each product line."""
    newest = {}
    for bulletin in sorted(bulletins, key=lambda bulletin: bulletin.published):
        for line in bulletin.branches:
            newest[line] = bulletin
    return newest


def dropped_branches(bulletins: Iterable[Bulletin]) -> Iterator[Release]:
    """Yield, for each product line, the older driver branches that its newest bulletin does not list."""
    for line, bulletin in _newest_by_product_line(bulletins).items():
        listed = bulletin.branches[line]
        older = ", ".join([f"<{max(listed)}", *(f"!={branch}.*" for branch in listed)])
        reason = f"the newest bulletin, {bulletin.id} of {bulletin.published}, does not list its branch"
        yield Release(DRIVER, on_driver([older], LINES[line]), reason)


def newer_branches(bulletins: Iterable[Bulletin]) -> Iterator[Release]:
    """Yield, for each product line, the driver branches that are too new for any bulletin to cover."""
    for line, bulletin in _newest_by_product_line(bulletins).items():
        newer = f">={max(bulletin.branches[line]) + 1}"
        yield Release(
            DRIVER, on_driver([newer], LINES[line]), "its branch is newer than any in the bulletins"
        )
