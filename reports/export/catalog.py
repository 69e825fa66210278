"""The names of what can be exported. Help and completion import this, so it must not load SQLAlchemy."""

from collector.errors import InputError, unknown
from collector.schema import SUBJECTS

_EVERYDAY = ["fleet", "assets", "gpus", "nics", "disks", "dimms", "hosts", "labels"]
_OVER_TIME = ["findings", "changes", "events", "outages", "notes", "advisories", "scans"]
_DETAILS = [subject.table for subject in SUBJECTS if subject.table not in _EVERYDAY]
OF_FABRICS = ["switches", "cables", "fabric-findings"]
_OF_ROCM = ["sysinfo", "agent-info"]

#: The tables that `all` stands for.
OF_FLEET = [*_EVERYDAY, *_OVER_TIME, *OF_FABRICS, *_DETAILS]
TABLES = [*OF_FLEET, *_OF_ROCM]
DOCUMENTS = ["capture", "prometheus", "netbox", "topology"]
#: Every name, under the headings of the help.
GROUPS = {
    "Everyday": _EVERYDAY,
    "Faults and history": _OVER_TIME,
    "Fabrics": OF_FABRICS,
    "In detail": _DETAILS,
    "For other tools": [*_OF_ROCM, *DOCUMENTS],
}
#: These take --since.
WITH_SPANS = ["findings", "fabric-findings", "changes", "events", "outages", "scans"]
OF_ONE_HOST = ["agent-info", "capture"]


def names_in(text: str) -> list[str]:
    """Return the names in a list such as "gpus,nics" or "all". Only tables can be combined."""
    names = []
    for name in text.split(","):
        names += OF_FLEET if name == "all" else [name]
    allowed_names = TABLES if len(names) > 1 else [*TABLES, *DOCUMENTS]
    for name in names:
        if name not in allowed_names:
            raise InputError(unknown("table", name, [*TABLES, *DOCUMENTS], "`inv export --help` lists them"))
    return list(dict.fromkeys(names))
