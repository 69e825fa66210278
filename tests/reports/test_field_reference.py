import pytest

from collector.schema import Agent, Dimm, Gpu, Host, Nic, fields
from reports import field_reference
from tests import PROJECT

pytestmark = pytest.mark.both_engines


def test_every_field_is_listed_and_can_be_counted(site, mixed_fleet):
    listed = site.json("fields")
    assert len(listed) == len(fields.all_fields())
    assert all(row["help"] and row["source"] for row in listed)
    for subject in (Host, Gpu, Nic, Dimm, Agent):
        assert site.json("count", *(f"{subject.subject}.{name}" for name in subject.declared()))
    assert site.json("count", "gpu.firmware.mec", "host.cmdline.iommu", "package.amdgpu-dkms")
    assert [row["field"] for row in site.json("fields", "gpu.firmware.mec")] == ["gpu.firmware.*"]


def test_the_field_reference_is_up_to_date():
    page = (PROJECT / "docs/reference/fields.md").read_text()
    assert page == field_reference.markdown(), (
        "run: python -m reports.field_reference > docs/reference/fields.md"
    )
    assert all(f"| `{name}` |" in page for name in fields.all_fields())
