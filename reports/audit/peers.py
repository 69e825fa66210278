"""Which hosts are compared with which."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from collector.errors import InputError, unknown
from collector.inventory.model import Fleet
from collector.schema import Bmc, Gpu, Host, Nic, bmc_of, fields
from reports.audit.fleet_state import Member

#: Among fewer hosts than this, none can be an outlier.
MIN_PEERS = 3
ANY_GROUP = ("group", "groups")


def groups(members: Sequence[Member], fleet: Fleet, by: Sequence[str]) -> list[list[Member]]:
    probed = [member for member in members if member.host.probed or member.all(Bmc)]
    return _by_inventory(probed, fleet, by) if by else _by_hardware(probed)


def _by_hardware(members: Sequence[Member]) -> list[list[Member]]:
    found: dict[Hashable, dict[Hashable, list[Member]]] = defaultdict(lambda: defaultdict(list))
    for member in members:
        models = Counter(sorted(gpu.device_id for gpu in member.all(Gpu) if gpu.device_id))
        gpu = max(models, key=models.__getitem__, default=None)
        system, cpu = member.host.system_product or bmc_of(member.facts).system_model, member.host.cpu_model
        # Hosts on which all three are unknown, as from partial bundles, are not peers.
        if system or cpu or gpu:
            found[system, cpu][gpu].append(member)
    for by_gpu in found.values():
        _regroup_hosts_without_gpus(by_gpu)
    return [group for by_gpu in found.values() for group in by_gpu.values() if group]


def _regroup_hosts_without_gpus(by_gpu: dict[Hashable, list[Member]]) -> None:
    """Count a few hosts without GPUs as GPU nodes that lost them all, if their NICs and memory match."""

    def same(a: Member, b: Member) -> bool:
        nics = [sorted(str(nic.model_key()) for nic in each.all(Nic)) for each in (a, b)]
        return nics[0] == nics[1] and Host.declared()["memory_bytes"].alike(
            a.host.memory_bytes, b.host.memory_bytes
        )

    largest = max((group for gpu, group in by_gpu.items() if gpu), key=len, default=[])
    alike = [each for each in by_gpu.get(None, []) if any(same(each, other) for other in largest[:9])]
    if alike and len(alike) <= max_outliers(len(alike) + len(largest)):
        by_gpu[None] = [member for member in by_gpu[None] if member not in alike]
        largest += alike


def max_outliers(peers: int) -> int:
    """Return the size of the largest minority: a quarter of the peers, or one of three."""
    return 1 if peers == 3 else peers // 4


def _by_inventory(members: Sequence[Member], fleet: Fleet, by: Sequence[str]) -> list[list[Member]]:
    known_labels = {label for labels in fleet.labels.values() for label in labels}
    labels, chosen = [], {}
    for name in (name.strip() for each in by for name in each.split(",")):
        if label := name if name in known_labels else fields.label_in(name, known_labels):
            labels.append(label)
        elif name.removeprefix("@") in fleet.groups:
            chosen[name] = set(fleet.groups[name.removeprefix("@")])
        elif name in ANY_GROUP and fleet.groups:
            chosen |= {group: set(hosts) for group, hosts in fleet.groups.items()}
        else:
            choices = [*known_labels, *(f"@{group}" for group in fleet.groups)]
            raise InputError(unknown("group or label", name, choices, "--by takes those of the inventory"))
    found = defaultdict(list)
    for member in members:
        values = tuple(fleet.labels.get(member.name, {}).get(label) for label in labels)
        within = tuple(group for group, hosts in chosen.items() if member.name in hosts)
        if None not in values and (within or not chosen):
            found[values, within].append(member)
    return list(found.values())
