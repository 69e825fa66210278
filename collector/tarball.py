"""A tarball as a filesystem root. It is read into memory, so nothing in it can touch the disk."""

import errno
import lzma
import posixpath
import tarfile
import zlib
from dataclasses import dataclass
from typing import IO

from collector.errors import InputError
from collector.probe.root import MAX_FILE_BYTES, TOP_FOLDERS, Root, failure

MAX_MEMBERS = 1_000_000
MAX_UNPACKED_BYTES = 2 << 30
MAX_PATH_DEPTH = 100


@dataclass(frozen=True)
class Symlink:
    target: str


#: A file's bytes, a folder's names, or a symlink.
Node = bytes | set[str] | Symlink


class TarRoot(Root):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__()
        self.swapped = True
        self._nodes: dict[str, Node] = {"/": set()}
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
        for parts, node in members.items():
            if parts[wrapper:]:
                self._add(parts[wrapper:], node)

    def _add(self, parts: tuple[str, ...], node: Node) -> None:
        """Place a member. Its path may lead through symlinks, as with `sys/class/dmi/id/bios_version`."""
        parent = "/"
        for position, name in enumerate(parts, 1):
            names = self._nodes[parent]
            if not isinstance(names, set):
                return
            names.add(name)
            path = posixpath.join(parent, name)
            self._nodes.setdefault(path, node if position == len(parts) else set())
            if position < len(parts):
                try:
                    parent = self.resolve(path)
                except OSError:
                    return  # Below a link that leads nowhere, so no read could reach it.

    def is_mount(self, path: str) -> bool:
        return False

    def _node(self, path: str) -> Node:
        if path not in self._nodes:
            raise failure(errno.ENOENT)
        return self._nodes[path]

    def _read(self, path: str, offset: int, size: int) -> bytes:
        node = self._node(path)
        if not isinstance(node, bytes):
            raise failure(errno.EISDIR)
        return node[offset : offset + size]

    def _listdir(self, path: str) -> list[str]:
        node = self._node(path)
        if not isinstance(node, set):
            raise failure(errno.ENOTDIR)
        return list(node)

    def _readlink(self, path: str) -> str:
        node = self._node(path)
        return node.target if isinstance(node, Symlink) else ""


def is_tarball(head: bytes) -> bool:
    """Judge by a file's first block: gzip, bzip2, xz, or tar's own mark."""
    return head.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ")) or head[257:262] == b"ustar"


def _unpack(file: IO[bytes]) -> dict[tuple[str, ...], Node]:
    members: dict[tuple[str, ...], Node] = {}
    total = 0
    with tarfile.open(fileobj=file) as archive:
        for count, member in enumerate(archive, 1):
            total += member.size  # A sparse file is larger than the room that it takes.
            if count > MAX_MEMBERS or max(total, member.offset_data) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"the tarball has over {MAX_MEMBERS:,} members or {MAX_UNPACKED_BYTES >> 30} GiB"
                )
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
        # tarfile takes a cut between members for the end, and stops short of the checksum.
        assert archive.fileobj is not None
        archive.fileobj.seek(archive.offset)
        padding = archive.fileobj.read(1 << 20)
        if len(padding) < tarfile.BLOCKSIZE or any(padding[: tarfile.BLOCKSIZE]):
            raise EOFError("it has no end mark")
    return members


def _split(name: str) -> tuple[str, ...]:
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if ".." in parts:
        raise InputError(f'the tarball\'s member "{name}" leads outside it')
    if len(parts) > MAX_PATH_DEPTH:
        raise InputError(f"the tarball nests deeper than {MAX_PATH_DEPTH} folders")
    return parts


def _wrapper_depth(paths: list[tuple[str, ...]]) -> int:
    """How many folders wrap the root, as `node1/` does after `tar cf node1.tar node1`."""
    depth = 0
    while True:
        names = {parts[depth] for parts in paths if len(parts) > depth and not parts[depth].startswith("._")}
        if len(names) != 1 or names & TOP_FOLDERS:
            return depth
        depth += 1
