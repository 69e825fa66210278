"""Call NVML's functions, and report what they answer. Names and numbers are those of nvml.h."""

import ctypes
from ctypes import byref, c_char, c_void_p
from typing import Any, Optional, Sequence

from .nvidia import NOT_IN_RELEASE, NOT_SUPPORTED
from .vendor_library import Report

SUCCESS, INVALID_ARGUMENT, UNSUPPORTED, NO_PERMISSION = 0, 2, 3, 4
NOT_FOUND, NO_FUNCTION, WRONG_VERSION, DEPRECATED = 6, 13, 25, 26

Text = c_char * 96


def versioned(kind: Any, version: int) -> Any:
    """A structure whose first field tells NVML its size and version."""
    return kind(ctypes.sizeof(kind) | version << 24)


class Caller:
    """Calls NVML for the system or for one device, and reports each result."""

    def __init__(self, library: ctypes.CDLL, report: Report, folder: str, *handle: c_void_p) -> None:
        self.library, self.report, self.folder, self.handle = library, report, folder, handle

    def call(self, function: str, *arguments: object) -> int:
        if not hasattr(self.library, function):  # An older release of NVML lacks the function.
            return NO_FUNCTION
        return int(getattr(self.library, function)(*self.handle, *arguments))

    def query(
        self, function: str, numbers: Sequence[int], kinds: Sequence[Any], volatile: bool = False
    ) -> Optional[str]:
        results = [kind() for kind in kinds]
        # A text buffer is followed by its length. The one function without that parameter ignores it.
        length = [ctypes.sizeof(Text)] if kinds[0] is Text else []
        status = self.call(function, *numbers, *map(byref, results), *length)
        values = (result.value for result in results)
        text = " ".join(v.decode("utf-8", "replace") if isinstance(v, bytes) else str(v) for v in values)
        return self.keep("/".join(map(str, [function, *numbers])), status, text, volatile)

    def keep(self, call: str, status: int, text: object, volatile: bool = False) -> Optional[str]:
        key = f"{self.folder}/{call}"
        if status in (SUCCESS, UNSUPPORTED):
            (self.report.volatile if volatile else self.report.value)(key, NOT_SUPPORTED if status else text)
        elif status in (NO_FUNCTION, WRONG_VERSION, DEPRECATED):
            self.report.send("unread", key, NOT_IN_RELEASE)
        else:
            fault = "denied" if status == NO_PERMISSION else "error"
            self.report.send("unread", key, f"{fault}: {self.error_message(status)}")
        return None if status else str(text)

    def error_message(self, status: int) -> str:
        text = (self.library.nvmlErrorString(status) or b"").decode("utf-8", "replace")
        return f"{text} ({status})"
