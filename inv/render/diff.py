"""Differences, laid out for `inv diff`."""

from collections.abc import Sequence

from collector import hostsets
from inv.render import output
from reports import changes
from reports.changes import Fold
from reports.changes.diff import Diff
from reports.changes.diff_many import ManyDiffs
from reports.phrases import counted, devices, pair

MAX_FIELDS_NAMED = 6


def print_diff(diff: Diff, a: str, b: str) -> None:
    rows = [_row(fold) for fold in changes.fold(diff.changes)]
    if rows:
        output.print_columns(rows, ["", "", a, b])
    tally = counted(len(rows), "difference") if rows else "no differences"
    hidden = f"; --all adds {diff.hidden} (ids, readings, consequences)"
    output.note(tally + (hidden if diff.hidden else ""))
    _note_gaps(diff.not_compared)


def print_lineup(lineup: ManyDiffs, good: str) -> None:
    rows = [[*_row(fold), fold.hosts] for fold in changes.fold(lineup.changes)]
    if rows:
        output.print_columns(rows, ["", "", good, "theirs", "hosts"])
    total = counted(len(lineup.candidates), "host")
    verdicts = {"same": f"same as {good}", "different": "different", "unread": "not read, so not compared"}
    for verdict, words in verdicts.items():
        if hosts := lineup.hosts(verdict):
            output.note(f"{words}: {hostsets.fold(hosts)} ({len(hosts)} of {total})")
    if stale := [each.host for each in lineup.candidates if each.is_stale]:
        output.note(f"{hostsets.fold(stale)}: some values are the last known; `inv show` says of when")
    partly = [each.host for each in lineup.candidates if each.diff and each.diff.not_compared]
    _note_gaps(lineup.not_compared, f"{hostsets.fold(partly)}: ")


def _row(fold: Fold) -> list[str]:
    missing = "none" if fold.kind == "changed" else "not set" if "." in fold.field else "missing"
    field = f"{fold.field} {fold.kind}" if fold.kind in ("replaced", "moved") else fold.field
    return [field, devices(fold), *pair(fold.field, fold.old, fold.new, missing)]


def _note_gaps(fields: Sequence[str], where: str = "") -> None:
    if fields:
        rest = len(fields) - MAX_FIELDS_NAMED
        more = f" and {rest} more (--format json has all)" if rest > 0 else ""
        named = ", ".join(fields[:MAX_FIELDS_NAMED])
        output.note(f"{where}known on one side only, so not compared: {named}{more}")
