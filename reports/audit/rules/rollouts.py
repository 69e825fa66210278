"""Rules for the hosts of a planned rollout. `reports.audit.plans` gives their findings."""

from reports.audit.findings import WARNING, Rule

ROLLED_BACK = Rule(
    "rolled-back",
    WARNING,
    "A host of a rollout had the new value, and has the old one again.",
    "Find out why, and upgrade it again. If it is meant, waive it, or take it out of the rollout.",
)
OVERDUE = Rule(
    "overdue",
    WARNING,
    "A rollout is past its due date, and the host is still behind.",
    "Upgrade it, or move `due:`. `inv rollout NAME --state behind --format nodeset` gives all of them.",
)
OFF_PLAN = ROLLED_BACK, OVERDUE
