"""One host's facts, laid out for `inv show`."""

from collections import defaultdict
from collections.abc import Sequence

from collector.facts import Kind, Record
from collector.probe.section import FAULTS
from collector.records import SUBJECTS, Firmware, Gpu, Host
from db.history import Known
from inv import output, wording
from reports import when
from reports.rows import Table
from reports.state import HostState


def print_sheet(host: HostState, sections: Table, everything: bool) -> None:
    known = host.known
    print(f"{host.name}, as seen on {when.local(host.seen.at)}")
    for subject in SUBJECTS if everything else (Host, Gpu, Firmware):
        records = known.records(subject)
        if subject.open_prefix:
            _print_open_set(known, records)
        else:
            _print_records(known, records, everything)
    for caveat in wording.caveats(host):
        output.note(caveat)
    for section in sections.rows:
        if section["status"] in FAULTS:
            output.note(f"not all of {section['section']} could be read: {section['reason']}")


def _print_records(known: Known, records: Sequence[Record], everything: bool) -> None:
    """What all the records share is said once. The rest is a table with a row for each."""
    if not records:
        return
    first = records[0]
    shared, varying = [], []
    for name, fact in first.declared().items():
        texts = [_text(known, record, name) for record in records]
        if all(getattr(record, name) is None for record in records) or (
            fact.kind is Kind.READING and not everything
        ):
            continue
        if len(set(texts)) == 1:
            shared.append([first.field_name(name), texts[0]])
        else:
            varying.append([name, *texts])
    for block, has_header in ((shared, False), (list(zip(*varying, strict=True)), True)):
        if block:
            print()
            output.print_columns(block[has_header:], block[0] if has_header else None)


def _print_open_set(known: Known, records: Sequence[Record]) -> None:
    where = defaultdict(list)
    for record in records:
        (name,) = record.declared().keys() - set(record.keys)
        where[record.field_name(name), _text(known, record, name)].append(record.ref.component)
    gpus = len(known.records(Gpu))
    if where:
        print()
        output.print_columns(
            [field, text, "" if len(components) == gpus else " ".join(components)]
            for (field, text), components in sorted(where.items())
        )


def _text(known: Known, record: Record, name: str) -> str:
    text = wording.value(record.field_name(name), getattr(record, name))
    last_read = known.stale_fields(record).get(name)
    return f"{text} (last read {when.local(last_read)})" if last_read else text
