"""Parse the kernel modules of GPUs and RDMA, and their parameters."""

import re

from collector.capture import Evidence
from collector.normalize import drivers
from collector.normalize.values import listing, whole_text
from collector.probe.drivers import MODULES
from collector.probe.modules import NVIDIA_PARAMETERS, RDMA_MODULES, WANTED
from collector.schema import ABSENT, Absent, Host, Module, Parameter


def derive(evidence: Evidence, system: Evidence) -> list[Module | Parameter | Host]:
    """Return a record for each module and each parameter, and a Host with the list of RDMA modules."""
    if MODULES not in evidence.dirs:
        return []
    records: list[Module | Parameter] = []
    for module in listing(evidence, MODULES, WANTED):
        folder = f"{MODULES}/{module}/parameters"
        values = {
            name: evidence.files.get(f"{folder}/{name}") for name in listing(evidence, folder, r"\w{1,64}")
        }
        is_complete = not evidence.failed(folder)
        if module == "nvidia":  # NVIDIA's module shows its parameters in procfs instead.
            lines = evidence.files.get(NVIDIA_PARAMETERS, "")
            values |= dict(re.findall(r'(?ma)^(\w{1,64}): "?(.*?)"?\n', lines))
            is_complete = is_complete and bool(lines)
        # A known version means that the list of parameters is complete; see `Parameter.counted_by`.
        version = drivers.version(evidence, module, system) if is_complete else None
        records.append(Module(name=module, value=version))
        records += [Parameter(name=f"{module}.{name}", value=_value(raw)) for name, raw in values.items()]
    return [*records, Host(rdma_modules=" ".join(sorted(listing(evidence, MODULES, RDMA_MODULES))) or ABSENT)]


def _value(raw: str | None) -> str | Absent | None:
    """Return a parameter's value: ABSENT if it is not set, and None if it could not be read."""
    if raw is None:
        return None
    return ABSENT if raw.strip() in ("", "(null)") else whole_text(raw)
