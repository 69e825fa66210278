"""Work out which AMD GPUs a job would see, given variables such as ROCR_VISIBLE_DEVICES."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from collector.errors import InputError, unknown
from collector.probe.host import VISIBILITY_VARIABLES
from collector.schema import Agent, Host
from reports.rows import Row
from reports.selection.state import HostState
from reports.topology import require_agents

ROCR, HIP, CUDA, ORDINAL, OMP = VISIBILITY_VARIABLES


@dataclass(frozen=True)
class Visibility:
    environment: dict[str, str]
    #: The agents that each library sees, in its order.
    seen_by: dict[str, list[Agent]]
    #: The ordinal of OpenMP's default device, or None if that is no GPU.
    openmp_default: int | None
    warnings: list[str]

    def rows(self, library: str) -> list[Row]:
        """Return a row for each GPU that a library, such as "hip", sees, with its device number there."""
        return [
            {
                "ordinal": ordinal,
                "pci_address": agent.component,
                "partition": agent.partition,
                "uuid": agent.uuid,
            }
            for ordinal, agent in enumerate(self.seen_by[library])
        ]


def of_host(host: HostState, settings: Sequence[str]) -> Visibility:
    """Return what a job would see on a host. `settings` change the environment that the probe found."""
    (record,) = host.known.records(Host)
    environment = _environment(record, settings)
    gpus = [agent for agent in require_agents(host) if agent.type == "gpu"]
    job = resolve([agent for agent in gpus if agent.in_hsa is not False], environment)
    for address in dict.fromkeys(agent.component for agent in gpus if agent.in_hsa is False):
        job.warnings.append(
            f"ROCm's runtime (HSA) did not list the GPU {address} when inv last asked,"
            " so the GPU has no device number"
        )
    if record.kfd_agents is None or "kfd_agents" in host.known.stale_fields(record):
        job.warnings.append(
            "not all of the KFD topology (ROCm's list of devices) could be read,"
            " so the GPU numbers may be wrong"
        )
    return job


def _environment(record: Host, settings: Sequence[str]) -> dict[str, str]:
    """Return a host's visibility variables after some settings. Each is NAME=VALUE, or NAME to unset it."""
    environment = {}
    for name in VISIBILITY_VARIABLES:
        value = getattr(record, name.lower())
        if isinstance(value, str):
            environment[name] = value
    for setting in settings:
        name, is_set, value = setting.partition("=")
        if name not in VISIBILITY_VARIABLES:
            hint = "use " + ", ".join(VISIBILITY_VARIABLES)
            raise InputError(unknown("variable", name, VISIBILITY_VARIABLES, hint))
        environment.pop(name, None)
        if is_set:
            environment[name] = value
    return environment


def resolve(gpus: list[Agent], environment: Mapping[str, str]) -> Visibility:
    """Return which of these GPUs each library sees in an environment."""
    warnings: list[str] = []
    hsa = _select(gpus, ROCR, environment[ROCR], warnings) if ROCR in environment else gpus
    hip_variable = next((name for name in (HIP, CUDA) if name in environment), None)
    hip = _select(hsa, hip_variable, environment[hip_variable], warnings) if hip_variable else hsa
    if HIP in environment and environment.get(CUDA, environment[HIP]) != environment[HIP]:
        warnings.append(f"{HIP} and {CUDA} disagree; {HIP} wins")
    if ORDINAL in environment:
        note = "" if hip_variable else ", though rocprofiler-sdk applies it to HIP"
        warnings.append(f"{ORDINAL} is for OpenCL, and hides no GPU from the libraries shown here{note}")
    seen_by = {"hsa": hsa, "hip": hip, "rccl": hip, "rocdecode": hip, "openmp": hsa}
    return Visibility(
        dict(environment), seen_by, _openmp_default(hsa, environment.get(OMP), warnings), warnings
    )


def _select(gpus: list[Agent], name: str, value: str, warnings: list[str]) -> list[Agent]:
    """Return the GPUs that the list in one variable selects. Add its problems to `warnings`."""
    if not value.strip():
        warnings.append(f"{name} is set but empty, which hides every GPU; rocprofiler-sdk takes it as unset")
        return []
    chosen: list[Agent] = []
    for token in value.removesuffix(",").split(","):
        matches = _hsa_matches(gpus, token) if name == ROCR else _hip_matches(gpus, token)
        repeated = len(matches) == 1 and matches[0] in chosen
        if repeated and name != ROCR:
            continue
        if repeated or len(matches) != 1:
            problem = "is ambiguous" if matches else "names no visible GPU"
            if repeated:
                problem = "is repeated"
            profiler_behaviour = "also splits at spaces" if " " in token else "skips it and goes on"
            warnings.append(
                f'{name}: "{token}" {problem}, so the rest of the list is ignored;'
                f" rocprofiler-sdk {profiler_behaviour}"
            )
            break
        if "-" in token and token.strip().lower() != (matches[0].uuid or "").lower():
            warnings.append(f'{name}: "{token}" is part of a UUID, which rocprofiler-sdk does not match')
        chosen.append(matches[0])
    return chosen


def _hsa_matches(gpus: list[Agent], token: str) -> list[Agent]:
    """Return the GPUs that HSA takes one entry of its list for: an index, or the start of a UUID."""
    token = token.strip()
    if re.fullmatch(r"[0-9]{1,9}", token):
        return gpus[int(token) : int(token) + 1]
    if re.fullmatch(r"(?i)GPU-[0-9a-f]+", token):
        return [gpu for gpu in gpus if (gpu.uuid or "").lower().startswith(token.lower())]
    return []


def _hip_matches(gpus: list[Agent], token: str) -> list[Agent]:
    """Return the first GPU that HIP takes one entry of its list for, or an empty list.

    HIP compares text, so spaces, leading zeros and letter case all count.
    """
    for ordinal, gpu in enumerate(gpus):
        starts_uuid = token.startswith("GPU-") and (gpu.uuid or "").startswith(token)
        if token == str(ordinal) or starts_uuid:
            return [gpu]
    return []


def _openmp_default(gpus: list[Agent], value: str | None, warnings: list[str]) -> int | None:
    """Return the ordinal of OpenMP's default device, or None if that is not a GPU."""
    if value is None:
        return 0 if gpus else None
    if re.fullmatch(r"[0-9]{1,9}", value.strip()) and int(value) < len(gpus):
        return int(value)
    warnings.append(f'{OMP}: "{value}" is not the ordinal of a GPU that HSA sees')
    return None
