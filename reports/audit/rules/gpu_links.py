"""The rule for missing links between one host's GPUs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, combinations
from statistics import median

from collector.schema import Gpu, Link, NvSwitch
from reports.audit.faults import Fault
from reports.audit.findings import CRITICAL, Need
from reports.audit.host import HostView
from reports.audit.rules.declare import rule
from reports.audit.rules.devices import missing_device
from reports.audit.rules.gpu import NVML, equal_gpus, is_instinct, is_on_board_of_eight, is_working

#: A GPU without links is a fault only if its host has at least this many linked GPUs. With fewer, it may just
#: have no bridge.
MIN_HIVE = 3
#: The NVLinks of an A100, H100, H200 and B200 module on a board with switches, by device id.
NVLINKS = {"20b0": 12, "20b2": 12, "2330": 18, "2335": 18, "2901": 18}
#: The B200, GB200, B300 and GB300 always have switches, but show none on the PCI bus.
HIDDEN_SWITCHES = {"2901", "2941", "3182", "31a1", "31c2"}


@rule(
    "missing-link",
    CRITICAL,
    "Drain the node, since the slowest link slows down every multi-GPU job. Power-cycle the node. If the link"
    " stays down, check the baseboard or the bridge.",
    needs=[
        NVML,
        Need(
            "gpu.nvlinks",
            "NVLinks: nvidia-smi -q does not show them",
            lambda gpu, host: gpu.nvml_state == "ok" and len(host.all(Gpu)) > 1,
        ),
        Need(
            "gpu.xgmi_links_down",
            "XGMI links: needs their states in gpu_metrics, from an MI300 or later with a recent driver",
            lambda gpu, _: gpu.xgmi_links and is_instinct(gpu),
        ),
    ],
    explains=["gpu.xgmi_links", "gpu.hive_id", "host.xgmi_hives"],
    may_be_intended=True,
)
def missing_link(host: HostView) -> Iterator[Fault]:
    """An XGMI link is down or missing, or a GPU has fewer NVLinks up than before or than similar GPUs."""
    for gpus in equal_gpus(host):
        with_nvlink = [gpu for gpu in gpus if isinstance(gpu.nvlinks, int) and gpu.mig_mode is not True]
        with_xgmi = [gpu for gpu in gpus if gpu.xgmi_links is not None]
        if host.system.virtual and not any(gpu.xgmi_links for gpu in gpus):
            with_xgmi = []  # With sharing off, KFD lists no links for a guest's GPUs.
        # Report only the first kind of evidence, since the later kinds would show the same links again.
        faults = [*_xgmi_topology(host, with_xgmi), *_nvlink(host, with_nvlink)]
        yield from faults or list(_xgmi_states(host, gpus)) or _lost_links(host, with_xgmi, with_nvlink)


def _lost_links(host: HostView, with_xgmi: list[Gpu], with_nvlink: list[Gpu]) -> list[Fault]:
    """Return a fault for each GPU that has fewer links than it had."""
    all_gpus = host.all(Gpu)
    if not all(map(is_working, all_gpus)) or host.past.lost_devices(Gpu, all_gpus):
        return []  # A GPU that is gone, dead or lent to a guest takes the others' links with it.

    def losses(gpus: list[Gpu], name: str) -> list[Fault]:
        return list(filter(None, (host.past.loss(gpu, name) for gpu in gpus)))

    faults = losses(with_xgmi, "xgmi_links") + losses(with_nvlink, "nvlinks")
    return faults or losses(with_xgmi, "xgmi_links_up")


def _xgmi_topology(host: HostView, gpus: list[Gpu]) -> Iterator[Fault]:
    """Yield a fault for each GPU that has no XGMI link, and for each link that a hive lacks.

    A hive is a group of AMD GPUs that XGMI links connect.
    """
    hives = defaultdict(list)
    for gpu in gpus:
        hives[gpu.hive_id if isinstance(gpu.hive_id, str) else gpu.pci_address].append(gpu)
    largest = max(map(len, hives.values()), default=0)
    if largest == 1 and len(gpus) > 4 and is_on_board_of_eight(gpus[0], host):
        largest = len(gpus)  # All links are down on a board where every GPU should reach every other.
    links = {(link.ref.component, link.ref.part) for link in host.all(Link)}
    for hive in hives.values():
        should_have_links = len(hive) > 1 or largest >= MIN_HIVE
        linked_addresses = []
        for gpu in hive:
            if should_have_links and not gpu.xgmi_links:
                yield Fault.on(gpu, "xgmi_links", expected=largest - 1)
            else:
                linked_addresses.append(gpu.pci_address)
        for source, target in _missing_pairs(linked_addresses, links):
            yield Fault("link", "missing", f"xgmi to {target}", (source,))


def _missing_pairs(addresses: list[str], links: set[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return the pairs of AMD GPUs, by PCI address, that should have an XGMI link and have none."""
    unlinked = [(a, b) for a, b in combinations(addresses, 2) if (a, b) not in links and (b, a) not in links]
    counts = Counter(chain(*unlinked))
    missing_at_each_gpu = [counts[address] for address in addresses]
    # In a ring or a cube, every GPU lacks the same number of links by design.
    is_irregular = len(set(missing_at_each_gpu)) > 1
    return unlinked if is_irregular and median(missing_at_each_gpu) <= 1 else []


def _xgmi_states(host: HostView, gpus: list[Gpu]) -> Iterator[Fault]:
    """Yield a fault for each GPU with XGMI links that are down or disabled.

    Links that led to a GPU that is gone, dead or lent to a guest are not counted.
    """
    states = [
        (gpu, gpu.xgmi_links_up, gpu.xgmi_links_down)
        for gpu in gpus
        if gpu.xgmi_links_up is not None and isinstance(gpu.xgmi_links_down, int)
    ]
    links_per_gpu = max((up + down for _, up, down in states), default=0)
    if all(up == links_per_gpu for _, up, _ in states):
        return
    full_gpu_count = sum(gpu.device_id in (gpus[0].device_id, None) for gpu in host.all(Gpu))
    for fault in missing_device.check(host):
        if fault.field == "gpu" and isinstance(fault.value, int) and isinstance(fault.expected, int):
            full_gpu_count += fault.expected - fault.value
    neighbour_count = max(1, full_gpu_count - 1)
    links_per_pair = max(1, links_per_gpu // neighbour_count)  # Four MI300As have two links for each pair.
    excused_links = (full_gpu_count - len(gpus)) * links_per_pair
    for gpu, up, down in states:
        if down > excused_links:
            yield Fault.on(gpu, "xgmi_links_down", expected=excused_links)
        elif up < links_per_gpu - excused_links:
            yield Fault.on(gpu, "xgmi_links_up", expected=links_per_gpu - excused_links)


def _nvlink(host: HostView, gpus: list[Gpu]) -> Iterator[Fault]:
    """Yield a fault for each GPU that has fewer NVLinks up than its equals, or than its model should have."""
    counts = [gpu.nvlinks for gpu in gpus if isinstance(gpu.nvlinks, int)]
    has_switches = any(isinstance(gpu.nvswitch_links, int) and gpu.nvswitch_links for gpu in gpus)
    linked_gpu_count = len(counts) - counts.count(0)
    for gpu, count in zip(gpus, counts, strict=True):
        expected = max(counts)
        if has_switches and not host.system.virtual:  # A guest may be given only some of a board's links.
            expected = max(expected, NVLINKS.get(gpu.device_id or "", 0))
        if not expected and (host.all(NvSwitch) or (gpu.device_id in HIDDEN_SWITCHES and len(gpus) > 1)):
            yield Fault.on(gpu, "nvlinks", expected="links to its NVSwitches")
        elif count < expected and (count or has_switches or linked_gpu_count >= MIN_HIVE):
            causes = ("nvswitch",) if has_switches else ("gpu",)
            yield Fault.on(gpu, "nvlinks", expected=expected, causes=causes)
