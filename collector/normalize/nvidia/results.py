"""NVML's answers for one GPU, as typed values."""

from collector.capture import Evidence
from collector.normalize.values import clean, integer, meaningful, search
from collector.probe.nvidia import NOT_SUPPORTED, NVML
from collector.schema import ABSENT, Absent


class DeviceResults:
    """NVML's results for one GPU. An unsupported call gives ABSENT, and a failed call gives None."""

    def __init__(self, evidence: Evidence, address: str) -> None:
        self.evidence, self.folder = evidence, f"{NVML}/{address}"

    def raw(self, call: str) -> str | None:
        """Return the recorded answer of nvmlDeviceGet`call`, unchanged."""
        return self.evidence.files.get(f"{self.folder}/nvmlDeviceGet{call}")

    def text(self, call: str) -> str | None:
        """Return a call's answer as clean text, or None if it is missing or a placeholder."""
        return meaningful(clean(self.raw(call)))

    def number(self, call: str, position: int = 0) -> int | Absent | None:
        """Return the number at a position in a call's answer, or ABSENT if the call is not supported."""
        if self.raw(call) == NOT_SUPPORTED:
            return ABSENT
        return integer(next(iter((self.text(call) or "").split()[position:]), None))

    def quantity(self, call: str) -> int | None:
        """Return a call's answer as a number, or None if it is missing or 0."""
        return integer(self.text(call)) or None

    def switch(self, call: str, position: int = 0) -> bool | Absent | None:
        """Return `number()` as true or false."""
        value = self.number(call, position)
        return bool(value) if isinstance(value, int) else value

    def error_codes(self, call: str = "") -> set[str | None]:
        """Return NVML's error numbers from the failed calls whose names start with nvmlDevice`call`."""
        start = f"{self.folder}/nvmlDevice{call}"
        return {
            search(r"\((\d+)\)$", why) for path, why in self.evidence.unread.items() if path.startswith(start)
        }
