"""Read Ansible's inventories: their hosts, groups, and the variables that say how to log in."""

import contextlib
import os
import re
import shlex
import string
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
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
#: inv warns that it ignores these variables.
IGNORED = ("ansible_ssh_common_args", "ansible_ssh_extra_args", "ansible_ssh_args")
PRIORITY = "ansible_group_priority"
# All other variables are dropped, so a password cannot reach a message or the archive.
KEPT = {PRIORITY, *IGNORED, *(name for names in VARIABLES.values() for name in names)}
#: Hosts with any other connection, such as switches, Windows machines and containers, are left out.
CONNECTIONS = {"local": "local", "openssh": "openssh"} | dict.fromkeys(
    ["ssh", "smart", "paramiko", "paramiko_ssh", "libssh"], "ssh"
)
#: In an inventory folder, Ansible skips files with these names. inv's own archive may be there too.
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
    """The value of an Ansible variable, and the FILE:LINE that sets it."""

    text: str
    place: str


Variables = dict[str, Variable]


@dataclass
class Tree:
    """The hosts, groups and variables that have been read so far from an inventory's files."""

    hosts: dict[str, Variables] = field(default_factory=dict)
    members: dict[str, dict[str, None]] = field(default_factory=lambda: {"all": {}, "ungrouped": {}})
    #: This maps each group to its parents, each with the FILE:LINE that declares the relation.
    parents: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    variables: dict[str, Variables] = field(default_factory=lambda: defaultdict(dict))
    #: The groups that must be declared somewhere, each with the FILE:LINE that first names it.
    named: dict[str, str] = field(default_factory=dict)

    def add_hosts(self, group: str, pattern: str, variables: Variables, place: str) -> None:
        """Add the hosts of a pattern such as "web[01:16]:2222" to a group, with their variables."""
        with_port = re.fullmatch(r"\[((?:\w*:){3,}\w*|[\w:]*::[\w:]*)\]:(\d+)", pattern)  # IPv6
        with_port = with_port or re.fullmatch(r"((?:[^:\[]|\[[^\]]*\])+):(\d+)", pattern)
        port = {"ansible_port": Variable(with_port[2], place)} if with_port else {}
        with document.located(place):
            hostsets.check_ranges(pattern)
            for name in _expand(with_port[1] if with_port else pattern):
                self.hosts.setdefault(hostsets.check_name(name), dict(port)).update(variables)
                self.members[group][name] = None
            hostsets.check_total(self.hosts)


def _expand(pattern: str) -> list[str]:
    """Expand Ansible's ranges, such as web[01:16], db-[a:f] and n[0:30:2]."""
    parts = re.fullmatch(r"(.*?)\[(\w*):(\w+)(?::([1-9]\d{0,5}))?\](.*)", pattern, re.ASCII)
    if not parts:
        return hostsets.listed(pattern) if re.search(r"\[\d+-", pattern) else [pattern]
    head, first, last, step, rest = parts.groups()
    tails = _expand(rest)
    middles = _range_values(first or "0", last, int(step or 1))
    hostsets.check_size(pattern, len(middles) * len(tails))
    if not middles:
        raise InputError(f'bad host range "{pattern}"')
    return [head + middle + tail for middle in middles for tail in tails]


def _range_values(first: str, last: str, step: int) -> list[str]:
    """Return the numbers or letters from `first` to `last`, or an empty list if the range is invalid.

    A huge range stops at one more than `MAX_HOSTS`, which is enough for the caller to refuse it.
    """
    ends = first + last
    if ends.isdigit() and len(ends) < 30:
        width = len(first) if first.startswith("0") else 0
        numbers = range(int(first), int(last) + 1, step)[: hostsets.MAX_HOSTS + 1]
        return [str(number).zfill(width) for number in numbers]
    if ends.isalpha() and len(ends) == 2:
        letters = string.ascii_letters
        return list(letters[letters.index(first) : letters.index(last) + 1 : step])
    return []


@contextlib.contextmanager
def _hiding_secrets() -> Iterator[None]:
    """Hide secrets in the InputErrors that the block raises, since a typo can pull one into a message.

    The text that an error quotes is cut off at `=` or `password:`.
    """
    try:
        yield
    except InputError as error:
        raise InputError(re.sub(r'(?s)("[^=]*=|"[^"]*pass\w*:).*"', r'\1..."', str(error))) from None


def is_yaml_inventory(top: dict[str, Item]) -> bool:
    """Return whether the top-level entries of a YAML file look like an Ansible inventory."""
    groups = [item for item in top.values() if item.is_mapping]
    return "plugin" in top or any(not item.mapping().keys().isdisjoint(GROUP_KEYS) for item in groups)


def is_script(text: str, path: Path) -> bool:
    return text.startswith("#!") and os.access(path, os.X_OK)


def _dynamic_inventory_error(path: Path) -> InputError:
    """Return the error for a dynamic inventory, which is a script or a plugin."""
    return InputError(
        f"{path}: inv runs no inventory script or plugin; use `ansible-inventory --list | inv scan -i -`"
    )


def from_yaml(top: dict[str, Item], path: Path) -> Inventory:
    """Read an Ansible inventory in YAML, or the JSON of `ansible-inventory --list`."""
    tree = Tree()
    _add_yaml(tree, top, path)
    # The output of `ansible-inventory --list` already has what the files of variables say.
    return _build_inventory(tree, path, path.parent, with_files="_meta" not in top)


def from_ini(text: str, path: Path) -> Inventory:
    """Read an Ansible inventory in INI format."""
    tree = Tree()
    _add_ini(tree, text, path)
    return _build_inventory(tree, path, path.parent)


def from_folder(folder: Path) -> Inventory:
    """Read all the inventory files in a folder as one inventory."""
    tree = Tree()
    for path in _host_files(folder):
        text = document.read_text(path)
        if text.startswith("$ANSIBLE_VAULT"):
            raise InputError(f"{path}: this is encrypted; use `ansible-inventory --list | inv scan -i -`")
        if document.is_yaml(text, path):
            _add_yaml(tree, document.parse(text, path).mapping(), path)
        else:
            _add_ini(tree, text, path)
    return _build_inventory(tree, folder, folder)


def _host_files(folder: Path, depth: int = 0) -> Iterator[Path]:
    """Yield the files in and below a folder from which Ansible would read hosts."""
    if depth > MAX_FOLDER_DEPTH:
        raise InputError(f"{folder}: folders contain each other, or nest over {MAX_FOLDER_DEPTH} deep")
    try:
        paths = sorted(path for path in folder.iterdir() if not NOT_HOSTS.fullmatch(path.name))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    for path in paths:
        yield from _host_files(path, depth + 1) if path.is_dir() else [path]


@_hiding_secrets()
def _add_yaml(tree: Tree, top: dict[str, Item], path: Path) -> None:
    """Add the groups, hosts and variables of a YAML file to the tree."""
    if "plugin" in top and top["plugin"].is_scalar:
        raise _dynamic_inventory_error(path)

    def read_group(name: str, item: Item) -> None:
        """Add one group with its variables and hosts, and then its child groups."""
        tree.members.setdefault(name, {})
        entries = _group_entries(item)
        tree.variables[name] |= _used_variables(entries.get("vars"))
        for pattern, host in _entries_by_name(entries.get("hosts")).items():
            tree.add_hosts(name, pattern, _used_variables(host), host.place)
        for child, entry in _entries_by_name(entries.get("children")).items():
            tree.parents[child][name] = entry.place
            read_group(child, entry)

    for name, item in top.items():
        if name != "_meta":
            read_group(name, item)
    for host, item in _entries_by_name(_entries_by_name(top.get("_meta")).get("hostvars")).items():
        if host in tree.hosts:
            tree.hosts[host] |= _used_variables(item)


def _group_entries(group: Item) -> dict[str, Item]:
    """Return a group's `hosts`, `children` and `vars`, as far as it has them."""
    if group.is_list:
        return {"hosts": group}  # An inventory script may give a group as a list of its hosts.
    return {} if group.is_null else group.mapping(GROUP_KEYS)


def _entries_by_name(item: Item | None) -> dict[str, Item]:
    """Return the entries of a mapping.

    A list of names gives entries with null values, and null gives none.
    """
    if item is None or item.is_null:
        return {}
    return item.mapping() if item.is_mapping else {name.text(): name.null() for name in item.items()}


def _used_variables(item: Item | None) -> Variables:
    """Return those variables of a mapping that inv uses."""
    entries = {} if item is None or item.is_null else item.mapping(KEPT, skip_others=True)
    return {name: Variable(_text(value), value.place) for name, value in entries.items() if not value.is_null}


def _text(value: Item) -> str:
    """Return a variable's text. In JSON, Ansible wraps a value that is encrypted or came from a plugin."""
    wrapped = (
        value.mapping(["__ansible_unsafe", "__ansible_vault"], skip_others=True) if value.is_mapping else {}
    )
    return next(iter(wrapped.values()), value).text()


@_hiding_secrets()
def _add_ini(tree: Tree, text: str, path: Path) -> None:
    """Add the groups, hosts and variables of an INI file to the tree."""
    if is_script(text, path):
        raise _dynamic_inventory_error(path)
    group, kind = "ungrouped", "hosts"
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        place = f"{path}:{number}"
        if not line or line.startswith(("#", ";")):
            continue
        if header := SECTION.fullmatch(line):
            group, kind = header[1], header[2] or "hosts"
            if kind == "vars":
                tree.named.setdefault(group, place)
            else:
                tree.members.setdefault(group, {})
        elif line.startswith("[") and line.endswith("]"):
            raise InputError(
                f"{place}: this heading is not valid; write [NAME], [NAME:vars] or [NAME:children]"
            )
        elif kind == "vars":
            _add_ini_variable(tree, group, line, place)
        elif kind == "children":
            child = _words(line, place)[0]
            tree.parents[child][group] = place
            tree.named.setdefault(child, place)
        else:
            _add_ini_hosts(tree, group, line, place)


def _add_ini_variable(tree: Tree, group: str, line: str, place: str) -> None:
    """Add a NAME=VALUE line of a [GROUP:vars] section to the tree."""
    name, equals, value = map(str.strip, line.partition("="))
    if not equals:
        raise InputError(f"{place}: expected NAME=VALUE here")
    if name not in KEPT:
        return
    if not value.startswith(("'", '"')):
        # Unlike on a host's line, a backslash stands for itself here: DOMAIN\user.
        value = value.replace("\\", "\\\\")
    tree.variables[group][name] = Variable(" ".join(_words(value, place)), place)


def _add_ini_hosts(tree: Tree, group: str, line: str, place: str) -> None:
    """Add a line such as "web[01:16] ansible_user=root" to the tree."""
    pattern, *words = _words(line, place)
    if not all("=" in word for word in words):
        raise InputError(f"{place}: after a host, expected only NAME=VALUE")
    pairs = (word.partition("=") for word in words)
    variables = {name: Variable(value, place) for name, _, value in pairs if name in KEPT}
    tree.add_hosts(group, pattern, variables, place)


def _words(line: str, place: str) -> list[str]:
    """Split a line into words as a shell would, and drop any comment."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    try:
        return list(takewhile(lambda word: not word.startswith(";"), lexer)) or [""]
    except ValueError as error:
        raise InputError(f"{place}: a quote is not closed") from error


class _Resolver:
    """Works out each host's groups and variables, with Ansible's rules of precedence."""

    def __init__(self, tree: Tree, path: Path, variables_folder: Path | None) -> None:
        """Prepare to resolve the hosts in `tree`, which was read from `path`.

        `variables_folder` contains group_vars and host_vars, or is None if those are not to be read.
        """
        self._tree = tree
        self._path = path
        self._variables_folder = variables_folder
        self._lineages = {"all": {"all": 0}}
        self._file_variables: dict[tuple[str, str], Variables] = {}
        #: An ordered set of messages.
        self.warnings: dict[str, None] = {}

    def groups_by_host(self) -> dict[str, list[str]]:
        """Return all the groups of each host, from the lowest precedence to the highest."""
        groups: dict[str, set[str]] = defaultdict(set)
        for group, members in self._tree.members.items():
            if group not in ("all", "ungrouped"):
                for host in members:
                    groups[host].update(self._lineage(group))
        return {
            host: sorted(groups[host] or ["all", "ungrouped"], key=self._precedence)
            for host in self._tree.hosts
        }

    def variables(self, host: str, groups: list[str]) -> Variables:
        """Return a host's variables. Each later source overrides the earlier ones."""
        variables: Variables = {}
        for group in groups:
            variables |= self._tree.variables[group]
        for group in groups:
            variables |= self._from_files("group_vars", group)
        return variables | self._tree.hosts[host] | self._from_files("host_vars", host)

    def _lineage(self, group: str, depth: int = 0) -> dict[str, int]:
        """Return a group and all its ancestors, each with its distance from `all`."""
        if group not in self._lineages:
            parents = self._tree.parents[group]
            if depth > MAX_DEPTH:
                place = next(iter(parents.values()), self._path)
                raise InputError(f"{place}: groups contain each other, or nest over {MAX_DEPTH} deep")
            ancestors: dict[str, int] = {}
            for parent in sorted({*parents, "all"}):
                ancestors |= self._lineage(parent, depth + 1)
            self._lineages[group] = ancestors | {group: max(ancestors.values()) + 1}
        return self._lineages[group]

    def _precedence(self, group: str) -> tuple[int, int, str]:
        """Return a group's sort key: its distance from `all`, then its priority, then its name."""
        text = self._tree.variables[group].get(PRIORITY, Variable("1", "")).text
        priority = int(text) if re.fullmatch(r"-?[0-9]{1,9}", text) else 1
        return self._lineage(group)[group], priority, group

    def _from_files(self, kind: str, name: str) -> Variables:
        """Return the variables of a group or host from the folder `kind`: group_vars or host_vars."""
        if self._variables_folder is None:
            return {}
        if (kind, name) not in self._file_variables:
            variables: Variables = {}
            for file in _variable_files(self._variables_folder / kind, name):
                text = document.read_text(file)
                if text.startswith("$ANSIBLE_VAULT"):
                    self.warnings[f"{file} is encrypted, and is ignored"] = None
                else:
                    variables |= _used_variables(document.parse(text, file))
            self._file_variables[kind, name] = variables
        return self._file_variables[kind, name]


@_hiding_secrets()
def _build_inventory(tree: Tree, path: Path, folder: Path, with_files: bool = True) -> Inventory:
    """Turn a tree into an inventory. Hosts that are not reached by SSH or locally are left out.

    With `with_files`, the variables in `group_vars` and `host_vars` in `folder` are read too.
    """
    if undefined := min(tree.named.keys() - tree.members.keys(), default=None):
        raise InputError(f'{tree.named[undefined]}: there is no group "{undefined}"')
    resolver = _Resolver(tree, path, folder if with_files and path != document.STDIN else None)
    warnings = resolver.warnings
    targets: dict[str, Target] = {}
    groups: dict[str, list[str]] = {group: [] for group in tree.members}
    for host, host_groups in resolver.groups_by_host().items():
        variables = resolver.variables(host, host_groups)
        connection = variables.get("ansible_connection", Variable("ssh", ""))
        if "{{" not in connection.text and not _transport(connection.text):
            message = f"{connection.place}: hosts that Ansible reaches by {connection.text} are left out"
            warnings[message] = None
            continue
        for name in sorted(variables.keys() & set(IGNORED)):
            warnings[f"{variables[name].place}: {name} is ignored; put its options in ~/.ssh/config"] = None
        targets[host] = _target(host, variables, folder)
        for group in host_groups:
            groups[group].append(host)
    fleet = Fleet(list(targets), {name: hosts for name, hosts in groups.items() if hosts})
    return Inventory(targets, fleet, list(warnings))


def _transport(connection: str) -> str | None:
    """Return inv's transport for a value of `ansible_connection`, or None if it has none."""
    return CONNECTIONS.get(connection.rpartition(".")[2].lower())


def _variable_files(folder: Path, name: str) -> list[Path]:
    """Return the files that have the variables of one group or host.

    Like Ansible, use only the first that exists of NAME, NAME.yml and so on. If that is a folder, use its
    files, except hidden files and editors' backups.
    """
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
    """Return a host's settings from its Ansible variables. Raise InputError for templates."""
    chosen: dict[str, Any] = {}
    for key, names in VARIABLES.items():
        for name in names:
            if name not in variables:
                continue
            text, place = variables[name]
            text = re.sub(r"\{\{\s*inventory_hostname\s*\}\}", host, text)
            if key == "python" and re.search(r"^auto| |\{\{", text):  # Let the probe find one.
                continue
            if "{{" in text or text.startswith("$ANSIBLE_VAULT"):
                raise InputError(
                    f"{place}: {name} is a template or encrypted, which only Ansible can read;"
                    " write its plain value"
                )
            if key == "transport":
                text = _transport(text) or text
            with document.located(f"{place}: {name}"):
                chosen[key] = settings.PARSERS[key](text)
    # Ansible runs `ssh ansible_host`, so that is the name that ssh's configuration goes by.
    return Target(host, alias=chosen.get("address"), **settings.anchored(chosen, folder))
