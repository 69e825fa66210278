"""Sort hosts into groups of peers: the similar hosts that the audit compares with each other."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property

from collector.errors import InputError, unknown
from collector.inventory.model import EVERY_GROUP, Fleet
from collector.schema import Bmc, Gpu, Host, Nic, bmc_of, fields
from reports.audit.host import HostView

#: Among fewer hosts than this, none can be an outlier.
MIN_PEERS = 3
#: A host that arrives this much later than another host is no evidence against the older host's hardware.
SETTLING_TIME = timedelta(days=7)
#: A host without GPUs is compared with this many GPU nodes, to see whether it was built as one.
MAX_EXAMPLES = 9


class PeerGroup:
    def __init__(self, name: str, hosts: list[HostView]) -> None:
        #: What its hosts have in common, such as "PowerEdge R640, AMD EPYC 9554, rack r1".
        self.name = name
        self.hosts = hosts

    def newcomers(self, host: HostView) -> Sequence[str]:
        """Return the names of the peers that arrived after a host had been known for `SETTLING_TIME`."""
        times, names = self._arrivals
        return names[count_contemporaries(host, times) :]

    @cached_property
    def _arrivals(self) -> tuple[list[datetime], list[str]]:
        arrivals = sorted((host.past.known_since, host.name) for host in self.hosts if host.past.known_since)
        return [at for at, _ in arrivals], [name for _, name in arrivals]


def count_contemporaries(host: HostView, arrival_times: Sequence[datetime]) -> int:
    """Return how many peers joined the fleet before a host, or within `SETTLING_TIME` after it.

    `arrival_times` has the time at which each peer was first seen, in order.
    """
    if host.past.known_since is None:
        return len(arrival_times)
    return bisect_left(arrival_times, host.past.known_since + SETTLING_TIME)


def max_outliers(peers: int) -> int:
    """Return the size of the largest minority: a quarter of the peers, or one of three."""
    return 1 if peers == 3 else peers // 4


def of_hosts(hosts: Iterable[HostView], fleet: Fleet, by: Sequence[str] = ()) -> list[PeerGroup]:
    """Group hosts by model, and then by the labels or groups in `by`, or else in the inventory's `peers`."""
    comparable = [host for host in hosts if host.system.probed or host.all(Bmc)]
    labels, inventory_groups, has_all_groups = _parse_by(by or fleet.peers, fleet)
    groups = []
    for hosts_of_model in _by_model(comparable):
        by_traits = defaultdict(list)
        for host in hosts_of_model:
            memberships = [group for group, names in inventory_groups.items() if host.name in names]
            if inventory_groups and not memberships and not has_all_groups:
                continue
            by_traits[(*_label_traits(host, labels, fleet), *memberships)].append(host)
        for traits, members in by_traits.items():
            groups.append(PeerGroup(", ".join([*_model_traits(members), *traits]), members))
    return groups


def _parse_by(by: Sequence[str], fleet: Fleet) -> tuple[list[str], dict[str, set[str]], bool]:
    """Parse the names given in `--by` or `peers:`, which say how to divide hosts into groups of peers.

    Return the names that are labels, the hosts of each named inventory group, and whether all inventory
    groups were asked for.
    """
    known_labels = {label for host_labels in fleet.labels.values() for label in host_labels}
    labels, groups, has_all_groups = [], [], False
    names = [name.strip() for argument in by for name in argument.split(",")]
    for name in names:
        label = name if name in known_labels else fields.label_in(name, known_labels)
        if label:
            labels.append(label)
        elif name.removeprefix("@") in fleet.groups:
            groups.append(name.removeprefix("@"))
        elif name in EVERY_GROUP and fleet.groups:
            groups += fleet.groups
            has_all_groups = True
        else:
            raise _unknown_peers(name, known_labels, fleet)
    return labels, {f"@{group}": set(fleet.groups[group]) for group in groups}, has_all_groups


def _unknown_peers(name: str, known_labels: set[str], fleet: Fleet) -> InputError:
    choices = [*known_labels, *(f"@{group}" for group in fleet.groups)]
    return InputError(
        unknown("group or label", name, choices, "--by takes a label or a @group from the inventory")
    )


def _label_traits(host: HostView, labels: Sequence[str], fleet: Fleet) -> list[str]:
    values = fleet.labels.get(host.name, {})
    return [f"{label} {values[label]}" if label in values else f"no {label}" for label in labels]


def _model_traits(hosts: Sequence[HostView]) -> list[str]:
    """Return the names of the system, the CPU and the GPU that these hosts have."""
    example = max(hosts, key=lambda host: len(host.all(Gpu)))
    gpu = _main_gpu(example)
    gpu_name = gpu and (gpu.model or f"GPU {gpu.device_id}")
    return [name for name in (*_system_and_cpu(example), gpu_name) if isinstance(name, str)]


def _system_and_cpu(host: HostView) -> tuple[Hashable, Hashable]:
    return host.system.system_product or bmc_of(host.facts).system_model, host.system.cpu_model


def _main_gpu(host: HostView) -> Gpu | None:
    """Return one of the host's GPUs that is of its commonest model, and on that model's commonest board."""
    gpus = [gpu for gpu in host.all(Gpu) if gpu.device_id]
    boards = Counter(gpu.board() for gpu in gpus)
    models = Counter(gpu.device_id for gpu in gpus)
    if len(boards) == len(models) == 1:
        return gpus[0]
    gpus.sort(key=lambda gpu: str(gpu.device_id))
    return max(gpus, key=lambda gpu: (models[gpu.device_id], boards[gpu.board()]), default=None)


def _by_model(hosts: Sequence[HostView]) -> list[list[HostView]]:
    """Group hosts by their system, their CPU and their GPU."""
    by_system: dict[Hashable, dict[Hashable, list[HostView]]] = defaultdict(lambda: defaultdict(list))
    for host in hosts:
        system_and_cpu, gpu = _system_and_cpu(host), _main_gpu(host)
        if any(system_and_cpu):
            by_system[system_and_cpu][gpu and gpu.device_id].append(host)
        elif gpu:
            # nvidia-smi names no system. Only the board then tells a workstation from a server.
            by_system[system_and_cpu][gpu.board()].append(host)
    groups = []
    for by_gpu in by_system.values():
        _regroup_hosts_without_gpus(by_gpu)
        groups += [group for group in by_gpu.values() if group]
    return groups


def _regroup_hosts_without_gpus(by_gpu: Mapping[Hashable, list[HostView]]) -> None:
    """Move the hosts that seem to have lost all their GPUs into the largest group of GPU nodes.

    A host without GPUs is moved if its NICs and memory match those of the GPU nodes, and such hosts are a
    small minority. The lists in `by_gpu` are changed in place.
    """
    without_gpus = by_gpu.get(None, [])
    gpu_nodes = max((group for gpu, group in by_gpu.items() if gpu), key=len, default=[])
    examples = gpu_nodes[:MAX_EXAMPLES]
    alike = [
        host for host in without_gpus if any(_has_same_nics_and_memory(host, other) for other in examples)
    ]
    if alike and len(alike) <= max_outliers(len(alike) + len(gpu_nodes)):
        without_gpus[:] = [host for host in without_gpus if host not in alike]
        gpu_nodes += alike


def _has_same_nics_and_memory(a: HostView, b: HostView) -> bool:
    """Return whether two hosts have the same models and numbers of NICs, and about the same memory."""
    nics_of_a = Counter(nic.model_key() for nic in a.all(Nic))
    nics_of_b = Counter(nic.model_key() for nic in b.all(Nic))
    memory = Host.declared()["memory_bytes"]
    return nics_of_a == nics_of_b and memory.alike(a.system.memory_bytes, b.system.memory_bytes)
