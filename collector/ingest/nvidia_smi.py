"""Read the output of `nvidia-smi -q`, as text or as XML. Only the lines that give a field are kept."""

import re
from collections.abc import Iterator
from dataclasses import replace
from xml.etree import ElementTree

from collector.capture import Capture, Evidence
from collector.errors import InputError
from collector.ingest import times
from collector.ingest.reader import FileCapture, Input
from collector.normalize import MAX_DEVICES
from collector.normalize.nvidia.procfs import kernel_address
from collector.probe.pci import ADDRESS
from collector.sources.tools import nvidia_smi
from collector.sources.tools.nvidia_smi import MESSAGE, SECTION, plain_path
from collector.text import one_line, plain

KIND = "the output of nvidia-smi -q"
MAX_BYTES = 16 << 20
MAX_DEPTH, MAX_LINE = 8, 300

#: The path and value of each line. Those of the host are under "", and a GPU's under its address.
Report = dict[str, list[tuple[str, str]]]

_TEXT_START, _XML_START = re.compile(r"(?m)^[ \t]*=+NVSMI LOG=+"), re.compile(r"<nvidia_smi_log\b")
_GPU_HEADING = re.compile(rf"(?i)GPU ({ADDRESS})")
_MESSAGES = re.compile(
    r"(?m)^[ \t]*((?:Unable to determine the device handle for |WARNING: infoROM is corrupted at "
    r"|Failed to initialize NVML: Driver/library version mismatch)[^\n<]{0,200})"
)
#: When nvidia-smi prints one of these, it stops without listing any GPU.
_FAILURES = re.compile(
    r"(?m)^[ \t]*((?:NVIDIA-SMI has failed|No devices were found|Failed to initialize NVML"
    r"|Unable to determine the device handle)[^\n<]{0,200})"
)
#: These elements are large, or have users' process names, which nvidia-smi does not escape.
_SKIPPED = re.compile(r"(?s)<(supported_clocks|processes|accounted_processes)>.*?(?:</\1>|\Z)")


def recognises(file: Input) -> bool:
    """Return whether the file starts like a report of nvidia-smi, or with one of its error messages."""
    start = plain(file.start)
    is_message = _MESSAGES.match(start.lstrip()) or _FAILURES.match(start.lstrip())
    return bool(_TEXT_START.search(start) or "nvidia_smi_log" in start or is_message)


def read(file: Input) -> list[FileCapture]:
    """Return one capture, dated by the report's own timestamp if it has one."""
    evidence, timestamp = keep(plain(file.text))
    taken_at = times.local(timestamp)
    capture = Capture.of_sections({SECTION: evidence}, taken_at)
    capture = replace(capture, readings=nvidia_smi.readings(evidence))
    time_warning = times.unreadable(timestamp) if timestamp and not taken_at else None
    return [FileCapture(capture, bool(taken_at), time_warning)]


def keep(output: str) -> tuple[Evidence, str]:
    """Parse one report of `nvidia-smi -q`, and keep only the lines that inv uses.

    Return them as a section with a file for each GPU, and the report's timestamp as it is written.
    """
    _check_is_one_report(output)
    messages = list(dict.fromkeys(_MESSAGES.findall(output)))
    report = _parse_report(output, messages)
    if len(report) > MAX_DEVICES + 1:
        raise InputError(f"it has over {MAX_DEVICES:,} GPUs")
    files = {f"{SECTION}/{address}".rstrip("/"): _wanted_text(pairs) for address, pairs in report.items()}
    has_gpus = any(text for path, text in files.items() if path != SECTION)
    if not has_gpus and not any("mismatch" in message for message in messages):
        raise _no_gpu_error(output)
    timestamp = next((value for path, value in report[""] if path.lower() == "timestamp"), "")
    return Evidence("ok", files=files), timestamp


def _check_is_one_report(output: str) -> None:
    """Raise InputError if the output is too large, declares XML entities, or has several reports."""
    if len(output) > MAX_BYTES:
        raise InputError(f"it is over {MAX_BYTES >> 20} MiB, which is the limit for the output of nvidia-smi")
    if "<!ENTITY" in output:
        raise InputError(
            "this file declares XML entities, which nvidia-smi never does; save `nvidia-smi -q -x` again"
        )
    if len(_TEXT_START.findall(output)) + len(_XML_START.findall(output)) > 1:
        raise InputError("it has more than one report of nvidia-smi; give each a file of its own")


def _parse_report(output: str, messages: list[str]) -> Report:
    """Parse XML or text, and add each error message to the GPU that it names, or else to the host."""
    if "nvidia_smi_log" in output and not _TEXT_START.search(output):
        report = _from_xml(output)
    else:
        report = _from_text(output, failed=any("device handle" in message for message in messages))
    for message in messages:
        address = re.search("(?i)" + ADDRESS, message)
        report.setdefault(kernel_address(address[0]) if address else "", []).append((MESSAGE, message))
    return report


def _no_gpu_error(output: str) -> InputError:
    message = _FAILURES.search(output)
    hint = f'it says "{one_line(message[1])}"' if message else "make it with `nvidia-smi -q -x`"
    return InputError(f"this output of nvidia-smi describes no GPU; {hint}")


def failure(output: str) -> dict[str, str]:
    """Return evidence files that record the message with which nvidia-smi gave up, if it printed one."""
    message = _FAILURES.search(output)
    return {SECTION: f"{nvidia_smi.FAILURE}: {one_line(message[1])}"} if message else {}


def _wanted_text(pairs: list[tuple[str, str]]) -> str:
    """Return the lines that inv parses, and the first line whose value is an error, as one text."""
    lines = [f"{path}: {value}" for path, value in pairs if nvidia_smi.IS_READ(plain_path(path))]
    faults = (f"{path}: {value}" for path, value in pairs if nvidia_smi.is_fault(value))
    return "\n".join(dict.fromkeys(one_line(line, MAX_LINE) for line in [*lines, next(faults, "")] if line))


def _new_gpu(report: Report, name: str) -> list[tuple[str, str]]:
    """Add a GPU to the report under its PCI address, and return the empty list for its lines."""
    if not re.fullmatch("(?i)" + ADDRESS, name):
        raise InputError(f'a GPU is listed as "{one_line(name, 40)}", which is not a PCI address')
    if kernel_address(name) in report:
        raise InputError(f"the GPU {name} is there twice")
    return report.setdefault(kernel_address(name), [])


def _from_xml(output: str) -> Report:
    """Parse the output of `nvidia-smi -q -x`."""
    start, end = _XML_START.search(output), output.rfind("</nvidia_smi_log>")
    if not start or end < 0:
        raise InputError("the XML is cut off")
    try:  # The document type is left out, so nothing is fetched or expanded.
        log = ElementTree.fromstring(_SKIPPED.sub("", output[start.start() : end]) + "</nvidia_smi_log>")
    except ElementTree.ParseError as error:
        raise InputError(f"the XML is damaged: {str(error).partition(':')[0]}") from error
    report: Report = {
        "": [(element.tag, (element.text or "").strip()) for element in log if not len(element)]
    }
    for gpu in log.findall("gpu"):
        _new_gpu(report, gpu.get("id", "")).extend(_leaves(gpu, ()))
    return report


def _leaves(parent: ElementTree.Element, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield the path and text of each element below `parent` that has no children."""
    if len(path) >= MAX_DEPTH:
        return
    for element in parent:
        if len(element):
            yield from _leaves(element, (*path, element.tag[:MAX_LINE]))
        else:
            yield "/".join((*path, element.tag[:MAX_LINE])), (element.text or "").strip()


def _from_text(output: str, failed: bool) -> Report:
    """Parse the output of `nvidia-smi -q`. `failed` is true if it printed an error in place of a GPU."""
    report: Report = {"": []}
    pairs = report[""]
    parents: list[tuple[int, str]] = []  # The indent and name of each heading that contains the line.
    for line in _MESSAGES.sub("", _TEXT_START.split(output)[-1]).splitlines():
        line = line[:MAX_LINE].expandtabs(4)
        if heading := _GPU_HEADING.fullmatch(line.strip()):
            pairs, parents = _new_gpu(report, heading[1]), []
        elif line.strip():
            name, colon, value = line.partition(":")
            indent = len(line) - len(line.lstrip())
            parents = [parent for parent in parents[:MAX_DEPTH] if parent[0] < indent]
            parents.append((indent, name.strip()))
            # Keep headings too, so that `_check_complete` can look for the last one.
            pairs.append(("/".join(name for _, name in parents) + ("" if colon else "/"), value.strip()))
    if _TEXT_START.search(output):
        _check_complete(report, failed)
    return report


def _check_complete(report: Report, failed: bool) -> None:
    """Raise InputError if a text report is cut off."""
    host_parts, *gpus = (_top_level_names(pairs) for pairs in report.values())
    attached = next((value for path, value in report[""] if path == "Attached GPUs"), "")
    # With -i, a report has only one GPU, however many are attached.
    lacks_gpus = "attached_gpus" not in host_parts or (len(gpus) != 1 and str(len(gpus)) != attached)
    # If it `failed`, nvidia-smi may have stopped at the GPU that it could not open.
    if (gpus and _ends_early(gpus[0], gpus[-1])) or (lacks_gpus and not failed):
        raise InputError(
            f"the output of nvidia-smi is cut off, at GPU {len(gpus)} of {one_line(attached, 9) or '?'}"
        )


def _top_level_names(pairs: list[tuple[str, str]]) -> list[str]:
    return [plain_path(path).partition("/")[0] for path, _ in pairs]


def _ends_early(first_gpu: list[str], last_gpu: list[str]) -> bool:
    """Return whether a report of nvidia-smi is cut off within its last GPU.

    The arguments are the top-level headings of the first and of the last GPU.
    """
    if not last_gpu:
        return True
    # A full report lists processes near the end. One made with -d has no product name, and only some parts.
    if "product_name" in first_gpu and not any("processes" in name for name in last_gpu):
        return True
    return bool(first_gpu) and first_gpu[-1] not in last_gpu
