"""Read an inventory in whichever form a site has it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from collector import hostsets, schedulers
from collector.errors import InputError
from collector.inventory import ansible, document, native, secrets, settings, slurm, table
from collector.inventory.model import Fleet, Inventory, Target
from collector.schedulers.node import Node
from collector.text import one_line

SMALLEST = "The smallest inventory is `hosts: [a, b]`"
#: Kubernetes prints some 20 kB for each node.
MAX_NODE_LIST_BYTES = 64 << 20


def load(path: Path) -> Inventory:
    """Detect an inventory's format, and read it. The path `-` is standard input."""
    if path != document.STDIN and not path.exists():
        raise InputError(
            f"{path}: no such inventory; name one with -i, or name hosts on the command line. {SMALLEST}"
        )
    with secrets.hidden_in_errors():
        is_folder = path != document.STDIN and path.is_dir()
        inventory = ansible.from_folder(path) if is_folder else _from_file(path)
    if not inventory.targets:
        hint = inventory.warnings[-1] if inventory.warnings else SMALLEST
        raise InputError(f"{path}: the inventory names no host. {hint}")
    warnings = list(inventory.warnings)
    if left_out := secrets.secret_labels(inventory.fleet):
        warnings.append(
            f"{path}: these labels were left out, because they may hold secrets: {', '.join(left_out)}"
        )
    return replace(inventory, fleet=secrets.without_secrets(inventory.fleet), warnings=warnings)


def _from_file(path: Path) -> Inventory:
    """Detect the format of an inventory file, and read it."""
    text = document.read_text(path, MAX_NODE_LIST_BYTES)
    if schedulers.format_of(text):
        with document.located(str(path)):
            return _from_nodes(schedulers.nodes(text))
    document.check_bytes(len(text), path)
    text = re.sub(r"(?m)^\[(DEPRECATION )?WARNING\]: .*", "", text)  # ansible-inventory prints these.
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith(("#", ";"))]
    is_ini = any(map(ansible.SECTION.fullmatch, lines)) or ansible.is_script(text, path)
    is_yaml = document.is_yaml(text, path)
    may_be_table = path.suffix.lower() in table.SUFFIXES or not (is_ini or is_yaml)
    if may_be_table and (header := table.find_header(text, path)):
        return table.read(text, header, path)
    if not lines and not is_ini:
        raise InputError(f"{path}: the inventory is empty. {SMALLEST}")
    if is_yaml:
        return _from_yaml(text, path)
    # An Ansible inventory may well have a variable called ClusterName.
    if slurm.is_slurm_conf(text) and not is_ini:
        return slurm.read(text, path)
    if is_ini or any(map(_has_ansible_syntax, lines)):
        return ansible.from_ini(text, path)
    return of_names(_read_host_list(text, path))


def _has_ansible_syntax(line: str) -> bool:
    """Return whether a line has a section, a variable, a range such as [01:16], or a port."""
    return bool(re.search(r"^\[|=|\[\w*:\w+|^[^:]+:\d+$", line.partition("#")[0].strip()))


def _from_yaml(text: str, path: Path) -> Inventory:
    """Read a YAML inventory, in Ansible's format or in inv's own."""
    top = document.parse(text, path)
    entries = top.mapping()
    # An Ansible inventory may well have a group called "peers".
    has_native_keys = any(key in entries for key in native.TOP_KEYS if key != "peers")
    if "_meta" in entries or (not has_native_keys and ansible.is_yaml_inventory(entries)):
        return ansible.from_yaml(entries, path)
    return native.read(top, path)


def _from_nodes(nodes: Iterable[Node]) -> Inventory:
    """Return an inventory of a scheduler's nodes, with their addresses, labels and groups."""
    targets, groups = {}, defaultdict(list)
    labels: dict[str, dict[str, str]] = {}
    for node in nodes:
        if not node.exists:
            continue
        is_valid = re.fullmatch(settings.ADDRESS, node.address or "", re.ASCII)
        address = node.address if is_valid and node.address != node.name else None
        targets[node.name] = Target(node.name, address=address)
        if node.labels:
            labels[node.name] = {key: one_line(text) for key, text in node.labels.items()}
        for group in filter(hostsets.NAME.fullmatch, node.groups):
            groups[group].append(node.name)
    return Inventory(targets, Fleet(list(targets), dict(groups), labels), [])


def _read_host_list(text: str, path: Path) -> list[str]:
    """Read a plain list of names and ranges, separated by lines, spaces or commas."""
    names: dict[str, None] = {}
    for number, line in enumerate(text.splitlines(), 1):
        with document.located(f"{path}:{number}"):
            for word in re.findall(r"(?:\[[^\]]*\]|[^\s,])+", re.sub(r"#.*|^\s*;.*", "", line)):
                if pattern := word.strip('"'):
                    names |= dict.fromkeys(hostsets.listed(pattern))
                hostsets.check_total(names)
    return list(names)


def of_names(names: Iterable[str]) -> Inventory:
    """Return an inventory of the named hosts, with default settings."""
    targets = {name: Target(name) for name in names}
    return Inventory(targets, Fleet(list(targets)), [])
