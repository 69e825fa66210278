"""What NVIDIA's driver says in procfs."""

from collector.capture import Evidence
from collector.normalize.values import identifier, listing, meaningful, search
from collector.probe.nvidia import GPUS
from collector.probe.pci import ADDRESS
from collector.schema import Gpu


def gpus(evidence: Evidence) -> dict[str, Gpu]:
    """Each GPU that the driver has, by address, even if it would tell nothing of it."""
    found = (_gpu(evidence, name) for name in listing(evidence, GPUS, "(?i)" + ADDRESS))
    return {gpu.pci_address: gpu for gpu in found}


def _gpu(evidence: Evidence, name: str) -> Gpu:
    information = evidence.files.get(f"{GPUS}/{name}/information")
    # Only whole lines count: half a UUID would be another GPU.
    vbios = identifier(search(r"^Video BIOS:(.*)\n", information))
    return Gpu(
        pci_address=kernel_address(name),
        vendor="nvidia",
        driver="nvidia",
        model=meaningful(search(r"^Model:(.*)", information)),
        uuid=identifier(search(r"^GPU UUID:(.*)\n", information)),
        vbios=vbios and vbios.upper(),  # As NVML and nvidia-smi spell it.
    )


def gsp_firmware(evidence: Evidence, address: str) -> str | None:
    return meaningful(search(r"^GPU Firmware:(.*)\n", evidence.files.get(f"{GPUS}/{address}/information")))


def kernel_address(name: str) -> str:
    """NVIDIA may write a PCI address in upper case, and its domain with eight digits."""
    domain, _, rest = name.lower().partition(":")
    return f"{int(domain, 16):04x}:{rest}"
