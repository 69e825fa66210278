"""The `Host` patterns in ssh's configuration, which say what hosts it can tell apart."""

import os
import re
from collections.abc import Hashable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path


class Patterns:
    """Those of all `Host` lines."""

    def __init__(self, words: Sequence[str]) -> None:
        patterns = {each.lstrip("!") for word in words for each in (word, word.lower())}
        self._wild = [each.replace("[", "[[]") for each in patterns if "*" in each or "?" in each]
        self._all = patterns

    def matching(self, name: str) -> Hashable:
        return (name if name in self._all else None), *(
            each for each in self._wild if fnmatchcase(name, each)
        )


def read_patterns(log: bytes) -> Patterns | None:
    """From the files that `ssh -v` says it read. None if anything else in them may go by the host."""
    paths = re.findall(rb"(?m)^debug1: Reading configuration data (.*?)\r?$", log)
    if not paths:
        return None
    words = []
    for path in set(paths):
        for line in Path(os.fsdecode(path)).read_text("utf-8", "replace").split("\n"):
            keyword, *rest = re.split(r"[\s=]+", line.strip())
            keyword = keyword.lower().replace('"', "")
            if (
                (keyword == "match" and not {*rest} <= {"all", "final", "canonical"})
                or (keyword == "include" and re.search("[%$]", line))
                or (keyword == "host" and re.search(r"""["'\\,]""", line))
            ):
                return None
            words += rest if keyword == "host" else []
    return Patterns(words)
