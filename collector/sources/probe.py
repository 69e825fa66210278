"""The probe's evidence, read on a live host or under a whole root."""

from collector import normalize
from collector.normalize import system
from collector.schema import HOST_SUBJECTS
from collector.sources.source import Source

PROBE = Source(
    name="probe",
    parse=lambda sections: normalize.derive(sections).values(),
    covers={subject.subject for subject in HOST_SUBJECTS},
    sets_status=True,
    find_hostname=lambda capture: system.hostname(capture.section("system")),
)
