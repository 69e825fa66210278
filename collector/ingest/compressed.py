"""Unpack one gzip, bzip2 or xz file, such as nvidia-bug-report.log.gz, for another reader to read."""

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
from collector.ingest import bug_report
from collector.ingest.reader import MAX_LOG_BYTES, Input

KIND = ""  # It is not listed among the kinds of file.
OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_CHUNK_BYTES = 1 << 20


def _unpacked(file: Input, size: int) -> bytes:
    """Return up to `size` bytes of the content. Only a bug report may be cut off, as when its script hung."""
    opener = next(opener for magic, opener in OPENERS.items() if file.head.startswith(magic))
    content = io.BytesIO()
    try:
        with opener(io.BytesIO(file.head)) as stream:
            while chunk := stream.read1(min(size - content.tell(), _CHUNK_BYTES)):
                content.write(chunk)
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        is_cut_off = isinstance(error, EOFError)
        if not (is_cut_off and bug_report.recognises(replace(file, unpacked=content.getvalue()))):
            raise InputError(f"it is cut off or damaged ({error})") from error
    return content.getvalue()


def recognises(file: Input) -> bool:
    """Return whether the file is compressed and is not a tarball. Damaged files count as tarballs."""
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
    """Return the unpacked content as a new input."""
    file.check_size()
    data = _unpacked(file, MAX_LOG_BYTES + 1)
    if len(data) > MAX_LOG_BYTES:
        raise InputError(f"it unpacks to over {MAX_LOG_BYTES >> 20} MiB")
    return [replace(file, unpacked=data)]
