"""Move the counts of error counters to a table of their own, and leave retired hosts out of the views."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from alembic import op

from migrations import views
from migrations.steps import INT64

revision = "0015"
down_revision = "0014"


class Subject(NamedTuple):
    name: str
    keys: list[str]
    counters: list[str]


OF_CARDS = ["pcie_corrected", "pcie_uncorrected"]
OF_GPUS = [
    "ecc_corrected",
    "ecc_uncorrected",
    "ecc_uncorrected_since_reset",
    "ecc_deferred",
    "ras_corrected",
    "ras_uncorrected",
    "pcie_replays",
    "nvlink_recoveries",
    "nvlink_errors",
    "remapped_rows_correctable",
    "remapped_rows_uncorrectable",
    "retired_pages_corrected",
    "retired_pages_uncorrected",
]
OF_PORTS = [
    "link_downed",
    "link_recoveries",
    "symbol_errors",
    "receive_errors",
    "integrity_errors",
    "buffer_overruns",
    "carrier_losses",
]
SUBJECTS = {
    "gpus": Subject("gpu", ["pci_address"], OF_GPUS + OF_CARDS),
    "nvswitches": Subject("nvswitch", ["pci_address"], OF_CARDS),
    "accelerators": Subject("accelerator", ["pci_address"], OF_CARDS),
    "nics": Subject("nic", ["component"], OF_CARDS),
    "ports": Subject("port", ["component", "port"], OF_PORTS),
    "disks": Subject("disk", ["component"], ["media_errors", *OF_CARDS]),
    "edac": Subject("edac", ["place"], ["corrected", "uncorrected"]),
}

#: A counter of one host: the keys of its record, and its name.
Series = tuple[str, ...]
#: A count, and the time from which it holds. None says that it is no longer counted.
Step = tuple[datetime, int | None]


def upgrade() -> None:
    series, counts = _create_tables()
    for view in sa.inspect(op.get_bind()).get_view_names():
        table = view.removeprefix("current_")
        if table in SUBJECTS:
            subject = SUBJECTS[table]
            with views.rebuilt(table, subject=subject.name, keys=subject.keys):
                _move_counts(table, subject, series, counts)
                _replace_columns(table, subject.counters)
        elif table != view and _is_versioned(table):  # The site may have views of its own.
            with views.rebuilt(table):
                pass
    op.drop_table("ticks")
    op.execute(
        "CREATE VIEW count_history AS SELECT n.name AS host, s.subject, s.component, s.part, s.counter,"
        " c.value, c.valid_from,"
        " (SELECT min(l.valid_from) FROM counts l"
        " WHERE l.series_id = c.series_id AND l.valid_from > c.valid_from) AS valid_to"
        " FROM counts c JOIN count_series s ON s.id = c.series_id JOIN host_names n ON n.id = s.host_id"
    )


def _is_versioned(table: str) -> bool:
    return sa.inspect(op.get_bind()).has_table(table) and "absent" in views.columns_of(table)


def _create_tables() -> tuple[sa.Table, sa.Table]:
    names = ["subject", "component", "part", "counter"]
    series = op.create_table(
        "count_series",
        sa.Column("id", INT64, nullable=False),
        sa.Column("host_id", INT64, nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in names),
        sa.PrimaryKeyConstraint("id", name="pk_count_series"),
        sa.ForeignKeyConstraint(["host_id"], ["host_names.id"], name="fk_count_series_host_id"),
        sa.UniqueConstraint("host_id", *names, name=f"uq_count_series_host_id_{'_'.join(names)}"),
    )
    counts = op.create_table(
        "counts",
        sa.Column("series_id", INT64, nullable=False),
        sa.Column("valid_from", sa.DateTime(), nullable=False),
        sa.Column("value", INT64),
        sa.PrimaryKeyConstraint("series_id", "valid_from", name="pk_counts"),
        sa.ForeignKeyConstraint(["series_id"], ["count_series.id"], name="fk_counts_series_id"),
        sqlite_with_rowid=False,
    )
    return series, counts


def _move_counts(table: str, subject: Subject, series: sa.Table, counts: sa.Table) -> None:
    """Store every count that the table's rows have had. A replay may be far off, or may fail."""
    connection = op.get_bind()
    has_count = " OR ".join(f"{name} != 0" for name in subject.counters)
    hosts = sa.text(f"SELECT DISTINCT host_id FROM {table} WHERE {has_count}")
    for host_id in connection.scalars(hosts).all():
        for (*keys, counter), steps in _steps_of_host(table, subject, host_id).items():
            changes = list(_changes(steps))
            if not changes:
                continue
            component, part = [*keys, ""][:2]
            new_series = series.insert().values(
                host_id=host_id, subject=subject.name, component=component, part=part, counter=counter
            )
            series_id = connection.scalar(new_series.returning(series.c.id))
            rows = [{"series_id": series_id, "valid_from": at, "value": value} for at, value in changes]
            connection.execute(counts.insert(), rows)


def _steps_of_host(table: str, subject: Subject, host_id: int) -> dict[Series, list[Step]]:
    """Return the counts of each counter in order. A row has its last count, and `ticks` the earlier ones."""
    overwritten = _overwritten(table, host_id)
    query = sa.text(
        f"SELECT valid_from, valid_to, {', '.join(subject.keys + subject.counters)} FROM {table}"
        " WHERE host_id = :host ORDER BY valid_from, id"
    ).columns(valid_from=sa.DateTime(), valid_to=sa.DateTime())
    steps: dict[Series, list[Step]] = defaultdict(list)
    for row in op.get_bind().execute(query, {"host": host_id}).mappings().all():
        keys = [str(row[key]) for key in subject.keys]
        for counter in subject.counters:
            series = (*keys, counter)
            steps[series] += _steps_of_row(row, counter, overwritten[series])
    return steps


def _steps_of_row(row: Any, counter: str, overwritten: Sequence[Step]) -> Iterator[Step]:
    start, end = row["valid_from"], row["valid_to"]
    for overwritten_at, former_count in overwritten:
        if row["valid_from"] < overwritten_at and (end is None or overwritten_at <= end):
            yield start, former_count
            start = overwritten_at
    yield start, row[counter]
    if end is not None:
        yield end, None


def _overwritten(table: str, host_id: int) -> dict[Series, list[Step]]:
    """Read `ticks`: for each counter, when it rose within its row, and what its count was until then."""
    query = sa.text(
        "SELECT o.observed_at, t.former FROM ticks t JOIN observations o ON o.id = t.observation_id"
        " WHERE t.host_id = :host ORDER BY o.observed_at, o.id"
    ).columns(observed_at=sa.DateTime())
    overwritten: dict[Series, list[Step]] = defaultdict(list)
    for at, text in op.get_bind().execute(query, {"host": host_id}):
        for line in text.split("\n"):
            its_table, *series, count = line.split("\t")
            if its_table == table:
                overwritten[tuple(series)].append((at, int(count)))
    return overwritten


def _changes(steps: Sequence[Step]) -> Iterator[Step]:
    """Return the steps that change the count, which starts at 0. Of those at one time, the last counts."""
    previous = 0
    for at, value in dict(steps).items():
        if (value or 0) != previous:
            yield at, value
        previous = value or 0


def _replace_columns(table: str, counters: Sequence[str]) -> None:
    """Replace the counters' columns with `counted`, which names those that have a count."""
    op.add_column(table, sa.Column("counted", sa.Text()))
    names = " || ".join(f"CASE WHEN {name} IS NULL THEN '' ELSE '{name} ' END" for name in sorted(counters))
    op.execute(f"UPDATE {table} SET counted = nullif(rtrim({names}), '')")
    for name in counters:
        op.execute(f"ALTER TABLE {table} DROP COLUMN {name}")
