"""EDAC's counts of errors in the host's memory."""

from .section import Section

CONTROLLERS = "/sys/devices/system/edac/mc"
CONTROLLER = r"mc\d{1,4}"
#: A driver that knows chip selects, and not modules, calls its folders ranks.
DIMM = r"(dimm|rank)\d{1,4}"


def errors(section: Section) -> None:
    for controller in section.listdir(CONTROLLERS, CONTROLLER):
        folder = f"{CONTROLLERS}/{controller}"
        # The totals come first, so that an error during these reads never seems to lack a DIMM.
        section.read_all(folder, "ce_count ue_count ce_noinfo_count ue_noinfo_count")
        for dimm in section.listdir(folder, DIMM):
            section.read_all(f"{folder}/{dimm}", "dimm_label dimm_ce_count dimm_ue_count")
