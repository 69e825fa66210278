"""Read a spool: a folder in which hosts leave their captures, as `HOST@ANYTHING` or under any other name."""

import os
from datetime import UTC, datetime

from collector import hostsets
from collector.errors import InputError
from collector.ingest.reader import Input
from collector.probe.root import TOP_FOLDERS

KIND = "a spool folder"
#: The endings of files that are still being written.
UNFINISHED = (".tmp", ".part", ".partial", "~")


def recognises(file: Input) -> bool:
    """Return whether the file is a folder that is not a filesystem root."""
    return file.is_folder and not any(os.path.isdir(file.path / name) for name in TOP_FOLDERS)


def read(folder: Input) -> list[Input]:
    """Return an input for each finished file in the folder."""
    files = []
    for path in sorted(folder.path.iterdir()):
        if not path.name.startswith(".") and not path.name.endswith(UNFINISHED) and os.path.isfile(path):
            host, at, _ = path.name.partition("@")
            label = host if at and hostsets.NAME.fullmatch(host) else None
            files.append(Input(path, label, written_at=datetime.fromtimestamp(path.stat().st_mtime, UTC)))
    if not files:
        raise InputError(
            "nothing to ingest: this folder has no finished capture, and no proc, sys or etc folder of a host"
        )
    return files
