"""Everything that `inv export` gives, as text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from collector import redaction
from collector.errors import InputError, unknown
from db import captures
from reports import agents, changes, drift, formats, state, sysinfo, tables
from reports.rows import Table
from reports.state import HostState

NAMES = [*tables.BY_NAME, "changes", "sysinfo", "agent-info", "capture"]


@dataclass(frozen=True)
class Request:
    name: str
    hosts: Sequence[str] | None = None
    at: str | None = None
    as_json: bool = False
    readings: bool = False
    redact: bool = False


def gather(connection: Connection, request: Request) -> Table | dict[str, object]:
    name, hosts, at = request.name, request.hosts, request.at
    if name not in NAMES:
        raise InputError(unknown("table", name, NAMES, "there are " + ", ".join(NAMES)))
    if request.redact and name != "capture":
        raise InputError("only a capture can be redacted: inv export capture HOST --redact")
    if name == "capture":
        host = _one_host(connection, request)
        capture = captures.as_observed(connection, host.name, host.seen.at)
        return (redaction.redact(capture, host.name) if request.redact else capture).document()
    if name == "agent-info":
        return (agents.older_listing if request.as_json else agents.agent_info)(
            _one_host(connection, request)
        )
    if name == "sysinfo":
        return sysinfo.table(connection, hosts, at)
    if name == "changes":
        return changes.table(drift.drift(connection, hosts, since=None, until=at or "now"))
    return tables.table(connection, tables.BY_NAME[name], hosts, at, request.readings)


def render(found: Table | dict[str, object], request: Request) -> str:
    if not isinstance(found, Table):
        return json.dumps(found, indent=1) + "\n"
    # rocprofv3 quotes all its text.
    return (
        formats.to_json(found)
        if request.as_json
        else formats.to_csv(found, quote_text=request.name == "agent-info")
    )


def _one_host(connection: Connection, request: Request) -> HostState:
    if not request.hosts or len(request.hosts) > 1:
        raise InputError(f"name one host: inv export {request.name} HOST")
    return state.of_host(connection, request.hosts[0] + (f"@{request.at}" if request.at is not None else ""))
