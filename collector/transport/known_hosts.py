"""OpenSSH's known_hosts files, each read once for a whole scan."""

import base64
import binascii
import fcntl
import hmac
import os
import threading
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple


class HostKey(NamedTuple):
    type: str
    base64: str


@dataclass
class KnownHosts:
    path: Path
    revoked: set[HostKey] = field(default_factory=set)
    _plain: dict[str, list[HostKey]] = field(default_factory=dict)
    _patterns: list[tuple[list[str], HostKey]] = field(default_factory=list)
    _hashed: list[tuple[bytes, bytes, HostKey]] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        try:
            text = self.path.read_text(encoding="utf-8-sig", errors="replace")
        except FileNotFoundError:
            return
        for line in text.splitlines():
            self._index(line.split())

    def _index(self, words: list[str]) -> None:
        """Like ssh, pass over a line that makes no sense."""
        if len(words) >= 4 and words[0] == "@revoked":
            self.revoked.add(HostKey(words[2], words[3]))
        if len(words) < 3 or words[0].startswith(("#", "@")):
            return
        names, key = words[0], HostKey(words[1], words[2])
        if names.startswith("|1|"):
            try:
                salt, hashed = (base64.b64decode(part) for part in names[3:].split("|"))
            except (binascii.Error, ValueError):
                return
            self._hashed.append((salt, hashed, key))
        elif set("*?!") & set(names):
            # To fnmatch, the brackets of "[host]:port" would be a set of characters.
            self._patterns.append((names.lower().replace("[", "[[]").split(","), key))
        else:
            for name in names.lower().split(","):
                self._plain.setdefault(name, []).append(key)

    def keys(self, name: str) -> list[HostKey]:
        found = list(self._plain.get(name, ()))
        found += [
            key for salt, hashed, key in self._hashed if hmac.digest(salt, name.encode(), "sha1") == hashed
        ]
        for patterns, key in self._patterns:
            matching = [pattern for pattern in patterns if fnmatchcase(name, pattern.removeprefix("!"))]
            if matching and not any(pattern.startswith("!") for pattern in matching):
                found.append(key)
        return found

    def trust_first(self, name: str, key: HostKey) -> bool:
        """Record the key of a new host. False if another connection has recorded a different one."""
        with self._lock:
            if name not in self._plain:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with self.path.open("a+b") as file:
                    fcntl.lockf(file, fcntl.LOCK_EX)
                    size = file.seek(0, os.SEEK_END)
                    if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                        file.write(b"\n")
                    file.write(f"{name} {key.type} {key.base64}\n".encode())
                self._plain[name] = [key]
            return key in self._plain[name]


def entry_name(host: str, port: int) -> str:
    return host.lower() if port == 22 else f"[{host.lower()}]:{port}"
