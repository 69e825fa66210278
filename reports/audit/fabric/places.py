"""Make a finding that is about a switch."""

from collections.abc import Sequence

from collector.fabric.layout import Cable
from collector.schema import Value
from reports.audit.findings import FabricPlace, Finding, Rule
from reports.selection.fabrics import Fabric


def finding_on(
    fabric: Fabric,
    guid: str,
    rule: Rule,
    field: str,
    values: tuple[Value, Value],
    detail: str | None,
    hosts: Sequence[str],
    cables: Sequence[Cable] = (),
) -> Finding:
    """Return a finding about the InfiniBand switch with this GUID.

    `values` has the actual value, and then the expected one. `hosts` are the affected hosts, and `cables` are
    the cables at fault.
    """
    place = FabricPlace(fabric.name, guid, tuple(hosts), tuple(cables))
    return Finding(field, *values, detail=detail, host=fabric.title(guid), rule=rule, place=place)
