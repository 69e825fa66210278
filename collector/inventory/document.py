"""Read YAML with line numbers, and keep every value as text: `6.10`, `007` and `no` stay as typed."""

import contextlib
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import yaml

from collector.errors import InputError, unknown
from collector.text import decode

T = TypeVar("T")

STDIN = Path("-")
MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 50
MAX_NODES = 2_000_000  # This counts nodes after expanding aliases.
MAX_MERGE_DEPTH = 10


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place`, such as FILE:LINE, before the message of any InputError that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


@dataclass(frozen=True)
class Item:
    """A value in a YAML file: a scalar, a list or a mapping. Its errors name the file and the line."""

    path: Path
    node: yaml.Node

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}: {message}")

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"

    @property
    def line(self) -> int:
        return int(self.node.start_mark.line) + 1

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.node, yaml.ScalarNode)

    @property
    def is_null(self) -> bool:
        return self.is_scalar and self.node.value in ("", "~", "null")

    def null(self) -> Self:
        """Return an item with an empty value, which has this item's file and line."""
        return type(self)(self.path, yaml.ScalarNode("", "", self.node.start_mark, self.node.end_mark))

    def text(self) -> str:
        """Return the text of a scalar. Raise InputError if it is empty or is not a scalar."""
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error("expected a single value here")
        if not self.node.value.strip():
            raise self.error("a value is missing here")
        return str(self.node.value).strip()

    def parse(self, convert: Callable[[str], T]) -> T:
        """Convert this value, and add the file and line to any error message."""
        text = self.text()
        with located(self.place):
            return convert(text)

    def items(self) -> list[Self]:
        """Return a list's entries. A single value counts as a list of one."""
        if isinstance(self.node, yaml.SequenceNode):
            return [type(self)(self.path, node) for node in self.node.value]
        return [self] if self.node.value else []

    def some(self) -> list[Self]:
        """Return `items()`, or raise InputError if there are none."""
        if not self.items():
            raise self.error("a value is missing here")
        return self.items()

    def mapping(
        self, keys: Collection[str] | None = None, skip_others: bool = False, depth: int = 0
    ) -> dict[str, Self]:
        """Return a mapping's entries, with merges (<<) applied.

        A key that is not in `keys` is an error, unless `skip_others` is set.
        """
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
            if skip_others and key_node.value not in ("<<", *(keys or ())):
                continue
            name = key.text()
            # A repeated key is allowed if it has no value either time, since that is not ambiguous.
            if name in lines and not (name in entries and entries[name].is_null and value.is_null):
                raise key.error(f'"{_first_word(name)}" is given twice (first on line {lines[name]})')
            lines[name] = key.line
            if name == "<<":
                for other in value.items():
                    merged = other.mapping(keys, skip_others, depth + 1) | merged
            elif keys is None or name in keys:
                entries[name] = value
            else:
                raise key.error(unknown("key", _first_word(name), keys, "known here: " + ", ".join(keys)))
        return merged | entries


def _first_word(key: str) -> str:
    """Shorten a key for a message. In `{password:abc}`, which lacks a space, the value is part of the key."""
    return re.sub(r"(?s)(?<=[^\w.-]).+", "...", key)


@dataclass
class _OpenCollection:
    """A list or mapping whose end has not been read yet."""

    anchor: str | None
    #: The number of nodes in the document before it.
    count_before: int
    #: The greatest depth that has been seen inside it.
    deepest: int


def _check_size(events: Iterable[yaml.Event], path: Path) -> None:
    """Refuse a document that is too deep, too large or recursive, before any of it is built."""
    count = 0
    stack = [_OpenCollection(None, 0, 0)]
    #: The node count and the depth of each anchor, with its aliases expanded.
    sizes: dict[str | None, tuple[int, int]] = {}
    for event in events:
        nodes, levels = 1, 1
        if isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            nodes, levels = 0, closed.deepest - len(stack) + 1
            sizes[closed.anchor] = count - closed.count_before, levels
        elif isinstance(event, yaml.AliasEvent):
            nodes, levels = sizes.get(event.anchor, (1, 1))
        elif not isinstance(event, yaml.NodeEvent):
            continue
        count += nodes
        depth = len(stack) - 1 + levels
        stack[-1].deepest = max(stack[-1].deepest, depth)
        if isinstance(event, yaml.CollectionStartEvent):
            sizes[event.anchor] = 0, MAX_DEPTH + 1  # An alias of it from inside it would be endlessly deep.
            stack.append(_OpenCollection(event.anchor, count - 1, depth))
        if depth > MAX_DEPTH:
            raise _error_at(event, path, f"nested too deeply (over {MAX_DEPTH} levels)")
        if count > MAX_NODES:
            raise _error_at(
                event, path, f"this file expands to over {MAX_NODES:,} values, which is the limit"
            )


def _error_at(event: yaml.Event, path: Path, problem: str) -> InputError:
    line = event.start_mark.line + 1 if event.start_mark else 1
    return InputError(f"{path}:{line}: {problem}")


def _compose(text: str, path: Path, loader: Any) -> Any:
    """Check a document's size, and return its tree of YAML nodes."""
    _check_size(yaml.parse(text, loader), path)
    return yaml.compose(text, loader)


def check_bytes(size: int, path: Path, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise InputError(f"{path}: it is over {limit >> 20} MiB, which is the limit for this kind of file")


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Return the text of a file or of standard input, with every line end turned into LF."""
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as file:
            data = file.read(limit + 1)
        check_bytes(len(data), path, limit)
        text = re.sub(r"\r\n?", "\n", decode(data))
        # Text pasted from web pages and spreadsheets can hold zero-width and no-break spaces.
        return re.sub("[\u200b\ufeff]", "", text).replace("\xa0", " ")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8; save the file as UTF-8") from error


def is_yaml(text: str, path: Path) -> bool:
    """Return whether a file is YAML or JSON, judged by its suffix or its first line."""
    first = re.search(r"(?m)^[^\S\n]*([^#;\s].*)", text)
    start = r"""---|%YAML|\{|["']?[\w.-]+["']?\s*:(\s|$)"""
    return path.suffix.lower() in (".yaml", ".yml", ".json") or bool(first and re.match(start, first[1]))


def parse(text: str, path: Path) -> Item:
    """Parse YAML and return its top-level value. Raise InputError, with the line, if it is invalid."""
    text = "\n".join(line.rstrip(" \t") for line in text.split("\n"))  # YAML refuses a stray tab.
    try:
        try:
            node = _compose(text, path, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        # Try again with the pure Python parser. It is far slower, but accepts more and explains errors
        # better.
        except yaml.YAMLError:
            node = _compose(text, path, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}:{_describe(error, text)}") from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{path}:{line}: a control character is not allowed in YAML") from error
    start = yaml.Mark(str(path), 0, 0, 0, None, 0)
    return Item(path, node or yaml.ScalarNode("", "", start, start))


def _describe(error: yaml.MarkedYAMLError, text: str) -> str:
    """Return "LINE: message" for a YAML syntax error, with a hint for common mistakes."""
    mark = error.problem_mark or error.context_mark
    assert mark is not None
    # What YAML takes for an alias or a tag may be a password that starts with * or !.
    problem = re.sub(r"(undefined alias|tag handle) .*", r"\1", str(error.problem))
    message = f"{mark.line + 1}: not valid YAML: {problem}"
    if error.context and error.context_mark and error.context_mark.line != mark.line:
        message += f", {error.context} that starts on line {error.context_mark.line + 1}"
    culprit = text[mark.index : mark.index + 1]
    if culprit in ("[", "@", "*"):
        return message + ' (put quotes around a range, group or glob: "gpu[01-16]", "@mi300x")'
    return message + (" (indent with spaces, not tabs)" if culprit == "\t" else "")
