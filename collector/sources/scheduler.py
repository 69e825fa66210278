"""What a scheduler's node list says of one node."""

from collector.capture import Capture, Evidence
from collector.schedulers import SCHEDULERS, Format
from collector.schedulers.node import Node
from collector.schema import Record
from collector.sources.source import Sections, Source


def capture_of(scheduler: Format, node: Node) -> Capture:
    files = {f"{scheduler.NAME.lower()}/{key}": text for key, text in node.said.items()}
    return Capture.of_sections({SCHEDULER.name: Evidence("ok", files=files)})


def _records(sections: Sections) -> list[Record]:
    files = sections[SCHEDULER.name].files
    return [
        each.record({path.partition("/")[2]: text for path, text in files.items()})
        for each in SCHEDULERS
        if f"{each.NAME.lower()}/name" in files
    ]


SCHEDULER = Source(name="scheduler", parse=_records, covers={"scheduler"}, track="scheduler")
