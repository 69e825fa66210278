"""Read a scheduler's node list as captures, one for each node."""

from collector import schedulers
from collector.errors import InputError
from collector.ingest.reader import FileCapture, Input
from collector.sources.scheduler import capture_of

KIND = schedulers.KIND


def recognises(file: Input) -> bool:
    return schedulers.format_of(file.text) is not None


def read(file: Input) -> list[FileCapture]:
    """Return a capture for each node, except nodes that are only planned."""
    scheduler = schedulers.format_of(file.text)
    assert scheduler is not None
    nodes = [node for node in schedulers.nodes(file.text) if node.exists]
    if not nodes:
        raise InputError("none of the nodes in this list exists yet: all have the state FUTURE")
    return [FileCapture(capture_of(scheduler, node), dated=False, label=node.name) for node in nodes]
