"""One entry of a scheduler's node list."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Node(NamedTuple):
    name: str
    #: The scheduler's own keys and values that inv uses. The rest, such as loads and owners, is dropped.
    values: Mapping[str, str]
    address: str | None
    groups: Sequence[str]
    labels: Mapping[str, str] = {}
    #: False for a node that is only planned.
    exists: bool = True
