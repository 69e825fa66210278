"""Copy an archive as it is at one moment, even while a scan writes to it."""

import contextlib
import os
import sqlite3
from pathlib import Path

from collector.errors import InputError
from db.stores.sqlite import BUSY_SECONDS, describe_error


def copy(source: Path, target: Path, replace: bool = False) -> None:
    """Write a backup of an archive, with the archive's permissions. A partial backup never appears."""
    if target.exists() and (not replace or target.samefile(source) or not target.is_file()):
        raise InputError(f"{target} exists already" + ("" if replace else "; --force replaces it"))
    # The draft always has the same name, so that the next run removes one that a killed run left.
    draft = target.with_name(f".{target.name}.draft")
    leftovers = [draft, draft.with_name(draft.name + "-journal")]
    try:
        for file in leftovers:
            file.unlink(missing_ok=True)
        draft.touch(0o600, exist_ok=False)
        with (
            contextlib.closing(sqlite3.connect(source, timeout=BUSY_SECONDS)) as original,
            contextlib.closing(sqlite3.connect(draft)) as duplicate,
        ):
            original.backup(duplicate)
        with contextlib.suppress(OSError):  # Only a member of the archive's group may do this.
            os.chown(draft, -1, source.stat().st_gid)
        draft.chmod(source.stat().st_mode & 0o777)
        os.replace(draft, target)
    except (OSError, sqlite3.Error) as error:
        why = error.strerror if isinstance(error, OSError) else describe_error(error)
        raise InputError(f"cannot back {source} up to {target}: {why}") from error
    finally:
        for file in leftovers:
            with contextlib.suppress(OSError):
                file.unlink()
