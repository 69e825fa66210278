"""Ansible's inventories: their hosts, groups, and the variables that say how to log in."""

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
#: Hosts with any other connection, such as switches, Windows machines and containers, are left out.
CONNECTIONS = {"local": "local", "openssh": "openssh"} | dict.fromkeys(
    ["ssh", "smart", "paramiko", "paramiko_ssh", "libssh"], "ssh"
)
#: Ansible takes no hosts from these, in a folder. inv's own archive may be there too.
NOT_HOSTS = re.compile(
    r"\..*|group_vars|host_vars|vars_plugins|inventory\.db.*"
    r"|.*(~|\.(pyc|pyo|swp|bak|rpm|md|txt|rst|orig|cfg|retry))"
)
GROUP_KEYS = ("hosts", "children", "vars")
SECTION = re.compile(r"\[\s*([^:\]\s]+)(?::(hosts|vars|children))?\s*\]\s*(?:[#;].*)?")
SUFFIXES = ("", ".yml", ".yaml", ".json")
MAX_DEPTH = 100
MAX_FOLDER_DEPTH = 10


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
    #: The groups that must be declared somewhere, each with the FILE:LINE that first names it.
    named: dict[str, str] = field(default_factory=dict)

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
    return "plugin" in top or any(not item.mapping().keys().isdisjoint(GROUP_KEYS) for item in groups)


def is_script(text: str, path: Path) -> bool:
    return text.startswith("#!") and os.access(path, os.X_OK)


def _dynamic(path: Path) -> InputError:
    return InputError(
        f"{path}: inv runs no inventory script or plugin; use `ansible-inventory --list | inv scan -i -`"
    )


def from_yaml(top: dict[str, Item], path: Path) -> Inventory:
    tree = Tree()
    _add_yaml(tree, top, path)
    # The output of `ansible-inventory --list` already has what the files of variables say.
    return _inventory(tree, path, path.parent, with_files="_meta" not in top)


def from_ini(text: str, path: Path) -> Inventory:
    tree = Tree()
    _add_ini(tree, text, path)
    return _inventory(tree, path, path.parent)


def from_folder(folder: Path) -> Inventory:
    tree = Tree()
    for path in _host_files(folder):
        text = document.read_text(path)
        if text.startswith("$ANSIBLE_VAULT"):
            raise InputError(f"{path}: this is encrypted; use `ansible-inventory --list | inv scan -i -`")
        if document.is_yaml(text, path):
            _add_yaml(tree, document.parse(text, path).mapping(), path)
        else:
            _add_ini(tree, text, path)
    return _inventory(tree, folder, folder)


def _host_files(folder: Path, depth: int = 0) -> Iterator[Path]:
    if depth > MAX_FOLDER_DEPTH:
        raise InputError(f"{folder}: folders contain each other, or nest over {MAX_FOLDER_DEPTH} deep")
    try:
        paths = sorted(each for each in folder.iterdir() if not NOT_HOSTS.fullmatch(each.name))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    for path in paths:
        yield from _host_files(path, depth + 1) if path.is_dir() else [path]


@_hiding_secrets()
def _add_yaml(tree: Tree, top: dict[str, Item], path: Path) -> None:
    if "plugin" in top and top["plugin"].is_scalar:
        raise _dynamic(path)

    def read_group(name: str, item: Item) -> None:
        tree.members.setdefault(name, {})
        # An inventory script may give a group as a list of its hosts.
        entries = {"hosts": item} if item.is_list else {} if item.is_null else item.mapping(GROUP_KEYS)
        tree.variables[name] |= _kept(entries.get("vars"))
        for pattern, host in _named(entries.get("hosts")).items():
            tree.add_hosts(name, pattern, _kept(host), host.place)
        for child, entry in _named(entries.get("children")).items():
            tree.parents[child][name] = entry.place
            read_group(child, entry)

    for name, item in top.items():
        if name != "_meta":
            read_group(name, item)
    for host, item in _named(_named(top.get("_meta")).get("hostvars")).items():
        if host in tree.hosts:
            tree.hosts[host] |= _kept(item)


def _named(item: Item | None) -> dict[str, Item]:
    """The entries of a mapping. Null gives none, and bare names give one each."""
    if item is None or item.is_null:
        return {}
    return item.mapping() if item.is_mapping else {each.text(): each.null() for each in item.items()}


def _kept(item: Item | None) -> Variables:
    entries = {} if item is None or item.is_null else item.mapping(KEPT, skip_others=True)
    return {name: Variable(_text(value), value.place) for name, value in entries.items() if not value.is_null}


def _text(value: Item) -> str:
    """In JSON, Ansible wraps a value that is encrypted, or that came from a plugin."""
    wrapped = value.mapping(["__ansible_unsafe", "__ansible_vault"], True) if value.is_mapping else {}
    return next(iter(wrapped.values()), value).text()


@_hiding_secrets()
def _add_ini(tree: Tree, text: str, path: Path) -> None:
    if is_script(text, path):
        raise _dynamic(path)
    group, kind, named = "ungrouped", "hosts", tree.named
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


def _words(line: str, place: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    try:
        return list(takewhile(lambda word: not word.startswith(";"), lexer)) or [""]
    except ValueError as error:
        raise InputError(f"{place}: a quote is not closed") from error


@_hiding_secrets()
def _inventory(tree: Tree, path: Path, folder: Path, with_files: bool = True) -> Inventory:
    if undefined := min(tree.named.keys() - tree.members.keys(), default=None):
        raise InputError(f'{tree.named[undefined]}: there is no group "{undefined}"')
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
    def from_files(kind: str, name: str) -> Variables:
        found: Variables = {}
        for file in _variable_files(folder / kind, name) if with_files and path != document.STDIN else ():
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
        if "{{" not in connection.text and not _transport(connection.text):
            message = f"{connection.place}: hosts that Ansible reaches by {connection.text} are left out"
            warnings[message] = None
            continue
        for name in sorted(variables.keys() & set(IGNORED)):
            warnings[f"{variables[name].place}: {name} is ignored; put its options in ~/.ssh/config"] = None
        targets[host] = _target(host, variables, folder)
        for group in ranked:
            groups[group].append(host)
    fleet = Fleet(list(targets), {name: hosts for name, hosts in groups.items() if hosts})
    return Inventory(targets, fleet, list(warnings))


def _transport(connection: str) -> str | None:
    return CONNECTIONS.get(connection.rpartition(".")[2].lower())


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
                text = _transport(text) or text
            with document.located(f"{place}: {name}"):
                chosen[key] = settings.PARSERS[key](text)
    # Ansible runs `ssh ansible_host`, so that is the name that ssh's configuration goes by.
    return Target(host, alias=chosen.get("address"), **settings.anchored(chosen, folder))
