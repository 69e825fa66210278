"""inv beside nvidia-smi, on a machine with an NVIDIA GPU: `python -m benchmarks.nvidia_smi`.

It compares their values, scans before and during a load, ingests nvidia-smi's output, and times both.
It needs nvcc for the load, which also asks CUDA for what nvidia-smi's XML lacks. It prints no serial or UUID.
"""

import inspect
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

from benchmarks import nvidia_smi_xml as smi
from collector.probe.options import Options
from collector.probe.root import Root
from collector.probe.run import SECTIONS
from collector.probe.section import Job, Section
from collector.schema import Gpu, fields, plain
from db.archive import reading
from reports.selection import state

RUNS = 21
SMI = ["nvidia-smi", "-q", "-x"]
FP32_CORES_PER_SM = {"7.0": 64, "7.5": 64, "8.0": 64}  # 128 since.

LOAD = r"""
#include <cstdio>
__global__ void spin(float *x) {
    for (int i = 0; i < 1 << 20; i++) x[threadIdx.x] = x[threadIdx.x] * 1.01f + 1;
}
int main() {
    cudaDeviceProp p; float *x;
    if (cudaGetDeviceProperties(&p, 0) || cudaMalloc(&x, p.totalGlobalMem / 4)) return 1;
    printf("%04x:%02x:%02x.0 %d.%d %d\n", p.pciDomainID, p.pciBusID, p.pciDeviceID, p.major, p.minor,
           p.multiProcessorCount);
    fflush(stdout);
    for (;;) { spin<<<4096, 256>>>(x); if (cudaDeviceSynchronize()) return 1; }
}
"""


def output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def scan(folder: Path) -> list[object]:
    (folder / "inventory.yaml").write_text("hosts: [{name: here, transport: local}]")
    answer = output(sys.executable, "-m", "inv", "scan", "-i", folder / "inventory.yaml", "--format", "json")
    return list(json.loads(answer)["changes"])


def ingest(folder: Path, *command: str) -> list[object]:
    time.sleep(1)  # nvidia-smi's time is in whole seconds, and must be after the last scan's.
    (folder / "here.txt").write_text(output(*command))
    answer = output(
        sys.executable,
        "-m",
        "inv",
        "ingest",
        folder / "here.txt",
        "-i",
        folder / "inventory.yaml",
        "--format",
        "json",
    )
    return list(json.loads(answer)["changes"])


def compare(folder: Path, log: ElementTree.Element, by_cuda: list[str]) -> bool:
    with reading(str(folder / "inventory.db")) as connection:
        known = state.of_host(connection, "here").known
    gpus = {gpu.pci_address: gpu for gpu in known.records(Gpu)}
    agreed = []
    for element in log.findall("gpu"):
        address = smi.address(element)
        driver, links = smi.text(log, "driver_version"), output("nvidia-smi", "nvlink", "-s", "-i", address)
        theirs = smi.of_gpu(element) | {
            "gpu.driver_version": driver,
            "host.nvml_version": driver,
            "host.cuda_version": smi.text(log, "cuda_version"),
            "gpu.pcie_width": smi.number(element, "pci/pci_gpu_link_info/link_widths/current_link_width"),
            "gpu.pcie_own_width": smi.number(element, "pci/pci_gpu_link_info/link_widths/current_link_width"),
            "gpu.nvlinks": links.count("GB/s") if "Link" in links else None,
        }
        if address == by_cuda[0]:
            cores = int(by_cuda[2]) * FP32_CORES_PER_SM.get(by_cuda[1], 128)
            theirs |= {"gpu.compute_capability": by_cuda[1], "gpu.cuda_cores": cores}
        if not element.findall("mig_devices/mig_device"):
            theirs["gpu.mig_layout"] = None
        for name, expected in theirs.items():
            ours = plain(fields.find(name).value(known.facts, gpus[address]))
            ours = ours >> 20 if name == "gpu.memory_bytes" and isinstance(ours, int) else ours
            agreed.append(ours == expected)
            shown = "(not shown)" if name in ("gpu.serial", "gpu.uuid") and ours else f"{ours} | {expected}"
            print(f"{'ok' if agreed[-1] else 'DIFFERS':8}{name:34}{shown}")
    print(f"{sum(agreed)} of {len(agreed)} values agree")
    return all(agreed)


def time_our_sections() -> None:
    """In a process of its own, so that importing ctypes and loading the library both count."""
    job, start = Job(Root(), Options()), time.perf_counter()
    for name in ("drivers", "nvidia", "nvml"):
        section = Section(job)
        SECTIONS[name](section)
        assert section.body()["status"] == "ok", section.body()["reason"]
    print(time.perf_counter() - start)


def time_both() -> float:
    # Without this script's own imports, as on a host.
    alone = "import time\n" + "".join(
        f"from collector.probe.{module} import {names}\n"
        for module, names in [("options", "Options"), ("root", "Root"), ("run", "SECTIONS"), ("section", "*")]
    )
    alone += inspect.getsource(time_our_sections) + "time_our_sections()"
    ours, theirs = [], []
    for _ in range(RUNS):
        ours.append(float(output(sys.executable, "-BS", "-c", alone)))
        start = time.perf_counter()
        output(*SMI)
        theirs.append(time.perf_counter() - start)
    for title, seconds in (("inv's NVIDIA sections", ours), (" ".join(SMI), theirs)):
        least, median, most = (1000 * pick(seconds) for pick in (min, statistics.median, max))
        print(f"{title}: median {median:.1f} ms of {RUNS} runs ({least:.1f} to {most:.1f})")
    return statistics.median(ours) / statistics.median(theirs)


def main(folder: Path) -> bool:
    ratio = time_both()
    print(f"ratio: {ratio:.2f}")
    (folder / "load.cu").write_text(LOAD)
    output("nvcc", "-arch=native", "-o", folder / "load", folder / "load.cu")
    changes = scan(folder)
    with subprocess.Popen([folder / "load"], stdout=subprocess.PIPE, text=True) as load:
        try:
            assert load.stdout
            by_cuda = load.stdout.readline().split()
            time.sleep(3)
            changes += scan(folder)
            log = ElementTree.fromstring(output(*SMI))
        finally:
            load.kill()
    agreed = compare(folder, log, by_cuda)
    for command in (SMI, SMI[:2]):
        changes += ingest(folder, *command) + scan(folder)
    findings = subprocess.run(
        [sys.executable, "-m", "inv", "audit", "--strict", "-i", folder / "inventory.yaml"]
    ).returncode
    use = smi.text(log, "gpu/utilization/gpu_util")
    print(f"{len(changes)} changes over scans before, at {use} load, and after each of nvidia-smi's forms")
    return agreed and not changes and not findings and ratio < 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(0 if main(Path(temporary)) else 1)
