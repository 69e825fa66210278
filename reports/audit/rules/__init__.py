"""Every rule's name, meaning and advice. A test checks that docs/use/audit.md agrees with them."""

from reports.audit.findings import Rule, Severity

ALL: list[Rule] = []


def _rule(name: str, severity: Severity, meaning: str, advice: str, explains: tuple[str, ...] = ()) -> Rule:
    ALL.append(Rule(name, severity, meaning, advice, explains))
    return ALL[-1]


CRITICAL, WARNING = Severity.CRITICAL, Severity.WARNING

MISSING_DEVICE = _rule(
    "missing-device",
    CRITICAL,
    "The host has fewer GPUs, NICs, disks, DIMMs or NVSwitches than its peers, or than it had.",
    "Drain the node, and look in the BMC's log. Power-cycle it; if the part stays away, have it"
    " reseated or replaced.",
)
EXPECTED_DEVICE = _rule(
    "expected-device-missing",
    CRITICAL,
    "The host has fewer of them than the inventory expects.",
    MISSING_DEVICE.advice,
)
OFF_BUS = _rule(
    "off-bus",
    CRITICAL,
    "A card is still listed, but no longer answers.",
    "Drain the node and power-cycle it. If it happens again, have the card or its riser replaced.",
)
GPU_FAULT = _rule(
    "gpu-fault",
    CRITICAL,
    "NVML says that a GPU is lost, needs a reset, or lacks power or interrupts.",
    "Drain the node, look for Xid messages in dmesg, and reset the GPU or reboot.",
)
NO_DRIVER = _rule(
    "no-driver",
    CRITICAL,
    "A GPU is on the bus with no driver bound.",
    "Look in dmesg for why the driver failed, and check that it is built for this kernel.",
    explains=("host.kfd_agents", "host.*_modules"),
)
NOT_IN_RUNTIME = _rule(
    "not-in-runtime",
    CRITICAL,
    "An AMD GPU has its driver, but KFD or HSA does not have it.",
    "Look in dmesg for amdgpu and kfd errors, and check the permissions of /dev/kfd and /dev/dri.",
)
DISK_FAILED = _rule(
    "disk-failed",
    CRITICAL,
    "The kernel has given a disk up.",
    "Check dmesg and its SMART log, and replace it.",
)
MISSING_LINK = _rule(
    "missing-link",
    CRITICAL,
    "A GPU lacks an XGMI link within its hive, or has fewer NVLinks up than the host's equal GPUs.",
    "Drain the node, since collectives run at the pace of the slowest link. Power-cycle it, then"
    " check the baseboard or bridge.",
    explains=("gpu.xgmi_links", "gpu.hive_id", "host.xgmi_hives"),
)
PORT_DOWN = _rule(
    "port-down",
    CRITICAL,
    "A port is not up, and the same port is up on at least half of the host's peers.",
    "Check the cable and the switch port. If the state is init, check the subnet manager.",
)
LIBRARY_MISMATCH = _rule(
    "library-mismatch",
    CRITICAL,
    "NVIDIA's libraries are of another release than the loaded driver.",
    "No new job can start. Reboot; if that does not mend it, install the libraries of the driver's release.",
    explains=("host.nvml_mismatch", "host.nvml_version", "package.*nvidia*"),
)
FABRIC_MANAGER = _rule(
    "fabric-manager-mismatch",
    CRITICAL,
    "Fabric Manager is of another release than NVIDIA's driver.",
    "Install the Fabric Manager of exactly the driver's version, and restart it.",
    explains=("package.nvidia-fabric*",),
)
UNCORRECTED_ERRORS = _rule(
    "uncorrected-errors",
    CRITICAL,
    "A GPU's uncorrected memory errors rose in the last 7 days, or a row awaits retirement or could"
    " not be retired.",
    "Drain the node and reset the GPU. If a row could not be retired, or errors go on, have the GPU"
    " replaced.",
)
CORRECTED_ERRORS = _rule(
    "corrected-errors",
    WARNING,
    "A GPU's corrected memory errors rose in the last 7 days.",
    "A few do no harm. If the count keeps rising, run the vendor's memory diagnostic.",
)
NARROW_LINK = _rule(
    "narrow-link",
    WARNING,
    "A PCIe link above a card has fewer lanes than all on its path can have.",
    "Power-cycle the node; if the link stays narrow, reseat the card and its riser. `inv explain`"
    " shows which link it is.",
)
UNEQUAL_PARTITIONS = _rule(
    "unequal-partitions",
    WARNING,
    "A host's equal GPUs have different numbers of partitions.",
    "Set one mode on all. If the last of 64 is missing, the BMC's ast driver has its DRM node:"
    " blacklist ast, or use a newer kernel.",
)
MIXED_FIRMWARE = _rule(
    "mixed-firmware",
    WARNING,
    "A host's GPUs of one board differ in VBIOS or firmware.",
    "Flash them to one version. A replaced GPU often comes with another.",
)
REBOOT_PENDING = _rule(
    "reboot-pending",
    WARNING,
    "The GPU driver on disk is not the one that is loaded.",
    "Drain and reboot the node, to finish the upgrade.",
)
MODE_PENDING = _rule(
    "mode-pending",
    WARNING,
    "A GPU's ECC or MIG mode will change at its next reset.",
    "Reset the GPU or reboot if the change is wanted; else set the mode back.",
)
DUPLICATE_SERIAL = _rule(
    "duplicate-serial",
    WARNING,
    "One GPU, NIC or NVMe drive seems to be in two places.",
    "Two names may lead to one machine: check their addresses, and `inv hosts --retire` one. Else"
    " tell the vendor.",
)
NOT_SEEN = _rule(
    "not-seen",
    WARNING,
    "The host has not been read for 3 days, while others have.",
    "Mend what `inv hosts` gives as the reason. If it is away, waive it; if it is gone, `inv hosts"
    " --retire` it.",
)
EXPECTATION = _rule(
    "expectation",
    WARNING,
    "A value is unknown, or is not what the inventory expects.",
    "Bring the host in line, or change `expect:`. `inv explain HOST FIELD` shows where the value came from.",
)
OUTLIER = _rule(
    "outlier",
    WARNING,
    "A small minority of peers has this value.",
    "Bring the host in line; `inv diff` with a peer shows all that differs. If it is meant, waive"
    " or expect it.",
)

#: These rules hide every other finding on the same device. An earlier one also hides a later one.
FATAL = [OFF_BUS, NO_DRIVER, GPU_FAULT, NOT_IN_RUNTIME, DISK_FAILED]
#: For a field that declares a `better` value, the rule that a host without that value breaks.
WORSE_THAN_PEERS = {"port.state": PORT_DOWN}
