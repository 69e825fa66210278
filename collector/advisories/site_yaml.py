"""Read the advisories that a site writes itself, in YAML."""

from pathlib import Path

from collector.advisories.model import SCORE, Advisory, Conditions
from collector.errors import InputError, unknown
from collector.inventory import document, intentions
from collector.inventory.document import Item
from collector.schema import Label, fields


def read(text: str, path: Path, problems: list[str]) -> list[Advisory]:
    """Return a file's advisories. One that has a mistake is skipped, and added to `problems`."""
    top = document.parse(text, path).mapping()
    advisories = []
    for key, section in top.items():
        if key != "advisories":
            problems.append(str(section.error(unknown("key", key, ["advisories"], 'write "advisories"'))))
            continue
        for item in section.items():
            try:
                advisories.append(_advisory(item))
            except InputError as error:
                problems.append(str(error))
    return advisories


def _advisory(item: Item) -> Advisory:
    """Parse one entry of the list `advisories`."""
    entries = item.mapping(["id", "when", "score", "fixed", "bulletin"])
    if missing := [key for key in ("id", "when") if key not in entries]:
        raise item.error(f'this advisory has no "{missing[0]}"')
    when = _conditions(entries["when"])
    product = next(iter(when))
    return Advisory(
        product,
        entries["id"].text(),
        entries["score"].parse(_score) if "score" in entries else None,
        entries["bulletin"].text() if "bulletin" in entries else None,
        when,
        dict.fromkeys(when[product], entries["fixed"].text()) if "fixed" in entries else {},
    )


def _conditions(item: Item) -> Conditions:
    """Parse an advisory's `when`. Refuse labels and volatile fields."""
    when = intentions.by_field(item, "when")
    if not when:
        raise item.error('"when" is empty; write the faulty version, such as {gpu.vbios: 96.00.74.00.0D}')
    for field in map(fields.find, when):
        if field.fact.volatile:
            raise item.error(f"{field.name} is a reading without history, so an advisory cannot use it")
        if field.subject is Label:
            raise item.error(f"{field.name} is a label; an advisory can only use fields that hosts report")
    return when


def _score(text: str) -> float:
    """Parse a CVSS score from 0 to 10."""
    if not SCORE.fullmatch(text):
        raise InputError(f'"{text}" is not a score from 0 to 10')
    return float(text)
