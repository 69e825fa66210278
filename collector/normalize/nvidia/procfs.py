"""Parse the files of NVIDIA's driver in procfs."""

from collector.capture import Evidence
from collector.normalize.values import identifier, listing, meaningful, search
from collector.probe.nvidia import GPUS
from collector.probe.pci import ADDRESS
from collector.schema import Gpu


def gpus(evidence: Evidence) -> dict[str, Gpu]:
    """Return each GPU that the driver lists, by address, even if its `information` file is unreadable."""
    listed_gpus = (_gpu(evidence, name) for name in listing(evidence, GPUS, "(?i)" + ADDRESS))
    return {gpu.pci_address: gpu for gpu in listed_gpus}


def _gpu(evidence: Evidence, name: str) -> Gpu:
    """Parse the `information` file in the driver's folder `name`."""
    information = evidence.files.get(f"{GPUS}/{name}/information")
    # The patterns match only whole lines, since a truncated UUID would look like another GPU.
    vbios = identifier(search(r"^Video BIOS:(.*)\n", information))
    return Gpu(
        pci_address=kernel_address(name),
        vendor="nvidia",
        driver="nvidia",
        model=meaningful(search(r"^Model:(.*)", information)),
        uuid=identifier(search(r"^GPU UUID:(.*)\n", information)),
        vbios=vbios and vbios.upper(),  # NVML and nvidia-smi write it in upper case.
    )


def gsp_firmware(evidence: Evidence, address: str) -> str | None:
    return meaningful(search(r"^GPU Firmware:(.*)\n", evidence.files.get(f"{GPUS}/{address}/information")))


def kernel_address(name: str) -> str:
    """Return a PCI address as the kernel spells it. NVIDIA may use upper case and a longer domain."""
    domain, _, rest = name.lower().partition(":")
    return f"{int(domain, 16):04x}:{rest}"
