"""The output of clush or pdsh: the lines of many hosts, interleaved, each after `HOST: `."""

import re
import tempfile
from collections.abc import Iterable, Iterator

from collector import capture, hostsets
from collector.capture import MAX_CAPTURE_BYTES, Capture, CaptureError
from collector.errors import HostError, Reason

_START = b'{"inv_capture"'
_LABEL = re.compile(rb"(\w[\w.:+-]{0,252}): ")
#: What the tools themselves say, on standard error, of a host or of the run.
_TOOL = re.compile(rb"(?:clush|pdsh@[\w.-]+): ")


def is_labelled(head: bytes) -> bool:
    return re.search(rb"(?m)^" + _LABEL.pattern + re.escape(_START), head) is not None


def read(lines: Iterable[bytes]) -> Iterator[tuple[str, Capture | HostError]]:
    """Each host's capture, or why there is none. A fleet's output is gigabytes, so it waits on disk."""
    pieces: dict[str, list[tuple[int, int]]] = {}
    last_words: dict[str, bytes] = {}
    with tempfile.TemporaryFile() as store:
        for line in lines:
            tool = _TOOL.match(line)
            label = _LABEL.match(line, tool.end() if tool else 0)
            if not label or not hostsets.NAME.fullmatch(host := label[1].decode()):
                continue
            text = line[label.end() :].rstrip(b"\r\n")
            own = pieces.setdefault(host, [])
            if tool:
                last_words.setdefault(host, text[:400])
            elif own or _START in text:
                own.append((store.tell(), store.write(text)))
            elif text.strip():
                last_words[host] = text[:400]
        for host, own in pieces.items():
            if not own:
                words = last_words.get(host, b"nothing").decode("utf-8", "replace")
                yield host, HostError(Reason.PROBE, f"no capture; it ended with: {words}")
            elif sum(size for _, size in own) > MAX_CAPTURE_BYTES:
                yield host, HostError(Reason.ENDLESS, f"the output is over {MAX_CAPTURE_BYTES >> 20} MiB")
            else:
                data = bytearray()
                for offset, size in own:
                    store.seek(offset)
                    data += store.read(size)
                yield host, _parse(data)


def _parse(data: bytearray) -> Capture | HostError:
    """A capture is one line, so its pieces join with nothing between them."""
    try:
        return capture.from_text(data[data.index(_START) :].decode("latin-1"))
    except CaptureError as error:
        return HostError(Reason.BAD_ANSWER, str(error))
