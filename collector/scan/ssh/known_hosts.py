"""Read and update OpenSSH's known_hosts files. Each is read once for a whole scan."""

import base64
import contextlib
import fcntl
import hmac
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO, NamedTuple

HASHED = "|1|"


class HostKey(NamedTuple):
    type: str
    base64: str


class KnownHosts:
    """One known_hosts file, indexed for quick searches."""

    def __init__(self, path: Path) -> None:
        """Read a known_hosts file, and index its keys. A missing file counts as empty."""
        self.path = path
        self.types: Counter[str] = Counter()
        self._plain: dict[str, list[HostKey]] = defaultdict(list)
        self._patterns: list[tuple[str, HostKey]] = []
        # Hashed names are indexed by key. Each has its own salt, so only the offered key's are tried.
        self._hashed: dict[HostKey, list[str]] = defaultdict(list)
        self._marked: dict[str, list[tuple[str, HostKey]]] = defaultdict(list)
        self._lock = threading.Lock()
        try:
            text = path.read_text(encoding="utf-8-sig", errors="replace")
        except FileNotFoundError:
            return
        for words in map(str.split, text.splitlines()):
            self._index(words)

    def _index(self, words: list[str]) -> None:
        """Index one line. Like ssh, skip a malformed line."""
        if len(words) >= 4 and words[0].startswith("@"):
            self._marked[words[0]].append((words[1], HostKey(words[2], words[3])))
        if len(words) < 3 or words[0].startswith(("#", "@")):
            return
        names, key = words[0], HostKey(words[1], words[2])
        self.types[key.type] += 1
        if names.startswith(HASHED):
            self._hashed[key].append(names)
        elif set("*?!") & set(names):
            self._patterns.append((names, key))
        else:
            for name in names.lower().split(","):
                self._plain[name].append(key)

    def marked(self, marker: str, name: str | None) -> list[HostKey]:
        """Return the keys marked `@cert-authority` or `@revoked`: for one name, or for all if it is None."""
        return [key for names, key in self._marked.get(marker, ()) if name is None or _matches(names, name)]

    def unhashed_keys(self, name: str) -> list[HostKey]:
        """Return a host's keys from the lines that are not hashed, which are quick to search."""
        return [*self._plain.get(name, ()), *(key for names, key in self._patterns if _matches(names, name))]

    def has(self, name: str, key: HostKey) -> bool:
        """Return whether the file lists this key for this host."""
        return key in self.unhashed_keys(name) or self._has_hashed(name, key)

    def _has_hashed(self, name: str, key: HostKey) -> bool:
        """Return whether a hashed line lists this key for this host.

        Hosts that boot from one image share a key, which can then have thousands of lines. Each line is for
        one host, so a line that has matched moves to the end, and the next host tries it last.
        """
        entries = self._hashed.get(key, [])
        for entry in entries.copy():
            if _matches(entry, name):
                entries.append(entry)  # Before the removal, so that no other thread can miss it.
                entries.remove(entry)
                return True
        return False

    def keys(self, name: str) -> list[HostKey]:
        """Return all the keys of a host. This is slow, because it tries every hashed line."""
        hashed = [
            key
            for key, lines in list(self._hashed.items())
            if any(_matches(hashed_entry, name) for hashed_entry in lines.copy())
        ]
        return [*self.unhashed_keys(name), *hashed]

    def add_if_new(self, name: str, key: HostKey, hashed: bool) -> bool:
        """Add a new host's key. Return False if another connection has added a different one."""
        if self.path == Path(os.devnull):
            return True
        with self._lock:
            if name not in self._plain:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # OpenSSH hashes a name with a random salt of 20 bytes.
                written = hashed_name(name, os.urandom(20)) if hashed else name
                with _locked(self.path) as file:
                    size = file.seek(0, os.SEEK_END)
                    if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                        file.write(b"\n")
                    file.write(f"{written} {key.type} {key.base64}\n".encode())
                self._plain[name] = [key]
            return key in self._plain[name]

    def forget(self, name: str) -> None:
        """Take a name out of the file. Other names on its lines stay, and so do patterns."""
        with self._lock:
            self._plain.pop(name, None)
            if not self.path.is_file():
                return
            target = self.path.resolve()
            draft = target.with_name(f".{target.name}.{os.getpid()}")
            with _locked(target) as file:
                file.seek(0)
                try:
                    draft.touch(0o600)
                    kept = "".join(_without(line.decode("utf-8", "surrogateescape"), name) for line in file)
                    draft.write_bytes(kept.encode("utf-8", "surrogateescape"))
                    draft.chmod(target.stat().st_mode)
                    draft.replace(target)
                finally:
                    draft.unlink(missing_ok=True)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[BinaryIO]:
    """Open a file with an exclusive lock. Open it again if another scan replaced it during the wait."""
    while True:
        with path.open("a+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                yield file
                return


def _without(line: str, name: str) -> str:
    """Return a line without one host's name, or "" if the line was only for that host."""
    names = next(iter(line.split()), "#")
    if names.startswith(HASHED):
        return "" if _matches(names, name) else line
    if names.startswith(("#", "@")):
        return line
    others = [other_name for other_name in names.split(",") if other_name.lower() != name]
    return line.replace(names, ",".join(others), 1) if others else ""


def _matches(field: str, name: str) -> bool:
    """Return whether a line's first field names a host, by a hash, a name or a pattern."""
    if field.startswith(HASHED):
        try:
            return hashed_name(name, base64.b64decode(field.split("|")[2])) == field
        except ValueError:
            return False
    # To fnmatch, the brackets of "[host]:port" would be a set of characters.
    patterns = field.lower().replace("[", "[[]").split(",")
    matching = [pattern for pattern in patterns if fnmatchcase(name, pattern.removeprefix("!"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def hashed_name(name: str, salt: bytes) -> str:
    """Return a name as ssh writes it with HashKnownHosts."""
    parts = (salt, hmac.digest(salt, name.encode(), "sha1"))
    return HASHED + "|".join(base64.b64encode(part).decode() for part in parts)


def entry_name(host: str, port: int) -> str:
    """Return the name under which known_hosts lists a host on a port."""
    return host.lower() if port == 22 else f"[{host.lower()}]:{port}"
