"""Look up the model of a GPU whose driver does not name it."""

import re

from collector.capture import Evidence
from collector.normalize.pci import GPU_VENDORS
from collector.normalize.values import search
from collector.probe.gpu_models import AMDGPU_IDS, PCI_IDS
from collector.schema import Fallback, Gpu

INSTINCT = {
    device_id: (f"AMD Instinct {model}", arch)
    for device_ids, model, arch in [
        ("66a1", "MI50 / MI60", "gfx906"),
        ("738c", "MI100", "gfx908"),
        ("740f", "MI210", "gfx90a"),
        ("740c", "MI250X / MI250", "gfx90a"),
        ("7408", "MI250X", "gfx90a"),
        ("74a0 74b4", "MI300A", "gfx942"),
        ("74a1 74a9 74b5 74bd", "MI300X", "gfx942"),
        ("74a2 74a8 74b6 74bc", "MI308X", "gfx942"),
        ("74a5 74b9", "MI325X", "gfx942"),
        ("75a0 75b0", "MI350X", "gfx950"),
        ("75a8 75b8", "MI350P", "gfx950"),
        ("75a3 75b3", "MI355X", "gfx950"),
        ("75a2 75b2", "MI358", "gfx950"),
    ]
    for device_id in device_ids.split()
}

#: These models have other names in rocprofiler-compute.
_RENAMED = {"MI300A": "MI300A_A1", "MI300X": "MI300X_A1", "MI350X": "MI350", "MI355X": "MI355"}
#: rocprofiler-compute's names, by device id or else by instruction set.
PROFILER_NAMES = {"gfx906": "MI50", "gfx908": "MI100", "gfx90a": "MI200"} | {
    device_id: _RENAMED.get(short := model.split()[-1], short)
    for device_id, (model, arch) in INSTINCT.items()
    if arch in ("gfx942", "gfx950")
}


def gpu(evidence: Evidence, known: Gpu) -> Gpu:
    """Return the model and architecture that follow from a GPU's PCI ids."""
    model = arch = None
    if known.vendor == "amd":
        model, arch = INSTINCT.get(known.device_id or "", (None, None))
        if (known.device_id, known.revision) == ("66a1", "06"):
            model = "AMD Radeon Pro VII"
        model = model or search(
            rf"(?i)^{known.device_id},\s*{known.revision},(.*)", _lines(evidence, AMDGPU_IDS)
        )
    vendor_id = next((key for key, vendor in GPU_VENDORS.items() if vendor == known.vendor), "")
    model = model or search(
        rf"^{vendor_id} .*\n\t{re.escape(known.device_id or '')} (.*)", _lines(evidence, PCI_IDS)
    )
    profiler_model = PROFILER_NAMES.get(known.device_id or "") or PROFILER_NAMES.get(known.arch or arch or "")
    return Gpu(
        pci_address=known.pci_address,
        model=model and Fallback(model),
        arch=arch,
        profiler_model=profiler_model,
    )


def _lines(evidence: Evidence, paths: tuple[str, ...]) -> str:
    """Return the lines that the probe kept from these files, as one text."""
    return "".join(evidence.files.get(path, "") for path in paths)
