"""NVIDIA's bulletins in CSAF 2.0, for its Linux driver and its Container Toolkit.

Their affected versions are prose. The fixed ones are regular, so a version is affected if it is below one.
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
#: The bulletins' lines of GPUs, with the conditions on gpu.model. Tesla is all that goes in a data centre.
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
    #: For each line of GPUs, the driver branches that it lists.
    branches: dict[str, set[int]]


#: What reading JSON of another shape raises.
_WRONG_SHAPE = (LookupError, TypeError, AttributeError, ValueError, RecursionError)
_Rows = dict[str, tuple[list[str], str]]


def read(text: str, path: Path, problems: list[str]) -> Bulletin:
    """Return a bulletin. A vulnerability that cannot be read is added to `problems`, and the others count."""
    try:
        document = json.loads(text)
        bulletin = _empty_bulletin(document["document"]["tracking"])
        rows = dict(_rows(document.get("product_tree", {}), ""))
        vulnerabilities = list(document.get("vulnerabilities", ()))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from error
    except _WRONG_SHAPE as error:
        raise InputError(f"{path}: not a bulletin in CSAF 2.0 ({type(error).__name__}: {error})") from error
    for number, vulnerability in enumerate(vulnerabilities, 1):
        try:
            _add(bulletin, vulnerability, rows)
        except InputError as error:
            problems.append(f"{path}: {error}")
        except _WRONG_SHAPE as error:
            problems.append(
                f"{path}: vulnerability {number} is not CSAF 2.0 ({type(error).__name__}: {error})"
            )
    return bulletin


def _empty_bulletin(tracking: Any) -> Bulletin:
    published, revised = (
        date.fromisoformat(tracking[f"{key}_release_date"][:10]).isoformat() for key in ("initial", "current")
    )
    return Bulletin(one_line(str(tracking["id"]), 64), published, revised, [], defaultdict(set))


def _add(bulletin: Bulletin, vulnerability: Any, rows: _Rows) -> None:
    """Add a vulnerability's advisories to its bulletin. Raise InputError, after that, if one has no fix."""
    cve = one_line(vulnerability.get("cve") or bulletin.id, 64)
    status = vulnerability.get("product_status", {})
    score = _worst_score(vulnerability)
    fixes = _fixes(status, rows)
    for line, versions in fixes.items():
        if line == TOOLKIT:
            product = TOOLKIT
            fixed = {f"<{version}": version for version in versions}
            whens = [{f"package.{name}": list(fixed)} for name in (TOOLKIT, f"{TOOLKIT}-base")]
        else:
            product = DRIVER
            fixed = {f">={version.partition('.')[0]}, <{version}": version for version in versions}
            whens = [on_driver(list(fixed), LINES[line])]
            bulletin.branches[line].update(int(version.partition(".")[0]) for version in versions)
        for when in whens:
            bulletin.advisories.append(Advisory(product, cve, score, bulletin.id, when, fixed))
    if unfixed := _affected(status, rows) - fixes.keys():
        raise InputError(f"{cve} affects {min(unfixed)}, and has no fixed version")


def _affected(status: Any, rows: _Rows) -> set[str]:
    return {line for row in status.get("known_affected", ()) if row in rows for line in rows[row][0]}


def _worst_score(vulnerability: Any) -> float | None:
    scores = [
        float(number)
        for score in vulnerability.get("scores", ())
        for key in score
        if key.startswith("cvss") and SCORE.fullmatch(number := str(score[key].get("baseScore")))
    ]
    return max(scores, default=None)


def _fixes(status: Any, rows: _Rows) -> dict[str, list[str]]:
    """Return the fixed versions by line of GPUs, and for the toolkit."""
    fixes = defaultdict(list)
    for lines, text in (rows[row] for row in status.get("fixed", ()) if row in rows):
        if version := re.search(r"\d{1,9}(?:\.\d{1,9})+", text):
            for line in lines:
                fixes[line].append(version[0])
    return fixes


def _rows(branch: Any, platform: str) -> Iterator[tuple[str, tuple[list[str], str]]]:
    """By a row's id, the lines of GPUs or the toolkit that it is about, and its text."""
    if branch.get("category") == "product_version" and re.search(r"(?i)\blinux|^all$", platform):
        name = branch["name"].lower()
        is_toolkit = "container toolkit" in name
        lines = (
            [TOOLKIT] if is_toolkit else [line for line in LINES if re.search(rf"\b{line.lower()}\b", name)]
        )
        # Other products have GeForce or RTX in their names too, but no branch such as R570.
        if is_toolkit or (re.search(r"\bR\d{3}\b", platform) and not re.search("vGPU|Gaming", platform)):
            yield branch["product"]["product_id"], (lines, branch["product"]["name"])
    for each in branch.get("branches", ()):
        yield from _rows(each, branch["name"] if branch.get("category") == "architecture" else platform)


def _newest(bulletins: Iterable[Bulletin]) -> dict[str, Bulletin]:
    """For each line of GPUs."""
    return {
        line: each for each in sorted(bulletins, key=lambda each: each.published) for line in each.branches
    }


def dropped_branches(bulletins: Iterable[Bulletin]) -> Iterator[Release]:
    for line, bulletin in _newest(bulletins).items():
        listed = bulletin.branches[line]
        older = ", ".join([f"<{max(listed)}", *(f"!={branch}.*" for branch in listed)])
        reason = f"the newest bulletin, {bulletin.id} of {bulletin.published}, does not list its branch"
        yield Release(DRIVER, on_driver([older], LINES[line]), reason)


def newer_branches(bulletins: Iterable[Bulletin]) -> Iterator[Release]:
    for line, bulletin in _newest(bulletins).items():
        newer = f">={max(bulletin.branches[line]) + 1}"
        yield Release(
            DRIVER, on_driver([newer], LINES[line]), "its branch is newer than any in the bulletins"
        )
