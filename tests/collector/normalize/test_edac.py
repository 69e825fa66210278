"""The files are those of edac_mc_sysfs.c."""

import pytest

from collector.schema import MemoryErrors
from tests.lab.sysfs import EIO, records


@pytest.mark.parametrize(
    ("files", "counts"),
    [
        pytest.param(
            {"ue_count": 41, "ue_noinfo_count": 1, "dimm0/dimm_ue_count": 0, "dimm10/dimm_ue_count": 40},
            {"mc0": 1, "mc0/dimm0": 0, "mc0/dimm10": 40},
            id="each error counts once",
        ),
        pytest.param(
            {"ue_count": 3, "ue_noinfo_count": 0, "dimm0/dimm_ue_count": 0},
            {"mc0": 3, "mc0/dimm0": 0},
            id="only the channel is known",
        ),
        pytest.param(
            {"ue_count": 5, "ue_noinfo_count": 2, "dimm0/dimm_ue_count": 9},
            {"mc0": 2, "mc0/dimm0": 9},
            id="errors arrive during the scan",
        ),
        pytest.param({"ue_count": 2, "rank1/dimm_ue_count": 2}, {"mc0": 0, "mc0/rank1": 2}, id="ranks"),
        pytest.param(
            {"ue_count": 2, "ue_noinfo_count": 0, "dimm0/dimm_label": "A1"},
            {"mc0": 2, "mc0/dimm0": None},
            id="an old kernel has no counts by DIMM",
        ),
        pytest.param(
            {"ue_count": 2, "ue_noinfo_count": 0, "dimm0/dimm_ue_count": EIO},
            {"mc0": None, "mc0/dimm0": None},
            id="a failed read",
        ),
    ],
)
@pytest.mark.parametrize(("kind", "field"), [("ue_", "uncorrected"), ("ce_", "corrected")])
def test_counts(files, counts, kind, field):
    files = {"/sys/devices/system/edac/mc/mc0/" + name.replace("ue_", kind): n for name, n in files.items()}
    assert {each.place: getattr(each, field) for each in records(MemoryErrors, files)} == counts


def test_a_guest_has_no_controller():
    assert records(MemoryErrors, {"/sys/devices/system/edac/mc/uevent": ""}) == []
