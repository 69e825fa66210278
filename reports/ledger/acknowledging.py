"""Acknowledge findings, list the acknowledgements, and take one back."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from collector import hostsets
from collector.errors import InputError, unknown
from collector.inventory.model import Fleet
from collector.schema.components import is_among
from collector.text import one_line
from db.archive import Archive
from db.queries import Connection, fabrics, observations
from db.queries import ledger as stored
from db.queries.ledger import Acknowledgement, Ending, Entry
from reports import ledger, phrases
from reports.audit import folding, rules
from reports.ledger import lifetimes, parts, rows
from reports.ledger.coverage import Scope
from reports.ledger.listing import Listing
from reports.ledger.rows import ListedFinding, Part

MAX_REASON = 1000


class Terms(NamedTuple):
    """Which of a host's findings are acknowledged, and how."""

    reason: str
    rules: Sequence[str] = ()
    components: Sequence[str] = ()
    until: datetime | None = None
    is_intended: bool = False


def acknowledge(archive: Archive, request: ledger.Request, terms: Terms) -> list[ListedFinding]:
    """Do the work of `inv ack`: acknowledge the open findings of some hosts, and return them.

    `terms` has the command's options: the reason, which rules and devices to include, and for how long.
    """
    terms = _checked(terms)
    ledger.update(archive, request.fleet)
    with archive.transaction(write=True) as connection:
        fleet = request.fleet or observations.fleet(connection)
        listing = _named(connection, request.hosts or (), fleet)
        chosen = _choose(listing, terms)
        acknowledgements = _acknowledgements(connection, listing, chosen, terms)
        finding_ids = {part.entry.id for part in chosen}
        replaced = _replaced(listing, chosen, terms)
        stored.save_acknowledgements(connection, [old._replace(has_ended=True) for old in replaced])
        stored.save_acknowledgements(connection, acknowledgements)
        if terms.is_intended:
            stored.save_entries(connection, map(_closed_as_intended, chosen, acknowledgements))
        stored.note_change(connection)
        return [row for row in in_force(connection, listing.now) if row.entry.id in finding_ids]


def _named(connection: Connection, patterns: Sequence[str], fleet: Fleet) -> Listing:
    """Return a listing with the findings of the hosts and the switches that the patterns name."""
    titles = fabrics.switch_titles(connection, None)
    if not titles:
        return ledger.read_stored(connection, patterns, fleet)
    fleet_listing = ledger.read_stored(connection, None, fleet)
    switches_by_pattern = {pattern: _switches(pattern, titles, fleet_listing.hosts) for pattern in patterns}
    host_patterns = [pattern for pattern in patterns if not switches_by_pattern[pattern]]
    guids = set[str]().union(*switches_by_pattern.values())
    of_hosts = replace(fleet_listing, hosts=set(), findings=[], acknowledged=[])
    if host_patterns:
        of_hosts = ledger.read_stored(connection, host_patterns, fleet)
    return replace(
        of_hosts,
        hosts=of_hosts.hosts | {titles[guid] for guid in guids},
        findings=[*of_hosts.findings, *(row for row in fleet_listing.fabric if row.owner in guids)],
        acknowledged=[
            *of_hosts.acknowledged,
            *(row for row in fleet_listing.acknowledged_fabric if row.owner in guids),
        ],
    )


def _switches(pattern: str, titles: Mapping[str, str], hosts: set[str]) -> set[str]:
    """Return the GUIDs of the switches that a name, a GUID or a node set stands for.

    A pattern that is the name of a host stands for no switch.
    """
    if pattern in hosts:
        return set()
    names = {pattern.lower()}
    with contextlib.suppress(InputError):  # A switch's name may be no node set.
        names.update(name.lower() for name in hostsets.expand(pattern))
    return {guid for guid, title in titles.items() if not names.isdisjoint([guid, title.lower()])}


def _checked(terms: Terms) -> Terms:
    """Validate the options of `inv ack`. Return them with lists split at commas and the reason cleaned."""
    reason = one_line(terms.reason).strip()
    if not reason or len(reason) > MAX_REASON:
        raise InputError(f"--reason must have 1 to {MAX_REASON:,} characters")
    if terms.is_intended and terms.until:
        raise InputError("--intended closes a finding permanently, so it cannot be used with --until")
    names = [rule.name for rule in rules.ALL]
    rule_names = [name.strip().lower() for argument in terms.rules for name in argument.split(",")]
    for name in rule_names:
        if name not in names:
            raise InputError(unknown("rule", name, names, "`inv audit` names each finding's rule"))
    components = [name.strip() for argument in terms.components for name in argument.split(",")]
    if "" in components:
        raise InputError("--component is empty; give a PCI address or a slot, as `inv audit` shows it")
    return terms._replace(reason=reason, rules=rule_names, components=components)


def _choose(listing: Listing, terms: Terms) -> list[Part]:
    """Return the findings, one for each device, that `inv ack` with these options acknowledges.

    Findings that are already acknowledged are chosen only if no other matches, or with `--intended`. Raise an
    error if nothing matches, or if `--intended` is not allowed for a finding.
    """
    chosen = _matching(listing.findings, terms)
    if terms.is_intended or not chosen:
        chosen += _matching(listing.acknowledged, terms)
    if not chosen:
        raise InputError(_nothing_matches(listing, terms))
    errors = sorted({part.entry.key.rule for part in chosen if not part.finding.rule.may_be_intended})
    if terms.is_intended and errors:
        raise InputError(
            f"the finding {phrases.some(errors)} cannot be marked as intended, because it is an error and"
            " not a change. Acknowledge it without --intended,"
            " or choose another finding with --rule or --component"
        )
    return chosen


def _matching(findings: Sequence[ListedFinding], terms: Terms) -> list[Part]:
    """Return the findings, one for each device, that match `--rule` and `--component` of `inv ack`."""
    matching = []
    for row in findings:
        for part in row.parts:
            key = part.entry.key
            has_rule = not terms.rules or row.rule.name in terms.rules or key.rule in terms.rules
            if has_rule and (not terms.components or is_among(key.component or None, terms.components)):
                matching.append(part)
    return matching


def _nothing_matches(listing: Listing, terms: Terms) -> str:
    """Return the error message for an `inv ack` that matches no finding. It names the open findings."""
    hosts = hostsets.fold(listing.hosts)
    open_rows = [*listing.findings, *listing.acknowledged]
    if not open_rows and listing.outages:
        return (
            f"{hosts}: there is no open finding to acknowledge;"
            " to silence an outage, add the host under `waive:` in the inventory"
        )
    if not open_rows:
        return f"{hosts}: there is no open finding to acknowledge"
    present = dict.fromkeys(" on ".join([row.rule.name, *row.components[:1]]) for row in open_rows)
    wanted = [" or ".join(terms.rules)] if terms.rules else []
    if terms.components:
        wanted.append(f"on {' or '.join(terms.components)}")
    return (
        f"{hosts}: no open finding is {' '.join(wanted)};"
        f" the open findings are: {phrases.some(list(present))}"
    )


def _acknowledgements(
    connection: Connection, listing: Listing, chosen: Sequence[Part], terms: Terms
) -> list[Acknowledgement]:
    """Create an acknowledgement for each chosen finding.

    Each records how bad the fault is now, so that the finding is reported again if it gets worse.
    """
    findings_by_host = folding.by_host(listing.judgement.findings)
    newest = observations.latest(connection)
    stamped_at = datetime.now(UTC)
    acknowledgements = []
    for finding, entry in chosen:
        scope = Scope.of(parts.narrowed(finding, entry.key), findings_by_host[finding.host])
        at = max(entry.opened_at, newest[finding.host].at) if finding.host in newest else entry.opened_at
        acknowledgements.append(
            Acknowledgement(
                entry.id, stamped_at, at, terms.until, terms.reason, terms.is_intended, scope.to_json()
            )
        )
    return acknowledgements


def _replaced(listing: Listing, chosen: Sequence[Part], terms: Terms) -> list[Acknowledgement]:
    """Return the earlier acknowledgements that a new `inv ack` of the `chosen` findings replaces.

    With `--intended`, that includes those of ended findings with the same rule, field and device, since a
    device has only one intended state.
    """
    finding_ids = {part.entry.id for part in chosen}
    if terms.is_intended:
        keys = {part.entry.key for part in chosen}
        finding_ids.update(entry.id for entry in listing.ledger.entries.values() if entry.key in keys)
    return [old for old in listing.ledger.acknowledgements if old.finding_id in finding_ids]


def _closed_as_intended(part: Part, acknowledgement: Acknowledgement) -> Entry:
    return part.entry._replace(cleared_at=acknowledgement.at, ended_by=Ending.INTENDED, awaits_mail=True)


def in_force(connection: Connection, now: datetime) -> list[ListedFinding]:
    """Return the findings that are acknowledged or marked as intended at the time `now`.

    Findings of retired hosts, and those that have got worse since, are left out.
    """
    retired = observations.retired(connection)
    covered = [
        (entry, acknowledgement)
        for entry, acknowledgement in _unexpired(connection, now)
        if entry.key.host not in retired and not _has_got_worse(entry, acknowledgement)
    ]
    return _rows(covered)


def _has_got_worse(entry: Entry, acknowledgement: Acknowledgement) -> bool:
    return parts.is_worse(lifetimes.finding_of(entry), Scope.from_json(acknowledgement.details).extent)


def _unexpired(connection: Connection, now: datetime) -> Iterator[tuple[Entry, Acknowledgement]]:
    """Yield (entry, acknowledgement) for each acknowledgement that has not ended or expired."""
    entries = {entry.id: entry for entry in stored.open_entries(connection)}
    intended = {entry.id: entry for entry in stored.intended_entries(connection)}
    for acknowledgement in stored.acknowledgements(connection):
        entry = (intended if acknowledgement.is_intended else entries).get(acknowledgement.finding_id)
        if entry and (acknowledgement.until is None or acknowledgement.until >= now):
            yield entry, acknowledgement


def _rows(covered: Iterable[tuple[Entry, Acknowledgement]]) -> list[ListedFinding]:
    """Turn acknowledged findings into rows for display.

    Findings on several devices share a row only if the same `inv ack` command acknowledged them.
    """
    by_command: dict[tuple[datetime, str], list[Entry]] = defaultdict(list)
    examples = {}
    for entry, acknowledgement in covered:
        command = acknowledgement.stamped_at, entry.key.host
        by_command[command].append(entry)
        examples[command] = acknowledgement
    return [row for command, group in by_command.items() for row in rows.of_entries(group, examples[command])]


def remove(connection: Connection, finding_id: str) -> ListedFinding:
    """Remove the acknowledgement of the finding with this id, and return the finding.

    A finding that was closed as intended becomes open again.
    """
    finding_id = finding_id.strip().lower()
    for row in _rows(_unexpired(connection, datetime.now(UTC))):
        entries = {part.entry.id: part.entry for part in row.parts}
        if finding_id not in entries:
            continue
        to_end = [old for old in stored.acknowledgements(connection) if old.finding_id in entries]
        stored.save_acknowledgements(connection, [old._replace(has_ended=True) for old in to_end])
        _reopen(connection, entries.values())
        stored.note_change(connection)
        return row
    raise InputError(f'no acknowledgement has the id "{finding_id}"; `inv ack` lists them')


def _reopen(connection: Connection, entries: Iterable[Entry]) -> None:
    """Mark closed findings as open again, unless the same fault already has a newer open finding."""
    open_keys = {entry.key for entry in stored.open_entries(connection)}
    closed = [entry for entry in entries if entry.key not in open_keys]
    reopened = [entry._replace(cleared_at=None, ended_by=None, awaits_mail=False) for entry in closed]
    stored.save_entries(connection, reopened)
