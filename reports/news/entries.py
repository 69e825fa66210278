"""News in words: one entry for each cause, worst first."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from collector.events.meaning import ACTIONS, SEVERITIES
from collector.schema import SUBJECTS_BY_NAME, Device, Kind, fields
from collector.schema.causes import field_of
from db.queries.bookmarks import Told
from db.queries.changes import HostChange
from reports import changes, events, notes, phrases, rollouts
from reports.audit import plans, rules, summary
from reports.audit.findings import Finding
from reports.audit.progress import State
from reports.audit.rules.incidents import ACTION_OF, accounts_for
from reports.events import Event
from reports.news import News, screen
from reports.news.returns import Return
from reports.news.screen import Entry
from reports.news.told import about
from reports.selection import attempts, when

T = TypeVar("T")
MAX_NOTE = 80
#: How the remarks on a change begin, and what a joined entry says for them.
_OUTLIER, _CLEARED = "now an outlier in", "cleared:"
_IN_BRIEF = {_OUTLIER: "now outliers", _CLEARED: "findings have cleared"}
_RULES = {rule.name: rule for rule in rules.ALL}


def of_news(news: News) -> list[Entry]:
    untold = _Untold(news)
    # Findings come first in the work too, since they take in the incidents and changes that are theirs.
    findings = list(untold.findings(each for each in news.findings if each.rule is not rules.ADVISORY))
    apart = untold.remark_on_cleared()
    progress, cleared = list(untold.rollouts()), list(untold.cleared(apart))
    sections = {
        "failure": list(_failures(news)),
        "finding": findings,
        "incident": list(_incidents(untold.events())),
        "rollout": progress,
        "advisory": list(_advisories(news)),
        "recovery": [
            *cleared,
            *_of_hosts(news.back, "back again"),
            *_of_hosts(news.bmcs_back, "its BMC is back"),
        ],
        "new host": list(_new_hosts(news)),
        "change": list(untold.changes()),
    }
    return [_with_note(entry, news) for entry in screen.fit(sections)]


def _grouped(pairs: Iterable[tuple[object, T]]) -> list[list[T]]:
    groups = defaultdict(list)
    for key, item in pairs:
        groups[key].append(item)
    return list(groups.values())


def _of_hosts(hosts: Sequence[str], text: str) -> list[Entry]:
    return [Entry(set(hosts), text, text, "hosts HOSTS")] if hosts else []


def _new_hosts(news: News) -> Iterator[Entry]:
    topic = "new, with old hosts' serials: `inv hosts --rename OLD NEW` joins two histories"
    for each in news.renamed:
        yield Entry({each.new}, f"new, with the serials of {each.old}", topic, "hosts HOSTS", each.command)
    renamed = {each.new for each in news.renamed}
    yield from _of_hosts([host for host in news.new_hosts if host not in renamed], "new in the fleet")


def _failures(news: News) -> Iterator[Entry]:
    for hosts in _grouped((last.detail, host) for host, last in news.failing.items()):
        last = news.failing[hosts[0]]
        yield Entry(set(hosts), str(last.detail), f"could not be read: {last.failure}", "hosts HOSTS")
    for hosts in _grouped((last.detail, host) for host, last in news.bmcs_failing.items()):
        last = news.bmcs_failing[hosts[0]]
        text, topic = attempts.bmc_problem(last.detail), f"its BMC could not be read: {last.failure}"
        yield Entry(set(hosts), text, topic, "hosts HOSTS")


def _incidents(found: Sequence[Event]) -> Iterator[Entry]:
    def order(same: list[Event]) -> tuple[int, ...]:
        return -SEVERITIES.index(same[0].incident.severity), -ACTIONS.index(same[0].action)

    for same in sorted(_grouped(((e.title, e.incident.severity, e.action), e) for e in found), key=order):
        first, topic = same[0], f"{same[0].incident.severity} incident"
        if len(same) == 1:
            place = [
                first.component,
                first.serial and f"serial {first.serial}",
                when.local(first.incident.at),
            ]
            text = f"{topic}: {events.describe(first)} ({', '.join(filter(None, place))})"
        else:
            text = f"{len(same)} {topic}s: {events.headline(first)}"
        over = "" if any(each.is_of_last_boot for each in same) else "; rebooted since"
        command = f"events HOSTS --since {events.day(first)}"
        yield Entry({each.host for each in same}, text + over, f"{topic}: {first.title}", command)


def _advisories(news: News) -> Iterator[Entry]:
    for same in _grouped((each.detail, each) for each in news.findings if each.rule is rules.ADVISORY):
        text, topic = f"advisory: {same[0].detail}", "advisories: known CVEs, or unsupported releases"
        yield Entry({each.host for each in same}, text, topic, "advisories HOSTS")


def _with_note(entry: Entry, news: News) -> Entry:
    own = news.notes.get(next(iter(entry.hosts)), []) if len(entry.hosts) == 1 else []
    if not own or (text := notes.describe(own[-1])) in entry.text:
        return entry
    return entry._replace(note=f" [{text[:MAX_NOTE]}{'...' * (len(text) > MAX_NOTE)}]")


class _Untold:
    """Each host's incidents and changes, until an entry tells of them."""

    def __init__(self, news: News) -> None:
        self._news = news
        self._events: dict[str, list[Event]] = defaultdict(list)
        self._changes: dict[str, list[HostChange]] = defaultdict(list)
        for event in news.events:
            self._events[event.host].append(event)
        for item in news.changes:
            self._changes[item.host].append(item)
        #: A host that has changed may have left its peers or joined them. The change's entry says so.
        self._changed = {host: {item.change.field for item in own} for host, own in self._changes.items()}
        self._remarks: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._returns: dict[str, list[Return]] = defaultdict(list)
        for each in news.returned:
            self._returns[each.host].append(each)

    def _take_changes(self, told: Finding | Told, places: Sequence[str | None]) -> list[HostChange]:
        """A part that comes stays a change of its own, since it has a past to tell."""
        rule = told.rule if isinstance(told, Finding) else _RULES.get(told.rule or "")
        host, field, names = told.host, fields.lookup(told.field or ""), {told.field}
        if field and rule:
            # What is missing from a count, and how a dead device died, are the same news.
            names |= {field.fact.counts, *(field.fact.follows if rule.fatal else ())}

        def is_told(item: HostChange) -> bool:
            change = item.change
            is_same = change.field in names or fields.matches(change.field, rule.explains if rule else ())
            is_there = change.component in places or not (change.component and any(places))
            return is_same and is_there and change.kind in ("changed", "removed")

        taken = list(filter(is_told, self._changes[host]))
        self._changes[host] = [item for item in self._changes[host] if not is_told(item)]
        return taken

    def _take_release(self, host: str, targets: Collection[str]) -> None:
        """Take a host's changes of these fields, and what comes with them."""
        self._changes[host] = [
            item
            for item in self._changes[host]
            if not any(plans.comes_with(item.change.field, (), target) for target in targets)
        ]

    def rollouts(self) -> Iterator[Entry]:
        state = self._news.audit.state
        for each in self._news.rollouts:
            moved, name = rollouts.moved(each, self._news.changes, state), each.plan.name
            for host in moved if each.is_declared else ():
                self._take_release(host, each.plan.targets)
            # A new outlier keeps a line of its own, which names its host.
            done = [host for host in moved if _OUTLIER not in dict(self._remarks.get(host, ()))]
            # The hosts are the night's progress, or else those that are left.
            hosts = moved or each.hosts.keys() - each.with_state(State.DONE)
            text = (
                f"{'went ahead' if moved else 'not done'} in rollout {name}: {rollouts.headline(each, state)}"
            )
            text = "; ".join([text, *self._take_remarks(done)])
            topic = f"rollout {name}" if each.is_declared else "in rollouts that nobody declared"
            yield Entry(hosts, text, topic, "rollout", f"rollout {shlex.quote(name)}")

    def findings(self, found: Iterable[Finding]) -> Iterator[Entry]:
        own = []
        causes: dict[object, list[str]] = defaultdict(list)
        for finding in found:
            host = finding.host
            if finding.rule is rules.OUTLIER and _causes(finding) & self._changed.get(host, set()):
                self._remarks[host].append((_OUTLIER, finding.field))
                continue
            own.append(finding)
            self._take_changes(finding, finding.components)
            if finding.rule in rules.rollouts.OFF_PLAN:
                self._take_release(host, [finding.field])
            causes[finding.rule, host] += [e.title for e in self._events[host] if accounts_for(finding, e)]
        for finding in own:
            self._events[finding.host] = [
                e for e in self._events[finding.host] if not accounts_for(finding, e)
            ]
        scheduled = {each.host: summary.scheduled(each) for each in own}
        for rule, lines in summary.by_rule(own).items():
            for hosts, field, text in lines:
                topic = f"{rule.severity}: {rule.name}"
                if rule in ACTION_OF:
                    text = f"{rule.severity}: {ACTION_OF[rule]}: {text}"
                    topic = text.partition("  (")[0]
                else:
                    logged = list(dict.fromkeys(title for host in hosts for title in causes[rule, host]))
                    text = f"{topic}: {field} {text}" if "." in field else f"{topic}: {text}"
                    text += f"; the log has {phrases.some(logged)}" if logged else ""
                topic += f" ({scheduled[hosts[0]]})" if scheduled[hosts[0]] else ""
                yield Entry(set(hosts), text, topic, "audit HOSTS")

    def events(self) -> list[Event]:
        """A warning is no news on a device that is known to have that trouble."""
        for finding in self._news.audit.findings:
            own = self._events[finding.host]
            own[:] = [e for e in own if e.incident.severity == SEVERITIES[-1] or not accounts_for(finding, e)]
        return sorted((e for own in self._events.values() for e in own), key=lambda e: e.incident.at)

    def remark_on_cleared(self) -> list[Told]:
        """A finding that a change has ended is told with it. Return the others."""
        told = []
        for each in self._news.cleared:
            has_new_part = any(
                item.change.kind in ("added", "replaced") and each.component == item.change.component
                for item in self._changes[each.host]
            )
            is_of_version = each.rule in (rules.OUTLIER.name, rules.ADVISORY.name)
            if has_new_part or (is_of_version and each.host in self._changed):
                self._remarks[each.host].append((_CLEARED, _finding(each)))
            else:
                told.append(each)
        return told

    def cleared(self, told: Sequence[Told]) -> Iterator[Entry]:
        for same in _grouped((_finding(each), each) for each in told):
            hosts, topic = {each.host for each in same}, f"cleared: {same[0].rule}"
            text = f"cleared: {_finding(same[0])}"
            if taken := [item for e in same for item in self._take_changes(e, [e.component])]:
                text = f"{topic}: {_change(_grouped((item.change.field, item) for item in taken)[0])}"
            elif len(hosts) == 1 and (places := [each.component for each in same if each.component]):
                text += f" ({phrases.some(places)})"
            yield Entry(hosts, text, topic, "status HOSTS")

    def _take_remarks(self, hosts: Iterable[str]) -> list[str]:
        remarks = dict.fromkeys(each for host in sorted(hosts) for each in self._remarks.pop(host, ()))
        by_start = _grouped((each[0], each) for each in remarks)
        return [f"{same[0][0]} {phrases.some([what for _, what in same])}" for same in by_start]

    def changes(self) -> Iterator[Entry]:
        """What changed on the same hosts is taken to have one cause, such as an upgrade or a repair."""
        untold = {id(item) for own in self._changes.values() for item in own}
        alike = _grouped((_what(item), item) for item in self._news.changes if id(item) in untold)
        for together in _grouped((frozenset(item.host for item in same), same) for same in alike):
            hosts = {item.host for item in together[0]}
            day = min(when.local(item.first_seen) for same in together for item in same if item.first_seen)[
                :10
            ]
            text, closer_look = phrases.some(list(map(_change, together)), "; "), None
            topic = phrases.some([f"{same[0].change.field} {same[0].change.kind}" for same in together])
            if len(hosts) == 1 and (returned := self._returns.pop(next(iter(hosts)), None)):
                # Of a baseboard's parts, the one with the most to tell speaks for all.
                first = max(returned, key=lambda each: (len(each.events), len(each.notes)))
                others = f"; {len(returned)} known parts are back in all" if returned[1:] else ""
                text += f"; {first.describe()}{others}"
                closer_look = f"history --serial {shlex.quote(first.arrival.id)}"
                topic += "; known parts are back"
            starts = {start for host in hosts for start, _ in self._remarks.get(host, ())}
            topic += "".join(f"; {words}" for start, words in _IN_BRIEF.items() if start in starts)
            text = "; ".join([text, *self._take_remarks(hosts)])
            yield Entry(hosts, text, topic, f"drift HOSTS --since {day}", closer_look)
        # These hosts' changes were all told with findings.
        for same in _grouped((tuple(own), host) for host, own in self._remarks.items()):
            text = "; ".join(self._take_remarks(same))
            yield Entry(set(same), text, text, "audit HOSTS")


def _causes(outlier: Finding) -> set[str]:
    """The fields and subjects whose change can make a host this outlier."""
    comes_with = field.fact.comes_with if (field := fields.lookup(outlier.field)) else ()
    return {outlier.field, outlier.field.partition(".")[0], *map(field_of, (*outlier.causes, *comes_with))}


def _finding(told: Told) -> str:
    if told.rule == rules.INCIDENT:
        return about(told)
    return f"{told.rule} in {told.field}" if "." in (told.field or "") else f"{told.rule}"


def _what(item: HostChange) -> tuple[object, ...]:
    """Equal for the changes that can be told in one phrase. Those that name a part are each host's own."""
    change, field = item.change, fields.lookup(item.change.field)
    subject = SUBJECTS_BY_NAME.get(change.field)
    names_part = (subject and issubclass(subject, Device)) or (field and field.fact.kind is Kind.IDENTITY)
    return change.field, change.kind, item.host if names_part else change.new if field else None


def _change(same: Sequence[HostChange]) -> str:
    folds, change = changes.fold(same), same[0].change
    if len(folds) == 1:
        return f"{change.field} {phrases.change(folds[0])}"
    if change.kind != "changed":
        return f"{phrases.counted(len(same), phrases.noun(change.field))} {change.kind}"
    is_one_value = len({fold.new for fold in folds}) == 1
    return f"{change.field} " + (
        f"-> {phrases.value(change.field, change.new, 'none')}" if is_one_value else "changed"
    )
