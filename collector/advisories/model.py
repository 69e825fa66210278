"""The common form of all advisories: conditions on fields."""

import re
from typing import NamedTuple

#: Maps each field to a list of conditions, of which at least one must be true. The first field is the faulty
#: version.
Conditions = dict[str, list[str]]

DRIVER = "nvidia-driver"
SCORE = re.compile(r"[0-9](\.[0-9]+)?|10(\.0+)?")


def on_driver(versions: list[str], models: list[str] | None = None) -> Conditions:
    """Return the conditions that select these versions of NVIDIA's driver, on these GPU models or any."""
    return {"gpu.driver_version": versions, "gpu.vendor": ["nvidia"], "gpu.model": models or ["*", "unknown"]}


class Advisory(NamedTuple):
    """One known fault of a product, and the conditions under which a host has it."""

    product: str
    cve: str
    score: float | None
    bulletin: str | None
    when: Conditions
    #: For each condition on the first field, the version that fixes the fault.
    fixed: dict[str, str]


class Release(NamedTuple):
    """Versions that advisories do not cover, such as those past their end of life, and the reason."""

    product: str
    when: Conditions
    reason: str
