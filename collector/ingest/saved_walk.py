"""Read saved output of `ibnetdiscover`."""

from datetime import UTC, datetime

from collector.errors import InputError
from collector.fabric import walk
from collector.fabric.walk import WalkResult
from collector.ingest.reader import Input

KIND = "the output of ibnetdiscover"


def recognises(file: Input) -> bool:
    return walk.is_walk(file.start)


def read(file: Input) -> list[WalkResult]:
    """Read a saved output of `ibnetdiscover`. Its time comes from --at, or else its heading, or is now."""
    if file.host:
        raise InputError(
            "the output of ibnetdiscover describes a fabric; name it with --fabric, and not with --host"
        )
    now = datetime.now(UTC)
    at = file.at or min(walk.taken_at(file.text) or now, now)
    return [WalkResult.of_text(file.fabric, at, file.text)]
