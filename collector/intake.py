"""Decide which host, and which time, each file of one ingest stands for."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from collector import hostsets, sources
from collector.capture import Capture
from collector.errors import InputError

#: Captures of one name that are closer than this are more likely clones than one host on two nights.
LEAST_GAP = timedelta(hours=1)


class Intake:
    def __init__(self, host: str | None, at: datetime | None) -> None:
        self._host = hostsets.check_name(host) if host is not None else None
        self._at = at
        self._claims: dict[str, list[tuple[Path, datetime, bool, str]]] = {}

    def read(self, path: Path) -> tuple[str, datetime, Capture]:
        source = sources.read(path)
        name = self._host or source.host_name()
        # A host whose clock is ahead must not outrank the scans that come after it.
        at = self._at or min(source.capture.taken_at, datetime.now(UTC))
        dated = source.dated and self._at is None
        claims = self._claims.setdefault(name, [])
        for other, other_at, other_dated, other_digest in claims:
            apart = dated and other_dated and (self._host is not None or abs(at - other_at) >= LEAST_GAP)
            if not apart and (other_at, other_digest) != (at, source.capture.digest):
                raise InputError(
                    f'not stored, since {other} also claims the name "{name}";'
                    " ingest it alone, with --host or --at"
                )
        claims.append((path, at, dated, source.capture.digest))
        return name, at, source.capture
