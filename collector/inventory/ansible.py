"""Ansible's inventories, INI and YAML: their hosts, groups, and the variables that say how to log in."""

import contextlib
import os
import re
import shlex
import string
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from collector import hostsets
from collector.errors import InputError
from collector.inventory import document, settings
from collector.inventory.document import Item
from collector.inventory.model import Fleet, Inventory, Target

#: This maps each of inv's settings to Ansible's variables for it. If both are set, the later one wins.
VARIABLES = {
    "address": ("ansible_host", "ansible_ssh_host"),
    "port": ("ansible_port", "ansible_ssh_port"),
    "user": ("ansible_user", "ansible_ssh_user"),
    "identity_file": ("ansible_private_key_file", "ansible_ssh_private_key_file"),
    "python": ("ansible_python_interpreter",),
    "transport": ("ansible_connection",),
}
IGNORED = ("ansible_ssh_common_args", "ansible_ssh_extra_args", "ansible_ssh_args")
PRIORITY = "ansible_group_priority"
# All other variables are dropped, so a password cannot reach a message or the archive.
KEPT = {PRIORITY, *IGNORED, *(name for names in VARIABLES.values() for name in names)}
CONNECTIONS = {"local": "local", "ssh": "ssh", "smart": "ssh", "paramiko": "ssh", "paramiko_ssh": "ssh"}
#: These connections reach switches, Windows machines and containers, which an inventory may also list.
OTHER_CONNECTIONS = {
    "network_cli",
    "netconf",
    "httpapi",
    "grpc",
    "winrm",
    "psrp",
    "docker",
    "podman",
    "kubectl",
}
GROUP_KEYS = ("hosts", "children", "vars")
SECTION = re.compile(r"\[\s*([^:\]\s]+)(?::(hosts|vars|children))?\s*\]\s*(?:[#;].*)?")
SUFFIXES = ("", ".yml", ".yaml", ".json")
MAX_DEPTH = 100


class Variable(NamedTuple):
    text: str
    place: str


Variables = dict[str, Variable]


@dataclass
class Tree:
    hosts: dict[str, Variables] = field(default_factory=dict)
    members: dict[str, dict[str, None]] = field(default_factory=lambda: {"all": {}, "ungrouped": {}})
    #: This maps each group to its parents, each with the FILE:LINE that declares the relation.
    parents: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    variables: dict[str, Variables] = field(default_factory=lambda: defaultdict(dict))

    def add_hosts(self, group: str, pattern: str, variables: Variables, place: str) -> None:
        found = re.fullmatch(r"\[((?:\w*:){3,}\w*|[\w:]*::[\w:]*)\]:(\d+)", pattern)  # IPv6
        found = found or re.fullmatch(r"((?:[^:\[]|\[[^\]]*\])+):(\d+)", pattern)
        port = {"ansible_port": Variable(found[2], place)} if found else {}
        with document.located(place):
            hostsets.check_ranges(pattern)
            for name in _expand(found[1] if found else pattern):
                self.hosts.setdefault(hostsets.check_name(name), dict(port)).update(variables)
                self.members[group][name] = None
            hostsets.check_total(self.hosts)


def _expand(pattern: str) -> list[str]:
    """Expand Ansible's ranges, such as web[01:16], db-[a:f] and n[0:30:2]."""
    found = re.fullmatch(r"(.*?)\[(\w*):(\w+)(?::([1-9]\d{0,5}))?\](.*)", pattern, re.ASCII)
    if not found:
        return hostsets.listed(pattern) if re.search(r"\[\d+-", pattern) else [pattern]
    head, first, last, step = found[1], found[2] or "0", found[3], int(found[4] or 1)
    letters, tails = string.ascii_letters, _expand(found[5])
    if (first + last).isdigit() and len(first + last) < 30:
        numbers = range(int(first), int(last) + 1, step)
        hostsets.check_size(pattern, len(numbers[: hostsets.MAX_HOSTS + 1]) * len(tails))
        middles = [str(number).zfill(len(first) if first.startswith("0") else 0) for number in numbers]
    else:
        is_letters = len(first + last) == 2 and (first + last).isalpha()
        middles = list(letters[letters.index(first) : letters.index(last) + 1 : step]) if is_letters else []
        hostsets.check_size(pattern, len(middles) * len(tails))
    if not middles:
        raise InputError(f'bad host range "{pattern}"')
    return [head + middle + tail for middle in middles for tail in tails]


@contextlib.contextmanager
def _hiding_secrets() -> Iterator[None]:
    """Cut quoted text in an error at `=` or `password:`, since a typo can pull a secret into it."""
    try:
        yield
    except InputError as error:
        raise InputError(re.sub(r'(?s)("[^=]*=|"[^"]*pass\w*:).*"', r'\1..."', str(error))) from None


def is_yaml_inventory(top: dict[str, Item]) -> bool:
    groups = [item for item in top.values() if item.is_mapping]
    return any(not item.mapping().keys().isdisjoint(GROUP_KEYS) for item in groups)


@_hiding_secrets()
def from_yaml(top: dict[str, Item], path: Path) -> Inventory:
    tree = Tree()

    def read_group(name: str, item: Item) -> None:
        tree.members.setdefault(name, {})
        entries = item.mapping(GROUP_KEYS) if not item.is_null else {}
        tree.variables[name] |= _kept(entries.get("vars"))
        for pattern, host in _named(entries.get("hosts")).items():
            tree.add_hosts(name, pattern, _kept(host), host.place)
        for child, entry in _named(entries.get("children")).items():
            tree.parents[child][name] = entry.place
            read_group(child, entry)

    for name, item in top.items():
        read_group(name, item)
    return _inventory(tree, path)


def _named(item: Item | None) -> dict[str, Item]:
    """The entries of a mapping. Null gives none, and a bare name gives one."""
    if item is None or item.is_null:
        return {}
    return {item.text(): item.null()} if item.is_scalar else item.mapping()


def _kept(item: Item | None) -> Variables:
    entries = {} if item is None or item.is_null else item.mapping(KEPT, skip_others=True)
    return {name: Variable(value.text(), value.place) for name, value in entries.items() if not value.is_null}


@_hiding_secrets()
def from_ini(text: str, path: Path) -> Inventory:
    tree, group, kind = Tree(), "ungrouped", "hosts"
    named: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        place = f"{path}:{number}"
        if not line or line.startswith(("#", ";")):
            continue
        if header := SECTION.fullmatch(line):
            group, kind = header[1], header[2] or "hosts"
            named.setdefault(group, place) if kind == "vars" else tree.members.setdefault(group, {})
        elif line.startswith("[") and line.endswith("]"):
            raise InputError(f"{place}: a section is [NAME], [NAME:vars] or [NAME:children]")
        elif kind == "vars":
            name, equals, value = map(str.strip, line.partition("="))
            if not equals:
                raise InputError(f"{place}: expected NAME=VALUE here")
            if name in KEPT:
                # Unlike on a host's line, a backslash stands for itself here: DOMAIN\user.
                words = _words(value.replace("\\", "\\\\") if value[:1] not in "'\"" else value, place)
                tree.variables[group][name] = Variable(" ".join(words), place)
        elif kind == "children":
            child = _words(line, place)[0]
            tree.parents[child][group] = place
            named.setdefault(child, place)
        else:
            pattern, *words = _words(line, place)
            if not all("=" in word for word in words):
                raise InputError(f"{place}: after a host, expected only NAME=VALUE")
            pairs = (word.partition("=") for word in words)
            variables = {name: Variable(value, place) for name, _, value in pairs if name in KEPT}
            tree.add_hosts(group, pattern, variables, place)
    if undefined := named.keys() - tree.members.keys():
        name = min(undefined)
        raise InputError(f'{named[name]}: there is no group "{name}"')
    return _inventory(tree, path)


def _words(line: str, place: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    try:
        return list(takewhile(lambda word: not word.startswith(";"), lexer)) or [""]
    except ValueError as error:
        raise InputError(f"{place}: a quote is not closed") from error


def _inventory(tree: Tree, path: Path) -> Inventory:
    warnings: dict[str, None] = {}

    @cache
    def lineage(group: str, depth: int = 0) -> dict[str, int]:
        """A group and those above it, each with its distance from `all`."""
        if group == "all":
            return {"all": 0}
        if depth > MAX_DEPTH:
            place = next(iter(tree.parents[group].values()), path)
            raise InputError(f"{place}: groups contain each other, or nest over {MAX_DEPTH} deep")
        above = [lineage(parent, depth + 1) for parent in sorted({*tree.parents[group], "all"})]
        merged = {name: level for each in above for name, level in each.items()}
        return merged | {group: max(merged.values()) + 1}

    @cache
    def from_files(folder: str, name: str) -> Variables:
        found: Variables = {}
        for file in _variable_files(path.parent / folder, name) if path != document.STDIN else ():
            text = document.read_text(file)
            if text.startswith("$ANSIBLE_VAULT"):
                warnings[f"{file} is encrypted, and is ignored"] = None
            else:
                found |= _kept(document.parse(text, file))
        return found

    def rank(group: str) -> tuple[int, int, str]:
        priority = tree.variables[group].get(PRIORITY, Variable("1", "")).text
        return lineage(group)[group], int(priority) if re.fullmatch(r"-?[0-9]{1,9}", priority) else 1, group

    groups_of: dict[str, set[str]] = defaultdict(set)
    for group, members in tree.members.items():
        for host in members if group not in ("all", "ungrouped") else ():
            groups_of[host].update(lineage(group))
    targets: dict[str, Target] = {}
    groups: dict[str, list[str]] = {group: [] for group in tree.members}
    for host, own in tree.hosts.items():
        ranked = sorted(groups_of[host] or ["all", "ungrouped"], key=rank)
        layers = [tree.variables[each] for each in ranked] + [
            from_files("group_vars", each) for each in ranked
        ]
        variables: Variables = {}
        for layer in (*layers, own, from_files("host_vars", host)):
            variables |= layer
        connection = variables.get("ansible_connection", Variable("ssh", ""))
        if connection.text.rpartition(".")[2] in OTHER_CONNECTIONS:
            message = f"{connection.place}: hosts that Ansible reaches by {connection.text} are left out"
            warnings[message] = None
            continue
        for name in sorted(variables.keys() & set(IGNORED)):
            warnings[f"{variables[name].place}: {name} is ignored; put its options in ~/.ssh/config"] = None
        targets[host] = _target(host, variables, path.parent)
        for group in ranked:
            groups[group].append(host)
    fleet = Fleet(list(targets), {name: hosts for name, hosts in groups.items() if hosts})
    return Inventory(targets, fleet, list(warnings))


def _variable_files(folder: Path, name: str) -> list[Path]:
    """Ansible reads only the first of NAME, NAME.yml and so on, and no hidden file or editor's backup."""
    paths = (folder / (name + end) for end in SUFFIXES) if folder.is_dir() else ()
    path = next(filter(os.path.exists, paths), None)
    if path is None or not path.is_dir():
        return [path] if path else []
    return [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and file.suffix in SUFFIXES
        and not any(part.startswith(".") or part.endswith("~") for part in file.relative_to(path).parts)
    ]


def _target(host: str, variables: Variables, folder: Path) -> Target:
    chosen: dict[str, Any] = {}
    for key, names in VARIABLES.items():
        for name in (name for name in names if name in variables):
            text, place = variables[name]
            text = re.sub(r"\{\{\s*inventory_hostname\s*\}\}", host, text)
            if key == "python" and re.search(r"^auto| |\{\{", text):  # Let the probe find one.
                continue
            if "{{" in text or text.startswith("$ANSIBLE_VAULT"):
                raise InputError(f"{place}: {name} is a template or encrypted, which only Ansible can read")
            if key == "transport":
                text = CONNECTIONS.get(text.rpartition(".")[2], text)
            with document.located(f"{place}: {name}"):
                chosen[key] = settings.PARSERS[key](text)
    # Ansible runs `ssh ansible_host`, so that is the name that ssh's configuration goes by.
    return Target(host, alias=chosen.get("address"), **settings.anchored(chosen, folder))
