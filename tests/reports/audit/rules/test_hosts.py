"""A host as a whole."""

import pytest

from reports.audit.host import Silence
from tests.lab.views import adapter, day, dimms, faults, findings, night, view


@pytest.mark.parametrize(
    ("better", "worse", "field"),
    [
        (night(cpu_cores=64), night(cpu_cores=60), "host.cpu_cores"),
        (night(adapter()), night(adapter(rate=200)), "port.rate"),
        (night(dimms(2, speed=4800)), night(dimms(2, speed=4400)), "dimm.speed"),
    ],
)
def test_what_is_worse_than_it_was(better, worse, field):
    assert [fault[:2] for fault in faults(better, worse, worse)] == [("degraded", field)]
    assert faults(worse, better) == faults(better, worse, better) == []


@pytest.mark.parametrize(("last_seen", "words"), [(day(1), "last seen 2026-03-01"), (None, "never seen")])
def test_a_host_that_is_not_seen(last_seen, words):
    (finding,) = findings(view(night(), silence=Silence(last_seen, "no route")))
    assert (finding.rule.name, finding.value, finding.detail) == ("not-seen", words, "no route")
