"""Parse EDAC's counts of errors in the host's memory."""

from collector.capture import Evidence
from collector.normalize.error_counts import count, total
from collector.normalize.values import integer, listing, text
from collector.probe.edac import CONTROLLER, CONTROLLERS, DIMM
from collector.schema import MemoryErrors


def derive(evidence: Evidence) -> list[MemoryErrors]:
    """Return the error counts of each memory controller and of each of its DIMMs."""
    records = []
    for controller in listing(evidence, CONTROLLERS, CONTROLLER):
        folder = f"{CONTROLLERS}/{controller}"
        records.append(
            MemoryErrors(
                place=controller,
                corrected=_without_dimm(evidence, folder, "ce"),
                uncorrected=_without_dimm(evidence, folder, "ue"),
            )
        )
        records += [
            MemoryErrors(
                place=f"{controller}/{dimm}",
                name=text(evidence, f"{folder}/{dimm}/dimm_label"),
                corrected=integer(text(evidence, f"{folder}/{dimm}/dimm_ce_count")),
                uncorrected=integer(text(evidence, f"{folder}/{dimm}/dimm_ue_count")),
            )
            for dimm in listing(evidence, folder, DIMM)
        ]
    return records


def _without_dimm(evidence: Evidence, folder: str, kind: str) -> int | None:
    """Return how many of a controller's errors are not assigned to any DIMM. `kind` is "ce" or "ue".

    In older kernels, an error of which only the channel is known is in the total, but not in `noinfo`.
    """
    dimms = listing(evidence, folder, DIMM)
    in_dimms = total(count(evidence, f"{folder}/{dimm}/dimm_{kind}_count") for dimm in dimms)
    in_all = integer(text(evidence, f"{folder}/{kind}_count"))
    if in_all is None or in_dimms is None or evidence.failed(folder):
        return None
    rest = in_all - in_dimms if isinstance(in_dimms, int) else in_all
    return max(rest, integer(text(evidence, f"{folder}/{kind}_noinfo_count")) or 0)
