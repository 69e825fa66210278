"""Read the output of `amd-smi static`, as JSON or as text. Only the lines that give a field are kept."""

import json
import re
from collections.abc import Iterator

from collector.capture import Capture, Evidence
from collector.errors import InputError
from collector.ingest.reader import FileCapture, Input
from collector.normalize import MAX_DEVICES
from collector.sources import amd_smi
from collector.text import one_line, plain

KIND = "the output of amd-smi static"
MAX_BYTES = 16 << 20
MAX_DEPTH, MAX_LINE = 8, 300

#: The path and value of each of a device's lines, such as ("asic/device_id", "0x74a1").
Lines = list[tuple[str, str]]

#: Only `static` prints these names.
_NAMES = "asic_serial|max_pcie_width|max_pcie_lanes"
_IN_JSON = re.compile(rf'"({_NAMES})"\s*:')
_IN_TEXT = re.compile(rf"(?m)^[^\S\n]*({_NAMES.upper()}):")
_JSON_START = re.compile(r'(?m)^[^\S\n]*(?=(\[\s*)?\{\s*")')
_HEADING = re.compile(r"(GPU|CPU|CORE|NIC):? (\d{1,6}):?")


def recognises(file: Input) -> bool:
    """Return whether the file has a name that only `amd-smi static` prints."""
    start = plain(file.start)
    return bool(_IN_JSON.search(start) or _IN_TEXT.search(start))


def read(file: Input) -> list[FileCapture]:
    """Return one capture, whose evidence has a file for each GPU."""
    if len(file.head) > MAX_BYTES:
        raise InputError(f"it is over {MAX_BYTES >> 20} MiB, which is the limit for the output of amd-smi")
    output = plain(file.text)
    devices = _from_json(output) if _IN_JSON.search(output) else _from_text(output)
    files = {}
    for number, lines in devices:
        path = f"{amd_smi.SECTION}/{number}"
        if path in files:
            raise InputError(f"GPU {number} is there twice; give each output of amd-smi a file of its own")
        files[path] = _wanted_text(lines)
    if len(files) > MAX_DEVICES:
        raise InputError(f"it has over {MAX_DEVICES:,} GPUs")
    evidence = Evidence("ok", files=files)
    if not amd_smi.gpus(evidence):
        raise InputError("this output of amd-smi has no GPU's PCI address; save all of `amd-smi static`")
    return [FileCapture(Capture.of_sections({amd_smi.SECTION: evidence}), dated=False)]


def _wanted_text(lines: Lines) -> str:
    """Return the lines that inv parses, as text with one "path: value" on each line."""
    return "\n".join(one_line(f"{path}: {value}", MAX_LINE) for path, value in lines if amd_smi.is_read(path))


def _from_json(output: str) -> Iterator[tuple[int, Lines]]:
    """Yield each GPU's number and lines. From ROCm 7 on, the list of devices is under `gpu_data`."""
    for document in _documents(output):
        devices = document.get("gpu_data", [document]) if isinstance(document, dict) else document
        if not isinstance(devices, list):
            devices = [devices]
        for device in devices:
            if not isinstance(device, dict) or "gpu" not in device:
                continue  # It is a CPU or a network adapter.
            if not isinstance(device["gpu"], int):
                raise InputError(
                    f"a GPU's number is {one_line(repr(device['gpu']), 40)}, which is not an integer;"
                    " save the output of amd-smi again"
                )
            yield device["gpu"], list(_leaves(device, ()))


def _documents(output: str) -> Iterator[object]:
    """Yield the JSON documents in a text. amd-smi prints its warnings before them."""
    decoder, position = json.JSONDecoder(strict=False), 0
    while start := _JSON_START.search(output, position):
        try:
            document, position = decoder.raw_decode(output, start.end())
        except (ValueError, RecursionError) as error:
            raise InputError("the JSON of amd-smi is cut off or damaged; save it again") from error
        yield document


def _leaves(parent: dict[str, object], path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield the path and text of each value in a nested JSON object."""
    for name, value in parent.items():
        child_path = (*path, name.lower())
        if not isinstance(value, dict):
            yield "/".join(child_path), str(value)
        elif value.keys() == {"value", "unit"}:
            yield "/".join(child_path), f"{value['value']} {value['unit']}"
        elif len(child_path) < MAX_DEPTH:
            yield from _leaves(value, child_path)


def _from_text(output: str) -> list[tuple[int, Lines]]:
    """Return each GPU's number and lines. A line's path consists of the less indented lines above it."""
    gpus: list[tuple[int, Lines]] = []
    lines: Lines = []
    parents: list[tuple[int, str]] = []
    for line in _complete_lines(output):
        if heading := _HEADING.fullmatch(line.strip()):
            lines, parents = [], []
            if heading[1] == "GPU":
                gpus.append((int(heading[2]), lines))
        elif ":" in line:
            name, _, value = line.partition(":")
            indent = len(name) - len(name.lstrip())
            parents = [parent for parent in parents[:MAX_DEPTH] if parent[0] < indent]
            parents.append((indent, name.strip().lower()))
            lines.append(("/".join(name for _, name in parents), value.strip()))
    _check_complete(gpus)
    return gpus


def _complete_lines(output: str) -> Iterator[str]:
    """Yield the lines of a text, except an unfinished last line, which may have only half a value."""
    for line in output.splitlines(keepends=True):
        if line.endswith("\n") or _HEADING.fullmatch(line.strip()):
            yield line[:MAX_LINE].expandtabs(4)


def _check_complete(gpus: list[tuple[int, Lines]]) -> None:
    """Raise InputError if the text of amd-smi has lost its indents, or is cut off.

    It is cut off if the last GPU lacks a heading that the first GPU has, since amd-smi prints N/A for
    whatever it cannot read.
    """
    if not gpus:
        return
    (_, first), (number, last) = gpus[0], gpus[-1]
    if not any("/" in path for path, _ in first):
        raise InputError(
            "the output of amd-smi has lost its indentation; save `amd-smi static --json` instead"
        )
    parts = {path.partition("/")[0] for path, _ in first if amd_smi.is_read(path)}
    if not parts <= {path.partition("/")[0] for path, _ in last}:
        raise InputError(f"the output of amd-smi is cut off, at GPU {number}")
