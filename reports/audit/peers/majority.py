"""Count peers' values, and distinguish a few outliers from a rollout."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from reports.audit.faults import Fault
from reports.audit.findings import Finding, Rule
from reports.audit.host import HostView
from reports.audit.peers.groups import MIN_PEERS, PeerGroup, max_outliers

V = TypeVar("V", bound=Hashable)


@dataclass(frozen=True)
class Majority(Generic[V]):
    """The result of a vote among peers: the usual value, and the odd values that only outliers have."""

    usual: V
    #: The number of hosts that have the usual value and no odd one, and the number that have any value.
    agreeing: int
    peers: int
    odd: list[V]
    #: The hosts of each value that is too common to be odd, if there are several such values.
    split: dict[V, set[str]]
    #: The values that are better than the usual one.
    better: Sequence[V] = ()

    def finding(self, host: str, rule: Rule, fault: Fault) -> Finding:
        return Finding(**vars(fault), host=host, rule=rule, agreeing=self.agreeing, peers=self.peers)


def judge_by_merit(hosts: Mapping[V, set[str]], merit: Callable[[V], float]) -> Majority[V]:
    """Find the usual value of a field in which some values are better, such as a link's speed.

    The usual value is the best one that at least half of the hosts reach. Worse values are outliers ("odd").
    `hosts` has the names of the hosts with each value, and `merit` gives a higher number for a better value.
    """
    peers = len(_hosts_with(hosts, hosts))
    best_first = sorted(hosts, key=lambda value: (-merit(value), -len(hosts[value]), str(value)))
    reached: set[str] = set()
    for usual in best_first:
        reached |= hosts[usual]
        if 2 * len(reached) >= peers:
            break
    odd = [value for value in hosts if merit(value) < merit(usual) and peers >= MIN_PEERS]
    better = [value for value in hosts if merit(value) > merit(usual)]
    agreeing = len(hosts[usual] - _hosts_with(odd, hosts))
    return Majority(usual, agreeing, peers, odd, _split(hosts, usual, odd), better)


def judge(hosts: Mapping[V, set[str]], population: int = 0) -> Majority[V]:
    """Hold a vote on a field. `hosts` has the names of the hosts with each value.

    The commonest value is the usual one. The rarest values are odd, as long as their hosts together are a
    minority.

    `population` is the number of peers, if more of them are compared than have a value here.
    """
    peers = len(_hosts_with(hosts, hosts))
    usual = max(sorted(hosts, key=str), key=lambda value: len(hosts[value]))
    if len(hosts[usual]) <= peers / 4:
        # A field with no common value, such as one that names a rack, has no outlier and no rollout.
        return Majority(usual, len(hosts[usual]), peers, [], {})
    values_by_size = defaultdict(list)
    for value, names in hosts.items():
        values_by_size[len(names)].append(value)
    largest_minority = max(max_outliers(peers), max_outliers(population))
    odd: list[V] = []
    for size in sorted(values_by_size)[:-1]:
        candidates = [*odd, *values_by_size[size]]
        if len(_hosts_with(candidates, hosts)) > largest_minority:
            break
        odd = candidates
    agreeing = len(hosts[usual] - _hosts_with(odd, hosts))
    return Majority(usual, agreeing, peers, odd, _split(hosts, usual, odd))


def _hosts_with(values: Iterable[V], hosts: Mapping[V, set[str]]) -> set[str]:
    """Return the hosts that have any of these values. `hosts` has the host names by value."""
    names: set[str] = set()
    for value in values:
        names |= hosts[value]
    return names


def _split(hosts: Mapping[V, set[str]], usual: V, odd: Sequence[V]) -> dict[V, set[str]]:
    """Return the hosts by value if they are divided between several common values, or else an empty dict.

    The values in `odd` are outliers, and are left out. A host that has both the usual value and another one,
    on different devices, counts only for the other value.
    """
    sides = {value: names for value, names in hosts.items() if value != usual and value not in odd}
    only_usual = hosts[usual] - _hosts_with(sides, hosts)
    return {usual: only_usual, **sides} if sides and only_usual else {}


class HardwareVote(Generic[V]):
    """A vote on hardware, which can be repeated without the hosts that arrived long after a given host.

    A host is an outlier only if it is still one in that repeated vote.
    """

    def __init__(
        self,
        group: PeerGroup,
        hosts: Mapping[V, set[str]],
        decide: Callable[[Mapping[V, set[str]]], Majority[V]],
    ) -> None:
        """Hold the vote among all of the group's hosts.

        `hosts` has the names of the hosts with each value, and `decide` finds the usual value and the
        outliers.
        """
        self._group, self._hosts, self._decide = group, hosts, decide
        #: By the number of newcomers that were left out, the result of the vote.
        self._results = {0: decide(hosts)}

    @property
    def majority(self) -> Majority[V]:
        return self._results[0]

    def majority_for(self, host: HostView) -> Majority[V]:
        """Return the result of the vote without the hosts that joined the fleet long after `host`.

        A later purchase with other hardware then cannot make an older host look faulty.
        """
        newcomers = self._group.newcomers(host)
        if len(newcomers) not in self._results:
            remaining = {value: names.difference(newcomers) for value, names in self._hosts.items()}
            voters = {value: names for value, names in remaining.items() if names}
            self._results[len(newcomers)] = self._decide(voters)
        return self._results[len(newcomers)]


def commonest(values: Iterable[V]) -> V:
    counts = Counter(values)
    return max(sorted(counts, key=str), key=counts.__getitem__)
