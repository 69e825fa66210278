"""Read the output of clush or pdsh: the lines of many hosts, interleaved, each after `HOST: `."""

import io
import itertools
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

from collector import capture, hostsets
from collector.capture import MAX_CAPTURE_BYTES, CaptureError
from collector.errors import HostError, Reason
from collector.ingest import saved_log
from collector.ingest.reader import FailedHost, FileCapture, Input

KIND = "the output of clush or pdsh"
_START = b'{"inv_capture"'
_LABEL = re.compile(rb"(\w[\w.:+-]{0,252}): ")
#: clush and pdsh put this before their own error messages about a host or the run.
_TOOL = re.compile(rb"(?:clush|pdsh@[\w.-]+): ")
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")

#: At most this many lines are tried as a capture's last piece.
MAX_STRAY_LINES = 16
#: Only this many bytes of a line are kept for an error message.
MAX_MESSAGE_BYTES = 400


def recognises(file: Input) -> bool:
    """Return whether the file is the output of clush or pdsh.

    Normally it has a capture after a host's label. If every host failed, it has only the tool's error
    messages. If the first host's output is endless, the part that was read has only that host's label.
    """
    head = _COLOUR.sub(b"", file.head)
    labelled_capture = rb"(?m)^" + _LABEL.pattern + re.escape(_START)
    tool_message = rb"(?m)^" + _TOOL.pattern + _LABEL.pattern
    is_flooded = len(file.head) > MAX_CAPTURE_BYTES and _LABEL.match(head) and not saved_log.recognises(file)
    return bool(
        is_flooded
        or re.search(labelled_capture, head)
        or (_START not in head and re.search(tool_message, head))
    )


@dataclass
class _HostOutput:
    """What one host printed."""

    #: The offset and size in the buffer of each line, from the start of its capture on.
    pieces: list[tuple[int, int]] = field(default_factory=list)
    #: Its last line before any capture.
    last_line: str | None = None
    #: The first message of clush or pdsh about it.
    tool_message: str | None = None


def read(file: Input) -> Iterator[FileCapture | FailedHost]:
    """Yield each host's capture or failure. A fleet's output is gigabytes, so it is buffered on disk."""
    with tempfile.TemporaryFile() as buffer:
        outputs, unlabelled_lines = _split_by_host(file, buffer)
        for host, output in outputs.items():
            yield _outcome(host, output, buffer)
    if unlabelled_lines:
        raise CaptureError(
            f"line {unlabelled_lines[0]} has a capture, but does not begin with `HOST: `,"
            " so its host is unknown"
        )


def _split_by_host(file: Input, buffer: IO[bytes]) -> tuple[dict[str, _HostOutput], list[int]]:
    """Sort the lines of clush or pdsh by host, and write those that belong to captures to `buffer`.

    Return, by host, where its lines are in the buffer and what else it printed. Also return the numbers of
    the lines that have a capture but no `HOST: ` before it.
    """
    rest = iter(lambda: file.stream.readline(MAX_CAPTURE_BYTES), b"")
    lines = itertools.chain(io.BytesIO(file.head + next(rest, b"")), rest)
    outputs: dict[str, _HostOutput] = defaultdict(_HostOutput)
    unlabelled_lines = []
    for number, raw in enumerate(lines, 1):
        line = _COLOUR.sub(b"", raw)
        tool = _TOOL.match(line)
        label = _LABEL.match(line, tool.end() if tool else 0)
        if not label or not hostsets.NAME.fullmatch(host := label[1].decode()):
            if _START in line:
                unlabelled_lines.append(number)
            continue
        text = line[label.end() :].rstrip(b"\r\n")
        output = outputs[host]
        if tool:
            if output.tool_message is None:
                output.tool_message = text[:MAX_MESSAGE_BYTES].decode("utf-8", "replace")
        elif output.pieces or _START in text:
            output.pieces.append((buffer.tell(), len(text)))
            buffer.write(text)
        elif text.strip():
            output.last_line = text[:MAX_MESSAGE_BYTES].decode("utf-8", "replace")
    return outputs, unlabelled_lines


def _outcome(host: str, output: _HostOutput, buffer: IO[bytes]) -> FileCapture | FailedHost:
    """Return the capture that a host printed, or the reason why there is none."""
    if not output.pieces:
        message = output.last_line or output.tool_message or "nothing"
        return FailedHost(
            host, HostError(Reason.PROBE, f"no capture; the host's output ended with: {message}")
        )
    if sum(size for _, size in output.pieces) > MAX_CAPTURE_BYTES:
        message = f"the output is over {MAX_CAPTURE_BYTES >> 20} MiB"
        return FailedHost(host, HostError(Reason.ENDLESS, message))
    pieces = []
    for offset, size in output.pieces:
        buffer.seek(offset)
        pieces.append(buffer.read(size))
    return _parse(host, pieces, output.tool_message)


def _parse(host: str, pieces: list[bytes], tool_message: str | None) -> FileCapture | FailedHost:
    """Join the lines into which a host's capture was split, and parse it. Return a failure if it is invalid.

    Error messages may lie between the lines, so several ways of joining them are tried.
    """
    for data in _candidate_lines(pieces):
        try:
            host_capture = capture.from_text(data[data.index(_START) :].decode("utf-8", "replace"))
            return FileCapture(host_capture, dated=True, label=host)
        except CaptureError as error:
            detail = f"{error}; it ended with: {tool_message}" if tool_message else str(error)
    return FailedHost(host, HostError(Reason.BAD_ANSWER, detail))


def _candidate_lines(pieces: list[bytes]) -> Iterator[bytes]:
    """Yield the possible ways to join the lines into which a capture was split, the most likely first.

    With 2>&1, lines of the host's standard error can come between them. The command `fold` makes all lines of
    the capture but the last equally long, which tells them apart from those errors.
    """
    all_pieces = b"".join(pieces)
    if len(pieces) > 2 and all_pieces.count(_START) == 1:
        width = Counter(map(len, pieces)).most_common(1)[0][0]
        full_width_indexes = [
            0,
            *(index for index, piece in enumerate(pieces) if index and len(piece) == width),
        ]
        start = b"".join(pieces[index] for index in full_width_indexes)
        for end in [*pieces[full_width_indexes[-1] + 1 :][:MAX_STRAY_LINES], b""]:
            yield start + end
    yield all_pieces
