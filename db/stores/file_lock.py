"""One scan at a time. The kernel holds the lock, so a killed scan leaves none behind."""

import contextlib
import fcntl
import os
import stat
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from collector.errors import InputError
from db.stores.errors import already_running

#: A lock file starts with this many bytes that say who holds it. They are padded, to overwrite a longer text.
_HOLDER_BYTES = 199


def create_private(path: Path) -> None:
    """Create a file that its owner's group may read, and others may not. Do nothing if it exists.

    An archive has serials and a map of the site.
    """
    with contextlib.suppress(OSError):  # The file exists, or SQLite will say why it cannot.
        descriptor = os.open(path.resolve(), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o660)
        os.fchmod(descriptor, os.fstat(descriptor).st_mode | stat.S_IRGRP)
        os.close(descriptor)


@contextlib.contextmanager
def alone(archive: Path, job: str, shard: str | None) -> Iterator[None]:
    """Keep other scans and maintenance jobs out of an archive, or raise InputError if one is running.

    The shards of a scan may run together, but each shard only once.
    """
    with contextlib.ExitStack() as stack:
        if shard:
            stack.enter_context(_lock(archive, f".{shard.replace('/', 'of')}.lock", fcntl.LOCK_EX, job))
        stack.enter_context(_lock(archive, ".lock", fcntl.LOCK_SH if shard else fcntl.LOCK_EX, job))
        yield


@contextlib.contextmanager
def _lock(archive: Path, suffix: str, kind: int, job: str) -> Iterator[None]:
    """Hold the lock file with this suffix, or raise an error that names the process that holds it."""
    # The lock is a separate file, since closing a second descriptor of the archive drops SQLite's locks.
    path = archive.resolve().with_name(archive.resolve().name + suffix)
    create_private(path)
    try:
        descriptor = os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)
    except OSError as error:
        raise InputError(
            f"{archive}: cannot open its lock file {path.name}: {error.strerror}; is its folder readonly?"
        ) from error
    try:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError as error:
            holder = os.pread(descriptor, _HOLDER_BYTES + 1, 0).decode("utf-8", "replace").strip()
            raise already_running(archive, holder, job) from error
        with contextlib.suppress(OSError):  # The holder's name only improves another job's message.
            since = datetime.now(UTC).astimezone().strftime("%Y-%m-%d %H:%M")
            holder = f"a {job} (process {os.getpid()} on {os.uname().nodename}, since {since})"
            os.pwrite(descriptor, holder.ljust(_HOLDER_BYTES).encode(), 0)
        yield
    finally:
        os.close(descriptor)
