"""Parse `nvidia-smi nvlink --status`. It names each GPU by its UUID, and does not say where links lead."""

import re
from collections.abc import Iterator

from collector.capture import Evidence
from collector.schema import Gpu, Record

SECTION = "nvlink-status"
_GPU = re.compile(r"(?m)^GPU \d+: .*\(UUID: (GPU-[0-9a-f-]{36})\)")
_LINK = re.compile(r"Link \d+: (?:[\d.]+ GB/s|<inactive>)|all links are inActive")


def keep(output: str) -> Evidence:
    """Return the line of each link, in a file for each GPU."""
    _, *parts = _GPU.split(output)
    links = zip(parts[::2], map(_LINK.findall, parts[1::2]), strict=True)
    return Evidence("ok", files={f"{SECTION}/{uuid}": "\n".join(lines) for uuid, lines in links if lines})


def links_up(evidence: Evidence, gpu: Gpu) -> int | None:
    """Return how many of a GPU's NVLinks are up, or None if the output does not list the GPU."""
    text = evidence.files.get(f"{SECTION}/{gpu.uuid}")
    return None if text is None else text.count("GB/s")


def lines(evidence: Evidence, record: Record, attribute: str) -> Iterator[tuple[str, str]]:
    """Yield the path and lines that a GPU's count of NVLinks was read from, for `inv explain`."""
    if isinstance(record, Gpu) and attribute == "nvlinks":
        path = f"{SECTION}/{record.uuid}"
        if path in evidence.files:
            yield path, evidence.files[path]
