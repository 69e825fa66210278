import pytest

from collector.schema import ABSENT, conditions, fields


@pytest.mark.parametrize(
    ("field", "value", "met", "unmet"),
    [
        (
            "gpu.driver_version",
            "6.10.5",
            [">=6.10", ">v6.10", "6.10.*", ">=6.8, <7", ">=6 !=6.9"],
            ["6.10", "<6.10", "6.1"],
        ),
        ("gpu.driver_version", "in-kernel", ["in-kernel", "!=6.10"], [">=6.10", "<6.10"]),
        ("gpu.driver_version", None, ["unknown"], ["*", "!=6", "<7", "none"]),
        ("host.rocm_version", "6.2.0-66", ["<=6.2", ">=6.2.0", "6.2.*", "<6.2.0-100"], [">6.2.0", "none"]),
        ("host.rocm_version", ABSENT, ["none", "!=6.2"], ["*", "<7", "unknown"]),
        ("package.amdgpu-dkms", "1:6.8.5.60200-2009582.22.04", [">=6.8", "<1:6.9"], [">=6.10"]),
        (
            "gpu.vbios",
            "96.00.DA.00.0C",
            ["96.00.da.00.0c", ">96.00.99"],
            ["<=96.00.99.00.0D", "<113-M3000100-103"],
        ),
        ("gpu.model", "GA102 [GeForce RTX 3090]", ["GA102 [GeForce RTX 3090]", "*3090*"], ["*H100*"]),
        ("host.memory_bytes", (2 << 40) - (1 << 20), ["2TiB", ">=2TiB", ">2 TB"], ["<2TiB", "1TiB"]),
        ("host.gpu_count", 8, ["8", "8.0", ">=4", "*"], ["80", "<8"]),
        ("gpu.power_cap_watts", 700, ["700 W"], [">700"]),
        ("gpu.ecc_mode", False, ["no", "off", "!=yes"], ["true", "none"]),
    ],
)
def test_conditions(field, value, met, unmet):
    fact = fields.find(field).fact
    assert [
        each for each in met + unmet if conditions.holds(conditions.check(each, field, fact), value, fact)
    ] == met
