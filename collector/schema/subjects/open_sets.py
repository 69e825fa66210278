"""A host's open sets: the kernel's command line, modules and their parameters, packages, and extras."""

import re
from dataclasses import replace
from typing import ClassVar

from collector.probe.software import FAMILIES, WANTED
from collector.schema.facts import Absent, Fact, Kind, Tolerance, key, setting, software
from collector.schema.records import HOST, Entry, FieldRef, Ref, record
from collector.schema.subjects import HOST_MEMORY, MEMORY_JITTER, NVIDIA_RELEASE

#: Parameters that say which host this is, or where its disks are, and so differ between equal hosts.
PER_HOST = re.compile(
    r"(?i)(root|resume|resume_offset|ip|ipv6|nfsroot|netroot|initrd|BOOTIF|BOOT_IMAGE|ostree|ifname|ds|wwid"
    r"|bootdev|rd\.lvm\.(lv|vg)|rd\.iscsi\.initiator|systemd\.machine_id|roothash|cryptdevice"
    r"|rd\.luks\.name|bootmac)$"
    r"|.*(uuid|hostname|nodename|ipaddr|hwaddr|macaddr)"
)
#: TTM's limits default to half of the memory, in pages of 4 KiB or more, and so move with it.
SHARE_OF_MEMORY = re.compile(r"(amd_?)?ttm\.((dma32_)?pages_limit|page_pool_size)")
PAGES_JITTER = Tolerance(MEMORY_JITTER.share, MEMORY_JITTER.amount // 2 >> 12)


@record
class KernelArgument(Entry):
    subject: ClassVar = "cmdline"
    table: ClassVar = "cmdline"
    total: ClassVar = "cmdline_count"
    open_prefix: ClassVar = "host.cmdline"

    name: str = key("Name, with _ for -, which the kernel takes as equal", "/proc/cmdline")
    value: str | None = setting(
        "A parameter of the kernel's command line; those that name the host or its disks are identities",
        "/proc/cmdline",
        formula="set, for one without a value; every value in order, for one that is repeated",
    )

    @classmethod
    def stored_name(cls, name: str) -> str:
        return name.replace("-", "_")

    def fact_of(self, attribute: str) -> Fact:
        declared = self.declared()[attribute]
        return replace(declared, kind=Kind.IDENTITY) if PER_HOST.match(self.name) else declared

    def explained_by(self) -> tuple[str, ...]:
        return ("host.kernel",) if self.name in ("BOOT_IMAGE", "initrd") else ()


@record
class Module(Entry):
    """A kernel module. Many load on demand, so only a new version is a change, not loading or unloading."""

    subject: ClassVar = "module"
    table: ClassVar = "modules"
    open_prefix: ClassVar = "module"

    name: str = key("Name of the module", "/sys/module")
    value: str | None = software(
        "Version of a GPU or RDMA kernel module, or in-kernel for the kernel's own",
        "/sys/module; /sys/module/{name}/version",
    )

    def explained_by(self) -> tuple[str, ...]:
        """Return the fields that can explain a new version of this module, such as the driver's version."""
        if re.match("amd|nvidia(?!_fs)|i915|xe|nouveau", self.name):
            return ("gpu.driver_version", "host.gpu_modules")
        if re.match("mlx|ib_|bnxt|irdma", self.name):
            return ("nic.driver_version", "host.ofed_version")
        return ()


@record
class Parameter(Entry):
    """A module's parameter. Releases add and drop parameters, which does not count as a change."""

    subject: ClassVar = "parameter"
    table: ClassVar = "parameters"
    open_prefix: ClassVar = "parameter"
    quiet: ClassVar = True

    name: str = key("Module and parameter, as amdgpu.noretry", "/sys/module/{module}/parameters")
    value: str | Absent | None = setting(
        "A parameter of a GPU or RDMA kernel module, such as parameter.amdgpu.noretry",
        "/sys/module/{module}/parameters/{parameter}; /proc/driver/{module}/params#{parameter}",
    )

    @property
    def module(self) -> str:
        return self.name.partition(".")[0]

    @property
    def parameter(self) -> str:
        return self.name.partition(".")[2]

    def fact_of(self, attribute: str) -> Fact:
        """Return the declaration of one of this module parameter's attributes.

        If the value is calculated from the size of the host's memory, small differences are tolerated.
        """
        declared = self.declared()[attribute]
        if attribute == "value" and SHARE_OF_MEMORY.fullmatch(self.name):
            return replace(declared, tolerance=PAGES_JITTER, follows=HOST_MEMORY)
        return declared

    def counted_by(self) -> tuple[FieldRef, ...]:
        return ((Ref("module", "", self.module), "value"),)

    def explained_by(self) -> tuple[str, ...]:
        return (f"host.cmdline.{self.name}", f"host.cmdline.{self.module}.NVreg_{self.parameter}")


#: A change in one of these fields explains the changes in a whole family of packages.
_RELEASES = {
    "rocm": ("host.rocm_version", "host.rocm_installed"),
    "amdgpu": ("gpu.driver_version", "gpu.driver_on_disk", "host.rocm_version"),
    "nvidia": NVIDIA_RELEASE,
    "cuda": ("host.cuda_toolkit",),
    "ofed": ("host.ofed_version",),
}


@record
class Package(Entry):
    subject: ClassVar = "package"
    table: ClassVar = "packages"
    total: ClassVar = "package_count"
    open_prefix: ClassVar = "package"

    name: str = key("Name of the package", "/var/lib/dpkg/status; rpm -qa")
    value: str | None = software(
        "Version of an installed package of the GPU stack", "/var/lib/dpkg/status/{name}; rpm -qa/{name}"
    )

    def counted_by(self) -> tuple[FieldRef, ...]:
        """Return the count of packages, but only for the GPU stack. The probe does not look for others."""
        return ((HOST, self.total),) if re.match(WANTED, self.name) else ()

    def explained_by(self) -> tuple[str, ...]:
        """Return the fields that can explain a new version of this package, such as ROCm's version."""
        # These are not released with the driver.
        if re.match("(lib)?nvidia-(container|docker|fs|gds)", self.name):
            return ()
        family = next((name for name, pattern in FAMILIES.items() if re.match(pattern, self.name)), "")
        return _RELEASES.get(family, ())


@record
class Extra(Entry):
    """A site's extra field. Adding one to the inventory, or removing one, is not a change of the host."""

    subject: ClassVar = "extra"
    table: ClassVar = "extras"
    total: ClassVar = "extra_count"
    open_prefix: ClassVar = "extra"
    quiet: ClassVar = True
    detail: ClassVar = False

    name: str = key("Its name in the inventory", "extra")
    value: str | Absent | None = setting(
        "The text of a file or command that the inventory names under extra",
        "extra/{name}",
        formula="lines joined by ' | '; a long text is cut, and ends in a digest of all of it",
    )
