"""Findings in words."""

import pytest

from collector.schema import SUBJECTS
from reports.audit import rules, summary
from tests.lab.views import findings, gpu, gpus, night, view


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ({"hw_slowdown": True, "power_brake": True}, "the GPU is slowed down by a power brake"),
        ({"nvml_state": "lost"}, "NVML cannot use the GPU: lost"),
        ({"nvml_state": "{lost}"}, "NVML cannot use the GPU: {lost}"),
        ({"fabric_state": "in progress"}, "in progress, expected completed"),
    ],
)
def test_a_value_that_would_not_explain_itself_gets_a_sentence(values, text):
    (finding,) = findings(view(night(gpus(3), gpu(2, **values))))
    assert summary.values(finding) == text


def test_every_sentence_is_for_an_attribute_that_exists():
    attributes = {name for subject in SUBJECTS for name in subject.declared()}
    assert {name for rule in rules.ALL for name in rule.sentences} <= attributes
