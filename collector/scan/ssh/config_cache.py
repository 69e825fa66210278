"""Ask `ssh -G` for a host's settings, but only once for hosts that ssh's configuration cannot tell apart.

The cache saves over a third of the CPU of a scan that finds no change.
"""

import glob
import os
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from collector.errors import HostError, Reason
from collector.scan.attempt import Attempt
from collector.scan.process import ChildProcess

Config = dict[str, list[str]]
#: These settings apply if ssh is not installed.
DEFAULTS = {
    "identityfile": ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"],
    "userknownhostsfile": ["~/.ssh/known_hosts"],
    "globalknownhostsfile": ["/etc/ssh/ssh_known_hosts"],
}
#: A distribution's ssh reads these files, unless it is given -F. Another build may read other files.
SYSTEM_SSH, FILES = "/usr/bin/ssh", ("~/.ssh/config", "/etc/ssh/ssh_config", "/usr/etc/ssh/ssh_config")
MAX_INCLUDE_DEPTH = 16
#: Lines that can give different settings to hosts that match the same `Host` patterns.
BY_HOST = re.compile(
    r"match (?!(all|final|canonical| )*$)|canonicalizehostname (?!no$)"
    r"""|\S*"|(host|hostname|include) .*["'\\,$]"""
    r"|(?!(proxycommand|identityfile|certificatefile) ).*%[^%diulLrp]",
    re.IGNORECASE,
)
#: This matches the names and addresses that ssh does not rewrite, except to lower their case.
PLAIN = re.compile(r"[a-z][\w.-]*|((0|[1-9]\d{0,2})\.){3}(0|[1-9]\d{0,2})", re.ASCII | re.IGNORECASE)


class Query(NamedTuple):
    """The arguments of one `ssh -G`."""

    options: tuple[str, ...]
    name: str
    address: str | None

    def arguments(self) -> list[str]:
        """Return the options for ssh, including one that sets the host's address."""
        address = ["-o", "HostName=" + self.address.replace("%", "%%")] if self.address else []
        return [*self.options, *address]


class ConfigCache:
    def __init__(self) -> None:
        self._ssh, self._patterns = shutil.which("ssh"), cache(_host_patterns)
        self._lock, self._locks = threading.Lock(), defaultdict[Hashable, threading.Lock](threading.Lock)
        self._shared: dict[Hashable, Config] = {}

    def get(self, query: Query, attempt: Attempt) -> Config:
        """Return ssh's settings for a host, from the cache if an equivalent host has been asked about."""
        if not self._ssh:
            return DEFAULTS
        hostname = (query.address or query.name).lower()
        with self._lock:
            key = self._cache_key(self._ssh, query, hostname)
            lock = self._locks[key]
        if key is None:
            return self._run_ssh(query, attempt)
        with lock:
            if key not in self._shared:
                self._shared[key] = {
                    name: values
                    for name, values in self._run_ssh(query, attempt).items()
                    if name != "host" and (name, values) != ("hostname", [hostname])
                }
        return {"hostname": [hostname]} | self._shared[key]

    def _cache_key(self, ssh: str, query: Query, hostname: str) -> Hashable | None:
        """Return a key that is equal for hosts with equal settings, or None if that cannot be known."""
        only_file = query.options[1] if query.options[:1] == ("-F",) else None
        patterns = self._patterns(ssh, only_file)
        if not (patterns and PLAIN.fullmatch(query.name) and PLAIN.fullmatch(hostname)):
            return None
        # After a `Match final`, patterns are tried on the address too.
        names = query.name, query.name.lower(), query.address or "", hostname
        return query.options, bool(query.address), *map(patterns.matching, names)

    def _run_ssh(self, query: Query, attempt: Attempt) -> Config:
        """Run `ssh -G`, and return the values of each setting."""
        # A ChildProcess ends with the attempt, and so does a `Match exec` that hangs.
        with ChildProcess([str(self._ssh), "-G", *query.arguments(), "--", query.name], os.environ) as child:
            output = child.communicate("", attempt)
            if child.status(attempt):
                message = child.errors().decode("utf-8", "replace").strip().partition("\n")[0]
                raise HostError(Reason.SETTINGS, f"ssh cannot read its configuration: {message}")
        config: Config = {}
        for line in output.decode("utf-8", "replace").splitlines():
            key, _, value = line.partition(" ")
            config.setdefault(key, []).append(value)
        return config


class _Patterns(NamedTuple):
    """The words of all `Host` and `HostName` lines. `globs` has the words with wildcards."""

    names: set[str]
    globs: list[str]

    def matching(self, name: str) -> Hashable:
        """Return which of the patterns match a name, as a value that can be part of a key."""
        exact_match = name if name in self.names else None
        return exact_match, *(pattern for pattern in self.globs if fnmatchcase(name, pattern))


def _host_patterns(ssh: str, only_file: str | None) -> _Patterns | None:
    """Return the names and patterns in the `Host` and `HostName` lines of ssh's configuration.

    Hosts that match the same patterns have the same settings, so `ssh -G` is run once for them all. Return
    None if the settings may depend on the host in another way too.
    """
    lines = list(_lines([glob.escape(only_file)] if only_file else FILES))
    if any(map(BY_HOST.match, lines)) or not (only_file or os.path.realpath(ssh) == SYSTEM_SSH):
        return None
    names = set()
    for line in lines:
        if re.match("(?i)host(name)? ", line):
            for word in line.split()[1:]:
                names |= {word.lstrip("!"), word.lower().lstrip("!")}
    globs = [name.replace("[", "[[]") for name in names if "*" in name or "?" in name]
    return _Patterns(names, globs)


def _lines(globs: Iterable[str], depth: int = 0) -> Iterator[str]:
    """Yield each line of the files, and of any file that they include, as `keyword arguments`."""
    for path in (path for pattern in globs for path in glob.glob(os.path.expanduser(pattern))):
        if not (os.path.isfile(path) and os.access(path, os.R_OK)):
            continue
        text = Path(path).read_text("utf-8", "replace")
        for keyword, rest in re.findall(r"(?m)^[ \t]*([^#\s=]+)[ \t=]*(.*?)\s*?$", text):
            yield f"{keyword} {rest}"
            if keyword.lower() == "include" and depth < MAX_INCLUDE_DEPTH:
                folders = [os.path.expanduser(os.path.dirname(file)) for file in FILES]
                names = map(os.path.expanduser, rest.split())
                paths = {os.path.join(folder, name) for name in names for folder in folders}
                yield from _lines(paths, depth + 1)
