"""The errors that both stores raise."""

from collector.errors import InputError


def already_running(archive: object, holder: str | None, job: str) -> InputError:
    holder = holder or "another scan, merge or prune"
    return InputError(f"{archive}: {holder} is already running; this {job} has done nothing")
