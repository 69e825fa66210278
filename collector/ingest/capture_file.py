"""Read a saved capture, as `inv probe` and `inv export capture` print it."""

from collector import capture
from collector.ingest.reader import FileCapture, Input
from collector.redfish.evidence import capture_without_secrets

KIND = "a capture"


def recognises(file: Input) -> bool:
    return bool(capture.START.search(file.text))


def read(file: Input) -> list[FileCapture]:
    return [FileCapture(capture_without_secrets(capture.from_text(file.text)), dated=True)]
