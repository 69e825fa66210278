"""What the shell offers after Tab: hosts, groups and fields."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

import typer

from collector.errors import InputError
from db import completion
from inv.default_paths import DEFAULT_INVENTORY, archive_location

#: Only plain names are offered: some come from hosts, and bash inserts them unquoted and zsh evaluates them.
PLAIN_WORD = re.compile(r"@?\w[\w.+-]*", re.ASCII)


def host(context: typer.Context, incomplete: str) -> list[str]:
    """Offer host names, without groups."""
    return [name for name in hosts(context, incomplete) if not name.startswith("@")]


def hosts(context: typer.Context, incomplete: str) -> list[str]:
    """Offer the names of hosts and groups.

    For `inv scan` they come from the inventory, and for other commands from the archive. If that gives none,
    they come from the other one.
    """
    first, second = (_listed, _stored) if context.command.name == "scan" else (_stored, _listed)
    return _offer(first(context) or second(context), incomplete)


def fields(context: typer.Context, incomplete: str) -> list[str]:
    """Offer field names for Tab completion.

    For fields whose names come from hosts, such as `package.NAME`, offer the names that the archive has.
    """
    from collector.schema import Label
    from collector.schema.fields import all_fields

    offers = _offer((name.removesuffix("*") for name in all_fields()), incomplete)
    for field in all_fields().values():
        prefix = field.name.removesuffix("*")
        # Only the archive knows the names in an open set, such as gpu.firmware.mec.
        if field.subject.open_prefix and (incomplete.startswith(prefix) or offers == [prefix]):
            archive, subject = _archive(context), field.subject
            stored = (
                completion.labels(archive)
                if subject is Label
                else completion.distinct(archive, subject.table, subject.keys[-1])
            )
            named = _offer((prefix + name for name in stored), incomplete)
            offers = [name for name in offers if name != prefix] + named
    return offers


def fields_then_hosts(context: typer.Context, incomplete: str) -> list[str]:
    return fields(context, incomplete) or hosts(context, incomplete)


def rejoin_bash_words() -> None:
    """Rejoin the words that bash splits at @, = and :, or Typer would take each piece for an argument."""
    cursor_word = os.environ.get("COMP_CWORD", "")
    if not cursor_word.isdecimal() or "\n" not in os.environ.get("COMP_WORDS", ""):
        return
    line = "\n".join(os.environ["COMP_WORDS"].split("\n")[: int(cursor_word) + 1])
    line = re.sub(r"\n([=:])(?:\n|$)", r"\1", line).replace("\n@\n", "\n@")
    # Join HOST and @WHEN, so that the time is not taken for the next argument.
    line = re.sub(r"(?m)^((?:show|topo|explain|diff)\n\w.*)\n(@.*\n)", r"\1\2", line)
    os.environ.update(COMP_WORDS=line, COMP_CWORD=str(line.count("\n")))


def _offer(names: Iterable[str], incomplete: str) -> list[str]:
    """Return the plain names that start with what has been typed."""
    return sorted({name for name in names if name.startswith(incomplete) and PLAIN_WORD.fullmatch(name)})


def _listed(context: typer.Context) -> list[str]:
    """Return the inventory's hosts and groups, or nothing if it cannot be read at once."""
    from collector.inventory.load import load

    path = _inventory(context) or DEFAULT_INVENTORY
    with contextlib.suppress(InputError, OSError):
        if (path.is_file() or path.is_dir()) and str(path) != "-":  # Reading a pipe or stdin would block.
            fleet = load(path).fleet
            return [*fleet.hosts, *(f"@{group}" for group in fleet.groups)]
    return []


def _stored(context: typer.Context) -> list[str]:
    return completion.hosts_and_groups(_archive(context))


def _inventory(context: typer.Context) -> Path | None:
    """Return the --inventory path. During completion, the shell has not yet expanded a ~ in it."""
    given = context.params.get("inventory")
    return Path(os.path.expanduser(given)) if given else None


def _archive(context: typer.Context) -> str:
    return archive_location(context.params.get("db"), _inventory(context))
