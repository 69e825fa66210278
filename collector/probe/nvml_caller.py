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
    """Return a new structure of this type, whose first field tells NVML its size and version."""
    return kind(ctypes.sizeof(kind) | version << 24)


class Caller:
    """Calls NVML for the system or for one device, and reports each result."""

    def __init__(self, library: ctypes.CDLL, report: Report, folder: str, *handle: c_void_p) -> None:
        self.library, self.report, self.folder, self.handle = library, report, folder, handle

    def call(self, function: str, *arguments: object) -> int:
        """Call a function, with the device's handle first if there is one, and return NVML's status."""
        if not hasattr(self.library, function):  # An older release of NVML lacks the function.
            return NO_FUNCTION
        return int(getattr(self.library, function)(*self.handle, *arguments))

    def query(
        self, function: str, numbers: Sequence[int], kinds: Sequence[Any], volatile: bool = False
    ) -> Optional[str]:
        """Call a function with these numeric arguments and an output of each type in `kinds`.

        Report the outputs as one text. Return that text, or None if the call failed.
        """
        results = [kind() for kind in kinds]
        # A text buffer is followed by its length. The one function without that parameter ignores it.
        length = [ctypes.sizeof(Text)] if kinds[0] is Text else []
        status = self.call(function, *numbers, *map(byref, results), *length)
        values = (result.value for result in results)
        text = " ".join(
            value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value) for value in values
        )
        return self.keep("/".join(map(str, [function, *numbers])), status, text, volatile)

    def keep(self, call: str, status: int, text: object, volatile: bool = False) -> Optional[str]:
        """Report a call's text, or its failure, according to `status`.

        Return the text if the call succeeded.
        """
        key = f"{self.folder}/{call}"
        if status in (SUCCESS, UNSUPPORTED):
            send = self.report.volatile if volatile else self.report.value
            send(key, text if status == SUCCESS else NOT_SUPPORTED)
        elif status in (NO_FUNCTION, WRONG_VERSION, DEPRECATED):
            self.report.send("unread", key, NOT_IN_RELEASE)
        else:
            fault = "denied" if status == NO_PERMISSION else "error"
            self.report.send("unread", key, f"{fault}: {self.error_message(status)}")
        return None if status else str(text)

    def error_message(self, status: int) -> str:
        text = (self.library.nvmlErrorString(status) or b"").decode("utf-8", "replace")
        return f"{text} ({status})"
