"""The types with which the catalogue describes a log line."""

from enum import Enum, auto
from typing import NamedTuple

#: Both tuples go from the mildest to the most serious.
SEVERITIES = INFO, WARNING, CRITICAL = "info", "warning", "critical"
ACTIONS = NONE, WATCH, RESET, REBOOT, REPLACE = "none", "watch", "reset", "reboot", "replace"


class Role(Enum):
    """The part that a line plays. On one device, lines with different roles form separate incidents."""

    FAULT = auto()
    #: A user's program has crashed.
    JOB = auto()
    #: The hardware has corrected an error. This is a warning only if it happens often.
    CORRECTED = auto()
    #: The line only says which part is at an address, or that a disk is on the network.
    NAME = auto()


class Meaning(NamedTuple):
    """What one kind of line means, how serious it is, and what to do about it."""

    kind: str
    code: str | None
    summary: str
    severity: str = WARNING
    action: str = WATCH
    role: Role = Role.FAULT
    #: The possible causes of this line, each as "KIND" or "KIND CODE". If one of them happens at the same
    #: time, on any device, this line is its consequence.
    after: tuple[str, ...] = ()
    #: Whether several devices report one event of this kind.
    host_wide: bool = False
    #: False if the line repeats another, or only says how a fault went on. It is then counted only if its
    #: burst has no other line that counts.
    counts: bool = True
    #: Whether the device is being reset, and whether a reset has succeeded.
    resetting: bool = False
    recovered: bool = False
    #: False if replacing the part may not help, because software or the slot can be the cause.
    blames_part: bool = True
    #: Whether it needs a reboot once it has happened several times in one boot.
    critical_if_repeated: bool = False

    def critical(self, action: str) -> "Meaning":
        """Return a copy that is critical, and asks for this action."""
        return self._replace(severity=CRITICAL, action=action)

    def info(self, role: Role = Role.FAULT) -> "Meaning":
        """Return a copy that is only information, and asks for no action."""
        return self._replace(severity=INFO, action=NONE, role=role)

    def recovery(self) -> "Meaning":
        """Return a copy that reports a successful reset."""
        return self._replace(counts=False, resetting=True, recovered=True).info()
