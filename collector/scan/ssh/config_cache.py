"""Ask `ssh -G` what its configuration says of a host, but not again for hosts that it cannot tell apart.

Each query costs as much as a connection. Hosts are alike if the same `Host` patterns match them, and two
of them have had the same answer but for their own names. Wherever that may not be enough, each is asked.
"""

import contextlib
import os
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from collector.errors import HostError, Reason
from collector.scan.attempt import Attempt
from collector.scan.process import ChildProcess
from collector.scan.ssh.host_patterns import Patterns, read_patterns

Config = dict[str, list[str]]

#: For a machine without ssh.
DEFAULTS = {
    "identityfile": ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"],
    "userknownhostsfile": ["~/.ssh/known_hosts"],
    "globalknownhostsfile": ["/etc/ssh/ssh_known_hosts"],
}

#: How long a host waits for another's answer, which a `Match exec` could hold up for good.
PATIENCE_SECONDS = 0.5

#: Names and addresses that ssh does not spell another way, but for their case.
PLAIN = re.compile(r"[a-z][\w.-]*|((0|[1-9]\d{0,2})\.){3}(0|[1-9]\d{0,2})", re.ASCII | re.IGNORECASE)


class Query(NamedTuple):
    options: tuple[str, ...]
    name: str
    address: str | None

    @property
    def hostname(self) -> str:
        """Unless the configuration has another."""
        return (self.address or self.name).lower()

    def arguments(self) -> list[str]:
        address = ["-o", "HostName=" + self.address.replace("%", "%%")] if self.address else []
        return [*self.options, *address]


@dataclass
class _HostClass:
    """Hosts that the same patterns match."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    first: tuple[Query, Config] | None = None
    #: Once two have been compared: what they share, or None if each must be asked.
    is_settled: bool = False
    shared: Config | None = None

    def learn(self, query: Query, answer: Config) -> None:
        earlier, theirs = self.first = self.first or (query, answer)
        if earlier.name.lower() == query.name.lower() or earlier.hostname == query.hostname:
            return  # Then it would not show if a setting had their names in it.
        own = [theirs.get("hostname"), answer.get("hostname")] == [[earlier.hostname], [query.hostname]]
        mine, other = (
            {key: value for key, value in each.items() if key != "host" and not (own and key == "hostname")}
            for each in (answer, theirs)
        )
        if mine == other and answer.get("canonicalizehostname") == ["false"]:
            self.shared = mine
        self.is_settled = True


class ConfigCache:
    def __init__(self) -> None:
        self._ssh = shutil.which("ssh")
        self._lock = threading.Lock()
        self._patterns: dict[tuple[str, ...], Patterns | None] = {}
        self._kinds: dict[Hashable, _HostClass] = defaultdict(_HostClass)

    def get(self, query: Query, attempt: Attempt) -> Config:
        if not self._ssh:
            return DEFAULTS
        kind = self._kind(query, attempt)
        if kind and not kind.is_settled:
            with _briefly(kind.lock) as is_ours:
                if is_ours and not kind.is_settled:
                    answer = self._ask(query, attempt)[0]
                    kind.learn(query, answer)
                    return answer
        if kind and kind.shared:
            return {"hostname": [query.hostname]} | kind.shared
        return self._ask(query, attempt)[0]

    def _kind(self, query: Query, attempt: Attempt) -> _HostClass | None:
        # Which files are read depends on -F alone.
        files = query.options[:2] if query.options[:1] == ("-F",) else ()
        with _briefly(self._lock) as is_ours:
            if is_ours and files not in self._patterns:
                self._patterns[files] = None
                with contextlib.suppress(HostError, OSError):
                    self._patterns[files] = read_patterns(self._ask(query, attempt, "-v")[1])
            patterns = self._patterns.get(files) if is_ours else None
            if not (patterns and PLAIN.fullmatch(query.name) and PLAIN.fullmatch(query.hostname)):
                return None
            # After a `Match final`, patterns are tried on the address too.
            names = query.name, query.name.lower(), query.address or "", query.hostname
            return self._kinds[query.options, bool(query.address), *map(patterns.matching, names)]

    def _ask(self, query: Query, attempt: Attempt, *options: str) -> tuple[Config, bytes]:
        command = [str(self._ssh), "-G", *options, *query.arguments(), "--", query.name]
        # As a ChildProcess, so that a `Match exec` that hangs ends with it.
        with ChildProcess(command, os.environ) as child:
            output = child.converse("", attempt)
            if child.status(attempt):
                complaint = child.errors().decode("utf-8", "replace").strip().partition("\n")[0]
                raise HostError(Reason.SETTINGS, f"ssh cannot read its configuration: {complaint}")
            log = (child.whole_errors() or b"") if options else b""
        answer: Config = {}
        for line in output.decode("utf-8", "replace").splitlines():
            key, _, value = line.partition(" ")
            answer.setdefault(key, []).append(value)
        return answer, log


@contextlib.contextmanager
def _briefly(lock: threading.Lock) -> Iterator[bool]:
    is_ours = lock.acquire(timeout=PATIENCE_SECONDS)
    try:
        yield is_ours
    finally:
        if is_ours:
            lock.release()
