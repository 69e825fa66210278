"""EDAC's counts of errors in the host's memory."""

from collector.capture import Evidence
from collector.normalize.values import first_text, integer, listing, text
from collector.probe.edac import CONTROLLER, CONTROLLERS, DIMM
from collector.schema import MemoryErrors


def derive(evidence: Evidence) -> list[MemoryErrors]:
    def number(*paths: str) -> int | None:
        return integer(first_text(evidence, *paths))

    records = []
    for controller in listing(evidence, CONTROLLERS, CONTROLLER):
        folder = f"{CONTROLLERS}/{controller}"
        records.append(
            MemoryErrors(
                place=controller,
                corrected=number(f"{folder}/ce_noinfo_count", f"{folder}/ce_count"),
                uncorrected=number(f"{folder}/ue_noinfo_count", f"{folder}/ue_count"),
            )
        )
        records += [
            MemoryErrors(
                place=f"{controller}/{dimm}",
                name=text(evidence, f"{folder}/{dimm}/dimm_label"),
                corrected=number(f"{folder}/{dimm}/dimm_ce_count"),
                uncorrected=number(f"{folder}/{dimm}/dimm_ue_count"),
            )
            for dimm in listing(evidence, folder, DIMM)
        ]
    return records
