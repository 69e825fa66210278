"""Look up a host's serial, for a BMC that has several systems."""

from collector.errors import InputError
from db import archive
from db.queries import subjects


def known_serial(location: str, host: str) -> str | None:
    """Return the serial that an archive has of a host, or None if it has none or cannot be read yet."""
    try:
        with archive.reading(location) as connection:
            return subjects.system_serial(connection, host)
    except InputError:
        return None  # The command itself creates the archive, or says what is wrong with it.
