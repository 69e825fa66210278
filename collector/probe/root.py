"""Read a filesystem whose root can be swapped, without ever leaving that root."""

import errno
import os
import posixpath
from typing import Dict, Iterator, List

MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_SYMLINK_DEPTH = 40

#: A root has at least one of these.
TOP_FOLDERS = frozenset(["proc", "sys", "etc"])


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Root:
    """A folder that stands for `/`. Methods take the host's absolute paths, and raise OSError."""

    def __init__(self, folder: str = "/") -> None:
        self.folder = os.path.abspath(os.path.expanduser(folder)).rstrip("/")
        self.swapped = bool(self.folder)
        self._resolved: Dict[str, str] = {"/": "/"}

    def read(self, path: str) -> bytes:
        """Return a whole file. Raise OSError if it is larger than MAX_FILE_BYTES."""
        data = self._read(self.resolve(path), 0, MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise failure(errno.EFBIG)
        return data

    def read_part(self, path: str, offset: int, size: int) -> bytes:
        return self._read(self.resolve(path), offset, size)

    def chunks(self, path: str) -> Iterator[bytes]:
        """Yield all that a file or a device has now, in chunks and without a limit, and then b""."""
        descriptor = os.open(self.folder + self.resolve(path), os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            chunk = None
            while chunk != b"":
                try:
                    chunk = os.read(descriptor, 65536)
                except BlockingIOError:
                    chunk = b""
                except BrokenPipeError:  # /dev/kmsg has overwritten the next record.
                    continue
                yield chunk
        finally:
            os.close(descriptor)

    def listdir(self, path: str) -> List[str]:
        return sorted(self._listdir(self.resolve(path)))

    def readlink(self, path: str) -> str:
        """Return a symlink's target as written, or "" if the path is not a symlink."""
        parent, name = posixpath.split(path)
        return self._readlink(posixpath.join(self.resolve(parent), name))

    def alias(self, path: str, target: str) -> str:
        """Make `path`, which a partial copy lacks, lead to `target`. Return the resolved target."""
        self._resolved[path] = self.resolve(target)
        return self._resolved[path]

    def is_mount(self, path: str) -> bool:
        return os.path.ismount(self.folder + self.resolve(path))

    def resolve(self, path: str, depth: int = 0) -> str:
        """Follow symlinks as the kernel would after a chroot: `/` and `..` stop at the root."""
        if not self.swapped:
            return path
        resolved = self._resolved.get(path)
        if resolved is None:
            head, _, name = path.rpartition("/")
            resolved = self._step(self.resolve(head or "/", depth), name, depth)
            self._resolved[path] = resolved
        return resolved

    def _step(self, parent: str, name: str, depth: int) -> str:
        """Resolve one name below a folder that is already resolved."""
        if name in ("", "."):
            return parent
        if name == "..":
            return posixpath.dirname(parent)
        path = parent.rstrip("/") + "/" + name
        target = self._readlink(path)
        if not target:
            return path
        if depth >= MAX_SYMLINK_DEPTH:
            raise failure(errno.ELOOP)
        resolved = "/" if target.startswith("/") else parent
        for part in target.split("/"):
            resolved = self.resolve(resolved.rstrip("/") + "/" + part, depth + 1)
        return resolved

    # A subclass overrides these three methods. No parent folder in their paths is a symlink.

    def _read(self, path: str, offset: int, size: int) -> bytes:
        """Return up to `size` bytes of a file, from `offset` on."""
        descriptor = os.open(self.folder + path, os.O_RDONLY | os.O_NOCTTY)
        try:
            if offset:
                os.lseek(descriptor, offset, os.SEEK_SET)
            chunks = []
            while size > 0:
                chunk = os.read(descriptor, min(size, 65536))
                if not chunk:
                    break
                chunks.append(chunk)
                size -= len(chunk)
            return b"".join(chunks)
        finally:
            os.close(descriptor)

    def _listdir(self, path: str) -> List[str]:
        return os.listdir(self.folder + path)

    def _readlink(self, path: str) -> str:
        try:
            return os.readlink(self.folder + path)
        except OSError as error:
            if error.errno == errno.EINVAL:
                return ""
            raise
