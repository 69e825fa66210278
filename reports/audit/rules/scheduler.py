"""Rules that compare a host's real GPUs, CPUs and memory with what Slurm or Kubernetes offers to jobs."""

import re
from collections.abc import Callable, Iterator

from collector.normalize.memory import COHERENT_GPUS
from collector.schema import ABSENT, Gpu, Scheduler, conditions, fields, scheduler_of
from collector.schema.subjects import MEMORY_JITTER
from reports.audit.faults import Fault
from reports.audit.findings import CRITICAL, WARNING, Need
from reports.audit.host import HostView
from reports.audit.rules.declare import rule


def _largest_offer(host: HostView, name: str) -> Scheduler | None:
    """Return the scheduler's description of a host that offers the most of the resource `name`, or None.

    There may be two descriptions: the scheduler's live node list, and slurm.conf. `name` is "gpus", "cpus" or
    "memory_bytes".
    """
    offers = [scheduler_of(host.facts)]
    if configured := host.configured_offer:
        offers.append(Scheduler(name="slurm.conf", replicas=1, **configured._asdict()))
    offers = [offer for offer in offers if getattr(offer, name)]
    return max(offers, key=lambda offer: getattr(offer, name), default=None)


def _is_offered(name: str) -> Callable[[object, HostView], bool]:
    """Return a test for `Need.applies`, which is true if a scheduler offers the resource `name`."""
    return lambda _, host: _largest_offer(host, name) is not None


def _too_much(
    host: HostView, offer: Scheduler, name: str, actual: int, host_field: str, *causes: str
) -> Fault:
    """Return the fault of a scheduler that offers more of a resource than the host actually has.

    `host_field` is the host's own field for that resource, such as host.gpu_count. A finding on it, or on one
    of `causes`, explains this fault. But if the inventory expects the host's present value, nothing is lost,
    and only the offer is wrong.
    """
    field = fields.find(host_field)
    value = getattr(host.system, field.fact.attribute)
    is_expected = any(
        conditions.any_holds(expectation.allowed, value, field.fact)
        for expectation in host.expectations
        if expectation.field == host_field
    )
    detail = f"offered by {offer.name}"
    return Fault.on(offer, name, actual, detail, causes=() if is_expected else (host_field, *causes))


def _devices(gpu: Gpu, offer: Scheduler) -> int | None:
    """Return how many devices a scheduler sees for one GPU, with its partitions or MIG. None is unknown."""
    if isinstance(gpu.mig_layout, str):
        return sum(map(int, re.findall(r"(\d+) x ", gpu.mig_layout))) or 1
    if gpu.vendor == "nvidia":
        may_have_mig = gpu.mig_mode is True or (gpu.mig_mode is None and offer.sliced)
        return None if may_have_mig and gpu.mig_layout is not ABSENT else 1
    return gpu.partitions or (1 if gpu.compute_partition in (None, "SPX") else None)


def _has_unknown_partitions(gpu: Gpu, host: HostView) -> bool:
    """Return whether an offer exceeds the GPU count, and this GPU's partitions may explain it."""
    offer = _largest_offer(host, "gpus")
    return bool(offer and (offer.gpus or 0) > (host.system.gpu_count or 0) and _devices(gpu, offer) is None)


def _device_count(host: HostView, offer: Scheduler) -> int | None:
    """Return how many GPU devices a host can give a scheduler, or None if that is unknown."""
    counts = [_devices(gpu, offer) for gpu in host.all(Gpu)]
    if host.system.gpu_count is None or None in counts:
        return None
    return max(sum(filter(None, counts)), host.system.gpu_count)


def _least_memory_percent(offer: Scheduler, host: HostView) -> int:
    """Return the percentage of the offered memory that a node must really have.

    slurm.conf is asked first, since a node list has only Slurm's default.
    """
    if offer.name == "kubernetes":
        return 100
    configured = host.configured_offer.least_memory_percent if host.configured_offer else None
    percents = configured, offer.least_memory_percent
    return next((percent for percent in percents if percent is not None), 100)


def _may_use_dra(offer: Scheduler, host: HostView) -> bool:
    """Return whether GPUs may be offered by dynamic resource allocation, which a node list omits."""
    return offer.name == "kubernetes" and not offer.gpus_withheld and bool(host.all(Gpu))


def _may_be_time_sliced(offer: Scheduler, host: HostView) -> bool:
    """Return whether the scheduler may offer more GPUs than a host has because jobs share each GPU.

    That is assumed if the offered number is a multiple of the real one, and no node label says how many jobs
    share a GPU.
    """
    device_count, offered = _device_count(host, offer), offer.gpus or 0
    return bool(
        device_count and offer.replicas is None and offered > device_count and offered % device_count == 0
    )


@rule(
    "offered-gpu-missing",
    CRITICAL,
    "Drain the node, and look for a missing GPU. If none is missing, correct `Gres=` in slurm.conf, or"
    " restart the Kubernetes device plugin.",
    needs=[
        Need(
            "scheduler.gpus",
            "GPUs in the scheduler: its node list does not give their number",
            lambda offer, _: offer.name != "kubernetes",
        ),
        Need(
            "scheduler.gpus",
            "GPUs in the scheduler: no device plugin offers any, and inv does not read DRA",
            _may_use_dra,
            lacks=(None, 0),
        ),
        Need(
            "host.gpu_count",
            "GPUs in the scheduler: inv could not count the host's GPUs to compare",
            _is_offered("gpus"),
        ),
        Need(
            "gpu.mig_layout",
            "GPUs in the scheduler: inv could not read the host's MIG or partition modes",
            _has_unknown_partitions,
        ),
        Need(
            "scheduler.replicas",
            "GPUs in the scheduler: no label says whether they are time-sliced",
            _may_be_time_sliced,
        ),
    ],
    sentences={"gpus": "the scheduler offers {value} GPUs, but the host has {expected}"},
)
def offered_gpu_missing(host: HostView) -> Iterator[Fault]:
    """The scheduler offers more GPUs than the host has, with its partitions and MIG devices."""
    if (offer := _largest_offer(host, "gpus")) and not _may_be_time_sliced(offer, host):
        device_count = _device_count(host, offer)
        if device_count is not None and device_count < (offer.gpus or 0):
            yield _too_much(host, offer, "gpus", device_count, "host.gpu_count", "gpu")


@rule(
    "offered-too-much",
    WARNING,
    "In slurm.conf, set `CPUs=` and `RealMemory=` to what `slurmd -C` prints, or a little less. Otherwise"
    " Slurm drains the node when its slurmd starts.",
    needs=[
        Need("scheduler.cpus", "CPUs in the scheduler: its node list does not give their number"),
        Need("scheduler.memory_bytes", "memory in the scheduler: its node list does not give the size"),
        Need(
            "host.cpu_threads",
            "CPUs in the scheduler: inv could not count the host's CPUs to compare",
            _is_offered("cpus"),
        ),
        Need(
            "host.memory_bytes",
            "memory in the scheduler: inv could not read the host's memory size to compare",
            _is_offered("memory_bytes"),
        ),
    ],
    sentences={
        "cpus": "the scheduler offers {value} CPUs, but the host has {expected}",
        "memory_bytes": "the scheduler offers {value} of memory, but the host has {expected}",
    },
)
def offered_too_much(host: HostView) -> Iterator[Fault]:
    """The scheduler offers more CPUs or memory than the host has."""
    system = host.system
    offer = _largest_offer(host, "cpus")
    if offer and system.cpu_threads and (offer.cpus or 0) > system.cpu_threads:
        yield _too_much(host, offer, "cpus", system.cpu_threads, "host.cpu_threads", "host.cpu_cores")
    offer = _largest_offer(host, "memory_bytes")
    if offer and system.memory_bytes and _exceeds_memory(offer, host, system.memory_bytes):
        yield _too_much(host, offer, "memory_bytes", system.memory_bytes, "host.memory_bytes", "dimm")


def _exceeds_memory(offer: Scheduler, host: HostView, memory_bytes: int) -> bool:
    """Return whether the scheduler certainly offers jobs more memory than the host has."""
    # The kernel counts the memory of some GPUs as the host's, so a scheduler may too.
    is_power9 = "POWER9" in (host.system.cpu_model or "")
    coherent_gpus = [
        gpu for gpu in host.all(Gpu) if is_power9 or COHERENT_GPUS.fullmatch(gpu.device_id or "")
    ]
    gpu_sizes = [gpu.memory_bytes for gpu in coherent_gpus]
    if None in gpu_sizes:
        return False
    needed = (offer.memory_bytes or 0) * _least_memory_percent(offer, host) // 100
    excess = needed - memory_bytes - sum(filter(None, gpu_sizes))
    # Slurm drains a node for one megabyte too many. If the node takes jobs, Slurm has accepted its memory.
    is_strict = offer.name != "kubernetes" and not scheduler_of(host.facts).takes_jobs
    tolerance = 0 if is_strict else min(MEMORY_JITTER.amount, MEMORY_JITTER.share * memory_bytes)
    return excess > tolerance


@rule(
    "gpu-withheld",
    WARNING,
    "The device plugin's log names the GPU and the error. Fix that error, and restart the plugin.",
)
def gpu_withheld(host: HostView) -> Iterator[Fault]:
    """Kubernetes knows a GPU that it does not offer, as when the device plugin calls it unhealthy."""
    # While a node is down or drained, its plugin may be stopped.
    if (offer := scheduler_of(host.facts)).gpus_withheld and offer.takes_jobs:
        yield Fault.on(offer, "gpus_withheld", 0, causes=("gpu", "incident"))
