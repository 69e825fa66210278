"""Read an inventory in whichever form a site has it."""

import re
from collections.abc import Iterable
from pathlib import Path

from collector import hostsets
from collector.errors import InputError
from collector.inventory import ansible, document, native, slurm
from collector.inventory.model import Fleet, Inventory, Target

SMALLEST = "The smallest is `hosts: [a, b]`"


def load(path: Path) -> Inventory:
    """Detect an inventory's format, and read it. The path `-` is standard input."""
    if path != document.STDIN and not path.exists():
        raise InputError(f"{path}: no such inventory; name one with -i, or name hosts. {SMALLEST}")
    text = document.read_text(path)
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith(("#", ";"))]
    if not lines:
        raise InputError(f"{path}: the inventory is empty. {SMALLEST}")
    if path.suffix.lower() in (".yaml", ".yml", ".json") or re.match(
        r"""---|%YAML|\{|["']?[\w.-]+["']?\s*:(\s|$)""", lines[0]
    ):
        found = _from_yaml(text, path)
    # An Ansible inventory may well have a variable called ClusterName.
    elif slurm.is_slurm_conf(text) and not any(map(ansible.SECTION.fullmatch, lines)):
        found = slurm.read(text, path)
    elif any(re.search(r"^\[|=|\[\w*:\w+|^[^:]+:\d+$", line.partition("#")[0].strip()) for line in lines):
        found = ansible.from_ini(text, path)
    else:
        found = of_names(_listed(text, path))
    if not found.targets:
        raise InputError(f"{path}: the inventory names no host. {SMALLEST}")
    return found


def _from_yaml(text: str, path: Path) -> Inventory:
    top = document.parse(text, path)
    entries = top.mapping()
    if entries.keys().isdisjoint(native.TOP_KEYS) and ansible.is_yaml_inventory(entries):
        return ansible.from_yaml(entries, path)
    return native.read(top, path)


def _listed(text: str, path: Path) -> list[str]:
    """Read a plain list of names and ranges, separated by lines, spaces or commas."""
    names: dict[str, None] = {}
    for number, line in enumerate(text.splitlines(), 1):
        with document.located(f"{path}:{number}"):
            for word in re.findall(r"(?:\[[^\]]*\]|[^\s,])+", re.sub(r"#.*|^\s*;.*", "", line)):
                names |= dict.fromkeys(hostsets.listed(word.strip('"')) if word.strip('"') else ())
                hostsets.check_total(names)
    return list(names)


def of_names(names: Iterable[str]) -> Inventory:
    targets = {name: Target(name) for name in names}
    return Inventory(targets, Fleet(list(targets)), [])
