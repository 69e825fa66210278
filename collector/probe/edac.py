"""EDAC's counts of errors in the host's memory."""

from .section import Section

CONTROLLERS = "/sys/devices/system/edac/mc"
CONTROLLER = r"mc\d{1,4}"
#: A driver that knows chip selects, and not modules, calls its folders ranks.
DIMM = r"(dimm|rank)\d{1,4}"


def errors(section: Section) -> None:
    for controller in section.listdir(CONTROLLERS, CONTROLLER):
        folder = f"{CONTROLLERS}/{controller}"
        dimms = [f"{folder}/{name}" for name in section.listdir(folder, DIMM)]
        for dimm in dimms:
            section.read_all(dimm, "dimm_label dimm_ce_count dimm_ue_count")
        for kind in ("ce", "ue"):
            paths = (f"{dimm}/dimm_{kind}_count" for dimm in dimms)
            # Where no DIMM has a count, as in old kernels, all of the controller's errors are its own.
            if any(path in section.files or path in section.unread for path in paths):
                section.read(f"{folder}/{kind}_noinfo_count")
            elif not any(path.startswith(folder + "/") or path == folder for path in section.unread):
                section.read(f"{folder}/{kind}_count")
