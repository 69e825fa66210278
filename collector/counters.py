"""Store error counters separately from their capture, so that a rising counter needs no new capture.

The archive stores a capture with every counter at 0. The numbers that are not 0 form a short text, which is
stored with the observation. `12.3.0=41` means that number 0 in file 3 of section 12 is 41. Sections and files
are counted in the order of their names. Joining the two gives the original capture, byte for byte.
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
_SECTIONS_WITH_COUNTERS = re.compile(r".*\.errors|nvml")


@cache
def _counter_paths() -> re.Pattern[str]:
    """Return a pattern that matches the paths of all files from which the schema reads an error counter."""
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
    """Return the capture with its counters set to 0, and the text of the real counts (None if all are 0)."""
    digests, bodies = dict(capture.digests), dict(capture.bodies)
    counts: list[str] = []
    for section_index, (name, key) in enumerate(sorted(capture.digests.items())):
        # A section that the host did not send equals the stored one, and so has only zeros.
        if key not in capture.bodies or not _SECTIONS_WITH_COUNTERS.fullmatch(name):
            continue
        section = capture.section(name)
        zeroed_files, section_counts = _split_files(section.files, section_index)
        if zeroed_files:
            counts += section_counts
            body = canonical(vars(replace(section, files={**section.files, **zeroed_files})))
            digests[name] = digest(body)
            bodies[digests[name]] = body
    return replace(capture, digests=digests, bodies=bodies), " ".join(counts) or None


def _split_files(files: Mapping[str, str], section_index: int) -> tuple[dict[str, str], list[str]]:
    """Take the error counts out of a section's files, so that the files stay the same when a counter rises.

    Return a copy with zeros of each file that has a count above 0, and those counts. "12.3.0=41" means that
    in section 12, file 3, number 0 was 41.
    """
    zeroed_files, counts = {}, []
    for file_index, (path, text) in enumerate(sorted(files.items())):
        if not _is_counter(path):
            continue
        file_counts = [
            f"{section_index}.{file_index}.{number_index}={number}"
            for number_index, number in enumerate(_NUMBER.findall(text))
            if number != "0"
        ]
        if file_counts:
            counts += file_counts
            zeroed_files[path] = _NUMBER.sub("0", text)
    return zeroed_files, counts


def joined(sections: Mapping[str, Evidence], counts: str | None) -> dict[str, Evidence]:
    """Return the sections with the counts that `split` took out put back in."""
    restored, names = dict(sections), sorted(sections)
    for section_index, counts_by_file in _parse_counts(counts or "").items():
        name = names[section_index]
        files = dict(sections[name].files)
        paths = sorted(files)
        for file_index, file_counts in counts_by_file.items():
            path = paths[file_index]
            files[path] = _with_counts(files[path], file_counts)
        restored[name] = replace(sections[name], files=files)
    return restored


def _parse_counts(text: str) -> dict[int, dict[int, dict[int, str]]]:
    """Parse "12.3.0=41 ..." into counts, nested by the indexes of the section, the file and the number."""
    counts: dict[int, dict[int, dict[int, str]]] = defaultdict(lambda: defaultdict(dict))
    for entry in text.split():
        section_index, file_index, number_index, count = re.split("[.=]", entry)
        counts[int(section_index)][int(file_index)][int(number_index)] = count
    return counts


def _with_counts(text: str, counts: Mapping[int, str]) -> str:
    """Return a file's text with the numbers at the given indexes replaced by the counts."""
    pieces = _NUMBER.split(text)  # The numbers are at the odd positions.
    for number_index, count in counts.items():
        pieces[2 * number_index + 1] = count
    return "".join(pieces)
