"""The views of subjects' current rows. Released migrations call this, so it may not change."""

import contextlib
from collections.abc import Iterator, Sequence

import sqlalchemy as sa
from alembic import op


@contextlib.contextmanager
def rebuilt(table: str, *added: str, subject: str = "", keys: Sequence[str] = ()) -> Iterator[None]:
    """Drop a table's view while the block changes the table, and then create it with the `added` fields.

    A field that has no column in the table is a counter. To find its counts, a view needs the name of the
    subject and its keys.
    """
    fields = [name for name in columns_of(f"current_{table}") if name not in ("host", "valid_from")]
    op.execute(f"DROP VIEW current_{table}")
    yield
    columns = columns_of(table)
    cells = [f't."{name}"' if name in columns else _count(name, subject, keys) for name in (*fields, *added)]
    op.execute(
        f"CREATE VIEW current_{table} AS SELECT n.name AS host, {', '.join(cells)}, t.valid_from"
        f" FROM {table} t JOIN host_names n ON n.id = t.host_id"
        " WHERE t.valid_to IS NULL AND n.retired_at IS NULL"
    )


def columns_of(table: str) -> list[str]:
    return [column["name"] for column in sa.inspect(op.get_bind()).get_columns(table)]


def _count(counter: str, subject: str, keys: Sequence[str]) -> str:
    """Return the SQL for a counter's present count, in the row `t`."""
    if not subject or not keys:
        raise ValueError(f"{counter} has no column; if it is a counter, name its subject and the keys")
    part = f'CAST(t."{keys[1]}" AS TEXT)' if len(keys) > 1 else "''"
    last_count = (
        "SELECT c.value FROM counts c WHERE c.series_id = (SELECT s.id FROM count_series s"
        f" WHERE s.host_id = t.host_id AND s.subject = '{subject}' AND s.counter = '{counter}'"
        f' AND s.component = t."{keys[0]}" AND s.part = {part})'
        " ORDER BY c.valid_from DESC LIMIT 1"
    )
    is_counted = f"' ' || t.counted || ' ' LIKE '% {counter} %'"
    return f'CASE WHEN {is_counted} THEN coalesce(({last_count}), 0) END AS "{counter}"'
