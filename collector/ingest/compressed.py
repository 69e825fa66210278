"""One file in gzip, bzip2 or xz, such as nvidia-bug-report.log.gz. What is inside is read as any file."""

import bz2
import gzip
import io
import lzma
import tarfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from collector.errors import InputError
from collector.ingest.reader import MAX_LOG_BYTES, Input

KIND = ""  # It is no kind of its own.
OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


def _unpacked(file: Input, size: int) -> bytes:
    opener = next(opener for magic, opener in OPENERS.items() if file.head.startswith(magic))
    try:
        with opener(io.BytesIO(file.head)) as stream:
            return bytes(stream.read(size))
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"it is cut off or damaged ({error})") from error


def recognises(file: Input) -> bool:
    """A tarball, or what may be a damaged one, is left to its own reader."""
    if file.unpacked is not None or not file.head.startswith(tuple(OPENERS)):
        return False
    try:
        tarfile.TarInfo.frombuf(_unpacked(file, tarfile.BLOCKSIZE), "utf-8", "replace")
    except tarfile.HeaderError:
        return True
    except InputError:
        pass
    return False


def read(file: Input) -> list[Input]:
    file.check_size()
    data = _unpacked(file, MAX_LOG_BYTES + 1)
    if len(data) > MAX_LOG_BYTES:
        raise InputError(f"it unpacks to over {MAX_LOG_BYTES >> 20} MiB")
    return [replace(file, unpacked=data)]
