"""Differences, laid out for `inv diff`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from collector import hostsets
from inv.options import Format
from inv.render import colours, output
from reports import changes, phrases
from reports.audit import rules, summary
from reports.changes import Fold
from reports.comparison.diff_many import Candidate, ManyDiffs
from reports.comparison.findings import OneSided
from reports.phrases import counted, devices, pair
from reports.rows import Row, Table
from reports.selection.state import HostState

MAX_FIELDS_NAMED = 6
CSV_COLUMNS = [*changes.COLUMNS, "rule", "severity", "old_host", "old_observed_at", "observed_at"]


def print_one(old: HostState, new: Candidate, titles: tuple[str, str], format: Format) -> bool:
    """Print the differences between two hosts, and return whether there are any."""
    assert new.diff is not None
    diffs = ManyDiffs([new])
    if format is not Format.TEXT:
        _print_data(old, diffs, format, b={"host": new.host, "observed_at": new.observed_at})
        return new.verdict != "same"
    rows = [row for row, _ in _rows(diffs)]
    if rows:
        output.print_columns(rows, ["", "", *titles])
    tally = counted(len(rows), "difference") if rows else "no differences"
    if hidden := new.diff.hidden:
        tally += f"; --all adds {hidden} minor ones, such as serials and temperatures"
    output.note(tally)
    _note_findings(diffs)
    note_gaps(diffs.not_compared)
    return new.verdict != "same"


def print_many(good: HostState, diffs: ManyDiffs, title: str, format: Format) -> bool:
    """Print how each host compares with the good one, and return whether any differs or was not read."""
    if format is Format.TEXT:
        _print_many_as_text(diffs, title)
    else:
        hosts = [
            {"host": candidate.host, "observed_at": candidate.observed_at, "verdict": candidate.verdict}
            for candidate in diffs.candidates
        ]
        _print_data(good, diffs, format, hosts=hosts)
    return any(candidate.verdict != "same" for candidate in diffs.candidates)


def _print_data(old: HostState, diffs: ManyDiffs, format: Format, **others: object) -> None:
    """Print the differences as JSON or CSV. `others` are further keys for the JSON."""
    change_rows = changes.table(diffs.changes, changes.COLUMNS).rows
    if format is Format.JSON:
        findings = [
            one_sided.finding.row() | {"side": one_sided.side, "b_host": one_sided.b_host}
            for one_sided in diffs.findings
        ]
        document = {"changes": change_rows, "findings": findings, "a": side(old), **others}
        output.print_json(document | {"not_compared": diffs.not_compared})
        return
    observed_at = {candidate.host: candidate.observed_at for candidate in diffs.candidates}
    rows: list[Row] = []
    for row in (*change_rows, *map(_finding_as_change, diffs.findings)):
        sides: Row = {
            "old_host": old.name,
            "old_observed_at": old.seen.at,
            "observed_at": observed_at[str(row["host"])],
        }
        rows.append(dict.fromkeys(CSV_COLUMNS) | row | sides)
    output.print_table(Table(CSV_COLUMNS, rows), format)


def _finding_as_change(one_sided: OneSided) -> Row:
    """Return a row in which the finding's value is `old` if A has it, and `new` if B has."""
    finding = one_sided.finding.row()
    return {
        "host": one_sided.b_host,
        "component": finding["components"],
        "field": finding["field"],
        "kind": "finding",
        "old" if one_sided.side == "a" else "new": summary.values(one_sided.finding),
        "rule": finding["rule"],
        "severity": finding["severity"],
    }


def side(host: HostState) -> dict[str, object]:
    """Return one side of a diff as it appears in JSON."""
    return {"host": host.name, "observed_at": host.seen.at}


def _print_many_as_text(diffs: ManyDiffs, good: str) -> None:
    """Print a table of how many hosts differ from the host `good`, and then which hosts are the same."""
    rows = [[*row, hosts] for row, hosts in _rows(diffs)]
    if rows:
        output.print_columns(rows, ["", "", good, "theirs", "hosts"])
    total = counted(len(diffs.candidates), "host")
    verdicts = {"same": f"same as {good}", "different": "different", "unread": "not read, so not compared"}
    for verdict, words in verdicts.items():
        if hosts := diffs.hosts(verdict):
            output.note(f"{words}: {hostsets.fold(hosts)} ({len(hosts)} of {total})")
    _note_findings(diffs)
    if stale := [candidate.host for candidate in diffs.candidates if candidate.is_stale]:
        output.note(
            f"{hostsets.fold(stale)}: some values are from an earlier scan; `inv show` has their dates"
        )
    partly = [
        candidate.host for candidate in diffs.candidates if candidate.diff and candidate.diff.not_compared
    ]
    note_gaps(diffs.not_compared, f"{hostsets.fold(partly)}: ")


def _rows(diffs: ManyDiffs) -> Iterator[tuple[list[str], str]]:
    """Yield the table rows of `inv diff A B...`, each with the hosts of B that it is about.

    Findings that only one side has come first, and then the fields that differ. A finding on a field that
    differs gets no row, since that field's row says the same.
    """
    differences = diffs.changes
    differing = {(item.host, item.change.field) for item in differences}
    alike: dict[tuple[str, str, str], list[OneSided]] = defaultdict(list)
    for item in diffs.findings:
        finding = item.finding
        if (item.b_host, finding.field) not in differing:
            topic = str(finding.value) if finding.field == rules.INCIDENT else finding.field
            alike[item.side, f"{finding.rule.severity}: {finding.rule.name}", topic].append(item)
    for (its_side, label, topic), items in alike.items():
        yield _finding_row(its_side, label, topic, items), hostsets.fold({item.b_host for item in items})
    for fold in changes.fold(differences):
        yield _row(fold), fold.hosts


def _finding_row(its_side: str, label: str, topic: str, items: Sequence[OneSided]) -> list[str]:
    """Return the table row for a finding that only one side of a diff has. `its_side` is "a" or "b".

    The cells are the `topic` (a field or an error's name), the devices, and then a cell for each side. That
    has `label`, such as "critical: off-bus", on one side and "no finding" on the other.
    """
    # A finding of A comes once for each host of B that lacks it.
    distinct = {item.finding.entry.id: item.finding for item in items}
    label = colours.by_severity(label, items[0].finding.rule.severity)
    cells = [label, "no finding"] if its_side == "a" else ["no finding", label]
    return [topic, summary.devices(list(distinct.values())), *cells]


def _note_findings(diffs: ManyDiffs) -> None:
    """Name the rules that only one side breaks, since not every finding has a row."""
    if one_sided := diffs.findings:
        rule_names = dict.fromkeys(item.finding.rule.name for item in one_sided)
        host_names = phrases.hosts({item.finding.host for item in one_sided})
        output.note(f"findings that only one side has, on {host_names}: {', '.join(rule_names)}")


def _row(fold: Fold) -> list[str]:
    """Return the cells for one difference: the field, the devices, and the value on each side."""
    missing = "not set" if "." in fold.field else "missing"
    if fold.kind == "changed":
        missing = "none"
    field = f"{fold.field} {fold.kind}" if fold.kind in ("replaced", "moved") else fold.field
    old, new = pair(fold.field, fold.old, fold.new, missing)
    return [field, devices(fold), colours.Coloured(old, colours.OLD), colours.Coloured(new, colours.NEW)]


def note_gaps(fields: Sequence[str], where: str = "") -> None:
    """Say which fields could not be compared, since only one side knows them. `where` starts the message."""
    if fields:
        rest = len(fields) - MAX_FIELDS_NAMED
        more = f" and {rest} more (--format json has all)" if rest > 0 else ""
        named = ", ".join(fields[:MAX_FIELDS_NAMED])
        output.note(f"{where}not compared, because only one side's value is known: {named}{more}")
