"""A shortcut: after a scan of a few hosts, audit only those, if no other host's findings can change.

Such a run has brought only new error counts and new lines of the kernel's log. Peers are not compared in
those. Each check here tests one way in which a run could still affect other findings.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain

from collector.inventory.model import Fleet
from collector.schema import fields
from collector.sources import TRACKS
from db.queries import Connection, observations
from db.queries.observations import StoredObservation
from reports.audit import Judgement, fleet_state, rules, unchecked, with_host_status
from reports.audit.findings import Finding, Unchecked
from reports.audit.fleet_state import FleetState
from reports.audit.host.records import MAX_AGE
from reports.audit.host_loading import FEW_HOSTS
from reports.ledger.stored_judgement import StoredJudgement


def is_small(host_count: int, fleet_size: int) -> bool:
    """Return whether a run has observed one host, or at most a tenth of them."""
    return host_count <= min(max(1, fleet_size // 10), FEW_HOSTS)


def revise(
    connection: Connection, fleet: Fleet, stored: StoredJudgement, hosts: Collection[str], after_id: int
) -> tuple[FleetState, Judgement] | None:
    """Audit only the hosts that were just scanned, and return their loaded facts and their audit result.

    This works only if nothing is new but error counts and kernel log lines. Otherwise return None, and the
    caller must audit the whole fleet. `stored` is the last audit, which includes the observations up to
    `after_id`.
    """
    if not stored.hosts.issuperset(hosts) or _has_rules_on_readings(fleet):
        return None
    previous = observations.latest(
        connection, hosts=list(hosts), up_to_id=after_id, successful=True, track=None
    )
    if len(previous) != len(hosts) or not _repeats_captures(connection, previous, after_id):
        return None

    state = fleet_state.load(connection, None, fleet, only=hosts)
    judgement = stored.of_hosts(hosts)
    if _has_time_changed_verdicts(state, judgement, stored, previous):
        return None
    faults = rules.check(state.hosts.values())
    if _has_other_unchecked_rules(state, faults, judgement):
        return None
    findings = _with_new_errors(judgement.findings, list(chain(*faults.values())), fleet)
    if findings is None:
        return None
    findings = [with_host_status(finding, state) for finding in findings]
    return state, replace(judgement, findings=findings, fabric=[], newest=state.newest)


def _has_time_changed_verdicts(
    state: FleetState,
    judgement: Judgement,
    stored: StoredJudgement,
    previous: Mapping[str, StoredObservation],
) -> bool:
    """Return whether findings can have changed only because time has passed since the stored audit.

    For example, an outage or a period of routine upgrades has ended, a host has now been unread for too long,
    or a value has become too old to check. `previous` has the previous observation of each host that was just
    scanned.
    """
    if any(status.host in previous for status in judgement.failures):
        return True
    if state.silences.keys() != stored.silent_hosts():
        return True
    if state.newest is None or state.newest >= judgement.routine.holds_until:
        return True
    return any(_has_aged(state, host, last.at) for host, last in previous.items())


def _has_other_unchecked_rules(
    state: FleetState, faults: Mapping[str, Sequence[Finding]], judgement: Judgement
) -> bool:
    """Return whether the set of rules that cannot be checked has changed since the stored audit.

    That happens, for example, when an error counter reaches its maximum.
    """
    unchecked_rules: set[Unchecked] = set()
    for name, host in state.hosts.items():
        unchecked_rules.update(unchecked.of_host(host, faults.get(name, ())))
    return unchecked_rules != {row for row in judgement.unchecked if row.field}


def _with_new_errors(
    findings: Sequence[Finding], faults: Sequence[Finding], fleet: Fleet
) -> list[Finding] | None:
    """Return `findings`, with those about error counters and logged errors replaced from the new `faults`.

    Return None if the inventory has an expectation or a rollout on the field of such an error. Only a full
    audit can then decide whether the finding is allowed.
    """
    error_rules = {finding.rule for finding in (*findings, *faults) if _is_about_errors(finding)}
    errors = [fault for fault in faults if fault.rule in error_rules]
    if not _named_fields(fleet).isdisjoint(fault.field for fault in errors):
        return None
    return [*(finding for finding in findings if finding.rule not in error_rules), *errors]


def _named_fields(fleet: Fleet) -> set[str]:
    """Return the fields that the inventory expects or rolls out."""
    names = {expectation.field for expectation in fleet.expectations}
    return names | {name for plan in fleet.plans for name in plan.targets}


def _has_rules_on_readings(fleet: Fleet) -> bool:
    """Return whether the inventory names a value that can change while the capture stays the same."""
    return any(fact.counter or fact.volatile for _, _, fact in map(fields.find, _named_fields(fleet)))


def _repeats_captures(connection: Connection, previous: dict[str, StoredObservation], after_id: int) -> bool:
    """Return whether the scans after `after_id` found each host just as its `previous` scan did.

    An imported kernel log counts as no change. A failed scan, or new data from a BMC or scheduler, counts as
    a change.
    """
    last_by_id = {last.host_id: last for last in previous.values()}
    for host_id, new in observations.stored_after(connection, last_by_id, after_id, None).items():
        for observation in new:
            is_repeat = observation.capture_id in (None, last_by_id[host_id].capture_id)
            if observation.failure or observation.track or not is_repeat:
                return False
    return True


def _has_aged(state: FleetState, host: str, last_seen: datetime) -> bool:
    """Return whether some data of a host has become too old to audit since its previous scan, `last_seen`.

    The data is a value that recent scans could not read, or the last report of the host's BMC or scheduler.
    """
    read_times = list(state.known[host].stale.values())
    for track in TRACKS:
        read_times += [
            last.at for last in observations.latest(state.connection, host=host, track=track).values()
        ]
    now_seen = state.tried[host].at
    return any(last_seen - at <= MAX_AGE < now_seen - at for at in read_times)


def _is_about_errors(finding: Finding) -> bool:
    """Return whether a finding rests on the kernel's log, or on a counter."""
    field = fields.lookup(finding.field)
    return finding.field == rules.INCIDENT or (field is not None and field.fact.counter)
