"""Gather one section's evidence: what each path held, or why it could not be read."""

import errno
import os
import re
import time
from typing import Callable, Dict, List, Optional, Sequence, Set, Tuple, TypeVar

from .options import Options
from .root import Root

T = TypeVar("T")

#: A section's status is the worst of these faults, listed worst first. A skipped path is not a fault.
FAULTS = ("timeout", "error", "denied")


def _worst_fault(unread: Dict[str, str]) -> Optional[Tuple[str, Optional[str]]]:
    """Return the status and the reason for a section in which some reads failed, or None if none counts.

    `unread` has the reason for each path, such as "denied: ...". The status is the first of `FAULTS` that any
    reason starts with.
    """
    for fault in FAULTS:
        for path, why in sorted(unread.items()):
            if why.startswith(fault):
                detail = why[len(fault + ": ") :]
                return fault, detail if path == "/" else f"{path}: {detail}"
    return None


class Job:
    """What the sections of one capture share."""

    def __init__(self, root: Root, options: Options) -> None:
        """Set the probe's deadline, and start the empty lists of PCI devices that its sections share."""
        self.root = root
        self.options = options
        self.deadline = time.monotonic() + options.seconds
        # The `pci` section fills these, by PCI address, for the sections that follow.
        #: The ids of each device, and those of each possible GPU.
        self.ids: Dict[str, Dict[str, str]] = {}
        self.gpus: Dict[str, Dict[str, str]] = {}
        #: The sysfs path of each possible GPU, NIC, NVMe drive and NVSwitch.
        self.cards: Dict[str, str] = {}
        self.classes: Dict[str, str] = {}
        #: The addresses of SR-IOV virtual functions.
        self.virtual: Set[str] = set()
        self.drivers: Set[str] = set()


class Section:
    """Reads from a root and keeps what it read. A missing path gives None and leaves no trace.

    `stuck` names folders in which a read has hung, which are not tried again.
    """

    def __init__(self, job: Job, stuck: Sequence[str] = ()) -> None:
        """Start an empty section.

        `stuck` has the folders in which a read has hung, and which are now skipped.
        """
        self.job = job
        self.root = job.root
        self.absent_because = "none of its paths exist"
        self.files: Dict[str, str] = {}
        self.links: Dict[str, str] = {}
        self.dirs: Dict[str, List[str]] = {}
        self.unread: Dict[str, str] = dict.fromkeys(stuck, "timeout: a read did not return")
        self.readings: Dict[str, str] = {}
        self.last_attempt: Tuple[str, float] = ("/", time.monotonic())
        self._stuck = tuple(folder.rstrip("/") + "/" for folder in stuck)

    def peek(self, path: str) -> Optional[str]:
        """Read a file without keeping its text."""
        data = self.attempt(self.root.read, path)
        return None if data is None else data.decode("utf-8", "backslashreplace").rstrip("\0")

    def keep(self, path: str, text: Optional[str]) -> Optional[str]:
        """Store a text as evidence, unless it is None, and return it."""
        if text is not None:
            self.files[path] = text
        return text

    def read(self, path: str, lines: Optional[str] = None) -> Optional[str]:
        """Keep a file, or only its lines that match the pattern `lines`."""
        text = self.peek(path)
        if text and lines:
            text = "".join(filter(re.compile(lines).search, text.splitlines(True)))
        return self.keep(path, text)

    def read_all(self, folder: str, names: str) -> None:
        """Keep the files of a folder whose names are in `names`, separated by spaces."""
        for name in names.split():
            self.read(folder + "/" + name)

    def read_first(self, *paths: str) -> None:
        """Keep the first of these files that exists."""
        for path in paths:
            if self.read(path) is not None or path in self.unread:
                return

    def peek_if_known(self, path: str) -> Optional[str]:
        """Read a file like `peek`, but ignore a failure. Some files fail when the kernel has no value."""
        text = self.peek(path)
        self.unread.pop(path, None)
        return text

    def read_if_known(self, path: str) -> Optional[str]:
        """Keep a file if it can be read, and ignore a failure."""
        return self.keep(path, self.peek_if_known(path))

    def peek_part(self, path: str, offset: int, size: int) -> Optional[bytes]:
        """Read part of a binary file without keeping it."""
        return self.attempt(lambda path: self.root.read_part(path, offset, size), path)

    def read_hex(self, path: str, offset: int, size: int) -> None:
        """Keep part of a binary file, in hex."""
        data = self.peek_part(path, offset, size)
        if data is not None:
            self.files[path] = data.hex()

    def read_volatile(self, path: str) -> Optional[str]:
        """Keep a volatile file among the readings, so that it does not change the section's digest."""
        text = self.peek(path)
        if text is not None:
            self.readings[path] = text
        return text

    def link(self, path: str) -> Optional[str]:
        """Keep and return a symlink's target."""
        target = self.attempt(self.root.readlink, path)
        if target:
            self.links[path] = target
        return target

    def place(self, entry: str) -> str:
        """Return the sysfs path of the device behind an entry of /sys/class, or "" if it has none.

        The path is the target of a symlink, and is not stored in the section.
        """
        target = self.attempt(self.root.readlink, entry)
        if target == "":
            target = self.attempt(self.root.readlink, entry + "/device")
            self.unread.pop(entry + "/device", None)  # The entry may be a plain file, like bonding_masters.
        return target or ""

    def names(self, path: str) -> Optional[List[str]]:
        """Return the names in a folder, without keeping them."""
        return self.attempt(self.root.listdir, path)

    def listdir(self, path: str, pattern: str = ".*") -> List[str]:
        """Keep and return the names in a folder that match a pattern."""
        names = self.names(path)
        if names is None:
            return []
        self.dirs[path] = list(filter(re.compile(pattern).fullmatch, names))
        return self.dirs[path]

    def environment(self, name: str) -> Optional[str]:
        """Keep an environment variable as the file `$NAME`, unless the root is swapped."""
        return None if self.root.swapped else self.keep("$" + name, os.environ.get(name))

    def skip(self, path: str, why: str) -> None:
        """Record that a path was deliberately not read, and why."""
        self.unread[path] = "skipped: " + why

    def still_waiting(self) -> None:
        """Tell the watchdog that this wait has a deadline of its own."""
        self.last_attempt = ("/", time.monotonic())

    def body(self) -> Dict[str, object]:
        """Return the section as a capture holds it.

        This is a copy, since a stuck thread may still write here.
        """
        status, reason = "ok", None
        if not (self.files or self.links or self.dirs or self.readings):
            status, reason = "absent", self.absent_because
        unread = dict(self.unread)
        status, reason = _worst_fault(unread) or (status, reason)
        return {
            "status": status,
            "reason": reason,
            "files": dict(self.files),
            "links": dict(self.links),
            "dirs": dict(self.dirs),
            "unread": unread,
        }

    def attempt(self, operation: Callable[[str], T], path: str) -> Optional[T]:
        """Return `operation(path)`, or None if it fails.

        Record the failure, unless the path does not exist.
        """
        if path.startswith(self._stuck):
            return None
        self.last_attempt = (path, time.monotonic())
        try:
            return operation(path)
        except OSError as error:
            if error.errno != errno.ENOENT:
                fault = "denied" if error.errno in (errno.EACCES, errno.EPERM) else "error"
                self.unread[path] = f"{fault}: {error.strerror}"
            return None
