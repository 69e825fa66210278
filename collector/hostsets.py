"""Sets of hosts as people write them: names, ranges (`gpu[001-064]`) and groups (`@mi300x`)."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from functools import lru_cache
from math import prod

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException
from ClusterShell.NodeUtils import GroupResolver, GroupResolverError, GroupSource

from collector.errors import InputError, UnknownHostError, unknown

MAX_HOSTS = 200_000
MAX_RANGES_IN_NAME = 20
MAX_HOSTS_FOLDED_FULLY = 256
NAME = re.compile(r"(?!.*\d{40})\w[\w.:+-]{0,252}", re.ASCII)  # NodeSet cannot fold much longer numbers.


def check_name(name: str) -> str:
    """Return `name` if it is a valid host name. Otherwise raise InputError."""
    if not NAME.fullmatch(name):
        raise InputError(f'"{name}" is not a valid host name: use letters, digits, ".", "-" and "_"')
    return name


def is_set(word: str) -> bool:
    """Return whether a word is written as a group, a range or a list, even if it has only one host."""
    return word.startswith("@") or any(sign in word for sign in "[,!&^")


def check_size(pattern: str, size: int) -> None:
    """Raise InputError if a pattern stands for too many hosts."""
    if size > MAX_HOSTS:
        raise InputError(f'"{pattern}" has over {MAX_HOSTS:,} hosts')


def check_ranges(pattern: str) -> None:
    """Raise InputError if one name has too many ranges in brackets."""
    if pattern.count("[") > MAX_RANGES_IN_NAME:
        raise InputError(
            f"a host name has over {MAX_RANGES_IN_NAME} ranges in [brackets], which is the limit"
        )


def check_total(names: Sized) -> None:
    """Raise InputError if a list has too many hosts."""
    if len(names) > MAX_HOSTS:
        raise InputError(f"the list has over {MAX_HOSTS:,} hosts in all")


def expand(pattern: str, groups: Mapping[str, Iterable[str]] | None = None) -> list[str]:
    """Return the names in a ClusterShell node set: "gpu[1-3]!gpu2" gives gpu1 and gpu3."""
    if NAME.fullmatch(pattern):
        return [pattern]
    groups = groups or {}
    used_groups = re.findall(r"(?<![^,!&^\s])@([^,!&^\s]*)", pattern)
    for group in used_groups:
        if group not in groups:
            raise InputError(unknown("group", f"@{group}", [f"@{name}" for name in groups]))
    if used_groups == [pattern[1:]]:
        return list(groups[pattern[1:]])
    if re.search(r"[*?]", pattern):
        raise InputError(f'"{pattern}": write a range such as gpu[001-064], or a group, not a wildcard')
    check_size(pattern, _size_bound(pattern))
    resolver = GroupResolver(
        GroupSource("inventory", {group: " ".join(groups[group]) for group in used_groups})
    )
    try:
        return [check_name(name) for name in NodeSet(pattern, resolver=resolver)]
    except (NodeSetException, GroupResolverError, ValueError) as error:
        raise InputError(f'bad host range "{pattern}": {error}') from error


def listed(pattern: str) -> list[str]:
    """Expand one entry of a host list, and refuse an empty node set such as `a&b`."""
    if names := expand(pattern):
        return names
    raise InputError(f'"{pattern}" is neither a host name nor a range that contains a host')


def _size_bound(pattern: str) -> int:
    """Return an upper bound on the number of hosts in a pattern, without expanding it.

    Expanding `gpu[1-9999999999]` would use up all memory.
    """

    def count_numbers(ranges: str) -> int:
        """Return how many numbers a list of ranges such as "1-16,20" covers at most."""
        total = 0
        for span in ranges.split(","):
            # NodeSet accepts whatever int() does, such as 1_000, so refuse what cannot be counted here.
            bounds = re.fullmatch(r"(\d{1,39})(?: *- *(\d{1,39})(?: */ *\d{1,9})?)?", span.strip(), re.ASCII)
            if not bounds:
                raise InputError(f'bad host range "{pattern}": write one such as gpu[01-16,20]')
            first, last = int(bounds[1]), int(bounds[2] or bounds[1])
            total += abs(last - first) + 1
        return total

    terms = re.findall(r"(?:\[[^\]]*\]|[^,!&^\[])+", pattern)
    for term in terms:
        check_ranges(term)
    return sum(prod(map(count_numbers, re.findall(r"\[([^\]]*)\]", term))) for term in terms)


def select(
    patterns: Sequence[str],
    known: Collection[str],
    groups: Mapping[str, Iterable[str]],
    renamed: Mapping[str, str] | None = None,
) -> list[str]:
    """Return the known hosts that the patterns name, in natural order.

    A renamed host may be named by its old name. Unknown members of a group are skipped, but any other unknown
    host raises InputError.
    """
    current_names = {old: new for old, new in (renamed or {}).items() if old not in known}
    known_members = {
        group: [name for name in names if current_names.get(name, name) in known]
        for group, names in groups.items()
    }
    chosen = {
        current_names.get(name, name) for pattern in patterns for name in expand(pattern, known_members)
    }
    missing = chosen.difference(known)
    if len(missing) == 1:
        raise UnknownHostError(unknown("host", missing.pop(), known))
    if missing:
        raise UnknownHostError(f"unknown hosts {fold(missing)}")
    if not chosen:
        raise InputError(f"no host matches {' '.join(patterns)}")
    return sorted(chosen, key=natural_order)


def fold(names: Iterable[str]) -> str:
    """Return names as one node set, such as "gpu[001-064]", ready for clush or scontrol.

    Switch GUIDs and other names that are not host names are not folded. They are listed at the end.
    """
    names = sorted(names, key=natural_order)
    unfoldable = dict.fromkeys(name for name in names if name.startswith("0x") or not NAME.fullmatch(name))
    if unfoldable:
        folded = fold(name for name in names if name not in unfoldable)
        return ",".join(filter(None, [folded, *unfoldable]))
    # Folding by several numbers at once takes quadratic time: half a minute for 3,000 names like
    # ip-10-1-2-3. So a long list is folded by each name's last number only.
    if len(names) <= MAX_HOSTS_FOLDED_FULLY:
        return str(NodeSet.fromlist(names, resolver=RESOLVER_NOGROUP))
    return _fold_by_last_number(names)


def _fold_by_last_number(names: list[str]) -> str:
    """Return a node set in which names that differ only in their last number share a range."""
    families: dict[tuple[str, str], list[str]] = {}
    for name in names:
        parts = re.fullmatch(r"(.*?)(\d+)(\D*)", name)
        start, number, end = parts.groups() if parts else (name, "", "")
        families.setdefault((start, end), []).append(number)
    return ",".join(_fold_family(start, end, numbers) for (start, end), numbers in families.items())


def _fold_family(start: str, end: str, numbers: list[str]) -> str:
    """Fold the names that consist of `start`, one of `numbers`, and `end`.

    An empty number stands for the name `start` alone. NodeSet parses one range much faster than many names.
    """
    patterns = [start] if "" in numbers else []
    if any(numbers):
        patterns.append(f"{start}[{','.join(filter(None, numbers))}]{end}")
    return str(NodeSet.fromlist(patterns, resolver=RESOLVER_NOGROUP))


@lru_cache(maxsize=MAX_HOSTS)
def natural_order(name: str) -> tuple[str, ...]:
    """Return a sort key that puts gpu9 before gpu10."""
    return tuple(part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name))
