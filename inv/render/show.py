"""One host's facts, laid out for `inv show`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from operator import attrgetter

from collector.probe.section import FAULTS
from collector.schema import SUBJECTS, Fact, Gpu, Record, plain
from collector.text import one_line
from db.changes.history import KnownFacts
from inv.options import TextOrJson
from inv.render import common, output
from reports import phrases
from reports.lookups.values import FieldValue
from reports.rows import Table
from reports.selection import when
from reports.selection.state import HostState
from reports.topology.visibility import Visibility


def print_facts(known: KnownFacts, labels: Mapping[str, str]) -> None:
    """Print every known value of a host."""
    _print_labels(labels)
    for subject in SUBJECTS:
        records = known.records(subject)
        if subject.open_prefix:
            _print_open_set(known, records)
            continue
        facts = [fact for fact in subject.declared().values() if _is_known(fact, records)]
        _print_records(known, records, [fact.attribute for fact in facts if not fact.volatile])
        if volatile := [fact.attribute for fact in facts if fact.volatile]:
            _print_records(known, records, [*subject.keys, *volatile] if len(records) > 1 else volatile)


def _print_labels(labels: Mapping[str, str]) -> None:
    if labels:
        print()
        output.print_columns([f"label.{name}", value] for name, value in labels.items())


def caveats(host: HostState, sections: Table) -> list[str]:
    """Return a warning for each reason why a host's facts may be old or missing."""
    failed = [section for section in sections.rows if section["status"] in FAULTS]
    section_warnings = [
        f"only part of the section {section['section']} could be read: {section['reason']}"
        for section in failed
    ]
    return [*common.caveats(host), *section_warnings]


def print_values(host: HostState, values: Sequence[FieldValue], format: TextOrJson) -> None:
    """Print a line for each value of some fields. If a field has several values, each names its devices."""
    if format is TextOrJson.JSON:
        documents = [value._asdict() | {"value": plain(value.value)} for value in values]
        output.print_json(json_head(host) | {"values": documents})
        return
    rows: list[list[str]] = []
    for field, field_values in groupby(values, key=attrgetter("field")):
        rows += _value_rows(field, list(field_values))
    output.print_columns(rows)
    if not values:
        output.note(f"{host.name} has no value for any of the fields that you named")
    for caveat in common.outages(host):
        output.note(caveat)


def _value_rows(field: str, values: Sequence[FieldValue]) -> Iterator[list[str]]:
    """Yield a row for each distinct value of a field. If there are several, each row names its devices."""
    texts = phrases.values(field, [value.value for value in values])
    devices_by_text = defaultdict(list)
    for value, text in zip(values, texts, strict=True):
        device = "/".join(filter(None, (value.component, value.part)))
        devices_by_text[_dated(text, value.last_read)].append(device)
    for text, devices in devices_by_text.items():
        yield [field, text, " ".join(devices) if len(devices_by_text) > 1 else ""]


def json_head(host: HostState) -> dict[str, object]:
    """Return the keys that every JSON answer of `inv show` starts with."""
    return {"host": host.name, "observed_at": host.seen.at, "status": host.last.failure or "ok"}


def _dated(text: str, last_read: datetime | None) -> str:
    return f"{text} (last read {when.local(last_read)})" if last_read else text


def _is_known(fact: Fact, records: Sequence[Record]) -> bool:
    return any(getattr(record, fact.attribute) is not None for record in records)


def _print_records(known: KnownFacts, records: Sequence[Record], attributes: Sequence[str]) -> None:
    """Print once the values that all records share, and the rest as a table with a row for each record."""
    if not records:
        return
    first = records[0]
    shared, varying = [], []
    for name in attributes:
        texts = _texts(known, records, name)
        if len(set(texts)) == 1:
            shared.append([first.field_name(name), texts[0]])
        else:
            varying.append([name, *texts])
    if shared:
        print()
        output.print_columns(shared)
    if varying:
        header, *rows = zip(*varying, strict=True)
        print()
        output.print_columns(rows, header)


def _print_open_set(known: KnownFacts, records: Sequence[Record]) -> None:
    """Print name-and-value records, such as packages or GPU firmware versions, one value on a line.

    For a value that belongs to GPUs, name the GPUs that have it, unless all of them do.
    """
    components_by_value = defaultdict(list)
    for record in records:
        name = record.open_attribute()
        components_by_value[record.field_name(name), _texts(known, [record], name)[0]].append(
            record.ref.component
        )
    gpu_count = len(known.records(Gpu))
    if components_by_value:
        print()
        output.print_columns(
            [field, text, "" if len(components) == gpu_count else " ".join(components)]
            for (field, text), components in sorted(components_by_value.items())
        )


def _texts(known: KnownFacts, records: Sequence[Record], name: str) -> list[str]:
    """Return each record's value of one attribute as text.

    A stale value gets the time of its last reading.
    """
    texts = phrases.values(records[0].field_name(name), [getattr(record, name) for record in records])
    last_reads = [known.stale_fields(record).get(name) for record in records]
    return list(map(_dated, texts, last_reads))


def print_visibility(host: HostState, job: Visibility, format: TextOrJson) -> None:
    """Print which GPUs each library would see in a job on a host."""
    if format is TextOrJson.JSON:
        document = {
            "environment": job.environment,
            "visible": {library: job.rows(library) for library in job.seen_by},
            "openmp_default": job.openmp_default,
            "warnings": job.warnings,
        }
        output.print_json(json_head(host) | document)
    else:
        _print_visibility_table(job)
    for warning in [*job.warnings, *common.caveats(host)]:
        output.note(warning)


def _print_visibility_table(job: Visibility) -> None:
    """Print the visibility variables, and then the GPUs that each library, such as HIP, would see."""
    settings = " ".join(f"{name}={value}" for name, value in job.environment.items())
    print(one_line(settings) or "no GPU visibility variable is set")
    rows = []
    titles = {"hsa": "HSA", "hip": "HIP", "rccl": "RCCL", "rocdecode": "rocDecode", "openmp": "OpenMP"}
    for library, title in titles.items():
        for ordinal, agent in enumerate(job.seen_by[library]):
            note = " (default)" if (library, ordinal) == ("openmp", job.openmp_default) else ""
            rows.append([title, f"{ordinal}{note}", agent.component, str(agent.partition), agent.uuid or ""])
        if not job.seen_by[library]:
            rows.append([title, "no GPU", "", "", ""])
    output.print_columns(rows, ["library", "device", "pci_address", "partition", "uuid"])
