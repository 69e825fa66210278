"""The probe's evidence: read on a live host or under a whole root, or from a partial copy of a root."""

from dataclasses import replace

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
#: A partial copy, such as a support bundle, may have been taken long ago or from a host that is down.
BUNDLE = replace(PROBE, name="bundle", sets_status=False)
