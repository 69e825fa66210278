"""What separates two sets of hosts, laid out for `inv diff`."""

from collections.abc import Iterator, Mapping

from collector import hostsets
from collector.schema import Value, plain
from inv.options import Format
from inv.render import colours, diff, output
from reports import phrases
from reports.comparison.sets import PRESENT, Separator, SetDiff, Spread, Values
from reports.comparison.sides import Member
from reports.rows import Row, Table, joined

MAX_ROWS = 20
COLUMNS = ["field", "rule", "severity", "aspect", "separation", "cause"]
VALUE_COLUMNS = ["value", "host_count", "hosts"]


def print_sets(set_diff: SetDiff, titles: tuple[str, str], everything: bool, format: Format) -> bool:
    """Print what separates the sets, and return whether anything does or a host was not read."""
    if format is Format.JSON:
        output.print_json(_document(set_diff))
    elif format is Format.CSV:
        output.print_table(_table(set_diff), format)
    else:
        _print_text(set_diff, titles, everything)
    if set_diff.shared:
        output.note(
            "these hosts are in both sets, so they count only for the smaller set:"
            f" {phrases.hosts(set_diff.shared)}"
        )
    if set_diff.unread:
        output.note(f"not read, so not compared: {phrases.hosts(set_diff.unread)}")
    if stale := {
        name for side in (set_diff.a, set_diff.b) for name, member in side.items() if member.is_stale
    }:
        output.note(
            f"{phrases.hosts(stale)}: some values are from an earlier scan; `inv show` has their dates"
        )
    return bool(set_diff.separators or set_diff.unread)


def _print_text(set_diff: SetDiff, titles: tuple[str, str], everything: bool) -> None:
    """Print a row for each field or finding in which two sets of hosts differ, and then a summary."""
    shown = set_diff.separators if everything else set_diff.separators[:MAX_ROWS]
    rows = [
        [
            f"{separator.separation:.0%}",
            _title(separator),
            _side_text(separator, separator.a, len(set_diff.a)),
            _side_text(separator, separator.b, len(set_diff.b)),
        ]
        for separator in shown
    ]
    if rows:
        output.print_columns(rows, ["separation", "", *titles])
    tally = phrases.counted(len(set_diff.separators), "difference") if rows else "no differences"
    tally += f" between the two sets ({len(set_diff.a)} and {phrases.counted(len(set_diff.b), 'host')})"
    if more := len(set_diff.separators) - len(shown) + set_diff.hidden:
        tally += f"; --all shows {more} more"
    output.note(tally)
    diff.note_gaps(set_diff.not_compared)


def _title(separator: Separator) -> str:
    """Return the title of a row: the name of the field that differs, or a finding's severity and rule."""
    if separator.rule is None:
        return separator.field
    title = f"{separator.severity}: {separator.rule} ({separator.aspect or separator.field})"
    return colours.by_severity(title, str(separator.severity))


def _side_text(separator: Separator, spread: Spread, size: int) -> str:
    """Return the table cell that shows one set's values of a field, such as "A on 3, B on 1".

    `spread` has the set's hosts by value, and `size` is their number. The count is left out if all hosts have
    one value. For a finding, the cell says how many hosts have it.
    """
    if separator.rule:
        affected = len(spread.get(PRESENT, ()))
        return f"on {affected} of {size}" if affected else "none"
    texts = []
    for values, hosts in _commonest_first(spread):
        text = " and ".join(phrases.values(separator.field, _in_order(values)))
        texts.append(text if len(hosts) == size else f"{text} on {len(hosts)}")
    return phrases.some(texts)


def _commonest_first(spread: Spread) -> list[tuple[Values, set[str]]]:
    return sorted(spread.items(), key=lambda item: (-len(item[1]), str(_in_order(item[0]))))


def _in_order(values: Values) -> list[Value]:
    return sorted(values, key=lambda value: hostsets.natural_order(str(value)))


def _value_rows(separator: Separator, spread: Spread) -> Iterator[Row]:
    """Yield a row for each value that a field has in one set of hosts, with the hosts that have it.

    For a finding, the value is whether the hosts have the finding.
    """
    for values, hosts in _commonest_first(spread):
        value = values == PRESENT if separator.rule else joined(list(map(plain, values)))
        yield {"value": value, "host_count": len(hosts), "hosts": hostsets.fold(hosts)}


def _head(separator: Separator) -> Row:
    """Return the cells that name a difference between two sets of hosts and say how clear it is.

    The values on each side are not included.
    """
    return {column: getattr(separator, column) for column in COLUMNS} | {
        "separation": round(separator.separation, 4)
    }


def _document(set_diff: SetDiff) -> dict[str, object]:
    """Return the JSON output of `inv diff` for two sets of hosts."""
    differences = [
        {
            **_head(separator),
            "a": list(_value_rows(separator, separator.a)),
            "b": list(_value_rows(separator, separator.b)),
        }
        for separator in set_diff.separators
    ]
    return {
        "differences": differences,
        "a": _hosts(set_diff.a),
        "b": _hosts(set_diff.b),
        "unread": set_diff.unread,
        "not_compared": set_diff.not_compared,
    }


def _hosts(members: Mapping[str, Member]) -> list[dict[str, object]]:
    return [diff.side(member.state) for member in members.values()]


def _table(set_diff: SetDiff) -> Table:
    """Return the differences of two sets of hosts for CSV, with a row for each field, set and value."""
    rows = []
    for separator in set_diff.separators:
        for side, spread in (("a", separator.a), ("b", separator.b)):
            rows += [_head(separator) | {"side": side} | row for row in _value_rows(separator, spread)]
    return Table([*COLUMNS, "side", *VALUE_COLUMNS], rows)
