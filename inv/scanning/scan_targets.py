"""Choose the hosts to scan, from the arguments of `inv scan`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from collector import hostsets
from collector.errors import unknown
from collector.inventory import document, load, selection
from collector.inventory.model import FabricAccess, Target
from collector.inventory.shards import Shard
from db.archive import Archive
from db.queries import observations
from inv.default_paths import DEFAULT_INVENTORY


class ScanTargets:
    """The hosts to scan. The constructor checks the input, so that bad input creates no archive."""

    def __init__(
        self, hosts: Sequence[str], path: Path | None, retry_failed: bool, shard: str | None
    ) -> None:
        """Load the inventory at `path`, and check the HOSTS and --shard arguments of `inv scan`."""
        self.shard = Shard.parse(shard) if shard is not None else None
        has_file = path or DEFAULT_INVENTORY.exists() or not (hosts or retry_failed)
        self.inventory = load.load(path or DEFAULT_INVENTORY) if has_file else load.of_names([])
        #: Hosts from stdin or from the arguments alone do not replace the stored groups and waivers.
        self.fleet = self.inventory.fleet if has_file and path != document.STDIN else None
        self._named = selection.targets(self.inventory, hosts)
        self._is_whole_fleet, self._retry_failed = not hosts, retry_failed

    def warnings(self) -> Iterator[str]:
        """Yield the inventory's warnings, and one for named hosts that it does not list."""
        yield from self.inventory.warnings
        listed = self.inventory.targets
        if listed and (names := [target.name for target in self._named if target.name not in listed]):
            message = unknown("host", hostsets.fold(names), listed if len(names) == 1 else ())
            yield f"{message}: not in the inventory, so it is scanned with the default settings"

    def targets(self, archive: Archive) -> list[Target]:
        """Return the hosts to scan, within this shard."""
        chosen = self._failed(archive) if self._retry_failed else self._named
        return [target for target in chosen if self.shard is None or self.shard.has(target.name)]

    def fabrics(self, chosen: Sequence[Target]) -> list[FabricAccess]:
        """Return the InfiniBand fabrics to list with `ibnetdiscover` in this scan.

        A fabric's `via` names the hosts that can run that command, and one of them must be among the `chosen`
        hosts. With `--shard`, only the first host of `via` counts, so that only one shard lists each fabric.
        """
        names = {target.name for target in chosen}
        return [
            fabric
            for fabric in self.inventory.fabrics
            if not names.isdisjoint(fabric.via[:1] if self.shard else fabric.via)
        ]

    def _failed(self, archive: Archive) -> list[Target]:
        """Return the hosts whose last attempt failed, for --retry-failed."""
        # The last scan may have covered only another shard, so use each host's last attempt.
        with archive.transaction() as connection:
            attempts, retired = observations.last_attempts(connection), observations.retired(connection)
        failed = [name for name, last in attempts.items() if last.failure and name not in retired]
        if not self._is_whole_fleet:
            names = set(failed)
            return [target for target in self._named if target.name in names]
        # A failed host that has since left the inventory is not retried.
        wanted = [name for name in failed if name in self.inventory.targets or not self.inventory.targets]
        return selection.targets(self.inventory, wanted) if wanted else []
