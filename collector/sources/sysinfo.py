"""A row of sysinfo.csv, which covers only the host and its first GPU agent."""

from typing import Any

from collector.capture import Evidence
from collector.normalize.values import decimal, integer, meaningful, text
from collector.schema import Host, Record, Sysinfo
from collector.schema.subjects.sysinfo import FILE
from collector.sources.source import Sections, Source

#: The architectures whose GPU agents have only one die (XCD).
ONE_DIE = ("gfx906", "gfx908", "gfx90a")


def cells(evidence: Evidence) -> dict[str, str | None]:
    """Return the text of each column about the machine, under the column's current name."""
    row = {}
    for column in Sysinfo.declared():
        texts = (text(evidence, f"{FILE}/{name}") for name in Sysinfo.column_names(column))
        row[column] = next(filter(None, texts), None)
    # The older column L2Banks counts the banks of only one XCD.
    if not (text(evidence, f"{FILE}/total_l2_chan") or text(evidence, f"{FILE}/totalL2Banks")):
        banks = number(row["total_l2_chan"])
        dies = number(row["num_xcd"]) or (1 if row["gpu_arch"] in ONE_DIE else None)
        row["total_l2_chan"] = str(banks * dies) if banks and dies else None
    return row


def number(cell: str | None) -> int | None:
    """Parse an integer. pandas writes 304 as 304.0 in a column that has an empty cell."""
    return integer(cell and cell.removesuffix(".0"))


def typed(column: str, cell: str | None) -> str | int | float | None:
    """Return a cell as the type of its column, or None if it is not valid."""
    value_type = Sysinfo.declared()[column].value_type
    if value_type is int:
        return number(cell)
    return decimal(cell) if value_type is float else cell


def _records(sections: Sections) -> list[Record]:
    """Return the row as a Sysinfo record, and a Host with the fields that the row also gives."""
    values: dict[str, Any] = {}
    for column, cell in cells(sections[SYSINFO.name]).items():
        value = typed(column, cell)
        # For a partition mode, NA is a real value: this GPU has no partitions.
        is_no_partition = value == "NA" and column.endswith("_partition")
        values[column] = meaningful(value) if isinstance(value, str) and not is_no_partition else value
    row = Sysinfo(**values)
    host = Host(
        hostname=row.hostname,
        distro=row.linux_distro,
        kernel=row.linux_kernel_version,
        cpu_model=row.cpu_model,
        memory_bytes=row.cpu_memory and row.cpu_memory * 1024,
        rocm_version=row.rocm_version,
    )
    return [host, row]


SYSINFO = Source(
    name="sysinfo",
    parse=_records,
    covers={
        "sysinfo",
        "host.hostname",
        "host.distro",
        "host.kernel",
        "host.cpu_model",
        "host.memory_bytes",
        "host.rocm_version",
    },
    provisional=True,  # The profiler has its own spellings, and may have run in a container.
)
