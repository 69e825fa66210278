"""Whatever its source, an advisory is conditions on fields."""

import re
from typing import NamedTuple

#: By field, the conditions of which one must hold. The first field is the version that is at fault.
Conditions = dict[str, list[str]]

DRIVER = "nvidia-driver"
SCORE = re.compile(r"[0-9](\.[0-9]+)?|10(\.0+)?")


def on_driver(versions: list[str], models: list[str] | None = None) -> Conditions:
    return {"gpu.driver_version": versions, "gpu.vendor": ["nvidia"], "gpu.model": models or ["*", "unknown"]}


class Advisory(NamedTuple):
    product: str
    cve: str
    score: float | None
    bulletin: str | None
    when: Conditions
    #: The version that mends it, by the condition on the first field.
    fixed: dict[str, str]


class Release(NamedTuple):
    """Versions of which nothing can be said, and why."""

    product: str
    when: Conditions
    reason: str
