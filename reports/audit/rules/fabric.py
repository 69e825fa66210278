"""Rules for the fabric between hosts. They judge no host, so their checks are in `reports.audit.fabric`."""

from reports.audit.findings import ACK_INTENDED, CRITICAL, WARNING, Rule

SWITCH_MISSING = Rule(
    "switch-missing",
    CRITICAL,
    "A complete walk of the fabric no longer lists a switch, and its hosts' ports are not up.",
    f"Check the switch's power and its uplinks. If it was taken out on purpose, {ACK_INTENDED}.",
    tells_only_value=True,
    may_be_intended=True,
)
MISSING_UPLINKS = Rule(
    "missing-uplinks",
    WARNING,
    "A leaf has fewer cables to other switches than it had, or than most similar leaves have.",
    f"Check this switch's cables to the spine switches. If it has fewer cables on purpose, {ACK_INTENDED}.",
    may_be_intended=True,
)
CROSSED_RAILS = Rule(
    "crossed-rails",
    WARNING,
    "An adapter is cabled to a leaf switch on which most hosts have another of their adapters"
    " (another rail).",
    f"Move each cable to the leaf switch that serves the same adapter on the other hosts (its rail)."
    f" If the host is cabled that way on purpose, {ACK_INTENDED}.",
    tells_only_value=True,
    may_be_intended=True,
)
SLOW_CABLE = Rule(
    "slow-cable",
    WARNING,
    "A cable runs at a lower rate than three quarters of the comparable cables.",
    f"Reseat or replace the cable, and check both ports. If the link is slower on purpose, {ACK_INTENDED}.",
    may_be_intended=True,
)
