"""The meanings of the critical entries in a BMC's log."""

import re

from collector.events import entries
from collector.events.catalogue import xids
from collector.events.meaning import CRITICAL, INFO, WATCH, Meaning, Role

_ENTRY = re.compile(rf"({entries.NEW}|{entries.EARLIER}|{entries.NO_FAULT})(\S*): (.*) \[.*\]")
_XID = re.compile(r"\bXID (\d{1,9})\b")


def meaning(text: str) -> Meaning | None:
    """Return what a line means, or None if it is not from a BMC."""
    entry = _ENTRY.fullmatch(text)
    if not entry:
        return None
    prefix, code, message = entry.groups()
    entry_meaning = Meaning("bmc", code or None, message, blames_part=False, host_wide=True)
    severity = _severity(message) if prefix == entries.NEW else INFO
    if severity == INFO:
        return entry_meaning.info(Role.JOB)
    return entry_meaning._replace(severity=severity, action=WATCH)


def _severity(message: str) -> str:
    """Return the severity of a new entry: critical, unless it reports an Xid that is less severe.

    An HGX baseboard logs every Xid as critical, even one that a job caused.
    """
    xid = _XID.search(message)
    return xids.meaning(int(xid[1]), message).severity if xid else CRITICAL
