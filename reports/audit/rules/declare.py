"""The decorator that declares a rule."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from reports.audit.faults import Fault
from reports.audit.findings import Rule, Severity
from reports.audit.host import HostView

Check = Callable[[HostView], Iterable[Fault]]


def rule(name: str, severity: Severity, advice: str, **traits: Any) -> Callable[[Check], Rule]:
    """Return a decorator that turns a check into a `Rule`.

    The first paragraph of the check's docstring becomes the rule's meaning in the manual.
    """

    def declare(check: Check) -> Rule:
        meaning = " ".join((inspect.getdoc(check) or "").partition("\n\n")[0].split())
        return Rule(name, severity, meaning, advice, check, **traits)

    return declare
