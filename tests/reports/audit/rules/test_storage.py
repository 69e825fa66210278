"""Disks."""

import pytest

from tests.lab.views import drive, faults, night


@pytest.mark.parametrize(
    ("nights", "rules"),
    [
        ([{"state": "failed", "smart_warning": "read only"}], ["disk-failed"]),
        ([{"smart_warning": "read only", "life_used": 100}], ["disk-failing"]),
        ([{"state": "ok", "smart_warning": "temperature", "life_used": 99}], []),
        ([{"life_used": 100}], ["disk-errors"]),
        ([{"media_errors": 3}, {"media_errors": 3}], []),
        ([{"media_errors": 3}, {"media_errors": 4}], ["disk-errors"]),
    ],
)
def test_a_drive(nights, rules):
    assert [rule for rule, *_ in faults(*(night(drive(**values)) for values in nights))] == rules
