"""Keep error counters apart from the rest of a capture, so that one which rises costs no new capture.

The archive stores a capture with every counter at 0. The numbers that are not 0 form a short text, which
belongs to the observation: `12.3.0=41` puts 41 for number 0 in file 3 of section 12, in the order of their
names. Putting the two together gives the capture back, byte for byte.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import translate
from functools import cache, lru_cache

from collector.capture import Capture, Evidence
from collector.probe.wire import canonical, digest
from collector.schema import SUBJECTS

_NUMBER = re.compile(r"\b([0-9]+)\b")
_PLACEHOLDER = re.compile(r"\{\w+\}")
#: Only these sections are searched, since unpacking all of them would slow every scan.
_IN_SECTIONS = re.compile(r".*\.errors|nvml")


@cache
def _counter_paths() -> re.Pattern[str]:
    """Return a pattern for the paths that the declared counters are read from."""
    globs = set()
    for subject in SUBJECTS:
        for name in subject.counters():
            for source in subject.declared()[name].read_from.split("; "):
                path, _, _ = source.partition("#")
                globs.add(_PLACEHOLDER.sub("*", path))
    return re.compile("|".join(map(translate, sorted(globs))))


@lru_cache(maxsize=4096)
def _is_counter(path: str) -> bool:
    return _counter_paths().match(path) is not None


def split(capture: Capture) -> tuple[Capture, str | None]:
    """The capture with its counters at 0, and their real numbers, unless all are 0."""
    digests, bodies, counts = dict(capture.digests), dict(capture.bodies), []
    for place, (name, key) in enumerate(sorted(capture.digests.items())):
        # A section that the host did not send equals the stored one, and so has only zeros.
        if key in capture.bodies and _IN_SECTIONS.fullmatch(name):
            section, zeroed = capture.section(name), {}
            for file, (path, text) in enumerate(sorted(section.files.items())):
                numbers = _NUMBER.findall(text) if _is_counter(path) else ()
                if own := [f"{place}.{file}.{n}={each}" for n, each in enumerate(numbers) if each != "0"]:
                    counts += own
                    zeroed[path] = _NUMBER.sub("0", text)
            if zeroed:
                body = canonical(vars(replace(section, files={**section.files, **zeroed})))
                digests[name], bodies[digest(body)] = digest(body), body
    return replace(capture, digests=digests, bodies=bodies), " ".join(counts) or None


def joined(sections: Mapping[str, Evidence], counts: str | None) -> dict[str, Evidence]:
    """Undo `split`."""
    whole, names = dict(sections), sorted(sections)
    numbers: dict[int, dict[int, dict[int, str]]] = defaultdict(lambda: defaultdict(dict))
    for place, file, number, count in (re.split("[.=]", each) for each in (counts or "").split()):
        numbers[int(place)][int(file)][int(number)] = count
    for place, by_file in numbers.items():
        files = dict(sections[names[place]].files)
        paths = sorted(files)
        for file, own in by_file.items():
            pieces = _NUMBER.split(files[paths[file]])
            for number, count in own.items():
                pieces[2 * number + 1] = count
            files[paths[file]] = "".join(pieces)
        whole[names[place]] = replace(sections[names[place]], files=files)
    return whole
