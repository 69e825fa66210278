"""Write what a command has made to a file, or to stdout."""

import os
import sys
from pathlib import Path

from collector.errors import InputError

#: The first bytes of every SQLite database.
_SQLITE_HEADER = b"SQLite format 3\0"


def is_stdout(file: Path | None) -> bool:
    return file is None or file == Path("-")


def write(file: Path | None, data: bytes) -> None:
    """Write data to a file, or to stdout for None or `-`."""
    if file is None or is_stdout(file):
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        return
    try:
        if file.exists() and not file.is_file():  # /dev/stdout or a pipe cannot be replaced.
            file.write_bytes(data)
        else:
            _replace(file, data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error


def _replace(file: Path, data: bytes) -> None:
    """Replace the file atomically, so that no program ever reads a partly written one."""
    target = file.resolve()
    if target.exists():
        with target.open("rb") as old:
            if old.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER:
                raise InputError(f"{file}: this is a database, and will not be overwritten")
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with draft.open("wb") as new:
            new.write(data)
            new.flush()
            os.fsync(new.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
