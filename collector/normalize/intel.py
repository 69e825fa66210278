"""Parse the files that Intel's drivers add to a GPU."""

import re

from collector.capture import Evidence
from collector.normalize.amd.kfd import total
from collector.normalize.values import integer, text
from collector.probe.pci import DEVICES
from collector.schema import Gpu


def gpu(evidence: Evidence, address: str) -> Gpu:
    """Return an Intel GPU's memory size, highest clock and power cap."""
    folder = f"{DEVICES}/{address}/"

    def numbers(pattern: str) -> list[int | None]:
        """Return the numbers in the GPU's files whose paths match a pattern."""
        paths = (path for path in sorted({*evidence.files, *evidence.unread}) if path.startswith(folder))
        return [integer(text(evidence, path)) for path in paths if re.search(pattern, path)]

    microwatts = next(iter(numbers(r"power\d_max")), None) or 0
    return Gpu(
        pci_address=address,
        memory_bytes=total(numbers("physical_vram_size_bytes|lmem_total_bytes")) or None,
        max_sclk_mhz=next(iter(numbers("rp0_freq|RP0_freq")), None) or None,
        power_cap_watts=microwatts // 1_000_000 or None,
    )
