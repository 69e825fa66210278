"""Check an inventory in our own format, and work out each host's settings."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from collector import hostsets
from collector.errors import InputError, unknown
from collector.inventory import bmc, fabrics, intentions
from collector.inventory.document import Item, located
from collector.inventory.model import Expectation, Extra, Fleet, Inventory, Target
from collector.inventory.settings import PARSERS, anchored, timeout

TOP_KEYS = ["defaults", "hosts", "groups", "extra", "waive", "rollouts", "advisories", "peers", "fabrics"]
EXTRA_SECONDS = 5.0
MAX_EXTRAS = 100
SCOPE_KEYS = [*PARSERS, "labels", "extra", "bmc"]


class Scope:
    """The settings and labels that the defaults, a group or a host's own entry give to their hosts."""

    def __init__(self, title: str, entries: dict[str, Item]) -> None:
        """Parse the settings and labels of one host, one group or the defaults.

        `title` names them in errors.
        """
        self.title = title
        self.entries = entries
        self.settings = {key: item.parse(PARSERS[key]) for key, item in entries.items() if key in PARSERS}
        self.labels = {name: item.text() for name, item in _mapping(entries, "labels").items()}
        # Each extra field is a separate setting, so that a host gets the extras of all its groups.
        for name, item in _mapping(entries, "extra").items():
            self.entries[f"extra.{name}"] = item
            self.settings[f"extra.{name}"] = _extra(name, item)
        if "bmc" in entries:
            for key, (item, value) in bmc.read(entries["bmc"]).items():
                self.entries[f"bmc.{key}"] = item
                self.settings[f"bmc.{key}"] = value


class _Hosts:
    """The hosts and groups of an inventory, and the scopes that apply to each host."""

    def __init__(self, top: dict[str, Item]) -> None:
        """Read `hosts:` and `groups:` from the inventory's top-level entries."""
        #: For each host, the scopes of the entries that name it. The keys are all the inventory's hosts.
        self.host_scopes: dict[str, list[Scope]] = {}
        #: For each host, the scopes of its groups.
        self.group_scopes: dict[str, list[Scope]] = {}
        self.groups: dict[str, list[str]] = {}
        #: Each `expect:` block, with the hosts that it applies to.
        self.expect_blocks: list[tuple[Item, list[str]]] = []
        self._add_hosts(_items(top, "hosts"))
        for group, item in _mapping(top, "groups").items():
            self._add_group(group, item)

    def _add_hosts(self, items: list[Item]) -> list[str]:
        """Add the entries of a `hosts:` list, and return the names of their hosts."""
        all_names: list[str] = []
        for item in items:
            entries = item.mapping(["name", *SCOPE_KEYS, "expect"]) if item.is_mapping else {"name": item}
            if "name" not in entries:
                raise item.error('this host has no "name"')
            names = entries["name"].parse(hostsets.listed)
            scope = Scope(f"line {item.line}", entries)
            for name in names:
                self.host_scopes.setdefault(name, []).append(scope)
            if "expect" in entries:
                self.expect_blocks.append((entries["expect"], names))
            all_names += names
            with located(item.place):
                hostsets.check_total(self.host_scopes)
        return list(dict.fromkeys(all_names))

    def _add_group(self, group: str, item: Item) -> None:
        """Add one entry of `groups:`, which is a mapping or only a list of hosts."""
        if not re.fullmatch(r"\w[\w.-]*", group, re.ASCII):
            raise item.error(f'"{group}" is not a valid group name: use letters, digits, ".", "-" and "_"')
        entries = item.mapping(["hosts", *SCOPE_KEYS, "expect"]) if item.is_mapping else {"hosts": item}
        members = self.groups[group] = self._add_hosts(_items(entries, "hosts"))
        scope = Scope(f'group "{group}"', entries)
        for name in members:
            self.group_scopes.setdefault(name, []).append(scope)
        if "expect" in entries:
            self.expect_blocks.append((entries["expect"], members))


def read(content: Item, path: Path) -> Inventory:
    """Read an inventory in inv's own format from the top-level value of its file."""
    top = content.mapping(TOP_KEYS)
    folder = path.parent
    everywhere = Scope("the inventory", {"extra": top["extra"]} if "extra" in top else {})
    defaults = [Scope("the defaults", _mapping(top, "defaults", SCOPE_KEYS)), everywhere]
    hosts = _Hosts(top)
    names, groups = hosts.host_scopes.keys(), hosts.groups

    targets, labels = {}, {}
    label_names: set[str] = set()
    for name in names:
        tiers = [hosts.host_scopes[name], hosts.group_scopes.get(name, []), defaults]
        targets[name] = _target(name, tiers, folder)
        if host_labels := _labels(tiers):
            labels[name] = host_labels
            label_names.update(host_labels)

    expectations = _expectations(hosts.expect_blocks, label_names)
    waivers = {item: intentions.waiver(item, groups, label_names) for item in _items(top, "waive")}
    plans = intentions.plans(_items(top, "rollouts"), groups, list(names), label_names)
    warnings = []
    for item, waiver in waivers.items():
        warnings += _unknown_host_warnings(item, "waiver", waiver.hosts or [], names)
    for item, plan in zip(_items(top, "rollouts"), plans, strict=True):
        warnings += _unknown_host_warnings(item, "rollout", plan.hosts, names)

    feeds = [str((folder / Path(item.text()).expanduser()).absolute()) for item in _items(top, "advisories")]
    peers = intentions.peers(_items(top, "peers"), groups, label_names)
    walked_fabrics = fabrics.read(_items(top, "fabrics"), groups, names)
    fleet = Fleet(
        hosts=list(names),
        groups=groups,
        labels=labels,
        expectations=expectations,
        waivers=list(waivers.values()),
        plans=plans,
        feeds=feeds,
        peers=peers,
        fabrics=[fabric.name for fabric in walked_fabrics],
    )
    return Inventory(targets, fleet, warnings, _target("", [defaults], folder), walked_fabrics)


def _labels(tiers: list[list[Scope]]) -> dict[str, str]:
    """Return a host's labels.

    `tiers` has the host's entries, its groups and the defaults, and the first wins.
    """
    labels: dict[str, str] = {}
    for tier in reversed(tiers):
        for scope in tier:
            labels |= scope.labels
    return labels


def _expectations(blocks: list[tuple[Item, list[str]]], label_names: Collection[str]) -> list[Expectation]:
    """Return an expectation for each field of each `expect:` block."""
    expectations = []
    for block, hosts in blocks:
        for name, allowed in intentions.by_field(block, "expect", label_names).items():
            expectations.append(Expectation(hosts, name, allowed))
    return expectations


def _unknown_host_warnings(item: Item, noun: str, hosts: list[str], known: Collection[str]) -> list[str]:
    """Return a warning about the first of `hosts` that is not in the inventory, or an empty list."""
    for name in hosts:
        if name not in known:
            return [f"{item.place}: {unknown('host', name, known)} in this {noun}"]
    return []


def _target(name: str, tiers: list[list[Scope]], folder: Path) -> Target:
    """Return a host's settings, each from the first tier that sets it.

    The tiers are the host's own entries, its groups, and the defaults. The scopes within one tier must agree.
    """
    settings: dict[str, Any] = {}
    for tier in tiers:
        set_by: dict[str, Scope] = {}
        for scope in tier:
            for key in sorted(scope.settings.keys() - settings.keys()):
                first = set_by.setdefault(key, scope)
                if first.settings[key] != scope.settings[key]:
                    raise scope.entries[key].error(
                        f'the host {name} gets two values for "{key}",'
                        f" from {first.title} and from {scope.title}"
                    )
        settings |= {key: scope.settings[key] for key, scope in set_by.items()}
    extra = tuple(settings.pop(key) for key in sorted(settings) if key.startswith("extra."))
    if len(extra) > MAX_EXTRAS:
        raise InputError(f'the host {name} has over {MAX_EXTRAS} entries under "extra", which is the limit')
    bmc_settings = {
        key.removeprefix("bmc."): settings.pop(key) for key in list(settings) if key.startswith("bmc.")
    }
    return Target(name, extra=extra, bmc=bmc.access(bmc_settings, folder), **anchored(settings, folder))


def _extra(name: str, item: Item) -> Extra:
    """Parse one entry of `extra:`, which defines a field by a file or a command."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise item.error(f'"{name}" is not a valid field name: use letters, digits, ".", "-" and "_"')
    entries = item.mapping(["file", "command", "timeout"]) if item.is_mapping else {}
    kinds = sorted(entries.keys() - {"timeout"})
    if len(kinds) != 1:
        raise item.error(
            f'the extra field "{name}" needs either a file or a command;'
            f" write {name}: {{file: PATH}}, or {name}: {{command: LINE}}"
        )
    source = entries[kinds[0]].text()
    if "\0" in source or (kinds == ["file"] and not source.startswith("/")):
        raise entries[kinds[0]].error(
            f'the extra field "{name}" needs a file\'s full path on the host, or a command line'
        )
    seconds = entries["timeout"].parse(timeout) if "timeout" in entries else EXTRA_SECONDS
    return Extra(name, kinds[0], source, seconds)


def _mapping(entries: dict[str, Item], key: str, keys: list[str] | None = None) -> dict[str, Item]:
    return entries[key].mapping(keys) if key in entries else {}


def _items(entries: dict[str, Item], key: str) -> list[Item]:
    return entries[key].items() if key in entries else []
