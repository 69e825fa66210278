"""Count peers' values, and distinguish a few outliers from a rollout."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from reports.audit.findings import Fault, Finding, Rule
from reports.audit.peers import MIN_PEERS, max_outliers

V = TypeVar("V", bound=Hashable)


@dataclass(frozen=True)
class Majority(Generic[V]):
    usual: V
    agreeing: int
    peers: int
    odd: list[V]
    #: The values that are too common to be outliers, if there are several.
    split: list[V]
    #: The values that are better than the usual one.
    better: Sequence[V] = ()

    def finding(self, host: str, rule: Rule, fault: Fault) -> Finding:
        return Finding(**vars(fault), host=host, rule=rule, agreeing=self.agreeing, peers=self.peers)


def judge_by_merit(hosts: Mapping[V, set[str]], merit: Callable[[V], float]) -> Majority[V]:
    """The usual value is the best that at least half of the peers reach. Only worse ones are odd."""
    peers = len(set[str]().union(*hosts.values()))
    reached: set[str] = set()
    for usual in sorted(sorted(hosts, key=str), key=lambda value: (-merit(value), -len(hosts[value]))):
        reached |= hosts[usual]
        if 2 * len(reached) >= peers:
            break
    odd = [value for value in hosts if merit(value) < merit(usual) and peers >= MIN_PEERS]
    rest = [value for value in hosts if value not in odd]
    better = [value for value in hosts if merit(value) > merit(usual)]
    return Majority(usual, len(hosts[usual]), peers, odd, rest if rest[1:] else [], better)


def judge(hosts: Mapping[V, set[str]]) -> Majority[V]:
    """Take the rarest values as outliers, for as long as their hosts together are a minority."""
    peers = len(set[str]().union(*hosts.values()))
    usual = max(sorted(hosts, key=str), key=lambda value: len(hosts[value]))
    by_size = defaultdict(list)
    for value in hosts:
        by_size[len(hosts[value])].append(value)
    odd: list[V] = []
    # A field with no common value, such as one that names a rack, has no outlier and no rollout.
    has_common = len(hosts[usual]) > peers / 4
    for size in sorted(by_size)[:-1] if has_common else ():
        more = [*odd, *by_size[size]]
        if len(set[str]().union(*(hosts[value] for value in more))) > max_outliers(peers):
            break
        odd = more
    rest = [value for value in hosts if value not in odd]
    is_split = has_common and len(rest) > 1 and len(hosts[usual]) < peers
    return Majority(usual, len(hosts[usual]), peers, odd, rest if is_split else [])


def commonest(values: Sequence[V]) -> V:
    counts = Counter(values)
    return max(sorted(counts, key=str), key=counts.__getitem__)
