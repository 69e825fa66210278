"""Read the node lists that schedulers print as JSON. A new scheduler is a module here, in `SCHEDULERS`."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from collector import hostsets
from collector.errors import InputError
from collector.schedulers import kubernetes, slurm
from collector.schedulers.node import Node
from collector.schema import Scheduler

KIND = "a scheduler's node list"
#: Warnings may come before the JSON, if standard error was saved with it.
_START = re.compile(r'(?m)^[ \t]*\{\s*"')


class Format(Protocol):
    """The interface that each scheduler's module implements."""

    NAME: str
    #: A pattern for JSON that only this scheduler writes.
    MARK: str

    def nodes(self, document: Any) -> Iterable[Node]:
        """Return the nodes in the scheduler's parsed JSON."""

    def record(self, values: Mapping[str, str]) -> Scheduler:
        """Return the record that a node's kept values stand for."""


SCHEDULERS: tuple[Format, ...] = (slurm, kubernetes)


def format_of(text: str) -> Format | None:
    """Return the scheduler whose node list a text is, or None if it is not one."""
    start = _START.search(text)
    # A capture or an inventory may quote a scheduler's keys, so rule those out first.
    if not start or re.search(r'"(inv_capture|_meta|hosts|groups)"\s*:', text):
        return None
    for scheduler in SCHEDULERS:
        if re.compile(scheduler.MARK).search(text, start.start()):
            return scheduler
    return None


def nodes(text: str) -> list[Node]:
    """Parse a node list that `format_of` has recognised. Raise InputError if it is damaged or empty."""
    scheduler, start = format_of(text), _START.search(text)
    assert scheduler and start
    try:
        document, end = json.JSONDecoder().raw_decode(text, text.index("{", start.start()))
        listed_nodes = list(scheduler.nodes(document))
    except json.JSONDecodeError as error:
        hint = "" if text.rstrip().endswith("\n}") else "; is it cut off?"
        raise InputError(f"line {error.lineno}: not valid JSON ({error.msg}){hint}") from error
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"this is not a list of nodes as {scheduler.NAME} prints it") from error
    if _START.search(text[end:]):
        raise InputError("this file has several node lists; save each in a file of its own")
    if not listed_nodes:
        raise InputError(f"this {scheduler.NAME} list has no node")
    hostsets.check_total(listed_nodes)
    for node in listed_nodes:
        hostsets.check_name(node.name)
    return listed_nodes
