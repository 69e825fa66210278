"""What a scheduler's node list says of one node."""

from collector.capture import Capture, Evidence
from collector.schedulers import SCHEDULERS, Format
from collector.schedulers.node import Node
from collector.schema import Record
from collector.sources.source import Sections, Source


def capture_of(scheduler: Format, node: Node) -> Capture:
    """Return a capture with one file for each of a node's kept values."""
    files = {f"{scheduler.NAME.lower()}/{key}": text for key, text in node.values.items()}
    return Capture.of_sections({SCHEDULER.name: Evidence("ok", files=files)})


def _records(sections: Sections) -> list[Record]:
    """Parse a node's stored values from Slurm or Kubernetes into its Scheduler record."""
    files = sections[SCHEDULER.name].files
    return [
        scheduler.record({path.partition("/")[2]: text for path, text in files.items()})
        for scheduler in SCHEDULERS
        if f"{scheduler.NAME.lower()}/name" in files
    ]


SCHEDULER = Source(name="scheduler", parse=_records, covers={"scheduler"}, track="scheduler")
