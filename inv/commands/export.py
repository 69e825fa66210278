import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from collector.errors import InputError
from inv import files, options
from inv.render import output

if TYPE_CHECKING:
    from reports.export.assets import Asset


class FileFormat(StrEnum):
    CSV = "csv"
    JSON = "json"
    JSONL = "jsonl"
    XLSX = "xlsx"
    PARQUET = "parquet"


def _names() -> list[str]:
    from reports.export import catalog

    return [*catalog.TABLES, *catalog.DOCUMENTS]


class Command(TyperCommand):
    """Adds the table names to the help only when it is shown, because the schema is slow to import."""

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """Add the list of tables to the end of `inv export --help`."""
        from reports.export.catalog import GROUPS, OF_ONE_HOST

        rows = []
        for heading, names in GROUPS.items():
            entries = [f"{name} HOST" if name in OF_ONE_HOST else name for name in names]
            rows.append((heading, ", ".join(entries)))
        with formatter.section("Tables"):
            formatter.write_dl(rows)


def export(
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE",
            help=(
                "One of the tables below. For XLSX you can name several, separated by commas, or write `all`."
            ),
            autocompletion=_names,
        ),
    ],
    hosts: options.Hosts = None,
    at: options.At = None,
    since: options.Since = None,
    where: options.Where = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B", help="Write only these columns, in this order. Labels and fields work too."
        ),
    ] = None,
    format: Annotated[
        FileFormat | None,
        typer.Option("--format", help="The file format. [default: from FILE's name, else csv]"),
    ] = None,
    file: options.OutputFile = None,
    everything: Annotated[
        bool,
        typer.Option(
            "--all", help="Add readings such as temperatures. For assets, add the parts that were taken out."
        ),
    ] = False,
    redact: Annotated[
        bool, typer.Option("--redact", help="Replace a capture's names, serials and ids.")
    ] = False,
    apply: Annotated[
        bool,
        typer.Option(
            "--apply", help="For netbox: write the changes to NetBox. Without this, they are only listed."
        ),
    ] = False,
    blocks: Annotated[
        bool,
        typer.Option(
            "--blocks",
            help="For topology: write a block for each NVLink domain, and not the tree of switches.",
        ),
    ] = False,
    fabric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For topology: the fabric that jobs use, if there are several."),
    ] = None,
    inventory: options.Inventory = None,
    db: options.Db = None,
) -> None:
    """Write a table for other tools.

    \b
    Examples: inv export fleet -o fleet.xlsx
              inv export gpus --columns host,rack,serial,host.kernel
              inv export assets --all --at 2026-06-30
              inv export nics --where 'nic.firmware<28.41'
              inv export findings --since 90d
              inv export prometheus -o /var/lib/node_exporter/inv.prom
              inv export capture gpu017 --redact -o bug.json
              inv export netbox @h100 --apply
    Exit codes: 0 fine; 3 NetBox refused some changes; 2 bad input.
    """
    from reports.export import catalog, exports
    from reports.lookups import listings

    names = catalog.names_in(table)
    chosen = format or _format_of(file)
    _check(names, format, chosen, file, redact)
    if since is not None and table in catalog.DOCUMENTS:
        raise InputError(
            f"{table} shows the fleet at one moment, so it cannot be used with --since; use --at"
        )
    if apply and table != "netbox":
        raise InputError("--apply is only for `inv export netbox`")
    if (blocks or fabric) and table != "topology":
        raise InputError("--blocks and --fabric are only for `inv export topology`")
    if blocks and fabric:
        raise InputError(
            "--blocks and --fabric cannot be used together,"
            " because blocks come from NVLink and not from a fabric"
        )
    wanted = [column.strip() for argument in columns or () for column in argument.split(",")]
    request = exports.Request(
        hosts, at, where or (), wanted, readings=everything, departed=everything, since=since
    )
    if table == "netbox":
        with options.reading(db, inventory) as connection:
            parts = exports.parts(connection, request)
        _to_netbox(parts, apply, chosen, format is None and file is None, file)
        return
    tables = {}
    with options.reading(db, inventory) as connection:
        warning = listings.too_early(connection, at)
        if table == "capture":
            data = exports.capture(connection, request, redact).encode()
        elif table == "topology":
            data = exports.topology(connection, request, fabric, blocks).encode()
        elif table == "prometheus":
            data = exports.metrics(connection, request).encode()
        elif chosen is FileFormat.CSV:
            data = exports.csv(connection, names[0], request)
        else:
            is_json = chosen is FileFormat.JSON
            tables = {name: exports.table(connection, name, request, older_listing=is_json) for name in names}
    # The slow formats are written after the archive is closed, so that a scan need not wait for them.
    files.write(file, exports.render(tables, chosen) if tables else data)
    if warning:
        output.note(warning)


def _format_of(file: Path | None) -> FileFormat:
    """Return the format that a file's name ends in, or else CSV."""
    ending = file.suffix.lower().removeprefix(".") if file else ""
    return FileFormat(ending) if ending in list(FileFormat) else FileFormat.CSV


def _to_netbox(
    parts: list["Asset"], apply: bool, format: FileFormat, as_text: bool, file: Path | None
) -> None:
    """Update NetBox, or without `apply` only plan that, and print the steps.

    With `as_text` they are printed as columns. Otherwise they are written to `file` in `format`.
    """
    from reports.export import exports, netbox

    steps: list[netbox.Step] = []
    try:
        steps.extend(netbox.synchronise(netbox.connect(os.environ), parts, apply))
    finally:  # If NetBox stops answering, still print what was done.
        if as_text:
            output.print_columns(steps)
    if not as_text:
        files.write(file, exports.render({"netbox": netbox.table(steps)}, format))
    output.note(netbox.summary(steps, apply))
    if any(step.action == netbox.FAILED for step in steps):
        raise typer.Exit(options.Exit.PARTLY)


def _check(
    names: list[str], format_option: FileFormat | None, format: FileFormat, file: Path | None, redact: bool
) -> None:
    """Raise an error if the format, the file or --redact does not go with these tables.

    `format_option` is the value of --format, if it was given. `format` is the format that will be used.
    """
    if redact and names != ["capture"]:
        raise InputError("only a capture can be redacted: inv export capture HOST --redact")
    is_text = names in (["prometheus"], ["topology"])
    if (names == ["capture"] and format_option not in (None, FileFormat.JSON)) or (is_text and format_option):
        raise InputError(f"{names[0]} has a format of its own; leave out --format")
    if len(names) > 1 and format is not FileFormat.XLSX:
        raise InputError("only XLSX holds several tables: add -o FILE.xlsx")
    if format in (FileFormat.XLSX, FileFormat.PARQUET) and files.is_stdout(file) and sys.stdout.isatty():
        raise InputError(f"{format} cannot be printed on a terminal: add -o FILE.{format}")
