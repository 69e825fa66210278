"""Read again as root what the login user may not.

Everything else stays as that user read it, so a scan with sudo differs only in having more evidence.
"""

import json
import os
import sys
import time
from typing import Any, Dict, List

from . import command
from .section import Section

STATUS = "sudo"
MAX_SECONDS = 30.0
MAX_ANSWER_BYTES = 64 * 1024 * 1024


def read_as_root(section: Section, names: List[str], library: str) -> Dict[str, Any]:
    """Run the probe under sudo for the named sections. Return its capture, or {} if sudo refuses.

    `library` is the probe's source.
    """
    seconds = min(MAX_SECONDS, section.job.deadline - time.monotonic())
    options = section.job.options._replace(
        root=section.root.folder or "/",
        seconds=seconds * 0.75,
        stored_digests={},
        sudo=False,
        only=names,
        framed=False,
    )
    try:
        answer = command.output_of(
            section,
            ["sudo", "-n", sys.executable, "-IBS", "-"],
            seconds,
            f"{library}start({options!a})\n".encode(),
            MAX_ANSWER_BYTES,
            os.environ.get("PATH", command.PATH),
        )
    except command.CommandError as error:
        section.unread["/"] = str(error).replace("error: ", "denied: ", 1)
        section.readings[STATUS] = str(error).partition(": ")[2]
        return {}
    section.files[STATUS] = section.readings[STATUS] = "ok"
    capture: Dict[str, Any] = json.loads(answer[answer.index(b'{"inv_capture"') :].decode())
    return capture


def complete(section: Section, by_user: Dict[str, Any], by_root: Dict[str, Any]) -> Dict[str, object]:
    """Combine what the login user and root read for one section, and return the combined section's body.

    Root's files are used only where the user has none, because root may itself lack a library, or access to a
    home on NFS. `section` is an empty section in which the result is built.
    """
    if by_root["status"] == "absent" or "/" in by_root["unread"]:
        return by_user
    for kind in ("files", "links", "dirs"):
        getattr(section, kind).update(by_root[kind], **by_user[kind])
    known = {*section.files, *section.links, *section.dirs}
    section.unread = {path: why for path, why in by_root["unread"].items() if path not in known}
    return section.body()
