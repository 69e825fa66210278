"""Read from an archive that may be damaged."""

import zlib
from collections.abc import Callable
from typing import TypeVar

from collector.errors import InputError
from db.archive import Archive

T = TypeVar("T")


def unless_damaged(archive: Archive, read: Callable[..., T], *arguments: object) -> T | None:
    """Return `read(connection, *arguments)` from a transaction of its own, or None if it meets damage."""
    try:
        with archive.transaction() as connection:
            return read(connection, *arguments)
    except (zlib.error, ValueError, TypeError, KeyError, InputError) as error:
        if isinstance(error, InputError) and "malformed" not in str(error.__cause__):
            raise
        return None
