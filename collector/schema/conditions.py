"""Evaluate the conditions of `expect:` and `--where`: a value, a glob, or a range such as `>=6.8, <7`."""

import operator
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from collector.errors import InputError
from collector.schema import ABSENT, Fact, Value, version_order

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
OPERATOR = r"<=|>=|==|!=|<|>|="
TRUTHS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
NONE, UNKNOWN = "none", "unknown"


def holds(condition: str, value: Value, fact: Fact) -> bool:
    """Return whether a value meets a condition, ignoring letter case.

    An unknown value meets only the condition `unknown`.
    """
    # An exact match holds even if it looks like a glob or a range.
    if isinstance(value, str) and value == condition:
        return True
    return all(_meets(sign, operand, value, fact) for sign, operand in clauses(condition))


def is_switch(text: str) -> bool:
    """Return whether a text only turns something on or off, and so cannot be a secret."""
    return text.lower() in (*TRUTHS, "", "0", "1", "auto", "enable", "enabled", "disable", "disabled", NONE)


def any_holds(alternatives: Iterable[str], value: Value, fact: Fact) -> bool:
    """Return whether a value meets at least one of the conditions."""
    return any(holds(condition, value, fact) for condition in alternatives)


def is_for_another_vendor(condition: str, value: Value, fact: Fact) -> bool:
    """Return whether a condition is a range of one vendor's versions, and the value is not one of them."""
    return isinstance(value, str) and any(
        _has_other_numbering(value, bound, fact) for sign, bound in clauses(condition) if sign in ORDERS
    )


def _has_other_numbering(version: str, bound: str, fact: Fact) -> bool:
    """Return whether a version cannot be compared with `bound`, because they are from different vendors.

    For example, AMD's driver 6.8 is not older than NVIDIA's 550. The vendor is recognised by the first
    number.
    """
    numbering = _numbering(bound, fact)
    first_number = _first_number(version) if numbering else None
    return numbering is not None and first_number is not None and first_number not in numbering


def _numbering(version: str, fact: Fact) -> range | None:
    """Return the entry of `fact.numberings` that has a version's first number, or None if none has."""
    return next((numbers for numbers in fact.numberings if (_first_number(version) or 0) in numbers), None)


def _first_number(version: str) -> int | None:
    match = re.match(r"v?([0-9]{1,9})", version)
    return int(match[1]) if match else None


def check(condition: str, name: str, fact: Fact) -> str:
    """Return a condition on the field `name`, or raise InputError if no value could meet it.

    Without this check, a typing mistake would look like "no match".
    """
    if re.search(rf"(?i)(\s(and|or)\s|&&|\|\|)\s*[\w.]*\s*({OPERATOR})", condition):
        raise InputError(
            f'{name}: "{condition}" has several conditions; give each its own --where,'
            ' or write a range as ">=6.8, <7"'
        )
    for sign, operand in clauses(condition):
        if not operand or (sign and re.match("[<>=]", operand)):
            raise InputError(
                f'{name}: cannot read "{condition}"; write a value, a glob, or a range such as >=6.10'
            )
        if sign in ORDERS and (fact.value_type is bool or re.search(r"[*?<>=,]", operand)):
            raise InputError(f'{name}: "{condition}" is not a valid range; write one such as ">=6.8, <7"')
        _check_operand(sign, operand, name, fact)
    numberings = {_numbering(bound, fact) for sign, bound in clauses(condition) if sign in ORDERS}
    if len(numberings - {None}) > 1:
        raise InputError(
            f'{name}: "{condition}" is ambiguous, since it mixes version numbers of different vendors;'
            " write a separate range for each vendor"
        )
    return condition


def _check_operand(sign: str, operand: str, name: str, fact: Fact) -> None:
    """Raise InputError if the value in a clause does not fit the field's type or its choices."""
    if operand.lower() in (NONE, UNKNOWN, "*") and sign not in ORDERS:
        return
    if fact.value_type is bool and operand.lower() not in TRUTHS:
        raise InputError(f'{name} is yes or no, not "{operand}"')
    if fact.value_type in (int, float) and _number(operand, fact) is None:
        unit = f" of {fact.unit}" if fact.unit else ""
        raise InputError(f'{name} is a number{unit}, not "{operand}"')
    if fact.choices:
        _check_choice(sign, operand, name, fact)


def _check_choice(sign: str, operand: str, name: str, fact: Fact) -> None:
    """Refuse a clause that names none of a field's choices. With `!=`, every value would meet it."""
    if sign in ORDERS or not any(_meets("=", operand, choice, fact) for choice in fact.choices):
        written = sign + operand if sign in ORDERS else operand
        raise InputError(f'{name} cannot be "{written}"; it is one of: {", ".join(fact.choices)}')


def literal(value: str) -> str | None:
    """Return a condition that this text meets, escaping it if it looks like a range. Return None for ""."""
    try:
        if value == value.strip() and not re.match(OPERATOR, value):
            return check(value, "", Fact("", ""))
    except InputError:
        pass
    # Put each character in brackets that could be read as an operator, a wildcard or a joining of conditions.
    # In a glob, a character in brackets stands for itself.
    return re.sub(r"(?i)^[<>=\s]|\s$|(?<=^!)=|[*?\[&|]|\s(?=(and|or)\s)", r"[\g<0>]", value) or None


@lru_cache(maxsize=1024)
def clauses(condition: str) -> list[tuple[str, str]]:
    """Split a condition into (operator, value) pairs. A plain value or a glob has the operator ""."""
    if not re.match(OPERATOR, condition):
        return [("", condition)]
    parts = re.split(rf"(?:\s*,\s*|\s+)(?={OPERATOR})", condition)
    matches = (re.fullmatch(rf"(?s)({OPERATOR})\s*(.*)", part) for part in parts)
    return [(match[1], match[2].strip()) for match in matches if match]


def _meets(sign: str, operand: str, value: Value, fact: Fact) -> bool:
    """Return whether a value meets one clause of a condition."""
    if sign in ORDERS:
        order = _order(value, operand, fact)
        return order is not None and ORDERS[sign](order, 0)
    word = operand.lower()
    if value is None:
        return word == UNKNOWN and sign != "!="
    if value is ABSENT:
        equal = word == NONE
    elif isinstance(value, bool):
        equal = word == "*" or TRUTHS.get(word) == value
    elif isinstance(value, str):
        equal = value.lower() == word or fnmatchcase(value.lower(), word)
    else:
        equal = word == "*" or _order(value, operand, fact) == 0
    return not equal if sign == "!=" else equal


def _order(value: Value, operand: str, fact: Fact) -> int | None:
    """Compare a value with an operand: the result is negative if it is less, 0 if equal, else positive.

    Return None if the two cannot be ordered.
    """
    if isinstance(value, str):
        return None if _has_other_numbering(value, operand, fact) else version_order.compare(value, operand)
    bound = _number(operand, fact)
    if not isinstance(value, int | float) or bound is None:
        return None
    if fact.alike(value, bound):
        return 0
    return -1 if value < bound else 1


def _number(text: str, fact: Fact) -> int | float | None:
    """Parse a number, with or without its unit. Bytes may be given as 80GiB or 2TB."""
    parts = re.fullmatch(r"(-?[0-9]{1,20}(?:\.[0-9]{1,20})?)\s*(.*)", text)
    if not parts:
        return None
    digits, unit = parts[1], parts[2].lower()
    number = float(digits) if "." in digits else int(digits)
    if fact.unit == "bytes" and (size := re.fullmatch("([kmgt])(i?)b", unit)):
        factor: int = (1024 if size[2] else 1000) ** ("kmgt".index(size[1]) + 1)
        return round(number * factor)
    return number if unit in ("", (fact.unit or "").lower()) else None
