"""Read EDAC's counts of errors in the host's memory."""

from .section import Section

CONTROLLERS = "/sys/devices/system/edac/mc"
CONTROLLER = r"mc\d{1,4}"
#: A driver that knows chip selects, and not modules, calls its folders ranks.
DIMM = r"(dimm|rank)\d{1,4}"


def errors(section: Section) -> None:
    """Read the error counts of each memory controller and of each of its DIMMs."""
    for controller in section.listdir(CONTROLLERS, CONTROLLER):
        folder = f"{CONTROLLERS}/{controller}"
        # Read the totals first. An error that happens during these reads then never looks like one without a
        # DIMM.
        section.read_all(folder, "ce_count ue_count ce_noinfo_count ue_noinfo_count")
        for dimm in section.listdir(folder, DIMM):
            section.read_all(f"{folder}/{dimm}", "dimm_label dimm_ce_count dimm_ue_count")
