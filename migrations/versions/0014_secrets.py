"""Remove the secrets that former releases stored: labels, BIOS attributes, and parts of URLs."""

import logging
import zlib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

from collector import urls
from collector.capture import Evidence
from collector.inventory import secrets
from collector.inventory.model import Fleet
from collector.probe.wire import canonical, digest
from collector.redfish import evidence
from collector.redfish.secrets import public_value

revision = "0014"
down_revision = "0013"

_log = logging.getLogger(__name__)


def upgrade() -> None:
    labels = _clean_inventories()
    settings = _clean_settings()
    has_changed_captures = _clean_sections()
    _clean_changes()
    _clean_told_findings(labels)
    for table in ("log_lines", "incidents"):
        _clean_bmc_entries(table, "text")
    _clean_bmc_entries("incidents", "summary")
    # Even if no row has a secret now, one that was deleted earlier may have had one.
    if _sql("SELECT id FROM scans LIMIT 1").first():
        mark = sa.text("INSERT INTO bookmarks (name, observation_id, set_at) VALUES ('to-erase', 0, :now)")
        now = datetime.now(UTC).replace(tzinfo=None)
        op.execute(mark.bindparams(sa.bindparam("now", now, sa.DateTime())))

    places = [*sorted(labels), *sorted(settings)]
    if places or has_changed_captures:
        _log.warning(
            "removed what may be secrets from the archive: %s. Change those passwords and tokens."
            " Older backups, exports and reports still have them, and so does the backup of this upgrade",
            ", ".join(places) or "what BMCs said",
        )


def _sql(statement: str, **values: object) -> sa.CursorResult[*tuple[Any, ...]]:
    return op.get_bind().execute(sa.text(statement), values)


def _rewrite(table: str, row_id: int, key: str, users: tuple[str, str], **content: object) -> None:
    """Give a row new content and its digest `key`. If another row has these already, that takes its place.

    `users` names the table and the column that point to the row.
    """
    twin_id = _sql(f"SELECT id FROM {table} WHERE digest = :key AND id != :id", key=key, id=row_id).scalar()
    if twin_id is None:
        assignments = "".join(f", {name} = :{name}" for name in content)
        _sql(f"UPDATE {table} SET digest = :key{assignments} WHERE id = :id", key=key, id=row_id, **content)
        return
    user, column = users
    _sql(f"UPDATE {user} SET {column} = :twin WHERE {column} = :id", twin=twin_id, id=row_id)
    if table == "captures":
        _sql("DELETE FROM capture_sections WHERE capture_id = :id", id=row_id)
    _sql(f"DELETE FROM {table} WHERE id = :id", id=row_id)


def _clean_inventories() -> set[str]:
    """Clean the stored inventories, and return the fields of the labels that lost something."""
    fields: set[str] = set()
    for row_id in _sql("SELECT id FROM inventories").scalars().all():
        key, text = _sql("SELECT digest, document FROM inventories WHERE id = :id", id=row_id).one()
        if digest(str(text).encode()) != key:
            continue  # It is damaged, which `inv db check` must still see.
        fleet = Fleet.from_json(text)
        public = secrets.without_secrets(fleet)
        if public == fleet:
            continue
        for host, labels in fleet.labels.items():
            lost = labels.items() - public.labels.get(host, {}).items()
            fields.update(f"label.{name}" for name, _ in lost)
        document = public.to_json()
        _rewrite(
            "inventories", row_id, digest(document.encode()), ("scans", "inventory_id"), document=document
        )
    return fields


def _clean_sections() -> bool:
    """Clean the evidence of BMCs, mark its hosts for a replay, and return whether any had a secret."""
    capture_ids: set[int] = set()
    query = "SELECT DISTINCT section_id, name FROM capture_sections WHERE name LIKE 'redfish%'"
    for section_id, name in _sql(query).all():
        body = _section_body(section_id)
        if body is None:
            continue
        section = Evidence.from_body(body)
        public = evidence.without_secrets(name, section)
        if public == section:
            continue
        users = _sql("SELECT capture_id FROM capture_sections WHERE section_id = :id", id=section_id)
        capture_ids.update(users.scalars())
        body = canonical(vars(public))
        _rewrite(
            "sections", section_id, digest(body), ("capture_sections", "section_id"), body=zlib.compress(body)
        )

    for capture_id in sorted(capture_ids):
        _sql(
            "UPDATE host_names SET derived_with = 0, replays = replays + 1"
            " WHERE id IN (SELECT host_id FROM observations WHERE capture_id = :id)",
            id=capture_id,
        )
        query = "SELECT name, digest FROM capture_sections JOIN sections ON id = section_id"
        digests = dict(_sql(f"{query} WHERE capture_id = :id", id=capture_id).all())
        _rewrite("captures", capture_id, digest(canonical(digests)), ("observations", "capture_id"))
    return bool(capture_ids)


def _section_body(section_id: int) -> bytes | None:
    """Return a section's JSON, or None if it is damaged or has been joined with its twin."""
    row = _sql("SELECT digest, body FROM sections WHERE id = :id", id=section_id).first()
    if row is None:
        return None
    try:
        body = zlib.decompress(row.body)
    except (zlib.error, TypeError):
        return None
    return body if digest(body) == row.digest else None


def _clean_settings() -> set[str]:
    """Clean the history of BIOS settings at once, as a replay may be far off. Return the changed fields."""
    fields = set()
    for column in ("value", "pending"):
        query = f"SELECT DISTINCT name, {column} FROM bios_settings WHERE {column} IS NOT NULL"
        replacements = {}
        for name, value in _sql(query).all():
            if (public := public_value(name, value)) != value:
                replacements[name, value] = public
                fields.add(f"bios.{name}")
        _replace("bios_settings", "name", column, replacements)
    _sql("DELETE FROM bios_settings WHERE value IS NULL")
    return fields


def _clean_changes() -> None:
    for column in ("old", "new"):
        query = f"""SELECT DISTINCT field, "{column}" FROM changes WHERE field LIKE 'bios.%'"""
        replacements = {}
        for field, value in _sql(f'{query} AND "{column}" IS NOT NULL').all():
            if (public := public_value(field.removeprefix("bios."), value)) != value:
                replacements[field, value] = public
        _replace("changes", "field", column, replacements)
    _sql("""DELETE FROM changes WHERE field LIKE 'bios.%' AND coalesce("old", '') = coalesce("new", '')""")


def _replace(table: str, key: str, column: str, replacements: Mapping[tuple[str, str], str | None]) -> None:
    """Replace a column's values. `replacements` has the new ones by a row's `key` and its old value."""
    for name in {name for name, _ in replacements}:
        query = f'SELECT id, "{column}" FROM {table} WHERE {key} = :name'
        for row_id, value in _sql(query, name=name).all():
            if (name, value) in replacements:
                statement = f'UPDATE {table} SET "{column}" = :value WHERE id = :id'
                _sql(statement, value=replacements[name, value], id=row_id)


def _clean_told_findings(labels: set[str]) -> None:
    """Forget the reported findings that quote a secret. One that still stands is reported once more."""
    query = "SELECT DISTINCT field, value FROM told_findings WHERE field IS NOT NULL AND value IS NOT NULL"
    for field, value in _sql(query).all():
        subject, _, name = field.partition(".")
        if field in labels or (subject == "bios" and public_value(name, value) != value):
            _sql(
                "DELETE FROM told_findings WHERE field = :field AND value = :value", field=field, value=value
            )


def _clean_bmc_entries(table: str, column: str) -> None:
    for row_id, text in _sql(f"SELECT id, {column} FROM {table} WHERE text LIKE 'BMC%'").all():
        if (public := urls.without_secrets(text)) != text:
            _sql(f"UPDATE {table} SET {column} = :text WHERE id = :id", text=public, id=row_id)
