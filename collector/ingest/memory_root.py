"""A filesystem root that is held in memory."""

import errno
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from collector.probe.root import Root, failure


@dataclass(frozen=True)
class Symlink:
    target: str


#: A file's bytes, a folder's names, or a symlink.
Node = bytes | set[str] | Symlink

#: Folders are cached down to this depth, which is deeper than sysfs goes. That bounds the cost of long paths.
MAX_REMEMBERED_DEPTH = 24


class MemoryRoot(Root):
    """A `Root` whose files are in a dictionary, so that the probe can read a tarball or a bug report."""

    def __init__(self, members: Iterable[tuple[tuple[str, ...], Node]]) -> None:
        """Build the tree. Each member is a pair: the parts of its path, and the node at that path."""
        super().__init__()
        self.swapped = True
        self._nodes: dict[str, Node] = {"/": set()}
        #: This caches the resolved path of each folder that has a member.
        self._folders: dict[tuple[str, ...], str] = {(): "/"}
        for parts, node in members:
            self._add(parts, node)

    def _add(self, parts: tuple[str, ...], node: Node) -> None:
        """Add a file, folder or symlink to the tree, with its parent folders. `parts` is its path.

        The path may lead through symlinks, as with `sys/class/dmi/id/bios_version`.
        """
        cached_depth = max(min(len(parts), MAX_REMEMBERED_DEPTH) - 1, 0)
        while parts[:cached_depth] not in self._folders:
            cached_depth -= 1
        parent = self._folders[parts[:cached_depth]]
        for position, name in enumerate(parts[cached_depth:], cached_depth + 1):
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
                    return  # The member is below a broken symlink, so no read could reach it.
                if position < MAX_REMEMBERED_DEPTH:
                    self._folders[parts[:position]] = parent

    def is_mount(self, path: str) -> bool:
        return False

    def chunks(self, path: str) -> Iterator[bytes]:
        yield from (self.read(path), b"")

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
