"""One scan at a time. The kernel holds the lock, so a killed scan leaves none behind."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from collector.errors import InputError
from db.archive import create_private


@contextlib.contextmanager
def exclusive(archive: Path, job: str) -> Iterator[None]:
    # A file of its own: closing a second descriptor of the archive would drop SQLite's locks on it.
    path = archive.resolve().with_name(archive.resolve().name + ".lock")
    create_private(path)
    try:
        descriptor = os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)
    except OSError as error:
        raise InputError(
            f"{archive}: cannot lock it, as on a readonly folder: {path.name}: {error.strerror}"
        ) from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            holder = os.pread(descriptor, 200, 0).decode("utf-8", "replace").strip() or "another scan"
            raise InputError(
                f"{archive}: {holder} is already running; this {job} has done nothing"
            ) from error
        with contextlib.suppress(OSError):  # Only a courtesy.
            since = datetime.now(UTC).astimezone().strftime("%Y-%m-%d %H:%M")
            os.pwrite(
                descriptor,
                f"a {job} (process {os.getpid()} on {os.uname().nodename}, since {since})".ljust(
                    199
                ).encode(),
                0,
            )
        yield
    finally:
        os.close(descriptor)
