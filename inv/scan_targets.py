"""Which hosts `inv scan` goes to, given its arguments."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from collector import hostsets
from collector.errors import unknown
from collector.inventory import document, load, selection
from collector.inventory.model import Target
from collector.inventory.shards import Shard
from db.archive import Archive
from db.queries import observations, scans
from inv.default_paths import DEFAULT_INVENTORY


class Choice:
    """Making one checks the arguments and the inventory, so that bad ones leave no archive behind."""

    def __init__(
        self, hosts: Sequence[str], path: Path | None, retry_failed: bool, shard: str | None
    ) -> None:
        self.share = Shard.parse(shard) if shard is not None else None
        has_file = path or DEFAULT_INVENTORY.exists() or not (hosts or retry_failed)
        self.inventory = load.load(path or DEFAULT_INVENTORY) if has_file else load.of_names([])
        #: A list that is made for one run says nothing of the fleet's groups and waivers.
        self.fleet = self.inventory.fleet if has_file and path != document.STDIN else None
        self._named = selection.targets(self.inventory, hosts)
        self._is_whole_fleet, self._retry_failed = not hosts, retry_failed

    def warnings(self) -> Iterator[str]:
        yield from self.inventory.warnings
        listed = self.inventory.targets
        if listed and (names := [target.name for target in self._named if target.name not in listed]):
            stranger = unknown("host", hostsets.fold(names), listed if len(names) == 1 else ())
            yield f"{stranger}: not in the inventory, so it gets the defaults"

    def targets(self, archive: Archive) -> list[Target]:
        chosen = self._failed(archive) if self._retry_failed else self._named
        return [target for target in chosen if self.share is None or self.share.has(target.name)]

    def _failed(self, archive: Archive) -> list[Target]:
        # The last scan may have been another shard's.
        with archive.transaction() as connection:
            if self.share:
                failed = [
                    name for name, last in observations.last_attempts(connection).items() if last.failure
                ]
            else:
                failed = scans.failed_in_last(connection)
        if not self._is_whole_fleet:
            names = set(failed)
            return [target for target in self._named if target.name in names]
        # One that has left the inventory since is not wanted any more.
        wanted = [name for name in failed if name in self.inventory.targets or not self.inventory.targets]
        return selection.targets(self.inventory, wanted) if wanted else []
