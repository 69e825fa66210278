"""Make docs/reference/json.md from real answers, and from the meanings in meanings.yaml.

The answers are those that the present code gives for the archive of the newest frozen release.
"""

import json
import re
from collections import defaultdict
from pathlib import Path

import yaml

import inv
from tests import contract, freeze

SECTIONS = yaml.safe_load(Path(__file__).with_name("meanings.yaml").read_text())
LONGEST_EXAMPLE = 28

INTRODUCTION = """\
# JSON

This page lists the keys that `--format json` prints: first for each command, and then for the objects that
commands share. `python -m tests.json_reference` makes it. The keys and the examples come from real answers
about a simulated fleet.

Times are in UTC. A value is `null` if it is unknown, or does not apply. A later release may add keys, so
ignore those that you do not know. [Tables](tables.md) has the keys of `inv export` and `inv fields`.
"""


def anchor(title):
    """Return the name by which a link refers to a heading."""
    return title.lower().replace(" ", "-")


def linked_section(text):
    """Return the title of the first section of this page to which a text links, or None."""
    titles = {anchor(title): title for title in SECTIONS}
    link = re.search(r"\]\(#([\w-]+)\)", text)
    return titles[link[1]] if link else None


def real_answers():
    """Put the frozen release in the current folder, and return each JSON answer by its command line."""
    freeze.thaw(freeze.RELEASES / inv.__version__, Path.cwd())
    questions = json.loads(Path("answers.json").read_text())
    with contract.in_utc():
        assert contract.answer("db upgrade")["status"] == 0
        answers = {line: contract.answer(line) for line in questions if not line.startswith("export")}
    return {line: answer["json"] for line, answer in answers.items() if "json" in answer}


def collect(title, value, seen):
    """Add to `seen` the keys and values of an object of one section, and of the objects in it."""
    if isinstance(value, list):
        for item in value:
            collect(title, item, seen)
        return
    if not isinstance(value, dict):
        return
    section = SECTIONS[title]
    if "keys" not in section:
        collect(linked_section(section["about"]), value, seen)
        return
    wildcard = next((key for key in section["keys"] if key.isupper()), None)
    for key, member in value.items():
        listed_key = key if key in section["keys"] else wildcard
        if listed_key is None:
            raise LookupError(f'meanings.yaml does not explain the key "{key}" of "{title}"')
        seen[title].setdefault(listed_key, []).append(member)
        if inner_title := linked_section(section["keys"][listed_key]):
            collect(inner_title, member, seen)


def example(values):
    """Return the first short value that is neither empty nor an object, as Markdown."""
    for value in values:
        text = json.dumps(value)
        if value not in (None, []) and "{" not in text and len(text) <= LONGEST_EXAMPLE:
            return f"`{text}`"
    return ""


def key_table(title, values_by_key):
    """Return the table of one section, with the keys in the order in which the answers have them."""
    meanings = SECTIONS[title]["keys"]
    for key in meanings:
        if key not in values_by_key:
            raise LookupError(f'no answer has the key "{key}" of "{title}"')
    rows = [f"| `{key}` | {meanings[key]} | {example(values)} |" for key, values in values_by_key.items()]
    return "\n".join(["| key | meaning | example |", "| --- | --- | --- |", *rows])


def section_text(title, seen):
    """Return one section of the page."""
    section = SECTIONS[title]
    paragraphs = [f"## {title}"]
    if "about" in section:
        paragraphs.append(section["about"])
    if "keys" in section:
        paragraphs.append(key_table(title, seen[title]))
    return "\n\n".join(paragraphs) + "\n"


def page(answers):
    """Return the page. Raise LookupError if the keys of the answers and of the meanings differ."""
    seen = defaultdict(dict)
    patterns = {title: section["answers"] for title, section in SECTIONS.items() if "answers" in section}
    for line, answer in answers.items():
        titles = [title for title, pattern in patterns.items() if re.search(pattern, line)]
        if len(titles) != 1:
            raise LookupError(f"exactly one section of meanings.yaml must describe `inv {line}`")
        collect(titles[0], answer, seen)
    return "\n".join([INTRODUCTION, *(section_text(title, seen) for title in SECTIONS)])
