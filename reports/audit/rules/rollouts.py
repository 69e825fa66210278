"""Rules for the hosts of a planned rollout. `reports.audit.plans` gives their findings."""

from reports.audit.findings import ACK_INTENDED, WARNING, Rule

ROLLED_BACK = Rule(
    "rolled-back",
    WARNING,
    "A host of a rollout had the new value, and has the old one again.",
    f"Find out why the host has the old version, and upgrade it again."
    f" If it was downgraded on purpose, {ACK_INTENDED}.",
    is_relative=True,
    may_be_intended=True,
)
OVERDUE = Rule(
    "overdue",
    WARNING,
    "A rollout is past its due date, and the host is still behind.",
    "Upgrade the host, or set a later `due:` in the inventory. `inv rollout NAME --state behind --format"
    " nodeset` lists all such hosts.",
    is_relative=True,
    may_be_intended=True,
)
OFF_PLAN = ROLLED_BACK, OVERDUE
