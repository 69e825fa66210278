"""The output of clush or pdsh: the lines of many hosts, interleaved, each after `HOST: `."""

import io
import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Iterator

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


def recognises(file: Input) -> bool:
    """If every host failed, only the tool's error messages identify the file.

    If the first host's output is endless, only its label does.
    """
    head = _COLOUR.sub(b"", file.head)
    of_host = rb"(?m)^" + _LABEL.pattern + re.escape(_START)
    of_tool = rb"(?m)^" + _TOOL.pattern + _LABEL.pattern
    is_flooded = len(file.head) > MAX_CAPTURE_BYTES and _LABEL.match(head) and not saved_log.recognises(file)
    return bool(is_flooded or re.search(of_host, head) or (_START not in head and re.search(of_tool, head)))


def read(file: Input) -> Iterator[FileCapture | FailedHost]:
    """Yield each host's capture or failure. A fleet's output is gigabytes, so it is buffered on disk."""
    rest = iter(lambda: file.stream.readline(MAX_CAPTURE_BYTES), b"")
    lines = itertools.chain(io.BytesIO(file.head + next(rest, b"")), rest)
    pieces: dict[str, list[tuple[int, int]]] = {}
    last_lines: dict[str, str] = {}
    tool_messages: dict[str, str] = {}
    nameless: list[int] = []
    with tempfile.TemporaryFile() as store:
        for number, raw in enumerate(lines, 1):
            line = _COLOUR.sub(b"", raw)
            tool = _TOOL.match(line)
            label = _LABEL.match(line, tool.end() if tool else 0)
            if not label or not hostsets.NAME.fullmatch(host := label[1].decode()):
                if _START in line:
                    nameless.append(number)
                continue
            text = line[label.end() :].rstrip(b"\r\n")
            own = pieces.setdefault(host, [])
            if tool:
                tool_messages.setdefault(host, text[:400].decode("utf-8", "replace"))
            elif own or _START in text:
                own.append((store.tell(), store.write(text)))
            elif text.strip():
                last_lines[host] = text[:400].decode("utf-8", "replace")
        for host, own in pieces.items():
            if not own:
                message = last_lines.get(host) or tool_messages.get(host, "nothing")
                yield FailedHost(host, HostError(Reason.PROBE, f"no capture; it ended with: {message}"))
            elif sum(size for _, size in own) > MAX_CAPTURE_BYTES:
                message = f"the output is over {MAX_CAPTURE_BYTES >> 20} MiB"
                yield FailedHost(host, HostError(Reason.ENDLESS, message))
            else:
                texts = []
                for offset, size in own:
                    store.seek(offset)
                    texts.append(store.read(size))
                yield _parse(host, texts, tool_messages.get(host))
    if nameless:
        raise CaptureError(f"line {nameless[0]} has a capture, but does not begin with `HOST: `")


def _parse(host: str, pieces: list[bytes], tool_message: str | None) -> FileCapture | FailedHost:
    for data in _candidate_lines(pieces):
        try:
            found = capture.from_text(data[data.index(_START) :].decode("utf-8", "replace"))
            return FileCapture(found, dated=True, label=host)
        except CaptureError as error:
            detail = f"{error}; it ended with: {tool_message}" if tool_message else str(error)
    return FailedHost(host, HostError(Reason.BAD_ANSWER, detail))


def _candidate_lines(pieces: list[bytes]) -> Iterator[bytes]:
    """Yield the ways to rejoin the pieces of a capture, which was printed as one line.

    With 2>&1, lines of the host's standard error can come between the pieces. `fold` makes all pieces but
    the last equally long, which tells them from those lines.
    """
    whole = b"".join(pieces)
    if len(pieces) > 2 and whole.count(_START) == 1:
        width = Counter(map(len, pieces)).most_common(1)[0][0]
        full = [0, *(place for place, piece in enumerate(pieces) if place and len(piece) == width)]
        start = b"".join(pieces[place] for place in full)
        for end in [*pieces[full[-1] + 1 :][:MAX_STRAY_LINES], b""]:
            yield start + end
    yield whole
