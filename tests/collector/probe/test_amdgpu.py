from tests.lab.sysfs import amd_gpu, reads

QUERIES = ["ras/aca_umc", "ras/gpu_vram_bad_pages", "pcie_replay_count", "gpu_metrics"]


def read_among(names, **others):
    files = amd_gpu(dict.fromkeys(names, "") | others)
    return {path.partition("0000:05:00.0/")[2] for path in reads(files)}.intersection(names)


def test_a_count_that_reading_clears_is_never_read():
    assert read_among([*QUERIES, "xgmi_error"]) == set(QUERIES)


def test_a_sleeping_gpu_is_not_queried():
    assert read_among([*QUERIES, "config"], **{"power/runtime_status": "suspended"}) == set()
