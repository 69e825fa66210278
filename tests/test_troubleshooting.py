"""The troubleshooting page quotes messages that the program has, and covers every reason of a failed host."""

import ast
import re

from collector.errors import Reason
from tests import PROJECT

PAGE = (PROJECT / "docs/start/troubleshooting.md").read_text()


def source_texts():
    """Return every string in the product's source, joined into one text."""
    texts = []
    for package in ("collector", "db", "inv", "reports"):
        for path in (PROJECT / package).rglob("*.py"):
            nodes = ast.walk(ast.parse(path.read_text()))
            texts += [str(node.value) for node in nodes if isinstance(node, ast.Constant)]
    return "\n".join(texts)


def test_each_quoted_message_is_in_the_source():
    source = source_texts()
    messages = re.findall(r"(?m)^\| `([^`]+)` \|", PAGE)
    assert len(messages) > 40
    for message in messages:
        for words in re.split(r"\b[A-Z]{3,}\b", message):  # Words in capitals stand for the user's own.
            assert words.strip() in source, message


def test_each_reason_of_a_failed_host_is_explained():
    assert [reason.value for reason in Reason if f"`{reason.value}`" not in PAGE] == []
