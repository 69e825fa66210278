"""Keep error counters apart from the rest of a capture, so that one which ticks costs no new capture.

The archive stores a capture with every counter at 0. The texts of those that are not 0 form one small
section, which belongs to the observation. Putting the two together gives the capture back, byte for byte.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from collector.capture import Capture, Evidence
from collector.probe.wire import canonical, digest

#: The name of that section, which no capture's own section can have. Its paths are "SECTION PATH".
SECTION = "(counters)"
_IN_SECTIONS = re.compile(r".*\.errors|nvml")
_PATH = re.compile(
    r"/(aca_\w+|aer_dev_\w+|\w+_count|counters/\w+|media_errors"
    r"|\w+TotalEccErrors/.*|\w+PcieReplayCounter|\w+FieldValues/links/\d+)$"
)


def split(capture: Capture) -> tuple[Capture, bytes | None]:
    """The capture with its counters at 0, and the section of their real texts, unless all are 0."""
    digests, bodies = dict(capture.digests), dict(capture.bodies)
    real: dict[str, str] = {}
    for name, key in capture.digests.items():
        # A section that the host did not send equals the stored one, and so has only zeros.
        if key in capture.bodies and _IN_SECTIONS.fullmatch(name):
            section = capture.section(name)
            zeroed = {
                path: re.sub(r"\b[0-9]+\b", "0", text)
                for path, text in section.files.items()
                if _PATH.search(path)
            }
            real |= {
                f"{name} {path}": section.files[path]
                for path in zeroed
                if zeroed[path] != section.files[path]
            }
            body = canonical(vars(replace(section, files={**section.files, **zeroed})))
            digests[name], bodies[digest(body)] = digest(body), body
    if not real:
        return capture, None
    return replace(capture, digests=digests, bodies=bodies), canonical(vars(Evidence("ok", files=real)))


def joined(sections: Mapping[str, Evidence]) -> dict[str, Evidence]:
    """Undo `split`, for sections among which `SECTION` may be."""
    whole = dict(sections)
    for place, text in whole.pop(SECTION, Evidence("ok")).files.items():
        name, _, path = place.partition(" ")
        whole[name] = replace(whole[name], files={**whole[name].files, path: text})
    return whole
