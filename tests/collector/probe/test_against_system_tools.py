"""The probe agrees with ethtool, modinfo, rpm and dpkg."""

import subprocess
from pathlib import Path

import pytest

from collector.capture import Evidence
from collector.normalize.software import packages
from collector.probe import modules, network, software
from collector.probe.options import Options
from collector.probe.root import Root
from collector.probe.section import Job, Section
from tests.lab import node as lab_node


@pytest.fixture
def section():
    return Section(Job(Root(), Options()))


def test_the_ioctl_agrees_with_ethtool(section, program):
    ethtool, compared = program("ethtool"), 0
    for name in sorted(path.name for path in Path(network.INTERFACES).iterdir()):
        network._firmware(section, name)
        done = subprocess.run([ethtool, "-i", name], capture_output=True, text=True)
        theirs = dict(line.partition(": ")[::2] for line in done.stdout.splitlines())
        assert section.files.get(f"{network.DRIVER_INFO}/{name}/fw_version") == theirs.get("firmware-version")
        compared += 1
    assert compared


def test_a_modules_version_agrees_with_modinfo(site, section, program):
    source = 'const char info[] __attribute__((section(".modinfo"))) = "srcversion=AB\\0version=550.90.07";'
    subprocess.run(
        [program("cc"), "-c", "-x", "c", "-", "-o", "nvidia.ko"], input=source.encode(), check=True
    )
    subprocess.run([program("xz"), "-k", "--check=crc32", "nvidia.ko"], check=True)
    program("modinfo")
    (site.folder / "lab.ko").write_bytes(lab_node.kernel_module("550.90.07"))
    (site.folder / "cut.ko").write_bytes(lab_node.kernel_module("550.90.07")[:100])
    versions = [
        modules._version(section, "key", str(site.folder / name))
        for name in ("nvidia.ko", "nvidia.ko.xz", "lab.ko", "cut.ko")
    ]
    assert versions == ["550.90.07", "550.90.07\n", "550.90.07", None]


def test_packages_from_a_real_rpm_database(site, section, program, monkeypatch):
    (site.folder / ".rpmmacros").write_text(f"%_dbpath {site.folder}/db\n%_topdir {site.folder}/top\n")
    for name in ("nvidia-fabric-manager", "vim"):
        spec = f"Name: {name}\nVersion: 550.90.07\nRelease: 1\nSummary: x\nLicense: MIT\nBuildArch: noarch\n"
        (site.folder / "x.spec").write_text(spec + "%description\nx\n%files\n")
        subprocess.run([program("rpmbuild"), "--quiet", "-bb", "x.spec"], check=True)
    subprocess.run(
        ["rpm", "-i", "--force-debian", "--justdb", *site.folder.glob("top/RPMS/*/*.rpm")], check=True
    )
    monkeypatch.setattr(software, "DPKG_STATUS", str(site.folder / "none"))
    monkeypatch.setattr(software, "RPM_DATABASES", [str(site.folder / "db")])
    software.packages(section)
    *found, _ = packages(Evidence(**section.body()))
    assert [(each.name, each.value) for each in found] == [("nvidia-fabric-manager", "550.90.07-1")]


def test_packages_agree_with_dpkg(site, program, rocm_headers):
    site.run("ingest", "/", "--host", "here")
    ours = {row["name"]: row["value"] for row in site.json("export", "packages")}
    query = [program("dpkg-query"), "-Wf", "${Package} ${Version}\n", *ours]
    assert ours == dict(map(str.split, subprocess.check_output(query, text=True).splitlines()))
    assert "librocm-smi-dev" in ours
