"""Whether a host is a virtual machine."""

import re
from collections.abc import Mapping

from collector.capture import NOT_COLLECTED, Evidence
from collector.normalize.values import first_text
from collector.probe.host import DMI_FOLDERS
from collector.schema import Host

#: These match DMI's "vendor|product". The names of clouds are on their bare metal too.
HYPERVISORS = re.compile(
    r"(?i)^(qemu|xen|bochs|vmware|innotek|parallels|cloud hypervisor|bhyve|kubevirt|ovirt)\b"
    r"|\|(kvm|vmware|virtualbox|hvm domu|ahv|rhev|bhyve)|virtual machine|standard pc \("
)
CLOUDS = re.compile(
    r"(?i)^(amazon ec2|digitalocean|vultr|linode|akamai|scaleway|nebius|tencent cloud)\b"
    r"|\|(google compute engine|alibaba cloud ecs|openstack|vserver|cloudstack)"
)
METAL = re.compile(r"[.-]metal\b")  # EC2 has types such as g4dn.metal and m7i.metal-24xl.


def host(cpu: Evidence, dmi: Evidence) -> Host:
    return Host(virtual=is_virtual(cpu, dmi))


def is_virtual(cpu: Evidence, dmi: Evidence) -> bool | None:
    """Only x86 has the flag, and older captures lack it. A hypervisor can also be told to hide it."""
    vendor, product = (
        first_text(dmi, *(f"{folder}/{name}" for folder in DMI_FOLDERS))
        for name in ("sys_vendor", "product_name")
    )
    names = f"{vendor or ''}|{product or ''}"
    flags = re.search(r"(?m)^flags\s*:(.*)", cpu.files.get("/proc/cpuinfo", ""))
    if METAL.search(product or ""):
        return False
    if (flags and "hypervisor" in flags[1].split()) or HYPERVISORS.search(names):
        return True
    if flags:
        return False
    if not (vendor and product) or cpu.failed("/proc/cpuinfo"):
        return None
    return bool(CLOUDS.search(names))


def lacks_flags(evidence: Mapping[str, Evidence]) -> bool:
    """Whether the CPU's flags are unread. The first probe that kept them was the first to read EDAC."""
    is_x86 = re.search(r"(?m)^cpu family\s*:", evidence["cpu"].files.get("/proc/cpuinfo", ""))
    return evidence["cpu"].failed("/proc/cpuinfo") or (
        bool(is_x86) and evidence["edac.errors"] is NOT_COLLECTED
    )
