"""The field reference, for `inv fields` and for the manual."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from itertools import groupby

from collector.normalize import placeholders
from collector.schema import Label, fields
from collector.schema.fields import Field
from reports.rows import Row, Table

FIELD_COLUMNS = ["field", "kind", "type", "unit", "help", "source", "formula", "tolerance"]
TYPE_NAMES: dict[type, str] = {str: "text", int: "integer", float: "number", bool: "boolean"}

INTRODUCTION = """\
# Fields

`python -m reports.field_reference` makes this page from the declarations in `collector/schema/subjects/`.
`inv fields` prints the same list, and [Changes](changes.md#kinds-of-field) explains the kinds.
A volatile reading is kept for a host's latest scan only.

A value is read from a host's path or a library's call, and after `#` the lines that count.
`inv explain HOST FIELD` shows what it held. A name in braces is the record's own field, or one of these:

"""


def table(patterns: Sequence[str] | None, labels: Collection[str] = ()) -> Table:
    """Return a row for each field that matches a pattern. `labels` has the names of the site's labels."""
    globs = [fields.check_pattern(pattern, labels) for pattern in patterns or ["*"]]
    rows = []
    for field in _fields_with_labels(labels):
        # The second test lets `package.rocm` find the declaration `package.*`.
        if fields.matches(field.name, globs) or any(fnmatchcase(glob, field.name) for glob in globs):
            rows.append(_table_row(field))
    return Table(FIELD_COLUMNS, rows)


def _fields_with_labels(labels: Collection[str]) -> list[Field]:
    """Return all fields. If the site has labels, they take the place of `label.*`."""
    declared = list(fields.all_fields().values())
    if not labels:
        return declared
    other_fields = [field for field in declared if field.subject is not Label]
    return other_fields + [fields.find(f"{Label.open_prefix}.{name}") for name in sorted(labels)]


def _table_row(field: Field) -> Row:
    """Return the row of `inv fields` that describes one field."""
    fact = field.fact
    return {
        "field": field.name,
        "kind": fact.kind.value,
        "type": TYPE_NAMES[fact.value_type],
        "unit": fact.unit,
        "help": fact.help,
        "source": fact.read_from,
        "formula": fact.formula,
        "tolerance": str(fact.tolerance) if fact.tolerance else None,
    }


def markdown() -> str:
    """Return the manual's page of fields, with a table for each subject."""
    lines = [INTRODUCTION + placeholders.MEANINGS]
    for subject, group in groupby(fields.all_fields().values(), key=lambda field: field.subject):
        lines += [
            f"## {subject.table}",
            "",
            "| field | meaning | unit | kind | read from |",
            "|" + " --- |" * 5,
        ]
        lines += [*map(_markdown_row, group), ""]
    return "\n".join(lines)


def _markdown_row(field: Field) -> str:
    """Return the row of the manual's Markdown table that describes one field."""
    fact = field.fact
    source = ", ".join(f"`{path}`" for path in fact.read_from.split("; "))
    cells = [
        f"`{field.name}`",
        fact.help + (f" (equal within {fact.tolerance})" if fact.tolerance else ""),
        fact.unit or "",
        f"volatile {fact.kind}" if fact.volatile else fact.kind,
        source + (f": {fact.formula}" if fact.formula else ""),
    ]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    print(markdown(), end="")
