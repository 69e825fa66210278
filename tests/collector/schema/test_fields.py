import pytest

from collector.schema import SUBJECTS, fields

pytestmark = pytest.mark.both_engines


def test_what_a_field_follows_exists():
    devices = {subject.subject for subject in SUBJECTS}
    for subject in SUBJECTS:
        for fact in subject.declared().values():
            assert all(name.split()[0] in devices or fields.lookup(name) for name in fact.follows), fact
