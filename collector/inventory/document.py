"""YAML as text with line numbers: `6.10`, `007` and `no` stay what was typed."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import yaml

from collector.errors import InputError, unknown
from collector.text import decode

T = TypeVar("T")

MAX_MERGE_DEPTH = 10


@dataclass(frozen=True)
class Item:
    """A place in a YAML file. Its errors name the file and the line."""

    path: Path
    node: yaml.Node

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}:{self.line}: {message}")

    @property
    def line(self) -> int:
        return int(self.node.start_mark.line) + 1

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error("expected a single value here")
        if not self.node.value.strip():
            raise self.error("a value is missing here")
        return str(self.node.value).strip()

    def parse(self, convert: Callable[[str], T]) -> T:
        """Convert this value, and add the place to any complaint."""
        text = self.text()
        try:
            return convert(text)
        except InputError as error:
            raise self.error(str(error)) from error

    def items(self) -> list[Self]:
        """A list's entries. One value alone is a list of one."""
        if isinstance(self.node, yaml.SequenceNode):
            return [type(self)(self.path, node) for node in self.node.value]
        return [self] if self.node.value else []

    def mapping(self, keys: Collection[str] | None = None, depth: int = 0) -> dict[str, Self]:
        if self.node.value == "":
            return {}
        if not self.is_mapping:
            raise self.error('expected "key: value" entries here')
        if depth > MAX_MERGE_DEPTH:
            raise self.error("merges (<<) are nested too deeply")
        merged: dict[str, Self] = {}
        entries: dict[str, Self] = {}
        lines: dict[str, int] = {}
        for key_node, value_node in self.node.value:
            key, value = type(self)(self.path, key_node), type(self)(self.path, value_node)
            name = key.text()
            if name in lines:
                raise key.error(f'"{name}" is given twice (first on line {lines[name]})')
            lines[name] = key.line
            if name == "<<":
                for other in value.items():
                    merged = other.mapping(keys, depth + 1) | merged
            elif keys is None or name in keys:
                entries[name] = value
            else:
                raise key.error(unknown("key", name, keys, "known here: " + ", ".join(keys)))
        return merged | entries


def read(path: Path) -> Item:
    try:
        text = decode(path.read_bytes())
    except FileNotFoundError as error:
        raise InputError(
            f"{path}: no such inventory; name one with -i. The smallest is `hosts: [a, b]`"
        ) from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8; save the file as UTF-8") from error
    try:
        node = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}:{_describe(error, text)}") from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{path}:{line}: a control character is not allowed in YAML") from error
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply") from error
    if node is None:
        raise InputError(f"{path}: the inventory is empty. The smallest is `hosts: [a, b]`")
    return Item(path, node)


def _describe(error: yaml.MarkedYAMLError, text: str) -> str:
    mark = error.problem_mark or error.context_mark
    assert mark is not None
    message = f"{mark.line + 1}: not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != mark.line:
        message += f", {error.context} that starts on line {error.context_mark.line + 1}"
    culprit = text[mark.index : mark.index + 1]
    if culprit in ("[", "@", "*"):
        return message + ' (put quotes around a range, group or glob: "gpu[01-16]", "@mi300x")'
    return message + (" (indent with spaces, not tabs)" if culprit == "\t" else "")
