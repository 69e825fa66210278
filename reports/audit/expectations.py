"""Hold hosts to the inventory's `expect:`, and write one from a known-good host."""

from collections import defaultdict
from collections.abc import Iterator

import yaml

from collector import conditions, fields
from collector.facts import ABSENT, Kind, Value
from collector.records import SUBJECTS, KernelArgument, Package, Profile
from collector.records.specs import ComputeSpecs
from db.history import Known
from reports.audit import rules
from reports.audit.findings import Finding
from reports.audit.survey import Survey


def check(survey: Survey) -> Iterator[Finding]:
    members = {member.name: member for member in survey.members}
    for expectation in survey.fleet.expectations:
        field, expected = fields.find(expectation.field), " or ".join(expectation.allowed)
        verdicts: dict[Value, bool] = {}
        for host in expectation.hosts:
            member = members.get(host)
            if member is None:
                if host not in survey.silent and host not in survey.retired:
                    yield Finding(
                        host,
                        rules.EXPECTATION,
                        field.name,
                        None,
                        expected,
                        detail="the host has never been read",
                        causes=(rules.NOT_SEEN.name,),
                    )
                continue
            records = member.all(field.holder)
            if not records and not any(
                conditions.holds(each, ABSENT, field.fact) for each in expectation.allowed
            ):
                yield Finding(
                    host,
                    rules.EXPECTATION,
                    field.name,
                    None,
                    expected,
                    detail=f"no {field.holder.noun or field.holder.subject} is known",
                )
            for record in records:
                value = field.value(member.facts, record)
                if value not in verdicts:
                    verdicts[value] = any(
                        conditions.holds(each, value, field.fact) for each in expectation.allowed
                    )
                if not verdicts[value]:
                    place = (record.ref.component,) if record.ref.component else ()
                    yield Finding(host, rules.EXPECTATION, field.name, value, expected, place)


def pin(known: Known) -> dict[str, list[str]]:
    """The specs that all of a host's devices of a kind know, less those that others imply."""
    pinned = {}
    for subject in SUBJECTS:
        if subject is Profile or (subject.detail and subject not in (KernelArgument, Package)):
            continue
        values = defaultdict(list)
        for record in known.records(subject):
            is_implied = subject is Package and record.explained_by()
            for name in () if is_implied else subject.stored():
                fact = record.fact_of(name)
                if fact.kind is Kind.SPEC and not (
                    fact.detail or fact.name_for or name in ComputeSpecs.declared()
                ):
                    values[record.field_name(name)].append(getattr(record, name))
        for name, found in values.items():
            if None not in found and len(found) == len(known.records(fields.find(name).holder)):
                pinned[name] = sorted(set(map(_written, found)))
    return pinned


def _written(value: Value) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return conditions.NONE if value is ABSENT else str(value)


def as_yaml(pinned: dict[str, list[str]]) -> str:
    def line(name: str, values: list[str]) -> str:
        entry, flow = ({name: values}, None) if values[1:] else ({name: values[0]}, False)
        return "  " + yaml.safe_dump(entry, default_flow_style=flow, width=1 << 20)

    return "expect:\n" + "".join(line(*each) for each in pinned.items())
