"""The lines ("entries") of the mail for changes, rollouts, and upgrades that spread ("waves")."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain

from collector.schema import SUBJECTS_BY_NAME, Device, Kind, fields
from db.queries.changes import HostChange
from reports import phrases
from reports import rollouts as progress
from reports.audit import routine, symptoms
from reports.audit.progress import Progress, State
from reports.changes import fold
from reports.changes.cabling import OtherChange
from reports.news import News
from reports.news.entries.grouping import grouped
from reports.news.entries.remarks import Remarks, in_words
from reports.news.returns import Return
from reports.news.routine_changes import RoutineNews
from reports.news.screen import Entry
from reports.selection import when


def changes(host_changes: Sequence[HostChange], remarks: Remarks, news: News) -> Iterator[Entry]:
    """Yield the mail's lines for changes. All changes on the same set of hosts share one line.

    Such changes probably have one cause. A line also names the findings that its changes began or ended,
    which it takes out of `remarks`, and any parts that were seen before.
    """
    returns_by_host = defaultdict(list)
    for part in news.returned:
        returns_by_host[part.host].append(part)
    for groups in grouped(grouped(host_changes, _phrase_key), _hosts_of):
        hosts = _hosts_of(groups[0])
        all_changes = list(chain(*groups))
        texts = [phrases.some(list(map(describe, groups)), "; ")]
        topics = [phrases.some([f"{group[0].change.field} {group[0].change.kind}" for group in groups])]

        closer_look = None
        if len(hosts) == 1 and (parts := returns_by_host.pop(all_changes[0].host, None)):
            text, closer_look = _returned(parts)
            texts.append(text)
            topics.append("parts that inv has seen before were put in")
        texts += _begun_waves(all_changes, news)
        shared_remarks = remarks.take(hosts, all_changes)
        texts += in_words(shared_remarks)
        topics += dict.fromkeys(remark.brief for remark in shared_remarks)

        # `inv drift` does not take the name of a switch.
        command = "drift" if isinstance(all_changes[0], OtherChange) else "drift HOSTS"
        command += f" --since {first_day(all_changes)}"
        yield Entry(set(hosts), "; ".join(texts), "; ".join(topics), command, closer_look)


def _hosts_of(host_changes: Iterable[HostChange]) -> frozenset[str]:
    return frozenset(host_change.host for host_change in host_changes)


def _phrase_key(host_change: HostChange) -> tuple[object, ...]:
    """Return a key that is equal for changes that can be described together, in one phrase.

    Changes of a device or of an id, such as a serial number, are never joined across hosts.
    """
    change, field = host_change.change, fields.lookup(host_change.change.field)
    subject = SUBJECTS_BY_NAME.get(change.field)
    is_device = subject is not None and issubclass(subject, Device)
    if is_device or (field and field.fact.kind is Kind.IDENTITY):
        return change.field, change.kind, host_change.host
    return change.field, change.kind, change.new if field else None


def describe(host_changes: Sequence[HostChange]) -> str:
    """Describe changes of one field and kind in one phrase."""
    folds, change = fold(host_changes), host_changes[0].change
    if len(folds) == 1:
        return f"{change.field} {phrases.change(folds[0])}"
    if change.kind != "changed":
        return f"{phrases.counted(len(host_changes), phrases.noun(change.field))} {change.kind}"
    if len({one_fold.new for one_fold in folds}) == 1:
        return f"{change.field} -> {phrases.value(change.field, change.new, 'none')}"
    return f"{change.field} changed"


def _returned(parts: Sequence[Return]) -> tuple[str, str]:
    """Describe the parts that were put into a host and that inv has seen before.

    Return the text, and an `inv` command that shows more. Both are about the part with the most incidents and
    notes.
    """
    first = max(parts, key=lambda part: (len(part.events), len(part.notes)))
    text = first.describe()
    if len(parts) > 1:
        text += f"; in total, {len(parts)} parts that inv has seen before were put in"
    return text, f"history --serial {shlex.quote(first.arrival.id)}"


def _begun_waves(host_changes: Sequence[HostChange], news: News) -> list[str]:
    """Return a sentence if these changes start an upgrade that similar hosts are likely to follow.

    The result is a list with that one sentence, or an empty list.
    """
    waves_of_changes = set(map(news.listing.judgement.routine.wave_of, host_changes))
    waves = [wave for wave in news.routine.begun_waves if wave in waves_of_changes]
    behind = {host for wave in waves for host in wave.behind}
    if not behind:
        return []
    return [f"a wave of upgrades has begun, and has not yet reached {phrases.counted(len(behind), 'peer')}"]


def while_away(changes_by_host: Mapping[str, Sequence[HostChange]]) -> Iterator[Entry]:
    """Yield an entry for each host whose waiver has ended, with what changed during it."""
    for host, host_changes in sorted(changes_by_host.items()):
        description = phrases.some(list(map(describe, grouped(host_changes, _phrase_key))), "; ")
        command = f"drift HOSTS --since {first_day(host_changes)}"
        yield Entry(
            {host},
            f"its waiver has ended; changes during the waiver: {description}",
            "changed while waived",
            command,
        )


def taken_by_rollouts(news: News) -> Iterator[HostChange]:
    """Yield the changes that are reported in the entry of a declared rollout."""
    for rollout in news.rollouts:
        yield from _taken_by(rollout, news)


def _taken_by(rollout: Progress, news: News) -> Iterator[HostChange]:
    """Yield the changes to report in the mail's line for a rollout, and not on lines of their own.

    These are the changes of the rollout's fields, and their side effects, on the hosts that have just been
    upgraded. Nothing is yielded for a rollout that is not declared in the inventory.
    """
    if not rollout.is_declared:
        return
    moved = progress.moved(rollout, news.changes, news.listing.now)
    for host_change in news.changes:
        if host_change.host not in moved:
            continue
        if any(symptoms.comes_with(host_change.change.field, (), target) for target in rollout.plan.targets):
            yield host_change


def rollouts(news: News, remarks: Remarks) -> Iterator[Entry]:
    """Yield a line on the progress of each rollout.

    It names the hosts that have just been upgraded or, if there are none, the hosts that are not done.
    """
    for rollout in news.rollouts:
        name = rollout.plan.name
        hosts, verb = progress.moved(rollout, news.changes, news.listing.now), "went ahead"
        if not hosts:
            hosts, verb = rollout.hosts.keys() - rollout.with_state(State.DONE), "not done"
        text = f"{verb} in rollout {name}: {progress.headline(rollout, news.listing)}"
        text = "; ".join([text, *in_words(remarks.take(hosts, list(_taken_by(rollout, news))))])
        topic = f"rollout {name}" if rollout.is_declared else "in rollouts that nobody declared"
        yield Entry(hosts, text, topic, "rollout", f"rollout {shlex.quote(name)}")


def ended_waves(routine_news: RoutineNews) -> Iterator[Entry]:
    """Yield a line for each routine upgrade, such as to a new kernel, that has stopped spreading.

    The line says either that all similar hosts have the upgrade, or which hosts were left behind.
    """
    for waves in grouped(routine_news.ended_waves, lambda wave: (wave.done, wave.behind)):
        first = waves[0]
        description = phrases.some([f"{wave.field} {wave.value}" for wave in waves])
        command = f"drift --field {shlex.quote(first.field)} --since {day(first.started_at)}"
        if first.behind:
            days = routine.STANDSTILL.days
            text = (
                f"left behind by the wave of upgrades to {description}; no host has followed for {days} days"
            )
            yield Entry(set(first.behind), text, "left behind when their peers were upgraded", command)
        else:
            text = f"the wave of upgrades to {description} has ended"
            yield Entry(set(first.done), text, "waves of upgrades have ended", command)


def now_switched(routine_news: RoutineNews) -> Iterator[Entry]:
    """Yield an entry for the settings that have changed so often that the mail will leave them out."""
    fields_by_host: dict[str, list[str]] = {}
    for host, name in routine_news.now_switched:
        fields_by_host.setdefault(host, []).append(name)
    for hosts in grouped(fields_by_host, lambda host: tuple(fields_by_host[host])):
        names = phrases.some(fields_by_host[hosts[0]])
        text = (
            f"{names} changed {routine.SWITCHES} times in {routine.SWITCH_SPAN.days} days, probably"
            " because jobs switch it; such changes are no longer mailed"
        )
        topic = "settings that jobs switch are no longer mailed"
        yield Entry(set(hosts), text, topic, "drift HOSTS --since 30d")


def first_day(host_changes: Iterable[HostChange]) -> str:
    """Return the day on which the earliest of these changes was seen."""
    return day(min(host_change.first_seen for host_change in host_changes if host_change.first_seen))


def day(at: datetime) -> str:
    return when.local_day(at)
