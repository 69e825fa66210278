"""The rules for critical incidents.

A finding stays open until the reset, reboot or new part has been seen.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from collector.events.catalogue.nvidia import NOT_STARTED
from collector.events.meaning import REBOOT, REPLACE, RESET, WATCH
from collector.schema import Device, Gpu, MemoryErrors, plain
from reports import events
from reports.audit.faults import Fault
from reports.audit.findings import CRITICAL, HOSTS, Need, Rule
from reports.audit.host import HostView
from reports.audit.rules.nvidia import NEED_A_RESET
from reports.changes.parts import ids_of
from reports.events import Event, log_gaps

NAME = "incident"
#: The Xids of errors that the driver counts as uncorrected.
_UNCORRECTED = ("48", "95")
#: The Xid by which the driver says that it has set a GPU's recovery action.
_RECOVERY_ACTION_XID = "154"
#: The rules that report faults which a BMC also writes in its log.
BMC_RULES = ("psu-failed", "critical-part")
#: By action, the fields and rules whose findings hide an incident on the same device. They ask for the same
#: action, and are more precise.
_BETTER_FINDINGS = {
    REPLACE: (
        "gpu.remap_failed",
        "gpu.sram_threshold_exceeded",
        "gpu.memory_unrepairable",
        "disk.state",
        "disk.smart_warning",
    ),
    WATCH: BMC_RULES,
    REBOOT: ("gpu-needs-reboot",),
    RESET: (*NEED_A_RESET, "gpu.recovery_action", "gpu.repair_pending", "gpu.ras_uncorrected"),
}


def _check(action: str, host: HostView) -> Iterator[Fault]:
    """Yield a fault for each logged hardware error that still needs `action`, such as a reboot or a reset.

    If a device had the same kind of error several times, only the newest is reported.
    """

    last_by_device = {}
    for event in host.critical_events:
        if event.action == action and _is_unresolved(event, host) and not _repeats_an_xid(event, host):
            last_by_device[event.component, event.title] = event
    last_by_title = defaultdict(list)
    for event in sorted(last_by_device.values(), key=lambda event: event.incident.at):
        last_by_title[event.title].append(event)
    for event in last_by_device.values():
        is_memory_error = event.incident.kind == "memory" and action == REBOOT
        if not (is_memory_error and _has_uncorrected_dimm_errors(host)):
            yield _fault(event, _when(event, last_by_title[event.title]), host)


def _repeats_an_xid(event: Event, host: HostView) -> bool:
    """Return whether an NVIDIA error (Xid) that names no GPU only repeats an earlier one that does."""
    if event.incident.kind != "xid" or event.component:
        return False
    xids = [other for other in host.critical_events if other.incident.kind == "xid" and other.component]
    earlier = [xid for xid in xids if xid.incident.at <= event.incident.last_at]
    return any(xid.action in (event.action, REBOOT) and _is_unresolved(xid, host) for xid in earlier)


def _when(event: Event, alike: Sequence[Event]) -> str:
    """Return text such as "on DATE, serial 123", which says when an incident happened and to which part.

    `alike` has the incidents with the same title on all of the host's devices, in order of time. If there are
    several, and no part is to be replaced, all get the same text, so that they become one finding.
    """
    if len(alike) > 1 and event.action != REPLACE:
        return f"last on {events.day(alike[-1])}"
    return f"on {events.day(event)}, serial {event.serial}" if event.serial else f"on {events.day(event)}"


def _fault(event: Event, when: str, host: HostView) -> Fault:
    """Turn an incident from the kernel's log, which nobody has repaired yet, into a fault for the audit.

    `when` says in words when it happened. The fault's `causes` name other findings that describe the same
    trouble more precisely. If the device has one of them, the audit shows that finding and hides this one.
    """
    causes = _BETTER_FINDINGS[event.action]
    if event.device and event.device.ref not in host.facts and event.action != REPLACE:
        # The device has vanished, so the finding that it is missing is enough.
        causes = (*causes, event.device.subject)
    return Fault(
        NAME,
        f"{event.title}, {event.recurrence} times" if event.recurrence else event.title,
        None,
        (event.component,) if event.component else (),
        f"{event.incident.summary}, {when}",
        causes,
        aspects=(event.title,),
        happened_at=event.incident.at,
        boot_id=None if event.action == REPLACE else event.incident.boot_id,
    )


def _has_uncorrected_dimm_errors(host: HostView) -> bool:
    """Return whether EDAC counts uncorrected errors on a DIMM, which is a more precise finding."""
    return any(dimm.uncorrected for dimm in host.all(MemoryErrors))


def _rule(action: str, meaning: str, advice: str, **traits: Any) -> Rule:
    """Return the rule for the incidents that need one action."""
    advice = f"Drain the node, and {advice} `inv events` has the details."
    check = partial(_check, action)
    return Rule(NAME, CRITICAL, meaning, advice, check, tells_only_value=True, variant=action, **traits)


REPLACE_PART = _rule(
    REPLACE,
    f"The kernel's log has a fault that only a new part fixes, or one that is back after {events.REBOOTS}"
    " reboots, and the part is still there.",
    "replace the part. `inv history --serial` gives its record for the vendor.",
    report_on_failed_device=True,
)
REBOOT_HOST = _rule(
    REBOOT,
    "The kernel's log has a fault that needs a reboot, and there has been none.",
    "reboot it.",
    needs=[Need("host.kernel_log", reason, lacks=(value,)) for value, reason in log_gaps.REASONS.items()],
)
RESET_DEVICE = _rule(
    RESET,
    "The kernel's log has a fault that needs a reset, and there is no sign that the device has been reset.",
    "reset the device, or reboot.",
)
LOOK = _rule(
    WATCH,
    "The BMC's log has a new critical entry, and there has been no reboot since.",
    f"look in the BMC's log. If it was harmless, run `inv ack {HOSTS} --rule incident --reason TEXT`.",
)
ACTION_OF = {
    LOOK: "look in the BMC's log",
    REPLACE_PART: "replace the part",
    REBOOT_HOST: "reboot the node",
    RESET_DEVICE: "reset the device",
}


def _is_unresolved(event: Event, host: HostView) -> bool:
    """Return whether an incident still needs its action: a new part, a reboot or a reset."""
    if event.is_history or _has_started_since(event, host):
        return False
    if event.device and (ids := set(ids_of(event.device))):
        devices: list[Device] = host.all(type(event.device))
        is_still_in_host = any(ids.intersection(ids_of(device)) for device in devices)
        is_slot_filled = any(device.ref == event.device.ref and ids_of(device) for device in devices)
        if is_slot_filled and not is_still_in_host:
            return False
        if is_still_in_host and event.action == REPLACE:
            return True
    if event.action == RESET and _was_reset(event, host):
        return False
    return event.is_of_last_boot


def _suspects(event: Event, host: HostView) -> list[Gpu]:
    """Return the GPU that an incident is about. For an Xid that names no GPU, return all of NVIDIA's GPUs."""
    if event.incident.kind == "xid" and event.component is None:
        return [gpu for gpu in host.all(Gpu) if gpu.vendor == "nvidia"]
    return [gpu for gpu in host.all(Gpu) if gpu.pci_address == event.component]


def _has_started_since(event: Event, host: HostView) -> bool:
    """Return whether NVML has since opened a GPU that the driver had failed to start."""
    if event.incident.code not in NOT_STARTED:
        return False
    gpus = _suspects(event, host)
    ended_at = event.incident.last_at
    return bool(gpus) and all(
        gpu.nvml_state == "ok" and host.last_read(gpu, "nvml_state") >= ended_at for gpu in gpus
    )


def _was_reset(event: Event, host: HostView) -> bool:
    """Return whether the kernel's log or the driver shows a reset of the device after an incident."""
    reset_devices = set()
    for reset in host.resets:
        if reset.last_at >= event.incident.last_at:
            reset_devices.update((reset.reset or "").split())
    if event.incident.reset or event.incident.component in reset_devices:
        return True
    if event.device and any(event.device.log_distance(name) is not None for name in reset_devices):
        return True
    gpus = _suspects(event, host)
    return any(gpu.pci_address in reset_devices or _driver_shows_reset(gpu, event, host) for gpu in gpus)


def _driver_shows_reset(gpu: Gpu, event: Event, host: HostView) -> bool:
    """Return whether a GPU's flags and counters show that it was reset after an incident."""
    ended_at = event.incident.last_at
    xids = set((event.incident.xids or "").split())
    needs_no_recovery = gpu.recovery_action == "none"
    if (
        _RECOVERY_ACTION_XID in xids
        and needs_no_recovery
        and host.last_read(gpu, "recovery_action") > ended_at
    ):
        return True
    # Ignore flags that an earlier reboot cleared. The exception is a memory error: it is counted until a
    # reset, so a count of 0 proves one.
    probed_at = event.boots.probed_at(event.boot) or ended_at
    since = max(ended_at, probed_at) if xids.isdisjoint(_UNCORRECTED) else ended_at
    states = host.gpu_states.get(gpu.pci_address, ())
    return any(new.since > since and _is_reset(old.gpu, new.gpu) for old, new in pairwise(states))


def _is_reset(old: Gpu, new: Gpu) -> bool:
    """Return whether, between two states of a GPU, something was cleared that only a reset clears."""
    flags = ("remap_pending", "retirement_pending", "repair_pending")
    if any(getattr(old, name) is True and getattr(new, name) is False for name in flags):
        return True
    needed_recovery = isinstance(old.recovery_action, str) and old.recovery_action != "none"
    if needed_recovery and new.recovery_action == "none":
        return True
    if new.ecc_uncorrected_since_reset != 0:
        return False
    if plain(old.ecc_uncorrected_since_reset):
        return True
    # The lifetime count has risen while the count since the last reset is 0.
    old_total, new_total = old.ecc_uncorrected, new.ecc_uncorrected
    return isinstance(old_total, int) and isinstance(new_total, int) and new_total > old_total
