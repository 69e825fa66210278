"""Order versions as their makers do: 6.10 after 6.9, and NVIDIA's VBIOS 96.00.DA after 96.00.99."""

import re
from functools import lru_cache
from itertools import zip_longest

NVIDIA_VBIOS = re.compile(r"[0-9a-f]{2}(\.[0-9a-f]{2}){4}")
HEX_NUMBER = re.compile(r"0x[0-9a-f]{1,32}")
PRERELEASES = ("~", "rc", "pre", "alpha", "beta")

#: The parts of a version sort in this order: the mark of a prerelease, the end of the version, any other
#: word, a number. This is rpm's order, so 553.el8_10 is below 553.16.1.el8_10. Unlike in rpm, trailing zeros
#: do not count.
Part = tuple[int, int, str]
EARLY, WORD, NUMBER = 0, 2, 3
END: Part = (1, 0, "")
ZERO: Part = (NUMBER, 0, "")


def compare(value: str, bound: str) -> int | None:
    """Return a negative number if `value` is older than `bound`, 0 if it is equal, else a positive number.

    Return None if they have no order. A build number or an epoch counts only if the bound has one, so
    6.2.0-66 is not above 6.2.
    """
    value, bound = (re.sub(r"^v(?=\d)", "", text.lower()) for text in (value, bound))
    if HEX_NUMBER.fullmatch(value):
        if not re.fullmatch(r"0x[0-9a-f]+|0|[1-9]\d{0,30}", bound):
            return None
        return _order([(NUMBER, int(value, 16), "")], [(NUMBER, int(bound, 0), "")])
    if NVIDIA_VBIOS.fullmatch(value) and re.fullmatch(r"[0-9a-f]{1,2}(\.[0-9a-f]{1,2})*", bound):
        return _order(_hex_parts(value), _hex_parts(bound))
    is_nvidia = any(map(NVIDIA_VBIOS.fullmatch, (value, bound)))
    # Some pairs have no order, such as "in-kernel" and a number, or the VBIOS versions of two makers.
    if value[:1].isdigit() != bound[:1].isdigit() or (is_nvidia and "-" in value + bound):
        return None
    return _compare_ordinary(value, bound)


def _compare_ordinary(value: str, bound: str) -> int:
    """Compare two versions of the form [EPOCH:]RELEASE[-BUILD]."""
    epoch, release, build = _split(value)
    bound_epoch, bound_release, bound_build = _split(bound)
    if bound_epoch and (order := _order(epoch, bound_epoch)):
        return order
    if order := _order(release, bound_release):
        return order
    is_prerelease = bool(build) and build[0][0] == EARLY
    return _order(build, bound_build) if bound_build or is_prerelease else 0


def _hex_parts(version: str) -> list[Part]:
    return [(NUMBER, int(part, 16), "") for part in version.split(".")]


@lru_cache(maxsize=4096)
def is_newer(version: str, other: str) -> bool:
    """Return whether a version comes after another. It does not if they have no order."""
    return (compare(version, other) or 0) > 0


@lru_cache(maxsize=4096)
def _split(version: str) -> tuple[list[Part], list[Part], list[Part]]:
    """Return the parts of a version's epoch, release and build."""
    match = re.fullmatch(r"(?s)(?:(\d+):)?([^-+]*)(.*)", version)
    assert match is not None
    return _parts(match[1] or ""), _parts(match[2]), _parts(match[3])


def _parts(text: str) -> list[Part]:
    """Split a text into numbers and words, each in a form that sorts correctly."""
    parts = []
    for word in re.findall(r"[0-9]{1,40}|[a-z]+|~", text):
        if word.isdigit():
            parts.append((NUMBER, int(word), ""))
        else:
            parts.append((EARLY if word in PRERELEASES else WORD, 0, word))
    return parts


def _order(a: list[Part], b: list[Part]) -> int:
    """Return -1 if `a` sorts before `b`, 1 if after, and else 0. Trailing zeros make no difference."""
    for a_part, b_part in zip_longest(a, b, fillvalue=END):
        if a_part != b_part and {a_part, b_part} != {END, ZERO}:
            return -1 if a_part < b_part else 1
    return 0
