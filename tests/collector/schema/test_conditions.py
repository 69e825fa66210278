import pytest

from collector.errors import InputError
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


@pytest.mark.parametrize("condition", ["amd.", "=nvida", "!=amd.", "amd, nvidia", "x*", ">amd"])
def test_a_value_that_a_closed_field_cannot_have_is_refused(condition):
    with pytest.raises(InputError, match="one of: amd, nvidia, intel"):
        conditions.check(condition, "gpu.vendor", fields.find("gpu.vendor").fact)


@pytest.mark.parametrize("condition", ["AMD", "!=intel, !=amd", "nv*", "unknown", "none", "*"])
def test_one_that_it_can_have_is_not(condition):
    assert conditions.check(condition, "gpu.vendor", fields.find("gpu.vendor").fact) == condition


def test_the_lab_has_no_value_that_is_not_a_choice(lab):
    compared = 0
    for field in fields.all_fields().values():
        if field.fact.choices:
            rows = lab.sql(f"SELECT DISTINCT {field.fact.attribute} FROM {field.subject.table}")
            values = {value for (value,) in rows} - {None}
            assert values <= set(field.fact.choices), field.name
            compared += len(values)
    assert compared > 10
