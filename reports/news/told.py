"""Which findings are new since they were last told, and which have cleared."""

from collections import defaultdict
from collections.abc import Container

from collector.schema import fields
from db.queries.bookmarks import Told
from reports.audit import Audit, new_findings, rules
from reports.audit.findings import Finding
from reports.audit.host import HostView
from reports.audit.host.hardware import BUILD_FIELDS


def worth_telling(audit: Audit) -> list[Finding]:
    """That a host is not seen adds nothing to its being down."""
    tried = audit.state.tried
    return [each for each in audit.findings if not (each.rule is rules.NOT_SEEN and tried[each.host].outage)]


def compare(
    audit: Audit, before: set[Told], changed_hosts: Container[str]
) -> tuple[list[Finding], list[Told], set[Told]]:
    """Return the new findings, those that have cleared, and all that then count as told.

    `changed_hosts` are those on which anything has changed since the findings in `before` were told.
    """
    findings = worth_telling(audit)
    standing, cleared = new_findings.as_told(findings), []
    restated = _places(standing | new_findings.as_told(audit.waived))
    hidden = _places(new_findings.as_told(audit.unfolded))
    split = {(host, each.field) for each in audit.rollouts for side in each.hosts.values() for host in side}
    members = audit.state.hosts
    known = audit.state.advisories
    accepted = {(each.host, each.bulletin or each.cve) for each in known.waived}
    for gone in before - standing:
        if gone.rule == rules.ADVISORY.name:
            if known.feed.problems:
                standing.add(gone)
            # Nothing is mended by a feed that is lost or taken out, or by a waiver.
            if known.feed.problems or known.feed.is_empty or (gone.host, gone.value) in accepted:
                continue
        # It has only become another finding, or been waived; or its host's peers have joined it.
        if gone.host not in members or _is_among(gone, restated) or (gone.host, gone.field) in split:
            continue
        if _is_among(gone, hidden) or _is_unknown(gone, members[gone.host]):
            standing.add(gone)
        # Hardware that has not changed was not repaired. Its host only counts as another build now.
        elif gone.field not in BUILD_FIELDS or gone.host in changed_hosts:
            cleared.append(gone)
    cleared = list({each._replace(digest=""): each for each in cleared}.values())
    cleared.sort(key=lambda each: (each.rule, each.field, each.host, each.component or ""))
    return new_findings.not_among(findings, before), cleared, standing


def about(told: Told) -> str:
    """A finding's field. All incidents have one field, so for them it is the fault: "incident Xid 79"."""
    fault = f" {(told.value or '').partition(',')[0]}" if told.rule == rules.INCIDENT else ""
    return f"{told.field}{fault}"


def _places(told: set[Told]) -> dict[tuple[str, str], set[str | None]]:
    places = defaultdict(set)
    for each in told:
        places[each.host, about(each)].add(each.component)
    return places


def _is_among(gone: Told, places: dict[tuple[str, str], set[str | None]]) -> bool:
    own = places.get((gone.host, about(gone)), set())
    return bool(own) and (gone.component in own or gone.component is None or None in own)


def _is_unknown(gone: Told, member: HostView) -> bool:
    """A fault has not cleared just because nothing can see it any more."""
    if member.is_last_known:
        return True
    field = fields.lookup(gone.field or "")
    if field is None or field.subject not in member.subjects:
        return False
    records = [each for each in member.all(field.subject) if each.ref.component == (gone.component or "")]
    return bool(records) and all(getattr(each, field.fact.attribute) is None for each in records)
