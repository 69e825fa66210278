"""The manual's table of rules."""

from reports.audit import rules

INTRODUCTION = """\
# Rules

`python -m reports.audit.rule_reference` makes this page from the rules in `reports/audit/rules/`.
[How inv judges](judging.md) says how they are applied.
A rule is unchecked on a host where a field that it needs is unknown.

| rule | severity | meaning | what to do | needs |
| --- | --- | --- | --- | --- |
"""


def page() -> str:
    """Return the manual's page of rules."""
    rows = []
    for rule in rules.ALL:
        needs = ", ".join(dict.fromkeys(f"`{need.field}`" for need in rule.needs))
        cells = [f"`{rule.name}`", rule.severity, rule.meaning, rule.advice_for("HOSTS"), needs]
        rows.append(f"| {' | '.join(cells)} |\n")
    return INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    print(page(), end="")
