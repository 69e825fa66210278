"""Colours for severities and differences.

A text only carries its colour. The escape codes are added last, after it has been cleaned and laid out,
so they never count as width, and none can come from a host.
"""

import os
import sys
from enum import Enum
from typing import Self


class Colour(Enum):
    """The parameters of ECMA-48's SGR. The terminal's theme chooses the shades."""

    BOLD_RED = "1;31"
    RED = "31"
    GREEN = "32"
    YELLOW = "33"
    CYAN = "36"


OLD, NEW = Colour.RED, Colour.GREEN
#: By the severity of a finding or an incident. A host that is down is as grave as a critical finding.
OF_SEVERITY = {"critical": Colour.BOLD_RED, "down": Colour.BOLD_RED, "warning": Colour.YELLOW}
_OF_CHANGE = {"removed": OLD, "added": NEW}


class Coloured(str):
    """A text that has a colour on a terminal."""

    colour: Colour | None

    def __new__(cls, text: str, colour: Colour | None) -> Self:
        coloured = super().__new__(cls, text)
        coloured.colour = colour
        return coloured


def by_severity(text: str, severity: str) -> Coloured:
    return Coloured(text, OF_SEVERITY.get(severity))


def by_change(text: str, kind: str) -> Coloured:
    return Coloured(text, _OF_CHANGE.get(kind, Colour.CYAN))


def like(original: str, text: str) -> str:
    """Return `text` in the colour of `original`, from which it was made, for example by wrapping."""
    return Coloured(text, original.colour) if isinstance(original, Coloured) else text


def painted(text: str) -> str:
    """Return a text with the escape codes of its colour, if it has one and stdout is to show it."""
    if text and isinstance(text, Coloured) and text.colour and _is_wanted():
        return f"\x1b[{text.colour.value}m{text}\x1b[0m"
    return text


def _is_wanted() -> bool:
    # By the convention of no-color.org, an empty NO_COLOR counts as unset.
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
