"""The result of each `ibnetdiscover` listing (a "walk") of an InfiniBand fabric in one run."""

from typing import NamedTuple

from collector.fabric.layout import Layout
from db.queries import Connection, fabrics
from reports.phrases import counted
from reports.selection.source_status import FABRIC


class Outcome(NamedTuple):
    fabric: str
    failure: str | None
    partial: bool
    switches: int
    cables: int

    def describe(self) -> str:
        """Say how many switches and cables were found in the fabric, or why it could not be listed."""
        if self.failure:
            return f"{self.fabric}: {FABRIC.problem(self.failure)}"
        text = f"fabric {self.fabric}: {counted(self.switches, 'switch')}, {counted(self.cables, 'cable')}"
        if self.partial:
            text += (
                "; ibnetdiscover did not reach the whole fabric,"
                " so inv does not report the missing switches or"
                " cables as gone"
            )
        return text


def of_run(connection: Connection, scan_id: int) -> list[Outcome]:
    """Return the result of each listing of a fabric that one scan or ingest stored."""
    outcomes = []
    for walk in fabrics.walks_of_run(connection, scan_id):
        layout = fabrics.layouts(connection, walk.observed_at).get(walk.fabric, Layout())
        switches = [switch for switch in layout.switches.values() if not switch.is_missing]
        cables = [cable for cable in layout.cables if not cable.is_missing]
        outcomes.append(Outcome(walk.fabric, walk.failure, walk.is_partial, len(switches), len(cables)))
    return outcomes
