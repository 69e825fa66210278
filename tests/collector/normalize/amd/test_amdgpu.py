"""The files have the formats of amdgpu_ras.c."""

import pytest

from collector.schema import ABSENT, Gpu
from tests.lab.sysfs import EINVAL, amd_gpu, records, values

RESETTING = "Query currently inaccessible"


def gpu(ras, **options):
    (found,) = records(Gpu, amd_gpu({f"ras/{name}": text for name, text in ras.items()}, **options))
    return found


@pytest.mark.parametrize(
    ("ras", "counts"),
    [
        ({"umc_err_count": "ue: 2\nce: 7"}, (7, 2, ABSENT)),
        ({"umc_err_count": "ue: 0\nce: 0\nde: 3"}, (0, 0, 3)),
        ({"aca_umc": "ue: 2\nce: 7\nde: 0"}, (7, 2, 0)),
        ({"aca_umc": "ue: 2\nce: 7\nde: 1", "umc_err_count": "ue: 2\nce: 7\nde: 1"}, (7, 2, 1)),
        ({"aca_umc": "ue: 0\nce: 0\nde: 0", "aca_gfx": EINVAL}, (0, 0, 0)),
        ({"aca_umc": RESETTING}, (None, None, None)),
        ({"umc_err_count": EINVAL}, (None, None, None)),
        ({}, (ABSENT, ABSENT, ABSENT)),
    ],
)
def test_memory_errors(ras, counts):
    assert values(gpu(ras), "ecc_corrected ecc_uncorrected_since_reset ecc_deferred") == counts


@pytest.mark.parametrize(
    ("ras", "counts"),
    [
        ({"gfx_err_count": "ue: 1\nce: 2", "xgmi_wafl_err_count": "ue: 4\nce: 8"}, (10, 5)),
        ({"aca_sdma": "ue: 1\nce: 0\nde: 0", "aca_mmhub": "ue: 0\nce: 3\nde: 2"}, (3, 3)),
        ({"aca_umc": "ue: 2\nce: 7\nde: 1", "aca_gfx": "ue: 0\nce: 0\nde: 0"}, (0, 0)),
        ({"gfx_err_count": "ue: 1\nce: 2", "sdma_err_count": RESETTING}, (None, None)),
        ({"umc_err_count": "ue: 2\nce: 7", "features": "feature mask: 0x1"}, (ABSENT, ABSENT)),
    ],
)
def test_errors_of_the_other_blocks(ras, counts):
    assert values(gpu(ras), "ras_corrected ras_uncorrected") == counts


@pytest.mark.parametrize(
    ("table", "counts"),
    [
        (b"", (0, 0, 0)),
        ("\n".join(f"0x{page:08x} : 0x00001000 : {flag}" for page, flag in enumerate("RRRPPF")), (3, 2, 1)),
        (b"0x000001a0 : 0x00001000 : R\n0x000001a1 : 0x0000", (None, None, None)),
        (EINVAL, (None, None, None)),
    ],
)
def test_bad_pages(table, counts):
    found = gpu({"gpu_vram_bad_pages": table})
    assert values(found, "bad_pages_retired bad_pages_pending bad_pages_failed") == counts


@pytest.mark.parametrize(("text", "replays"), [("12", 12), (EINVAL, None)])
def test_pcie_replays(text, replays):
    assert records(Gpu, amd_gpu({"pcie_replay_count": text}))[0].pcie_replays == replays


def test_nothing_is_known_of_a_gpu_that_is_lent_to_a_guest():
    assert values(gpu({}, driver="vfio-pci"), "ecc_uncorrected bad_pages_failed pcie_replays") == (None,) * 3
