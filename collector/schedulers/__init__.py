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
    NAME: str
    #: A pattern for JSON that only this scheduler writes.
    MARK: str

    def nodes(self, document: Any) -> Iterable[Node]: ...

    def record(self, said: Mapping[str, str]) -> Scheduler:
        """What a node's `said` means."""


SCHEDULERS: tuple[Format, ...] = (slurm, kubernetes)


def format_of(text: str) -> Format | None:
    """A capture or an inventory may quote a scheduler's keys."""
    if not (start := _START.search(text)) or re.search(r'"(inv_capture|_meta|hosts|groups)"\s*:', text):
        return None
    return next((each for each in SCHEDULERS if re.compile(each.MARK).search(text, start.start())), None)


def nodes(text: str) -> list[Node]:
    """The text is one that `format_of` knows."""
    scheduler, start = format_of(text), _START.search(text)
    assert scheduler and start
    try:
        document, end = json.JSONDecoder().raw_decode(text, text.index("{", start.start()))
        found = list(scheduler.nodes(document))
    except json.JSONDecodeError as error:
        hint = "" if text.rstrip().endswith("\n}") else "; is it cut off?"
        raise InputError(f"line {error.lineno}: not valid JSON ({error.msg}){hint}") from error
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"this is not a list of nodes as {scheduler.NAME} prints it") from error
    if _START.search(text[end:]):
        raise InputError("this holds several lists; save each in a file of its own")
    if not found:
        raise InputError(f"this list of {scheduler.NAME}'s has no node")
    hostsets.check_total(found)
    for node in found:
        hostsets.check_name(node.name)
    return found
