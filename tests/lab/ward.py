"""A few equal hosts with an inventory, on which faults are planted and repaired from night to night."""

import json

import yaml

from collector.inventory.load import load
from tests.lab.maintenance import small
from tests.lab.nights import Nights


class Ward(Nights):
    """Hosts n1, n2 and so on, with two GPUs each. The mail of the first night has gone out."""

    def __init__(self, site, size=4, build=small, with_nvml=False):
        super().__init__(site, *(build(f"n{number}") for number in range(1, size + 1)), with_nvml=with_nvml)
        assert self.mail() == ""

    def __getitem__(self, name):
        return next(machine for machine in self.fleet if machine.name == name)

    def declare(self, **inventory):
        """Write the inventory. Commands use it at once, and the next night stores it."""
        path = self.site.folder / "inventory.yaml"
        path.write_text(yaml.safe_dump({"hosts": [machine.name for machine in self.fleet], **inventory}))
        self.site.stored_fleet = load(path).fleet

    def next_mail(self, **options):
        """Let a night pass, and return the lines of its mail without their commands."""
        self.next(**options)
        return [line.partition(". See `inv")[0] for line in self.mail().splitlines()]

    def next_news(self, **options):
        """Let a night pass, and return its mail as parsed JSON."""
        self.next(**options)
        return json.loads(self.mail("json"))

    def audit(self, *arguments):
        """Return the JSON of `inv audit`."""
        return self.site.json("audit", *arguments)

    def lifetimes(self, *arguments):
        """Return the rule, the days of March and the ending of each finding that there has ever been."""
        rows = self.site.json("export", "findings", "--since", "2025-01-01", *arguments)
        rows.sort(key=lambda row: row["opened_at"])
        return [
            (row["rule"], _day(row["opened_at"]), _day(row["cleared_at"]), row["ended_by"]) for row in rows
        ]

    def ack(self, *arguments):
        """Acknowledge findings, and return the command's JSON."""
        command = ["ack", *arguments, "--reason", "ticket 4711", "--format", "json"]
        result = self.site.reuse_step(command, lambda: self.site.run(*command))
        assert result.status == 0, result
        return json.loads(result.out)


def _day(time):
    """Return the day of the month in a time that inv has printed, or None for no time."""
    return time and int(time[8:10])
