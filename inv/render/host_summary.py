"""One host on one screen, for `inv show`: its health, and then its main facts."""

import shlex
from collections.abc import Mapping, Sequence

from db.queries.notes import Note
from inv.render import colours, layout, output
from reports import phrases
from reports.one_host import overview
from reports.one_host.health import Line, Section
from reports.selection import when
from reports.selection.state import HostState

#: A standard terminal, less a line for the prompt.
SCREEN_WIDTH, SCREEN_HEIGHT = 80, 23
#: This many lines of health are shown even if they do not fit.
MIN_HEALTH_ROWS = 3
MAX_NOTES = 2
_EXCUSED = (Section.ACKNOWLEDGED, Section.WAIVED)

Rows = list[list[str]]


def print_summary(
    host: HostState,
    health: Sequence[Line] | None,
    notes: Sequence[Note],
    labels: Mapping[str, str],
    caveats: Sequence[str],
) -> None:
    """Print one host's health, notes and main facts, shortened to fit one screen.

    Room is left for the warnings in `caveats`, which the caller prints. `health` is None for a retired host.
    """
    facts = [[title, phrases.some(texts, "; ")] for title, texts in overview.of_host(host.known).items()]
    if labels:
        facts.append(["labels", " ".join(f"{name}={value}" for name, value in labels.items())])
    note_rows = [_note_row(note) for note in notes[-MAX_NOTES:]]
    hint = "add --all to see every fact"
    if len(notes) > MAX_NOTES:
        hint += f", and all {len(notes)} notes"
    if health and _has_findings(health):
        hint += f"; `inv audit {shlex.quote(host.name)}` has advice"
    title = _title(host, health)
    other_lines = [title, "", hint, *caveats]
    other_height = sum(len(line) // SCREEN_WIDTH + 1 for line in other_lines)
    room = SCREEN_HEIGHT - other_height - _height(facts)

    output.print_lines([[title]])
    output.print_lines(_fitted(_health_rows(health), note_rows, room))
    print()
    output.print_lines(facts)
    output.print_lines([[hint]])


def print_whole_head(host: HostState, health: Sequence[Line] | None, notes: Sequence[Note]) -> None:
    """Print the host's name, with all of its health and all of its notes."""
    output.print_lines([[_title(host, health)]])
    output.print_lines([*_health_rows(health), *map(_note_row, notes)])


def _fitted(health_rows: Rows, note_rows: Rows, room: int) -> Rows:
    """Return the rows about the host's health, and then a row for each note.

    If they need more than `room` lines, the last rows of health are replaced by one row that counts them.
    """
    rows = [*health_rows, *note_rows]
    for count in reversed(range(MIN_HEALTH_ROWS, min(len(health_rows), SCREEN_HEIGHT))):
        if _height(rows) <= room:
            break
        rest = ["", f"and {len(health_rows) - count} more, which --all shows"]
        rows = [*health_rows[:count], rest, *note_rows]
    return rows


def _height(rows: Rows) -> int:
    return len(list(layout.lines(rows, SCREEN_WIDTH))) if rows else 0


def _title(host: HostState, health: Sequence[Line] | None) -> str:
    return f"{host.name}, as seen on {when.local(host.seen.at)}: {_verdict(health)}"


def _health_rows(health: Sequence[Line] | None) -> Rows:
    return [_row(line) for line in sorted(health or (), key=_urgency)]


def _has_findings(health: Sequence[Line]) -> bool:
    return any(line.section is Section.FINDING for line in health)


def _verdict(health: Sequence[Line] | None) -> str:
    """Sum up a host's health for its title: "2 findings, 1 acknowledged"."""
    if health is None:
        return "retired, and no longer audited"
    sections = [line.section for line in health]
    counts = [line.title for line in health if line.section is Section.ATTEMPT]
    finding_count = sections.count(Section.FINDING)
    counts.append(phrases.counted(finding_count, "finding") if finding_count else "no findings")
    counts += [f"{sections.count(section)} {section}" for section in _EXCUSED if section in sections]
    if Section.INCIDENT in sections:
        counts.append("recent incidents")
    return ", ".join(counts)


def _urgency(line: Line) -> tuple[bool, ...]:
    """Return a key that puts an outage first, then what is critical, and what was not checked last."""
    return (
        line.section is not Section.ATTEMPT,
        line.section is Section.UNCHECKED,
        line.section is Section.ROLLOUT,
        bool(line.excuse),
        line.severity != "critical",
    )


def _row(line: Line) -> list[str]:
    """Return the two cells that show one line of a host's health: its severity or title, and its text."""
    text = "; ".join(filter(None, (line.text.replace("  (", " ("), line.age, line.excuse)))
    if line.section in (Section.ATTEMPT, Section.ROLLOUT, Section.UNCHECKED):
        return [colours.by_severity(line.title, line.severity), text]
    severity = line.severity if line.excuse else colours.by_severity(line.severity, line.severity)
    return [severity, f"{line.title}: {text}"]


def _note_row(note: Note) -> list[str]:
    part = f", on {note.serial}" if note.serial else ""
    return ["note", f"{when.local_day(note.at)}{part}: {note.text}"]
