"""Read a tarball as a filesystem root. It is unpacked into memory, so nothing in it can touch the disk."""

import lzma
import math
import re
import tarfile
import zlib
from typing import IO, Any

from collector.errors import InputError
from collector.ingest.memory_root import MemoryRoot, Node, Symlink
from collector.probe.root import MAX_FILE_BYTES, TOP_FOLDERS

MAX_MEMBERS = 1_000_000
#: Past this many members, the rest are counted first, so that a refusal is quick.
MANY_MEMBERS = 20_000
#: Where a member's header has its size in octal, its type, and the mark of the tar format.
_SIZE_FIELD, _TYPE_FIELD, _MAGIC_FIELD = slice(124, 136), slice(156, 157), slice(257, 262)
_SIZE = re.compile(rb" *([0-7]+)")
MAX_UNPACKED_BYTES = 2 << 30
MAX_PATH_DEPTH = 100
MAX_HEADER_BYTES = 1 << 20
#: Entries of these types are no members. They hold long names or other details of the members that follow.
HEADER_TYPES = (
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
)


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """Limit long names and pax headers in this hook, since tarfile reads each whole into memory."""
        if self.type in HEADER_TYPES and not 0 <= self.size <= MAX_HEADER_BYTES:
            raise InputError(
                f"the tarball has a header of over {MAX_HEADER_BYTES >> 20} MiB, which is the limit"
            )
        return super()._proc_member(archive)  # type: ignore[misc]


def as_root(file: IO[bytes]) -> MemoryRoot:
    """Return a tarball's content as a root, without any folders that wrap it."""
    file.seek(0)
    try:
        members = _unpack(file)
    except (
        tarfile.TarError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        OSError,
        ValueError,
        RecursionError,
        MemoryError,
    ) as error:
        raise InputError(f"the tarball is cut off or damaged ({error})") from error
    wrapper = _wrapper_depth(list(members))
    return MemoryRoot((parts[wrapper:], node) for parts, node in members.items() if parts[wrapper:])


def is_tarball(head: bytes) -> bool:
    """Return whether a file's first block has the magic number of gzip, bzip2, xz or tar."""
    return head.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ")) or head[_MAGIC_FIELD] == b"ustar"


def _unpack(file: IO[bytes]) -> dict[tuple[str, ...], Node]:
    """Return every member, by the parts of its path.

    Raise an error if the tarball is cut off or too large.
    """
    members: dict[tuple[str, ...], Node] = {}
    total = 0
    with tarfile.open(fileobj=file, tarinfo=_Member) as archive:
        for count, member in enumerate(archive, 1):
            total += member.size  # A sparse file unpacks to more than the space that it takes in the tarball.
            if count == MANY_MEMBERS:
                _check_size(count + _count_rest(archive), total)
            _check_size(count, max(total, member.offset_data))
            parts = _split(member.name)
            if member.isdir():
                members[parts] = set()
            elif member.issym():
                members[parts] = Symlink(member.linkname)
            elif member.islnk():
                original = members.get(_split(member.linkname))
                if isinstance(original, bytes | Symlink):
                    members[parts] = original
            elif member.isfile() and (content := archive.extractfile(member)):
                members[parts] = content.read(MAX_FILE_BYTES + 1)
        # tarfile accepts a file that is cut between members, and does not read as far as the checksum.
        assert archive.fileobj is not None
        archive.fileobj.seek(archive.offset)
        padding = archive.fileobj.read(1 << 20)
        if len(padding) < tarfile.BLOCKSIZE or any(padding[: tarfile.BLOCKSIZE]):
            raise EOFError("it has no end mark")
    return members


def _check_size(members: int, size: int) -> None:
    if members > MAX_MEMBERS or size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"the tarball has over {MAX_MEMBERS:,} files or {MAX_UNPACKED_BYTES >> 30} GiB,"
            " which is the limit"
        )


def _count_rest(archive: tarfile.TarFile) -> int:
    """Count the members that have not been read yet.

    It reads only the size and the type in each header, which is 30 times faster than tarfile.
    """
    file, count, offset = archive.fileobj, 0, archive.offset
    assert file is not None
    file.seek(offset)
    while count <= MAX_MEMBERS:
        header = file.read(tarfile.BLOCKSIZE)
        size = _SIZE.match(header[_SIZE_FIELD])
        if not size:
            break
        if header[_TYPE_FIELD] not in HEADER_TYPES:
            count += 1
        blocks = math.ceil(int(size[1], 8) / tarfile.BLOCKSIZE)
        offset += tarfile.BLOCKSIZE * (1 + blocks)
        _check_size(count, offset)
        if blocks:
            file.seek(offset)
    return count


def _split(name: str) -> tuple[str, ...]:
    """Split a member's name into its parts. Raise InputError if it has ".." or is nested too deeply."""
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if ".." in parts:
        raise InputError(f'the tarball is refused, because the path "{name}" leads outside the tarball')
    if len(parts) > MAX_PATH_DEPTH:
        raise InputError(f"the tarball nests deeper than {MAX_PATH_DEPTH} folders, which is the limit")
    return parts


def _wrapper_depth(paths: list[tuple[str, ...]]) -> int:
    """Return how many folders wrap the root, as `node1/` does after `tar cf node1.tar node1`."""
    depth = 0
    while True:
        names = {parts[depth] for parts in paths if len(parts) > depth and not parts[depth].startswith("._")}
        if len(names) != 1 or names & TOP_FOLDERS:
            return depth
        depth += 1
