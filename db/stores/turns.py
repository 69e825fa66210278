"""What the stores say and do alike when another writer is in the way."""

from collector.errors import InputError

#: Long enough for a scan to outwait the largest report, and a report a prune.
BUSY_SECONDS = 900


def already_running(archive: object, holder: str | None, job: str) -> InputError:
    holder = holder or "another scan, merge or prune"
    return InputError(f"{archive}: {holder} is already running; this {job} has done nothing")
