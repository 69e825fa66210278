"""Update the stored InfiniBand fabrics when runs are forgotten, or archives are merged."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from sqlalchemy import Connection, delete, select

from collector.fabric import walk
from collector.fabric.walk import WalkResult
from db.archive import Archive
from db.maintenance import ledger_upkeep
from db.models.fabrics import FABRIC_CHANGES, SWITCHES, WALKS
from db.queries import fabrics
from db.queries.fabrics import StoredWalk
from db.write import fabrics as writing


def forget(connection: Connection, scan_id: int) -> None:
    """Delete a run's outputs of `ibnetdiscover`, and the changes and findings that only they showed."""
    forgotten = fabrics.walks_of_run(connection, scan_id)
    walk_ids = [stored.id for stored in forgotten]
    connection.execute(delete(FABRIC_CHANGES).where(FABRIC_CHANGES.c.walk_id.in_(walk_ids)))
    connection.execute(delete(WALKS).filter_by(scan_id=scan_id))
    for name in sorted({stored.fabric for stored in forgotten}):
        guids = set(connection.scalars(select(SWITCHES.c.guid).filter_by(fabric=name)))
        writing.replay(connection, name)
        forgotten_times = {stored.observed_at for stored in forgotten if stored.fabric == name}
        kept = fabrics.walks(connection, WALKS.c.fabric == name, WALKS.c.failure.is_(None))
        kept_times = [stored.observed_at for stored in kept]
        ledger_upkeep.forget_walks(connection, guids, forgotten_times, kept_times)


def merge(
    archive: Archive, their_walks: Sequence[StoredWalk], read_text: Callable[[int], str | None], is_move: bool
) -> set[str]:
    """Copy another archive's walks (outputs of `ibnetdiscover`) into this archive.

    Return the fabrics that had damaged walks, each as "fabric:NAME". The walks must already have this
    archive's ids of runs. `read_text` gives the text of a section of the other archive, or None if that is
    damaged. `is_move` is true if this archive replaces the other, so that what was mailed there counts as
    mailed here.
    """
    damaged = set()
    read_text = lru_cache(maxsize=1)(read_text)
    for name in sorted({stored.fabric for stored in their_walks}):
        of_fabric = [stored for stored in their_walks if stored.fabric == name]
        texts = (read_text(stored.section_id) for stored in reversed(of_fabric) if stored.section_id)
        our_name = _our_name(archive, name, next(filter(None, texts), None))
        for stored in of_fabric:
            text = read_text(stored.section_id) if stored.section_id else None
            if stored.section_id and text is None:
                damaged.add(f"fabric:{name}")
                continue
            result = WalkResult(our_name, stored.observed_at, text, stored.failure)
            with archive.transaction(write=True) as connection:
                writing.add(connection, stored.scan_id, our_name, result, stored.is_mailed and is_move)
    writing.replay_all(archive, older_than=writing.NOT_DERIVED + 1)
    return damaged


def _our_name(archive: Archive, their_name: str, text: str | None) -> str:
    """Return the name that a fabric of the other archive has, or will get, in this archive.

    The fabric is recognised by the GUIDs in `text`, its last output of `ibnetdiscover`. The names may differ,
    since two sites can each have a fabric that is named "compute".
    """
    if text is None:
        return their_name
    their_walk = walk.parse(text)
    with archive.transaction() as connection:
        is_taken = their_name in fabrics.latest(connection, None, successful=True)
        free_name = min(their_walk.switch_guids) if is_taken else their_name
        return writing.known_name(connection, their_walk) or free_name
