"""Volatile readings, such as clocks and uptime. They are kept for a host's latest capture only."""

import json
import zlib
from collections.abc import Mapping

from sqlalchemy import Connection, delete, insert, select

from collector.probe.wire import canonical
from db.models.observations import READINGS
from db.queries import observations
from db.queries.observations import StoredObservation


def keep(connection: Connection, by_host: Mapping[int, Mapping[str, str]]) -> None:
    if by_host:
        connection.execute(delete(READINGS).where(READINGS.c.host_id.in_(by_host)))
        rows = [{"host_id": key, "body": zlib.compress(canonical(each))} for key, each in by_host.items()]
        connection.execute(insert(READINGS), rows)


def of_host(connection: Connection, host_id: int) -> dict[str, str]:
    body = connection.scalar(select(READINGS.c.body).where(READINGS.c.host_id == host_id))
    return json.loads(zlib.decompress(body)) if body else {}


def of_observation(connection: Connection, host: str, seen: StoredObservation) -> dict[str, str] | None:
    """None unless it gave the host's latest capture."""
    is_latest = observations.latest(connection, host=host, successful=True)[host].id == seen.id
    return of_host(connection, seen.host_id) if is_latest else None
