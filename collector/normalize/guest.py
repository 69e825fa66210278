"""Decide whether a host is a virtual machine."""

import re
from collections.abc import Mapping

from collector.capture import NOT_COLLECTED, Evidence
from collector.normalize.values import first_text
from collector.probe.host import DMI_FOLDERS
from collector.schema import Host

#: These match DMI's "vendor|product". A cloud's name is no proof, because its bare metal has that name too.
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
    """Return whether the host is a virtual machine, or None if too little could be read.

    The CPU flag `hypervisor` is not enough: only x86 has it, older captures lack it, and a hypervisor can
    hide it.
    """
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
    """Return whether the CPU's flags were not read.

    Older probes did not keep them. A capture from such a probe has no EDAC section either.
    """
    is_x86 = re.search(r"(?m)^cpu family\s*:", evidence["cpu"].files.get("/proc/cpuinfo", ""))
    is_from_older_probe = evidence["edac.errors"] is NOT_COLLECTED
    return evidence["cpu"].failed("/proc/cpuinfo") or (bool(is_x86) and is_from_older_probe)
