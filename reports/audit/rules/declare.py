"""The decorator that declares a rule."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from reports.audit.findings import Fault, Rule, Severity
from reports.audit.fleet_state import Member

Check = Callable[[Member], Iterable[Fault]]


def rule(name: str, severity: Severity, advice: str, **traits: Any) -> Callable[[Check], Rule]:
    """The function is the rule's check, and the first paragraph of its docstring is the rule's meaning."""

    def declare(check: Check) -> Rule:
        meaning = " ".join((inspect.getdoc(check) or "").partition("\n\n")[0].split())
        return Rule(name, severity, meaning, advice, check, **traits)

    return declare
