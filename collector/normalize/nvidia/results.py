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
        return self.evidence.files.get(f"{self.folder}/nvmlDeviceGet{call}")

    def text(self, call: str) -> str | None:
        return meaningful(clean(self.raw(call)))

    def number(self, call: str, position: int = 0) -> int | Absent | None:
        if self.raw(call) == NOT_SUPPORTED:
            return ABSENT
        return integer(next(iter((self.text(call) or "").split()[position:]), None))

    def quantity(self, call: str) -> int | None:
        return integer(self.text(call)) or None

    def switch(self, call: str, position: int = 0) -> bool | Absent | None:
        value = self.number(call, position)
        return bool(value) if isinstance(value, int) else value

    def error_codes(self, call: str = "") -> set[str | None]:
        """NVML's error numbers from the failed calls whose names start with this."""
        start = f"{self.folder}/nvmlDevice{call}"
        return {
            search(r"\((\d+)\)$", why) for path, why in self.evidence.unread.items() if path.startswith(start)
        }
